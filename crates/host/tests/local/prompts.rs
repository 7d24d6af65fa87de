//! Prompts, and the status that admits them.

use exeunt_host::screen::{Size, State};
use exeunt_host::{Condition, Host, HostError, Input, Start, StatusRule, Turn, TurnEnd};

use super::{check, log, sh, start};

/// It has reported `idle` before `script` runs, and is blocked while it shows `Sure?`.
fn ui(script: &str) -> Start {
    let script =
        format!(r"report() {{ printf '\033]7501;state=%s\007' $1; }}; report idle; {script}");
    sh(&script).pty(Size::default()).status_rules([StatusRule::screen(State::Blocked, r"Sure\?")])
}

#[test]
fn a_prompt_is_not_typed_into_a_dialog() {
    check(async |host| {
        let id = start(host, ui(r#"stty -echo; echo 'Sure?'; read x; echo "got $x""#)).await;
        // The dialog has only just been drawn, so the status may still be `idle`.
        host.wait_for(&id, Condition::text("Sure").unwrap()).await.unwrap();
        let refusal = Turn::new(host, &id, None).send(Input::prompt("prompt")).await.unwrap_err();
        assert!(matches!(refusal, HostError::Blocked { .. }), "{refusal}");
        host.send(&id, Input::text("answer").submit(true)).await.unwrap();
        host.wait(&id).await.unwrap();
        assert!(log(host, &id).await.ends_with(b"got answer\r\n"));
    });
}

#[test]
fn enter_is_held_back_from_a_dialog_that_opens_while_a_prompt_is_typed() {
    check(async |host| {
        // Enter waits until all of the text has been read, and the dialog comes before that.
        let script = "stty raw -echo; echo ready; dd bs=1 count=1; echo 'Sure?'; cat";
        let id = start(host, ui(script)).await;
        host.wait_for(&id, Condition::text("ready").unwrap()).await.unwrap();
        let input = Input::prompt("ab").patience(super::DEADLINE);
        let cut = Turn::new(host, &id, None).send(input).await.unwrap_err();
        assert!(matches!(cut, HostError::InputIncomplete { written: 2, total: 3, .. }), "{cut}");
    });
}

#[test]
fn a_turn_keeps_its_own_end_though_later_turns_have_passed() {
    check(async |host| {
        let script = "while read end; do report idle; report working; report $end; done";
        let id = start(host, ui(script)).await;
        let mut first = Turn::new(host, &id, None);
        assert!(first.send(Input::prompt("error")).await.unwrap());
        for (end, fails) in [("done", false), ("error:app=later", true), ("idle", false)] {
            let ended = Turn::new(host, &id, None).run(Input::prompt(end)).await.unwrap().unwrap();
            assert_eq!(matches!(ended, TurnEnd::Failed(_)), fails, "{ended:?}");
        }
        assert_eq!(first.wait().await, Ok(Some(TurnEnd::Failed(State::Error.into()))));
    });
}
