use exeunt_attach::{Decision, Event, MessageId, ToolState};
use exeunt_detached::ForkOutcome;

use super::*;
use crate::state::Row;

fn shown(rig: &Rig) -> Option<TaskId> {
    rig.state.head().map(|head| head.id)
}

fn fork(line: &str) -> (Rig, Operation, Request) {
    let mut rig = Rig::in_chat(TaskState::Succeeded);
    rig.type_in(line);
    let (operation, request) = rig.request();
    (rig, operation, request)
}

#[test]
fn a_fork_takes_a_user_who_waited_to_its_child() {
    let (mut rig, operation, request) = fork("/rewind 2\r");
    assert_eq!(request, Request::Fork(id(1), ForkPoint::Back(2)));
    let child = Some(task(2, TaskState::Succeeded));
    rig.update(|state| state.forked(&operation, ForkOutcome::Forked { child: id(2) }, child));
    assert_eq!((shown(&rig), rig.draft()), (Some(id(2)), ""));
}

#[test]
fn a_superseded_fork_leaves_the_view_alone() {
    let (mut rig, operation, _) = fork("/fork\r");
    rig.update(|state| state.open(task(3, TaskState::Succeeded)));
    let child = Some(task(2, TaskState::Succeeded));
    rig.update(|state| state.forked(&operation, ForkOutcome::Forked { child: id(2) }, child));
    assert_eq!(shown(&rig), Some(id(3)));
    assert!(rig.notice().contains(&id(2).to_string()));
}

#[test]
fn only_a_rejected_fork_is_offered_again() {
    let (mut rig, operation, _) = fork("/fork 9\r");
    let rejected = ForkOutcome::Rejected { reason: Failure::new("too few turns") };
    rig.update(|state| state.forked(&operation, rejected, None));
    assert_eq!((shown(&rig), rig.draft()), (Some(id(1)), "/fork 9"));

    rig.type_in("\r");
    let (operation, _) = rig.request();
    let unknown = ForkOutcome::Indeterminate { proposed: id(2), error: Failure::new("late") };
    rig.update(|state| state.forked(&operation, unknown, None));
    assert_eq!((shown(&rig), rig.draft()), (Some(id(1)), ""));
    assert!(rig.notice().contains(&id(2).to_string()));
}

#[test]
fn a_switch_that_is_overtaken_does_not_land() {
    let (mut rig, slow, _) = fork("/sessions\r\r");
    rig.press([Key::Esc]);
    rig.update(|state| state.switched(&slow, Ok(task(1, TaskState::Succeeded))));
    assert!(rig.state.chat.is_none());
}

#[test]
fn a_model_is_for_the_conversation_that_it_was_chosen_in() {
    let (mut rig, operation, Request::Model(setup)) = fork("/model large\r") else { panic!() };
    rig.update(|state| state.open(task(2, TaskState::Succeeded)));
    rig.update(|state| state.chose(&operation, Ok(*setup)));
    assert_eq!(rig.state.setup().unwrap().model(), None);
    assert!(rig.state.unsaved.is_empty());
}

#[test]
fn a_mistyped_command_stays_in_the_draft() {
    for line in ["/fork two", "/help me", "/new 'open", "!", "/cancel"] {
        let mut rig = Rig::in_chat(TaskState::Succeeded);
        rig.type_in(&format!("{line}\r"));
        assert!(rig.effects.is_empty() && !rig.notice().is_empty(), "{line}");
        assert_eq!(rig.draft(), line);
    }
}

#[test]
fn a_question_takes_no_key_that_was_meant_for_the_draft_or_for_another() {
    let mut rig = Rig::in_chat(TaskState::Running);
    rig.see(asking(1, "q1"));
    rig.type_in("y");
    rig.press([Key::Tab]);
    rig.see(asking(1, "q2"));
    rig.type_in("y");
    assert!(rig.effects.is_empty());
    rig.press([Key::Tab, Key::Char('n')]);
    assert!(matches!(&rig.effects[..], [Effect::Answer(it, response)]
            if it.id.to_string() == "q2" && *response == Decision::Deny.into()));
}

#[test]
fn a_childs_question_is_put_in_its_parents_conversation() {
    let mut rig = Rig::in_chat(TaskState::Running);
    rig.see(asking(2, "q1"));
    assert!(rig.state.question().is_none());
    rig.see(Task { parent: Some(id(1)), ..asking(3, "q1") });
    assert_eq!(rig.state.question().unwrap().task, id(3));
}

#[test]
fn quitting_asks_first_only_while_a_task_is_unfinished() {
    let mut rig = Rig::in_chat(TaskState::Resumable);
    rig.press([Key::Ctrl('r'), Key::Ctrl('c'), Key::Char('n')]);
    assert!(!rig.state.is_closing);
    rig.update(|state| state.wait_ended(id(1), Ok(task(1, TaskState::Succeeded))));
    rig.press([Key::Ctrl('c')]);
    assert!(rig.state.is_closing);
}

