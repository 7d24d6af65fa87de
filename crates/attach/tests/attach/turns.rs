//! Turns are the checkpoints, and what can go wrong in one.

use std::fs;
use std::path::Path;

use exeunt_attach::limits::RESULT_BYTES;
use exeunt_attach::{
    Assignment, BoxError, Ending, Event, Executor, Fault, Plan, Session, Spawn, State, Tasks, Wait,
    async_trait,
};

use crate::script::Plain;
use crate::world::{World, code, m};

#[tokio::test]
async fn the_prompt_goes_first_and_then_the_inbox_in_one_session() {
    let world = World::new().await;
    let id = world.start(&["a", "b", "history"]).await;
    assert_eq!((world.state(id).await, world.asked(id)), (State::Resumable, String::new()));
    assert_eq!(world.result(id).await, "a,b");
    assert_eq!(world.message_states(id).await, ["re: b", "a,b"]);
    assert_eq!(["open", "close", "clean"].map(|word| world.traced(word).len()), [1, 1, 1]);
}

#[tokio::test]
async fn a_half_handled_message_is_the_next_executors_first() {
    let world = World::new().await;
    let id = world.start(&["a", "gate g", "c"]).await;
    world.crash_at_gate(id, "g").await;
    assert_eq!(world.message_states(id).await, ["InFlight", "Pending"]);
    world.open_gate("g");
    world.finish(id).await;
    assert_eq!(world.asked(id), "m0 m1 m1 m2");
    assert_eq!(world.message_states(id).await, ["re: gate g", "re: c"]);

    let attempt = |event| match event {
        Event::TurnStarted { attempt, .. } => Some(attempt),
        _ => None,
    };
    let attempts = world.entries(id).await.into_iter().filter_map(|entry| attempt(entry.event));
    assert_eq!(attempts.collect::<Vec<_>>(), [1, 1, 2, 1]);
}

#[tokio::test]
async fn usage_is_saved_with_each_turn() {
    let world = World::new().await;
    let id = world.start(&["tokens 100;tool a", "tokens 20;tool b"]).await;
    world.crash(id, "turn=kill@2").await;
    assert_eq!(world.status(id).await.unwrap().usage.tokens, 100);
    let usage = world.finish(id).await.usage;
    assert_eq!((usage.tokens, usage.tool_calls), (120, 2));
}

#[tokio::test]
async fn a_task_that_crashed_while_settling_runs_no_more_turns() {
    let world = World::new().await;
    let id = world.start(&["fail", "b"]).await;
    world.crash(id, "settled=kill").await;
    let status = world.status(id).await.unwrap();
    assert_eq!((status.state, status.settling), (State::Resumable, true));
    assert_eq!(code(world.send(id, "late").await), "task_settling");
    assert_eq!(world.finish(id).await.ending, Ending::Failed);
    assert_eq!(world.asked(id), "m0");
}

#[tokio::test]
async fn a_failure_or_a_panic_fails_the_task_in_one_bounded_line() {
    let world = World::new().await;
    for (prompt, cause) in [("fail", r"it went wrong\nxxx"), ("panic", "the executor broke")] {
        let outcome = world.finish(world.start(&[prompt]).await).await;
        let error = outcome.error.unwrap();
        assert_eq!((outcome.ending, outcome.result), (Ending::Failed, None));
        assert!(error.contains(cause) && error.len() <= 4096, "{error}");
    }
}

#[tokio::test]
async fn a_lost_workspace_fails_the_task() {
    let world = World::new().await;
    let workspace = world.dir.path().join("gone");
    fs::create_dir(&workspace).unwrap();
    let id = world.spawn(Spawn::new("a", Plan::new("script"), &workspace)).await.unwrap();
    fs::remove_dir(&workspace).unwrap();
    assert!(world.finish(id).await.error.unwrap().contains("as a workspace"));
    assert_eq!(world.asked(id), "");
}

#[tokio::test]
async fn a_lack_in_this_process_leaves_the_task_resumable() {
    let world = World::new().await;
    let id = world.start(&["note n;needs tool"]).await;
    let bare = Tasks::open(world.home()).await.unwrap();
    assert_eq!(code(bare.wait(id, Wait::new()).await), "no_executor");
    assert_eq!(world.wait_error(id).await, "cannot_execute");
    assert_eq!(world.state(id).await, State::Resumable);
    world.open_gate("tool");
    assert_eq!(world.finish(id).await.ending, Ending::Succeeded);
    assert_eq!(world.traced("adopt"), ["n"]);
}

#[tokio::test]
async fn a_note_is_released_before_the_terminal_record_on_every_path() {
    let world = World::new().await;
    world.finish(world.start(&["note done", "note failed;fail"]).await).await;

    let cancelled = world.start(&["note cancelled;gate c"]).await;
    world.crash_at_gate(cancelled, "c").await;
    world.cancel(cancelled).await.unwrap();
    world.finish(cancelled).await;

    let interrupted = world.start(&["note interrupted;gate i"]).await;
    world.crash_at_gate(interrupted, "i").await;
    world.interrupt(interrupted, None).await.unwrap();
    world.finish(interrupted).await;
    assert_eq!(world.traced("release"), ["done", "failed", "cancelled", "interrupted"]);
}

#[tokio::test]
async fn a_note_that_cannot_be_released_holds_the_task_up() {
    let world = World::new().await;
    let id = world.start(&["note n"]).await;
    world.open_gate("stuck");
    assert_eq!(world.wait_error(id).await, "cannot_execute");
    fs::remove_file(world.dir.path().join("gate-stuck")).unwrap();
    assert_eq!(world.result(id).await, "re: note n");
    assert_eq!((world.asked(id), world.traced("release")), ("m0".into(), vec!["n".into()]));
}

#[tokio::test]
async fn each_reply_is_cut_and_flagged_on_its_own() {
    let world = World::new().await;
    let id = world.start(&["a", "long 400000", "b"]).await;
    assert!(!world.finish(id).await.truncated);
    let long = world.turn(id, m(1)).await;
    assert_eq!((long.truncated, long.result.len()), (true, RESULT_BYTES - RESULT_BYTES % 3));
    assert!(world.finish(world.start(&["long 400000"]).await).await.truncated);
}

#[tokio::test]
async fn options_are_stored_at_the_spawn_and_given_to_whoever_resumes() {
    struct Lenient;
    #[async_trait]
    impl Executor for Lenient {
        async fn check(&self, _: &Plan, _: &Path) -> Result<(), BoxError> {
            Ok(())
        }
        async fn open(&self, _: &Assignment) -> Result<Box<dyn Session>, Fault> {
            Ok(Box::new(Plain))
        }
    }

    let world = World::new().await;
    let spawn =
        world.planned("a", |plan| plan.options = [(Plan::MODEL.into(), "big".into())].into());
    assert_eq!(code(world.spawn(spawn.clone()).await), "executor_refused");
    let id = world.clone().with_executor("script", Lenient).spawn(spawn).await.unwrap();

    let other = Tasks::open(world.home()).await.unwrap().with_executor("script", Lenient);
    let outcome = other.wait(id, Wait::new()).await.unwrap().done().unwrap();
    assert_eq!(outcome.result.unwrap(), r#"{"model": "big"}"#);
    assert_eq!(world.status(id).await.unwrap().plan.options[Plan::MODEL], "big");
}
