//! An agent's requests for permission.

use super::*;

#[test]
fn a_request_is_denied_unless_the_task_allows_it_and_never_for_good() {
    let Some(home) = Home::with_agent() else { return };
    for (args, chosen) in
        [(&["permit rm"][..], "reject_once"), (&["--approve=always", "permit rm"], "allow_once")]
    {
        let id = home.spawn_agent(args, &[]);
        assert_eq!(home.task(&["wait", &id]).passes().says("[asks] rm").line(), chosen);
    }
}

#[test]
fn with_nobody_there_a_question_waits_for_an_answer() {
    let Some(home) = Home::with_agent() else { return };
    let args = ["--approve=prompt", "--background", "permit a; permit b; permit c"];
    let id = home.spawn_agent(&args, &[]);
    let asked =
        |title: &str| wait_until(title, || home.show(&id)["questions"][0]["title"] == title);

    asked("a");
    let page = home.task(&["show", &id]).passes().text();
    assert!(page.contains("running (needs an answer)") && page.contains("q1: a"), "{page}");
    assert_eq!(home.task(&["answer", &id, "allow"]).passes().line(), "allowed q1: a");
    asked("b");
    home.task(&["answer", &id, "allow", "--question", "q1"]).code(1).says("not waiting for that");
    home.task(&["answer", &id, "deny", "--question", "q2"]).passes();
    asked("c");
    home.task(&["interrupt", &id]).passes();
    assert_eq!(home.outcome(&id, 0)["result"], "allow_once\n\nreject_once\n\ncancelled");
}

#[test]
fn the_attached_user_is_asked_even_for_a_turn_that_is_not_shown() {
    let Some(home) = Home::with_agent() else { return };
    let script = "exeunt task spawn --acp --approve prompt 'permit a; permit b; permit c' \
                  -- python-acp agent.py > child";
    let id = home.spawn(&["x"], script);
    let mut terminal = Terminal::run(home.command(&["task", "wait", &id]), 120, 24);
    // What is typed ahead answers nothing.
    terminal.type_in(b"y\n");
    terminal.wait_text("(q1): a\nAllow it?");
    terminal.type_in(b"n\n");
    terminal.wait_text("(q2): b\nAllow it?");
    let child = home.lines("child").remove(0);
    home.task(&["answer", &child, "deny"]).passes();
    terminal.wait_text("(q3): c\nAllow it?");
    terminal.type_in(b"perhaps\nY\n");
    assert!(terminal.finish().success());
    assert_eq!(home.show(&child)["result"], "reject_once\n\nreject_once\n\nallow_once");
}
