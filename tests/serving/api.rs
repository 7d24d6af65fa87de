//! JSON-RPC on the standard streams.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::Session;
use crate::support::{Home, wait_until};

const DESCRIPTION: &str = include_str!("../../docs/openrpc.json");

fn api(home: &Home) -> Session {
    Session::of(&mut home.command(&["api"]))
}

fn items(session: &Session, id: u64) -> Vec<Value> {
    let progress = session.messages().into_iter().map(|mut it| it["params"].take());
    progress.filter(|it| it["id"] == id && it.get("item").is_some()).collect()
}

#[test]
fn the_published_description_is_this_builds() {
    let home = Home::new();
    assert!(
        home.run(&["api", "--describe"]).passes().text() == DESCRIPTION,
        "run: cargo run -- api --describe > docs/openrpc.json"
    );
    assert!(
        api(&home).result("rpc.discover", json!({}))
            == serde_json::from_str::<Value>(DESCRIPTION).unwrap()
    );
}

#[test]
fn each_method_gives_what_its_description_says() {
    let home = Home::new();
    home.bash(
        "git init -q; git -c user.name=a -c user.email=a@example.com commit -qm. --allow-empty",
    )
    .passes();
    let (mut session, w, t) = (api(&home), json!({"worker": "w"}), json!({"task": "t"}));
    let (d, g, none) = (json!({"dispatch": "d"}), json!({"group": "g"}), json!({}));
    let repl = r"while printf '\033]7501;state=done\a'; read line; do printf '\033]7501;state=working\a'; done";
    let calls = [
        ("run", json!({"command": ["sh", "-c", repl], "name": "w", "size": "60x20"})),
        ("wait", json!({"worker": "w", "status": ["done"]})),
        ("prompt", json!({"worker": "w", "text": "go"})),
        ("send", json!({"worker": "w", "text": "aGk=", "base64": true})),
        ("keys", json!({"worker": "w", "keys": ["Enter"]})),
        ("resize", json!({"worker": "w", "size": "70x20"})),
        ("signal", json!({"worker": "w", "signal": "WINCH"})),
        ("screen", w.clone()),
        ("status", w.clone()),
        ("logs", w.clone()),
        ("stop", w.clone()),
        ("restart", w.clone()),
        ("stop", w.clone()),
        ("ls", none.clone()),
        ("rm", w),
        ("dispatch", json!({"command": ["sleep", "600"], "name": "d"})),
        ("ledger.show", d.clone()),
        ("ledger.ls", none.clone()),
        ("recover", none.clone()),
        ("ledger.stop", d),
        ("group.set", json!({"group": "g", "parallel": 1})),
        ("group.pause", g.clone()),
        ("group.ls", none.clone()),
        (
            "task.spawn",
            json!({"prompt": "a", "command": ["cat"], "name": "t", "group": "g", "worktree": "t"}),
        ),
        ("task.send", json!({"task": "t", "text": "b"})),
        ("task.inbox", t.clone()),
        ("task.resume", t.clone()),
        ("group.resume", g.clone()),
        ("task.reply", json!({"task": "t", "message": "m1"})),
        ("task.wait", t.clone()),
        ("task.show", t.clone()),
        ("task.turns", t.clone()),
        ("task.watch", t.clone()),
        ("task.logs", t.clone()),
        ("task.fork", t.clone()),
        ("task.rewind", json!({"task": "t", "turns": 1})),
        ("diff", json!({"name": "t"})),
        ("task.ls", none.clone()),
        ("group.rm", g),
        ("task.spawn", json!({"command": ["sleep", "600"], "name": "t"})),
        ("task.cancel", t.clone()),
        ("task.wait", t.clone()),
        ("task.retry", t.clone()),
        ("task.cancel", t.clone()),
        ("task.wait", t.clone()),
        ("task.rm", t),
        ("wait_needs_me", json!({"timeout": 0.01})),
        ("ps", none.clone()),
        ("events", none.clone()),
        ("resume", none.clone()),
        ("prune", none.clone()),
        ("doctor", none.clone()),
        ("host.add", json!({"name": "h", "command": ["exeunt", "relay"]})),
        ("host.ls", none),
        ("host.rm", json!({"name": "h"})),
    ];
    let description: Value = serde_json::from_str(DESCRIPTION).unwrap();
    let (methods, mut compiler, mut schemas) =
        (description["methods"].as_array().unwrap(), boon::Compiler::new(), boon::Schemas::new());
    compiler.add_resource("file:///api.json", description.clone()).unwrap();
    for (method, params) in &calls {
        let at = methods.iter().position(|it| it["name"] == *method).unwrap();
        let result = session.result(method, params.clone());
        let (path, values) = match methods[at]["x-kind"] == "stream" {
            true => (
                "x-item",
                Vec::from_iter(
                    items(&session, session.last_id).iter().map(|it| it["item"].clone()),
                ),
            ),
            false => ("result/schema", vec![result]),
        };
        let schema = compiler
            .compile(&format!("file:///api.json#/methods/{at}/{path}"), &mut schemas)
            .unwrap();
        assert!(
            !values.is_empty() && values.iter().all(|it| schemas.validate(it, schema).is_ok()),
            "{method}: {values:?}"
        );
    }

    // These take an agent, a lost host or an sshd, so only their errors are tried.
    let refused = [
        ("task.answer", json!({"task": "nobody", "decision": "deny"}), "no_such_task"),
        ("task.interrupt", json!({"task": "nobody"}), "no_such_task"),
        ("ledger.abandon", json!({"dispatch": "d"}), "settled"),
        ("host.install", json!({"name": "nowhere"}), "no_route"),
    ];
    for (method, params, code) in &refused {
        let id = session.send(method, params.clone());
        assert_eq!(session.response(id)["error"]["data"]["code"], *code);
    }
    let tried =
        BTreeSet::from_iter(calls.iter().map(|it| it.0).chain(refused.iter().map(|it| it.0)));
    assert_eq!(tried, methods.iter().map(|it| it["name"].as_str().unwrap()).collect());
}