#[test]
fn a_transcript_shows_how_each_tool_call_and_turn_ended() {
    let (message, mut transcript) = (MessageId::PROMPT, Transcript::default());
    let call = |id: &str| Event::ToolCall { id: id.into(), title: id.into() };
    let end = |id: &str, state| Event::ToolUpdate { id: id.into(), state, output: String::new() };
    let events = [
        Event::TurnStarted { turn: 1, message, attempt: 1, text: "go".into() },
        Event::Text { text: "on ".into() },
        Event::Text { text: "it\n".into() },
        call("read"),
        call("write"),
        call("test"),
        end("write", ToolState::Failed),
        end("read", ToolState::Completed),
        Event::TurnEnded {
            turn: 1,
            message,
            stopped_by: Some(exeunt_attach::StoppedBy::Interrupt),
        },
    ];
    events.into_iter().for_each(|event| transcript.apply(event));
    let lines =
        Vec::from_iter(transcript.page.lines().iter().map(|it| format!("{}{}", it.mark, it.text)));
    assert_eq!(
        lines,
        ["›go", " on it", "✓read", "✗write", "○test", " turn 1 · 3 tool calls · interrupted"]
    );
}

#[test]
fn a_transcript_shows_final_titles_who_decided_diffs_plans_retries_and_cost() {
    let step = |text, state| json!({"text": text, "state": state});
    let ended = |id, more: serde_json::Value, outcome, by| {
        let mut event =
            json!({"type": "tool_ended", "id": id, "title": id, "kind": "other", "files": []});
        (event["outcome"], event["decided_by"]) = (json!(outcome), json!(by));
        event.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        event
    };
    let events = [
        json!({"type": "plan", "steps": [step("look", "in_progress"), step("fix", "pending")]}),
        json!({"type": "tool_call", "id": "sh", "title": "Terminal"}),
        json!({"type": "tool_update", "id": "sh", "state": "completed", "output": ""}),
        ended("sh", json!({"command": "git status"}), "completed", "allow_pattern"),
        json!({"type": "plan", "steps": [step("look", "completed"), step("fix", "pending")]}),
        json!({"type": "retrying", "cause": "rate limit", "until": "2030-01-01T00:00:00Z"}),
        json!({"type": "tool_call", "id": "edit", "title": "edit"}),
        ended("edit", json!({"diff": "-old\n+new\n"}), "completed", "agent"),
        json!({"type": "tool_call", "id": "rm", "title": "rm"}),
        ended("rm", json!({"diff": "-all\n"}), "denied", "user"),
        json!({"type": "usage", "tokens": 0, "tool_calls": 3, "denials": 1,
               "cost": {"amount": 1.5, "currency": "USD"}}),
        json!({"type": "turn_ended", "turn": 1, "message": "m0", "stopped_by": "denial"}),
    ];
    let mut transcript = Transcript::default();
    events.into_iter().for_each(|event| transcript.apply(serde_json::from_value(event).unwrap()));
    let lines = transcript.page.lines().iter().map(|it| format!("{}{}", it.mark, it.text));
    let expected = [
        " [>] look",
        " [ ] fix",
        "✓git status · allowed by --allow",
        " [x] look",
        "↻waiting to retry: rate limit",
        "✓edit",
        " -old",
        " +new",
        "✗rm · denied by an answer",
        " turn 1 · 3 tool calls · 1 denial · 1.50 USD · ended by a denial",
    ];
    assert_eq!(Vec::from_iter(lines), expected);
}

#[test]
fn a_task_that_waits_to_retry_says_why() {
    let mut rig = Rig::in_chat(TaskState::Running);
    rig.see(Task { retry_cause: Some("rate limit".into()), ..task(1, TaskState::Running) });
    let (state, conversation) = (&rig.state, rig.state.conversation().unwrap());
    let row = Row::of_conversation(&state.forest, conversation, &state.driven).unwrap();
    assert_eq!((&*row.words, &*row.detail), ("retrying", "rate limit"));
}

#[test]
fn a_clock_that_was_set_back_does_not_change_which_task_is_the_latest() {
    for inherited in [0, 1] {
        let mut forest = crate::state::forest::Forest::default();
        let first = task(1, TaskState::Failed);
        let (conversation, continues) = (first.conversation, Some(first.id));
        forest.seen(first);
        forest.seen(Task { inherited, continues, ..sequel(0, TaskState::Resumable) });
        assert_eq!(forest.head(conversation).unwrap().id, id(0));
    }
}
