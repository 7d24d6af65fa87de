//! Every verb, over a link that holds.

use std::fs;

use serde_json::json;

use crate::support::{Finish, Home, Sshd, Terminal, wait_until};

#[test]
fn an_exit_that_nobody_watched_stays_on_its_host_until_it_is_removed() {
    let Some(sshd) = Sshd::start() else { return };
    let home = sshd.client();
    let script = format!("{}; echo last words; exit 255", home.gate("go"));
    let id = home.start(&["--on", "box", "--name", "job"], &script);
    let there = id.strip_prefix("box/").unwrap();
    assert_eq!(home.status(&id)["verdict"], "live");
    home.wait_until_nothing_runs();
    home.open("go");
    sshd.far.run(&["wait", there]).code(255);

    for asked in [&["wait", &id][..], &["wait", "box/job"], &["wait", "job", "--on", "box"]] {
        let worker = home.run(&[asked, &["--json"]].concat()).code(255).json();
        assert_eq!((&worker["id"], &worker["host"]), (&json!(id), &json!("box")));
        assert_eq!(worker["exit"], json!({"kind": "code", "code": 255}));
    }
    assert_eq!(home.logs(&id), "last words\r\n");
    assert_eq!(home.status(there)["reason"], "no_record", "it never ran here");

    home.run(&["rm", "--on", "box", there]).code(0);
    assert_eq!(sshd.far.status(there)["reason"], "no_record");
    let events = home.run(&["events", "--on", "box", "--json"]).passes().json_lines();
    assert!(events.iter().all(|event| event["id"] == id));
    assert_eq!(
        Vec::from_iter(events.iter().map(|it| &it["type"])),
        ["started", "exited", "removed"]
    );
}

#[test]
fn a_worker_is_driven_as_it_would_be_here() {
    let Some(sshd) = Sshd::start() else { return };
    let home = sshd.client();
    let on_box = |args: &[&str]| home.run(&[args, &["--on", "box"]].concat()).code(0);
    let script =
        "trap 'echo hup' HUP; echo ready; while :; do read x && echo \"<$x $(stty size)>\"; done";
    let id = home.start_ready(&["--on", "box", "--name", "repl", "--label", "a=b"], script);

    on_box(&["resize", "repl", "100x30"]);
    let offset = on_box(&["send", "repl", "one"]).line();
    on_box(&["keys", "repl", "Enter"]);
    on_box(&["wait", "repl", "--text", "<one 30 100>", "--after", &offset]);
    assert!(on_box(&["screen", "repl"]).text().contains("<one 30 100>"));
    on_box(&["signal", "repl", "HUP"]);
    home.wait_text(&id, "hup");
    assert_eq!(on_box(&["logs", "repl", "--plain", "--tail", "1"]).text(), "hup\n");
    assert_eq!(on_box(&["ls", "--live", "--label", "a=b", "--json"]).json()["id"], id);
    assert_eq!(home.run(&["rm", &id, "--json"]).code(1).json()["error"]["id"], id);

    let mut terminal = Terminal::run(home.command(&["attach", "--on", "box", "repl"]), 90, 20);
    terminal.wait_text("hup");
    terminal.type_in(b"two\r");
    terminal.wait_text("<two 20 90>");
    terminal.type_in(b"\x1c");
    assert!(terminal.finish().success() && terminal.modes_are_as_at_start());

    assert_eq!(on_box(&["stop", "repl", "--rm", "--json"]).json()["stop_requested"], true);
    sshd.far.wait_until_nothing_runs();
}

#[test]
fn a_foreground_run_is_a_filter_of_any_bytes() {
    let Some(sshd) = Sshd::start() else { return };
    let home = sshd.client();
    let bytes =
        Vec::from_iter((0..3_000_000_u32).map(|n| (n.wrapping_mul(2_654_435_761) >> 24) as u8));
    fs::write(home.dir().join("in"), &bytes).unwrap();
    let ran =
        home.bash("exeunt run --on box --rm -- sh -c 'cat; echo aside >&2; exit 9' <in").code(9);
    assert!(ran.stdout == bytes);
    assert_eq!(ran.stderr, "aside\n");
    assert_eq!(sshd.far.run(&["ls"]).passes().text(), "");
}

#[test]
fn an_old_id_reaches_nothing_of_the_next_worker_of_its_name() {
    let Some(sshd) = Sshd::start() else { return };
    let home = sshd.client();
    let old = home.start(&["--on", "box", "--name", "w"], "exit 3");
    home.run(&["stop", &old, "--rm"]).code(0);
    let new = home.start_ready(&["--on", "box", "--name", "w"], "echo ready; cat");
    for (verb, status) in [(&["attach"][..], 125), (&["stop"], 3), (&["wait"], 125), (&["send"], 3)]
    {
        let ran = home.run(&[verb, &[&old]].concat()).code(status).says("unverifiable");
        assert!(!ran.text().contains("ready"));
    }
    assert_eq!(home.status(&new)["verdict"], "live");
}

