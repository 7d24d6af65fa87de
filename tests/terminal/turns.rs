//! `send --wait` and `keys --wait`.

use serde_json::{Value, json};

use super::inference::{UI, await_status};
use super::{file, send};
use crate::support::{Finish, Home, Ran, Sshd};

/// Reports as Codex does, which goes from `done` to `idle` on the first key of the next prompt.
/// Each prompt is noted in `prompts`, and is shell text that the turn runs.
fn agent(before: &str) -> String {
    format!(
        r#"{UI}; {before}; report idle
        while read -r line; do
            echo "$line" >>prompts; report idle; report working; end=done; eval "$line"; report $end
        done"#
    )
}

#[track_caller]
pub(super) fn prompt(home: &Home, worker: &str, text: &str) -> Ran {
    home.run(&["send", worker, text, "--wait", "--json", "--timeout", "80s"])
}

#[track_caller]
pub(super) fn press(home: &Home, worker: &str, key: &str) -> Ran {
    home.run(&["keys", worker, key, "--wait", "--json", "--timeout", "80s"])
}

#[test]
fn each_prompt_waits_for_its_own_turn_and_prints_the_screen() {
    let home = Home::new();
    let id = home.start(&[], &agent(":"));
    let first = prompt(&home, &id, "echo one").passes().json();
    assert_eq!((&first["outcome"], &first["screen"]), (&json!("finished"), &json!("one\n")));
    assert_eq!(first["status"], json!({"state": "done"}));

    let slow = format!("{}; echo two", home.gate("go"));
    let mut second = home.command(&["send", &id, &slow, "--wait"]).begin();
    await_status(&home, &id, "working");
    assert!(!second.has_ended());
    home.open("go");
    assert_eq!(second.finish().passes().text(), "one\ntwo\n");
}

#[test]
fn enter_waits_until_a_busy_program_has_drawn_the_prompt() {
    let home = Home::new();
    // It reads the text at once, and is then busy for longer than the pause before Enter.
    let busy = "stty raw; report idle; read -rN1 text; end=error
        read -rN1 -t 0.5 early || { printf $text; read -rN1 enter; end=done; }
        report working; report $end";
    let id = home.run(&["run", "-d", "--", "bash", "-c", &format!("{UI}; {busy}; sleep 600")]);
    prompt(&home, &id.passes().line(), "x").passes();
}

#[test]
fn each_end_of_a_turn_has_its_own_exit_status() {
    let home = Home::new();
    let id = home.start(&[], &agent(":"));
    let outcome = |ran: Ran| ran.json()["outcome"].clone();
    assert_eq!(outcome(prompt(&home, &id, "end=idle").passes()), "finished");
    assert_eq!(outcome(prompt(&home, &id, "end=error:msg=NDI5").code(1).says("429")), "failed");
    let asks = "report blocked; read x; report working; report blocked; read x; report working";
    assert_eq!(outcome(prompt(&home, &id, asks).code(4).says("exeunt keys")), "blocked");
    assert_eq!(outcome(press(&home, &id, "Enter").code(4)), "blocked");
    assert_eq!(outcome(press(&home, &id, "Enter").passes()), "finished");
    let exited = prompt(&home, &id, "exit 0").code(5).json();
    assert_eq!((&exited["outcome"], &exited["exit"]["code"]), (&json!("exited"), &json!(0)));
    assert_eq!(prompt(&home, &id, "more").code(125).json()["error"]["code"], "ended");
}

#[test]
fn a_timeout_says_whether_the_prompt_was_typed() {
    let home = Home::new();
    let id = home.start(&[], &agent(":"));
    await_status(&home, &id, "idle");
    let hurried = |text| home.run(&["send", &id, text, "--wait", "--json", "--timeout", "1s"]);
    let gate = home.gate("go");
    assert!(hurried(&gate).code(124).says("goes on").json()["offset"].is_u64());
    assert_eq!(
        hurried("echo late").code(124).says("nothing was typed").json()["offset"],
        Value::Null
    );
    home.open("go");
    prompt(&home, &id, "true").passes();
    assert_eq!(file(&home, "prompts"), format!("{gate}\ntrue\n"));
}

#[test]
fn a_prompt_waits_for_a_ui_that_is_starting_and_for_earlier_turns() {
    let home = Home::new();
    // Whatever is typed during the start is lost, as it is to a UI that reads the terminal's answers.
    let id = home.start(&[], &agent(&format!("{}; timeout --foreground 0.2 cat", home.gate("up"))));
    let first = home.blocked(&id, &mut home.command(&["send", &id, "echo first", "--wait"]));
    home.open("up");
    assert_eq!(first.finish().passes().text(), "first\n");

    send(&home, &id, &[&format!("{}; end=error", home.gate("go")), "--submit"]);
    let mut waiting = Vec::from_iter(["end=done", "end=error", "end=done"].map(|text| {
        (text, home.command(&["send", &id, text, "--wait", "--timeout", "80s"]).begin())
    }));
    assert!(waiting.iter_mut().all(|(_, sender)| !sender.has_ended()));
    home.open("go");
    for (text, sender) in waiting {
        sender.finish().code(i32::from(text == "end=error"));
    }
}

#[test]
fn input_that_starts_no_turn_is_not_called_finished() {
    let home = Home::new();
    let id = home.start(&[], &format!("{UI}; report done; read x; report idle; read x"));
    assert_eq!(
        prompt(&home, &id, "/clear").code(3).says("no turn").json()["outcome"],
        "unverifiable"
    );
}

#[test]
fn a_prompt_waits_for_a_dialog_that_has_just_been_answered_to_close() {
    let home = Home::new();
    let id = home.start(&[], &agent(r#"report blocked; read x; echo "$x" >answer; sleep 0.3"#));
    let refusal = prompt(&home, &id, "echo no").code(125).says("exeunt attach").json();
    assert_eq!(refusal["error"]["code"], "blocked");
    send(&home, &id, &["y", "--submit"]);
    prompt(&home, &id, "true").passes();
    assert_eq!((&*file(&home, "answer"), &*file(&home, "prompts")), ("y\n", "true\n"));
}

#[test]
fn a_prompt_needs_text_and_a_terminal() {
    let home = Home::new();
    prompt(&home, &home.start(&[], &agent(":")), " \n").code(125).says("empty");
    prompt(&home, &home.start(&["--stdin"], "cat"), "hello").code(125).says("no terminal");
}

#[test]
fn rules_and_prompts_work_on_another_host() {
    let Some(sshd) = Sshd::start() else { return };
    let home = sshd.client();
    let script = agent("draw 'Trust?'; read x; draw ''");
    let cwd = home.dir().to_str().unwrap();
    let options = ["--on", "box", "--cwd", cwd, "--name", "w", "--blocked-when", "Trust"];
    let id = home.start(&options, &script);
    prompt(&home, &id, "echo no").code(125).says("exeunt keys box/w ");
    press(&home, &id, "Enter").passes();
    assert_eq!(prompt(&home, &id, "echo far").passes().json()["screen"], "far\n");
}
