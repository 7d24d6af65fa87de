//! `task run`, and what `task spawn` tells a person.

use super::*;

#[test]
fn run_prints_the_result_names_the_task_and_exits_as_wait_does() {
    let home = Home::new();
    let ran = home.task(&["run", "--quiet", "hello", "--", "tr", "a-z", "A-Z"]).passes();
    let id = home.task(&["ls", "--json"]).json()["id"].as_str().unwrap().to_owned();
    assert_eq!((ran.text(), ran.stderr), ("HELLO\n".into(), format!("exeunt: task {id}\n")));

    let next = home.task(&["run", "--json", "--continue", &id, "again"]).passes().json();
    assert_eq!((&next["result"], &next["continues"]), (&"AGAIN".into(), &id.into()));
    assert_eq!(home.task(&["run", "x", "--", "false"]).code(1).says("failed").text(), "");
    home.task(&["run", "--timeout=1ms", "go", "--", "sh", "-c", GATED]).code(124);
    home.task(&["run", "x", "--", "no-such-program"]).code(127);
}

#[test]
fn only_on_a_terminal_does_a_bare_spawn_say_that_nothing_runs() {
    let home = Home::new();
    let on_terminal = |options: &[&str]| {
        let args = [&["task", "spawn"], options, &["hi", "--", "cat"]].concat();
        let mut terminal = Terminal::run(home.command(&args), 200, 24);
        assert!(terminal.finish().success());
        terminal.text()
    };
    let said = on_terminal(&["--key=k"]);
    let id = said.lines().next().unwrap();
    assert!(said.contains(&format!("nothing runs yet; `exeunt task wait {id}` runs it")), "{said}");
    for options in [&["--wait", "--key=k"][..], &["--key=k"], &["--background"]] {
        assert!(!on_terminal(options).contains("nothing runs"), "{options:?}");
    }
    assert_eq!(home.task(&["spawn", "hi", "--", "cat"]).passes().stderr, "");
}

#[test]
fn a_prompt_or_message_may_begin_with_a_hyphen() {
    let home = Home::new();
    let id = home.task(&["spawn", "- fix it", "--", "cat"]).passes().line();
    assert_eq!(home.task(&["wait", &id, "--message=m0"]).passes().line(), "- fix it");
    for text in ["- and this", "-q is broken", "--json is too", "---\ntitle"] {
        assert_eq!(home.task(&["ask", &id, text, "--quiet"]).passes().text().trim_end(), text);
        assert_eq!(home.task(&["run", "-q", text, "--", "cat"]).passes().text().trim_end(), text);
    }
    home.task(&["send", &id, "- last"]).passes();
    assert_eq!(home.outcome(&id, 0)["result"], "- last");
}

#[test]
fn a_text_that_could_be_an_option_is_refused_with_advice_that_works() {
    let home = Home::new();
    for verb in ["spawn", "run"] {
        let refused = home.task(&[verb, "-x", "--", "cat"]).code(2).says("give - in its place");
        assert!(!refused.stderr.contains("-- -x"), "{}", refused.stderr);
    }
    assert_eq!(home.bash("printf %s -x | exeunt task run - -- cat").passes().line(), "-x");
    home.task(&["spawn", "--wiat", "hi", "--", "cat"]).code(2).says("'--wait'");

    let id = home.spawn(&["hi"], "cat");
    for verb in ["send", "ask"] {
        home.task(&[verb, &id, "-x"]).code(2).says("use '-- -x'");
        home.task(&[verb, &id, "--jsno", "- text"]).code(2);
        home.task(&[verb, &id, "--", "-x"]).passes();
    }
    assert_eq!(home.task(&["inbox", "--json", &id]).json_lines().len(), 2);
}
