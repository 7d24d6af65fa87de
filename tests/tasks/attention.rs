//! Being told that something needs the user.

use super::*;

/// Has a worker report that it is blocked.
const BLOCKED: &str = r"printf '\033]7501;state=blocked\033\\'";

/// Adds each event to `told`, and each message to `messages`.
pub(crate) const NOTIFY: &str =
    r#"notify = ["sh", "-c", 'cd "$HOME"; printenv EXEUNT_MESSAGE >> messages; cat >> told']"#;

impl Home {
    fn needs(&self) -> Vec<(String, String)> {
        let rows = self.run(&["ps", "--needs-me", "--json"]).passes().json_lines();
        let text = |row: &Value, field: &str| row["needs_me"][field].as_str().unwrap().to_owned();
        rows.iter().map(|row| (text(row, "reason"), text(row, "command"))).collect()
    }
}

#[test]
fn each_need_is_listed_with_the_command_that_deals_with_it() {
    let Some(home) = Home::with_agent() else { return };
    let waiter = home.command(&["wait", "--needs-me", "--json"]).begin();
    home.spawn_agent(&["--name", "asks", "--background", "--approve", "prompt", "permit rm"], &[]);
    assert_eq!(waiter.finish().passes().json()["needs_me"]["detail"], "rm");

    home.start(&["--name", "stuck"], &format!("{BLOCKED}; sleep 600"));
    home.spawn_agent(&["--name", "keyless", "--background", "say hello"], &["login"]);
    home.spawn(&["--name", "flaky", "--background"], "test -e fixed");
    let expected = [
        ("question", "exeunt task answer asks allow"),
        ("blocked", "exeunt attach stuck"),
        ("login", "exeunt task resume keyless"),
        ("failed", "exeunt task retry flaky"),
    ];
    wait_until("four needs", || home.needs().len() == 4);
    assert_eq!(home.needs(), expected.map(|(reason, command)| (reason.into(), command.into())));

    home.open("fixed");
    let commands = [expected[0].1, "exeunt stop stuck", expected[2].1, expected[3].1];
    home.bash(&format!("set -e; export AGENT_KEY=1; {}", commands.join("; "))).passes();
    wait_until("all to succeed", || {
        ["asks", "keyless", "flaky"].iter().all(|it| home.show(it)["state"] == "succeeded")
    });
    assert_eq!(home.needs(), []);
    home.run(&["wait", "--needs-me", "--timeout", "100ms"]).code(124);
}

#[test]
fn notify_runs_once_for_each_need_and_gets_words_as_data() {
    let Some(home) = Home::with_settings(NOTIFY).and_agent() else { return };
    let words = "$(touch${IFS}owned)`>owned`";
    let prompt = format!("permit {words}");
    home.spawn_agent(&["--name", "asks", "--background", "--approve", "prompt", &prompt], &[]);
    home.start(&["--name", "stuck"], &format!("{BLOCKED}; {BLOCKED}; sleep 600"));
    home.spawn(&["--name", "bad", "--background"], "false");
    wait_until("three notifications", || home.lines("told").len() >= 3);
    home.task(&["cancel", "asks"]).passes();
    home.run(&["stop", "stuck"]).passes();
    wait_until("the cancel to be told", || home.lines("told").len() >= 4);
    home.wait_until_nothing_runs();

    let told = home.lines("told").into_iter().map(|it| it.parse::<Value>().unwrap()["type"].take());
    let mut told = Vec::from_iter(told.map(|it| it.as_str().unwrap().to_owned()));
    told.sort();
    assert_eq!(told, ["status", "task_asked", "task_finished", "task_finished"]);
    assert!(home.lines("messages").iter().any(|it| it.contains(words)));
    assert!(!home.dir().join("owned").exists());
}

#[test]
fn a_notify_that_hangs_delays_nothing_and_is_ended() {
    let home = Home::with_settings("notify = ['sleep', '600']\nhook_timeout = '1s'");
    home.spawn(&["--name", "bad"], "false");
    home.outcome("bad", 1);
    wait_until("ps to say so", || home.run(&["ps"]).stderr.contains("`notify`"));
    home.assert_tidy();
}

#[test]
fn events_carry_tasks_and_can_begin_now() {
    let home = Home::new();
    home.spawn(&["--name", "job"], "true");
    home.outcome("job", 0);
    let kinds = home.events().into_iter().map(|mut it| it["type"].take());
    let kinds = Vec::from_iter(kinds.filter(|it| it.as_str().unwrap().starts_with("task_")));
    assert_eq!(kinds, ["task_spawned", "task_started", "task_finished"]);
    assert_eq!(home.run(&["events", "--from-now"]).passes().text(), "");
}

#[test]
fn restart_runs_the_whole_command_with_the_callers_environment() {
    let home = Home::new();
    let script = format!("echo $WHO {} >> runs", "x".repeat(20_000));
    home.wait(&home.start(&["--name", "w"], &script));
    home.command(&["restart", "w"]).env("WHO", "second").finish().passes().says("environment");
    home.run(&["wait", "w"]).passes();
    assert_eq!(Vec::from_iter(home.lines("runs").iter().map(String::len)), [20_000, 20_007]);
    home.start(&["--name", "live"], "sleep 600");
    home.run(&["restart", "live"]).code(1);
}