#[test]
fn a_retried_key_starts_one_worker() {
    let Some(sshd) = Sshd::start() else { return };
    let home = sshd.client();
    let start = || home.start(&["--on", "box", "--key", "k"], "echo >>runs");
    let id = start();
    assert_eq!(start(), id);
    home.run(&["wait", &id]).code(0);
    assert_eq!(fs::read(sshd.far.dir().join("runs")).unwrap(), b"\n");
}

#[test]
fn a_listing_of_all_hosts_names_each_that_did_not_answer() {
    let (Some(up), Some(mut down)) = (Sshd::start(), Sshd::start()) else { return };
    let home = up.client();
    down.admit(&home, "down", &[]);
    let ids = [&[][..], &["--on", "box"], &["--on", "down"]].map(|on| home.start(on, "cat"));
    assert_eq!(home.run(&["ls", "--all-hosts", "--json"]).passes().json_lines().len(), 3);

    down.refuse();
    let listed = home.run(&["ls", "--all-hosts", "--json"]).code(3).says("down refused");
    let [here, there, error] = &listed.json_lines()[..] else { panic!("{listed:?}") };
    assert_eq!([&here["id"], &there["id"]], [&ids[0], &ids[1]]);
    assert_eq!([&error["error"]["host"], &error["error"]["code"]], ["down", "connection_refused"]);

    let checked = home.run(&["host", "ls", "--check", "--json"]).code(3).json_lines();
    assert_eq!(checked[0]["relay"]["version"], env!("CARGO_PKG_VERSION"));
    assert_eq!(checked[1]["cause"]["code"], "connection_refused");
}

#[test]
fn hosts_are_listed_in_parallel() {
    let (home, far) = (Home::new(), Home::new());
    // Each transport goes on only once the other has begun.
    for (name, other) in [("a", "b"), ("b", "a")] {
        let state = far.state().display().to_string();
        let script =
            format!("touch {name}; {}; EXEUNT_HOME={state} exec exeunt relay", home.gate(other));
        home.run(&["host", "add", name, "--", "sh", "-c", &script]).code(0);
    }
    far.start(&[], "true");
    assert_eq!(home.run(&["ls", "--all-hosts", "--json"]).passes().json_lines().len(), 2);
}

#[test]
fn an_unknown_or_contradicted_host_has_no_stand_in() {
    let home = Home::new();
    let id = home.start(&["--name", "w"], "cat");
    assert_eq!(
        home.run(&["stop", "--json", "--on", "far", &id]).code(3).json()["reason"],
        "no_route"
    );
    home.run(&["stop", "local/w", "--on", "far"]).code(2).says("--on says far");
    home.run(&["wait", "w", "far/w", "--on", "local"]).code(2).says("--on says local");
    assert_eq!(home.status("local/w")["verdict"], "live");
}

#[test]
fn a_dispatch_is_settled_over_ssh_and_only_by_its_own_host() {
    let Some(mut sshd) = Sshd::start() else { return };
    let home = sshd.client();
    let id = home.run(&["dispatch", "--on", "box", "--", "sh", "-c", "exit 7"]).passes().line();
    home.run(&["wait", &id]).code(7);
    let outcome = |status| home.run(&["recover", "--json"]).code(status).json()["outcome"].clone();

    sshd.refuse();
    assert_eq!(outcome(3), "deferred");
    sshd.listen();
    sshd.far.wait_until_nothing_runs();
    let aside = sshd.far.dir().join("aside");
    fs::rename(sshd.far.state(), &aside).unwrap();
    assert_eq!(outcome(3), "deferred");
    assert_eq!(home.status(&id)["verdict"], "unverifiable");

    wait_until("the relays to end", || sshd.relays().is_empty());
    fs::remove_dir_all(sshd.far.state()).unwrap();
    fs::rename(aside, sshd.far.state()).unwrap();
    // The host is known by its identity, whatever it is called by now.
    home.run(&["host", "rm", "box"]).code(0);
    sshd.admit(&home, "renamed", &[]);
    assert_eq!(outcome(0), "settled");
    assert_eq!(sshd.far.run(&["ls"]).passes().text(), "");
    home.run(&["wait", &id]).code(7);
}

#[test]
fn a_relay_greets_and_refuses_what_is_not_its_protocol() {
    let home = Home::new();
    assert!(home.command(&["relay"]).finish().passes().line().starts_with("exeunt-relay {"));
    home.bash("yes | exeunt relay").code(1).says("broke the protocol");
    let mut terminal = Terminal::run(home.command(&["relay"]), 120, 24);
    assert_eq!(terminal.finish().code(), Some(2));
    assert!(terminal.text().contains("no -t"));
}
