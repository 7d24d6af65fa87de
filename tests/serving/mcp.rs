//! What the official clients cannot show: bad input, an agent's limits, and the bounds on output.

use std::fs;

use serde_json::{Value, json};

use super::Session;
use crate::support::Home;

const HELLO: &str = r#"{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2024-11-05","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}
{"jsonrpc":"2.0","method":"notifications/initialized"}"#;

fn mcp(home: &Home, dir: &str, options: &[&str]) -> Session {
    let dir = home.dir().join(dir);
    fs::create_dir_all(&dir).unwrap();
    let mut session = Session::of(home.command(&[&["mcp"], options].concat()).current_dir(dir));
    session.write(HELLO);
    session.response(0);
    session
}

#[track_caller]
fn call(session: &mut Session, tool: &str, arguments: Value) -> (Value, String) {
    let mut result = session.result("tools/call", json!({"name": tool, "arguments": arguments}));
    assert_eq!(result["isError"], result["structuredContent"]["error"].is_object());
    (result["structuredContent"].take(), result["content"][0]["text"].as_str().unwrap().to_owned())
}

#[test]
fn bad_requests_get_their_errors_before_and_after_the_greeting() {
    let home = Home::new();
    let mut session = Session::of(&mut home.command(&["mcp"]));
    session.write(HELLO.lines().last().unwrap());
    session.refuses_bad_lines();
    session.write(HELLO);
    wait_for_greeting(&session);
    session.refuses_bad_lines();
    assert_eq!(session.refuses(r#"{"jsonrpc":"2.0","id":"a","method":"hibernate"}"#), -32601);
    assert_eq!(
        session
            .refuses(r#"{"jsonrpc":"2.0","id":"b","method":"tools/call","params":{"name":"x"}}"#),
        -32602
    );
    assert_eq!(
        call(&mut session, "run", json!({"command": "touch ran"})).0["error"]["code"],
        "usage"
    );
    assert_eq!(
        call(&mut session, "run", json!({"command": ["echo", "$(touch ran)"]})).0["output"],
        "$(touch ran)\n"
    );
    drop(session.server.child.stdin.take());
    session.server.finish().passes();
}

fn wait_for_greeting(session: &Session) {
    crate::support::wait_until("the greeting", || {
        session.messages().iter().any(|it| it["result"]["serverInfo"].is_object())
    });
}

#[test]
fn an_agent_acts_only_on_what_was_started_from_its_directory() {
    let home = Home::new();
    home.start(&["--name", "users"], "cat");
    let mut here = mcp(&home, "here", &[]);
    call(
        &mut here,
        "run",
        json!({"command": ["cat"], "name": "mine", "pty": true, "wait_seconds": 0}),
    );
    call(
        &mut here,
        "task_start",
        json!({"prompt": "x", "command": ["sleep", "600"], "name": "job", "wait_seconds": 0}),
    );
    let mut there = mcp(&home, "there", &[]);
    for (tool, arguments) in [
        ("stop", json!({"worker": "mine"})),
        ("stop", json!({"worker": "users"})),
        ("send", json!({"worker": "mine", "text": "x"})),
        ("stop", json!({"task": "job"})),
        ("task_send", json!({"task": "job", "text": "x"})),
        ("task_answer", json!({"task": "job", "question": "q1", "decision": "allow"})),
    ] {
        assert_eq!(call(&mut there, tool, arguments).0["error"]["code"], "not_permitted", "{tool}");
    }
    assert_eq!(
        (call(&mut there, "list", json!({})).1, home.logs("mine")),
        ("nothing".to_owned(), String::new())
    );
    assert_eq!(call(&mut there, "read", json!({"worker": "users"})).0["verdict"], "live");
    assert_eq!(
        call(&mut mcp(&home, "here", &[]), "stop", json!({"worker": "mine"})).0["verdict"],
        "exited"
    );
    assert_eq!(
        call(&mut mcp(&home, "there", &["--all"]), "stop", json!({"worker": "users"})).0["verdict"],
        "exited"
    );
    assert_eq!(call(&mut here, "stop", json!({"task": "job"})).0["state"], "cancelled");
}

#[test]
fn an_agent_never_answers_its_own_task_even_with_its_variables_cleared() {
    let home = Home::new();
    let arguments = json!({"task": "me", "question": "q1", "decision": "allow"});
    let answer = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "task_answer", "arguments": arguments}});
    fs::write(home.dir().join("requests"), format!("{HELLO}\n{answer}\n")).unwrap();
    let script = r#"(cat requests; until grep -qs '"id":1' said; do sleep .02; done) |
        env -i PATH="$PATH" EXEUNT_HOME="$EXEUNT_HOME" exeunt mcp --all > said; cat said"#;
    let ran = home.run(&["task", "run", "--name", "me", "--", "sh", "-c", script]).passes();
    assert!(ran.text().contains("cannot answer its own task's questions"), "{}", ran.text());
}

#[test]
fn output_is_plain_and_bounded_and_can_be_read_whole_in_parts() {
    let home = Home::new();
    let mut session = mcp(&home, ".", &[]);
    let script = r"for n in $(seq 300); do printf '\033[1m%s 世界\033[m\n' $n; done; yes é | head -400 | tr -d '\n'";
    let (ran, text) =
        call(&mut session, "run", json!({"command": ["sh", "-c", script], "max_bytes": 501}));
    assert_eq!(ran["output"], "é".repeat(250));
    assert!(text.contains("earlier bytes are left out; `read` with offset 0"), "{text}");

    let (mut whole, mut part) = (String::new(), json!({"offset": 0, "more": true}));
    while part["more"] == true {
        part = call(
            &mut session,
            "read",
            json!({"worker": ran["id"], "offset": part["offset"], "max_bytes": 501}),
        )
        .0;
        whole += part["output"].as_str().unwrap();
    }
    assert_eq!(
        whole,
        String::from_iter((1..=300).map(|n| format!("{n} 世界\n"))) + &"é".repeat(400)
    );
}
