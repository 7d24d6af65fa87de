//! A task looks at what came of a turn before it gives up, and repeats one only so often.

use std::time::Duration;

use exeunt_attach::limits::TURN_ATTEMPTS;
use exeunt_attach::{Ending, State, StoppedBy, TaskId, Wait, Waited};

use crate::world::{World, m, until};

impl World {
    async fn with_deadline(&self, texts: &[&str]) -> TaskId {
        let spawn = self.task(texts[0]).deadline(Duration::from_secs(3600));
        let id = self.spawn(spawn).await.unwrap();
        for &text in &texts[1..] {
            self.send(id, text).await.unwrap();
        }
        id
    }

    /// Moves the deadline of every task into the past.
    async fn pass_deadlines(&self) {
        for task in self.list().await.unwrap().tasks {
            let past = r#""deadline":"1999-01-01T00:00:00Z","was":"2"#;
            self.edit(task.id, "task", r#""deadline":"2"#, past);
        }
    }

    async fn results(&self, id: TaskId) -> Vec<String> {
        self.turns(id).await.unwrap().into_iter().map(|turn| turn.result).collect()
    }
}

#[tokio::test]
async fn a_turn_that_ended_in_time_counts_after_the_deadline() {
    for (texts, ending, results) in [
        (&["note in time;gate g"][..], Ending::Succeeded, &["recovered"][..]),
        (&["note in time;gate g", "b"], Ending::Failed, &["recovered"]),
        (&["note too late;gate g"], Ending::Failed, &["recovered"]),
        (&["note unknown;gate g"], Ending::Failed, &[]),
    ] {
        let world = World::new().await;
        let id = world.with_deadline(texts).await;
        world.crash_at_gate(id, "g").await;
        world.pass_deadlines().await;
        // What has been found out survives a crash just after the commit.
        world.crash(id, "completion=kill").await;
        let outcome = world.finish(id).await;
        let stopped_by = (ending == Ending::Failed).then_some(StoppedBy::Deadline);
        assert_eq!((outcome.ending, outcome.stopped_by), (ending, stopped_by), "{texts:?}");
        assert_eq!(world.results(id).await, results, "{texts:?}");
        assert_eq!(world.asked(id), "m0");
    }
}

#[tokio::test]
async fn a_task_whose_turns_were_all_committed_in_time_succeeds_after_the_deadline() {
    let world = World::new().await;
    let id = world.with_deadline(&["a", "b"]).await;
    world.turn(id, m(1)).await;
    world.pass_deadlines().await;
    assert_eq!(world.result(id).await, "re: b");
}

#[tokio::test]
async fn a_parent_is_late_only_if_a_child_was() {
    for (note, state) in [("in time", State::Succeeded), ("unknown", State::Failed)] {
        let world = World::new().await;
        let root = world.with_deadline(&["a"]).await;
        let child = world.child(root, &format!("note {note};gate g")).await;
        world.crash_at_gate(root, "g").await;
        world.pass_deadlines().await;
        world.finish(root).await;
        assert_eq!([world.state(root).await, world.state(child).await], [state; 2]);
    }
}

#[tokio::test]
async fn a_late_parent_cancels_no_child_that_ended_in_time() {
    let world = World::new().await;
    let root = world.with_deadline(&["a"]).await;
    let (done, idle) =
        (world.child(root, "note in time;gate g").await, world.child(root, "b").await);
    world.crash_at_gate(done, "g").await;
    world.pass_deadlines().await;
    assert_eq!(world.finish(root).await.stopped_by, Some(StoppedBy::Deadline));
    assert_eq!(world.result(done).await, "recovered");
    assert_eq!(world.state(idle).await, State::Cancelled);
}

#[tokio::test]
async fn a_turn_that_completed_before_an_interrupt_or_a_cancel_is_committed_as_complete() {
    let world = World::new().await;
    let interrupted = world.start(&["note in time;gate i"]).await;
    world.crash_at_gate(interrupted, "i").await;
    world.interrupt(interrupted, None).await.unwrap();
    let outcome = world.finish(interrupted).await;
    assert_eq!((outcome.result.unwrap(), outcome.stopped_by), ("recovered".into(), None));

    let cancelled = world.start(&["note in time;gate c"]).await;
    world.crash_at_gate(cancelled, "c").await;
    world.cancel(cancelled).await.unwrap();
    assert_eq!(world.finish(cancelled).await.ending, Ending::Cancelled);
    assert_eq!(world.results(cancelled).await, ["recovered"]);
}

#[tokio::test]
async fn a_turn_that_kills_its_executor_fails_after_a_stated_number_of_runs() {
    let world = World::new().await;
    let id = world.start(&["die"]).await;
    for _ in 0..TURN_ATTEMPTS {
        assert_eq!(world.act("wait", id, "").end().await, "killed");
    }
    assert_eq!(world.act("wait", id, "").end().await, "Failed");
    assert!(world.finish(id).await.error.unwrap().contains("was run 5 times"));
    assert_eq!(world.asked(id), "m0 m0 m0 m0 m0");
}

#[tokio::test]
async fn an_attempt_that_lacked_something_does_not_count() {
    let world = World::new().await;
    let id = world.start(&["needs login"]).await;
    for _ in 0..2 * TURN_ATTEMPTS {
        assert_eq!(world.wait_error(id).await, "cannot_execute");
    }
    world.open_gate("login");
    assert_eq!(world.result(id).await, "re: needs login");
}

#[tokio::test]
async fn a_timeout_costs_no_turn_without_a_background() {
    let world = World::new().await;
    let id = world.start(&["child gate c;gate a", "b"]).await;
    // Each poll has a handle of its own, which is dropped.
    let poll = async || {
        let tasks = crate::world::open(world.dir.path()).await;
        tasks.wait(id, Wait::new().timeout(Duration::from_millis(50))).await.unwrap()
    };
    let poll_at = async |gate: &str| {
        until(async || poll().await.done().is_some() || world.traced("at").contains(&gate.into()))
            .await;
        for _ in 0..=TURN_ATTEMPTS {
            assert_eq!(poll().await, Waited::TimedOut { attached: true });
        }
        world.open_gate(gate);
        until(async || world.state(id).await == State::Resumable).await;
    };
    poll_at("a").await;
    assert_eq!(world.asked(id), "m0", "a turn was begun after the timeout");
    poll_at("c").await;
    until(async || poll().await.done().is_some()).await;

    let child = world.children(id).await.unwrap()[0];
    assert_eq!([world.asked(id), world.asked(child)], ["m0 m1", "m0"]);
    assert_eq!(world.result(id).await, "re: b");
}

#[tokio::test]
async fn a_tasks_own_note_is_released_after_its_children_and_on_a_forced_removal() {
    let world = World::new().await;
    let root = world.start(&["keep server;child note child"]).await;
    world.finish(root).await;
    assert_eq!(world.traced("release"), ["child", "server"]);

    let removed = world.start(&["keep daemon", "note turn;gate g"]).await;
    world.crash_at_gate(removed, "g").await;
    world.remove_by_force(removed).await.unwrap();
    assert_eq!(world.traced("release")[2..], ["turn", "daemon"]);
}
