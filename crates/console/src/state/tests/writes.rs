use super::*;

const STEER: [Key; 1] = [Key::Ctrl('s')];

#[test]
fn identical_drafts_that_fail_both_come_back() {
    let mut rig = Rig::in_chat(TaskState::Succeeded);
    rig.type_in("same\rsame\rthird");
    let write = rig.write().unwrap();
    rig.refuse(write);
    rig.refuse(write);
    assert_eq!((rig.write(), rig.draft()), (None, "same\n\nsame\n\nthird"));
}

#[test]
fn a_write_is_stale_once_its_conversation_was_left_even_if_the_user_is_back() {
    let mut rig = Rig::in_chat(TaskState::Succeeded);
    rig.type_in("hello\r");
    let write = rig.write().unwrap();
    rig.press([Key::Esc]);
    rig.update(|state| state.open(task(1, TaskState::Succeeded)));
    assert_eq!(
        rig.land(write, sequel(2, TaskState::Resumable)),
        Err("you had left the conversation")
    );
    assert_eq!(rig.draft(), "hello");
}

#[test]
fn a_write_is_stale_once_somebody_else_has_continued_its_task() {
    let mut rig = Rig::in_chat(TaskState::Succeeded);
    rig.type_in("hello\r");
    let write = rig.write().unwrap();
    rig.see(sequel(2, TaskState::Running));
    assert_eq!(
        rig.land(write, sequel(3, TaskState::Resumable)),
        Err("the conversation had moved on")
    );
}

#[test]
fn a_write_of_unknown_fate_is_shown_and_not_resent() {
    let mut rig = Rig::in_chat(TaskState::Succeeded);
    rig.type_in("first\rsecond\r");
    let write = rig.write().unwrap();
    rig.update(|state| state.wrote(write, WriteOutcome::Unknown("the disk went away".into())));
    assert_eq!(rig.state.outbox.unconfirmed, ["first"]);
    assert_eq!((rig.write(), rig.draft()), (None, "second"));
}

#[test]
fn the_queue_goes_one_message_at_a_time_as_each_turn_ends() {
    let mut rig = Rig::in_chat(TaskState::Running);
    rig.type_in("one\rtwo\r");
    assert_eq!(rig.write(), None);
    rig.see(task(1, TaskState::Succeeded));
    let write = rig.write().unwrap();
    assert_eq!(rig.land(write, sequel(2, TaskState::Resumable)).unwrap(), "one");
    assert!(matches!(rig.effects[..], [Effect::Drive(task, _)] if task == id(2)));
    assert_eq!(rig.queue(), ["two"]);
}

#[test]
fn the_queue_does_not_wait_for_a_whole_inbox() {
    let mut rig = Rig::in_chat(TaskState::Running);
    rig.type_in("mine\r");
    rig.see(Task { pending: 2, ..task(1, TaskState::Running) });
    assert_eq!(rig.write(), None);
    rig.see(Task { turns: 1, pending: 2, ..task(1, TaskState::Running) });
    assert!(rig.write().is_some());
}

#[test]
fn a_failed_task_gives_the_queue_back() {
    let mut rig = Rig::in_chat(TaskState::Running);
    rig.type_in("one\rtwo\rtyping");
    rig.see(task(1, TaskState::Failed));
    assert_eq!((rig.write(), rig.draft()), (None, "one\n\ntwo\n\ntyping"));
}

#[test]
fn a_steer_sends_the_queue_and_the_draft_as_one() {
    let mut rig = Rig::in_chat(TaskState::Running);
    rig.type_in("one\rtwo\rnow");
    rig.press(STEER);
    let write = rig.write().unwrap();
    assert!(rig.state.outgoing(write).unwrap().interrupts);
    assert_eq!(rig.land(write, task(1, TaskState::Running)).unwrap(), "one\n\ntwo\n\nnow");
    assert_eq!((rig.draft(), rig.queue()), ("", vec![]));
}

#[test]
fn a_steer_is_stale_once_the_queue_has_changed() {
    let mut rig = Rig::in_chat(TaskState::Running);
    rig.type_in("one\rnow");
    rig.press(STEER);
    let write = rig.write().unwrap();
    rig.type_in("later\r");
    assert_eq!(rig.land(write, task(1, TaskState::Running)), Err("the queue had changed"));
    assert_eq!((rig.draft(), rig.queue()), ("now", vec!["one", "later"]));
}

#[test]
fn a_steer_that_is_left_behind_gives_back_its_queue_too() {
    let mut rig = Rig::in_chat(TaskState::Running);
    rig.type_in("one\rnow");
    rig.press(STEER);
    let write = rig.write().unwrap();
    rig.press([Key::Esc]);
    assert!(rig.land(write, task(1, TaskState::Running)).is_err());
    assert_eq!((rig.write(), rig.draft()), (None, "one\n\nnow"));
}

#[test]
fn leaving_hands_the_queue_to_the_task_in_order() {
    let mut rig = Rig::in_chat(TaskState::Running);
    rig.type_in("one\rtwo\rthree\r");
    rig.press([Key::Esc]);
    let write = rig.write().unwrap();
    assert_eq!(rig.land(write, sequel(2, TaskState::Resumable)).unwrap(), "one");
    let write = rig.write().unwrap();
    assert_eq!(rig.state.outgoing(write).unwrap().task, Some(id(2)));
    rig.refuse(write);
    assert_eq!((rig.write(), rig.draft()), (None, "two\n\nthree"));
}

#[test]
fn a_card_stays_until_its_output_is_delivered() {
    let mut rig = Rig::in_chat(TaskState::Succeeded);
    rig.type_in("!make\r");
    let Some(Effect::Run(card)) = rig.effects.pop() else { panic!("nothing ran") };
    rig.press([Key::Ctrl('o')]);
    assert_eq!((rig.write(), rig.notice()), (None, "the command is still running"));
    rig.update(|state| state.card(card).unwrap().output = "oops\n".into());
    rig.update(|state| state.ran(card, Ok(exited(&live("sh"), 2))));

    rig.type_in("why?");
    rig.press([Key::Ctrl('o')]);
    let write = rig.write().unwrap();
    rig.refuse(write);
    assert_eq!((rig.state.cards.len(), rig.draft()), (1, "why?"));
    rig.press([Key::Ctrl('o')]);
    let write = rig.write().unwrap();
    assert_eq!(
        rig.land(write, sequel(2, TaskState::Resumable)).unwrap(),
        "why?\n\n$ make\noops\n[exit 2]"
    );
    assert!(rig.state.cards.is_empty());
}

#[test]
fn a_card_whose_exit_was_not_seen_is_given_none() {
    let mut rig = Rig::in_chat(TaskState::Succeeded);
    rig.type_in("!make\r");
    let Some(Effect::Run(card)) = rig.effects.pop() else { panic!("nothing ran") };
    rig.update(|state| state.ran(card, Err(Failure::new("the keeper is silent"))));
    assert_eq!(rig.state.cards[0].reading(), (Category::Unverifiable, "unverifiable"));
}

#[test]
fn a_draft_that_comes_back_during_an_edit_survives_it() {
    let mut rig = Rig::in_chat(TaskState::Succeeded);
    rig.type_in("sent\rrough");
    let write = rig.write().unwrap();
    rig.refuse(write);
    rig.update(|state| state.edited(Ok(("rough".into(), "polished".into()))));
    assert_eq!(rig.draft(), "sent\n\npolished");
}