#[test]
fn bad_requests_get_their_errors_and_the_server_goes_on() {
    let home = Home::new();
    let mut session = api(&home);
    session.refuses_bad_lines();
    for (method, params, code) in [
        ("hibernate", json!({}), -32601),
        ("status", json!({}), -32602),
        ("status", json!(["w"]), -32602),
        ("status", json!({"worker": "no name"}), -32602),
        ("run", json!({"command": "touch ran"}), -32602),
        ("run", json!({"command": ["touch", "ran"], "max_tiem": 1}), -32602),
        ("wait", json!({"worker": "w", "timeout": -1}), -32602),
        ("run", json!({"command": []}), -32000),
        ("run", json!({"command": ["touch ran; true"]}), -32000),
    ] {
        let request = json!({"jsonrpc": "2.0", "id": "x", "method": method, "params": params});
        assert_eq!(session.refuses(request.to_string()), code, "{request}");
    }
    session.write("\r\n\u{feff}{\"jsonrpc\":\"2.0\",\"id\":99,\"method\":\"ls\"}\r");
    assert_eq!(session.response(99)["result"]["rows"], json!([]));
    assert!(!home.dir().join("ran").exists());
}

#[test]
fn a_cancel_or_the_end_of_the_server_affects_no_worker() {
    let home = Home::new();
    let mut session = api(&home);
    let script = format!("{}; exit 7", home.gate("go"));
    let id =
        session.result("run", json!({"command": ["sh", "-c", script], "name": "w"}))["id"].take();
    let [first, second] = [(); 2].map(|()| session.send("wait", json!({"worker": "w"})));
    assert_eq!(session.result("status", json!({"worker": "w"}))["verdict"], "live");
    wait_until("the name to be pinned", || {
        session.messages().iter().any(|it| it["params"]["resume"]["worker"] == id)
    });
    session.result("cancel", json!({"id": first}));
    assert_eq!(session.response(first)["error"]["code"], -32800);

    // What changes something is finished.
    let last = session.send("run", json!({"command": ["true"]}));
    drop(session.server.child.stdin.take());
    assert_eq!(
        (
            session.response(second)["error"]["code"].as_i64(),
            session.response(last)["error"].is_null()
        ),
        (Some(-32800), true)
    );
    session.server.finish().passes();
    home.open("go");
    home.run(&["wait", "w"]).code(7);
}

#[test]
fn a_stream_waits_for_its_reader_and_holds_up_nothing_else() {
    let home = Home::new();
    home.run(&["run", "--name", "w", "--", "seq", "200000"]).passes();
    let mut session = api(&home);
    let stream = session.send("logs", json!({"worker": "w", "window": 1}));
    wait_until("an item", || !items(&session, stream).is_empty());
    session.result("status", json!({"worker": "w"}));
    assert_eq!(items(&session, stream).len(), 1);

    // Another call goes on from there.
    let resume = items(&session, stream)[0]["resume"].take();
    session.result("logs", json!({"worker": "w", "offset": resume["offset"]}));
    let text = |items: &[Value]| {
        String::from_iter(items.iter().map(|it| it["item"]["text"].as_str().unwrap()))
    };
    let resumed = text(&items(&session, stream)) + &text(&items(&session, session.last_id));
    session.result("more", json!({"id": stream, "items": 1000}));
    assert!(session.response(stream)["error"].is_null());
    assert!(resumed == home.logs("w") && text(&items(&session, stream)) == resumed);
}

#[test]
fn events_from_now_say_where_now_was() {
    let home = Home::new();
    home.run(&["run", "--", "true"]).passes();
    home.wait_until_nothing_runs();
    let mut session = api(&home);
    session.result("events", json!({"from_now": true}));
    let resume = session.messages()[0]["params"]["resume"].take();
    let id = home.start(&[], "sleep 600");
    session.result("events", resume);
    assert_eq!(Vec::from_iter(items(&session, 2).iter().map(|it| &it["item"]["id"])), [&json!(id)]);
}

#[test]
fn a_worker_does_not_inherit_the_descriptor_limit_of_a_busy_server() {
    let home = Home::new();
    let held = home.start(&[], "exec sleep 600");
    let mut session =
        Session::of(home.program("sh").args(["-c", "ulimit -Sn 300; exec exeunt api"]));
    for _ in 0..400 {
        session.send("wait", json!({"worker": held}));
    }
    let started =
        session.result("run", json!({"command": ["sh", "-c", "ulimit -Sn"], "pipe": true}));
    let id = started["id"].as_str().unwrap();
    home.wait(id);
    assert_eq!(home.logs(id).trim(), "300");
}
