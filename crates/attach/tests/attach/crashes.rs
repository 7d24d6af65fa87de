//! A process is killed, or its disk fails, on either side of every change to a file.

use std::collections::BTreeMap;

use exeunt_attach::{Ending, State, TaskId, TurnRecord};

use crate::world::{Files, World, files};

/// What has been seen to be durable, and so must never change.
#[derive(Default)]
struct Audit {
    finished: BTreeMap<TaskId, Files>,
    /// Each committed turn, with how often its message had been asked by then.
    committed: Vec<(TurnRecord, usize)>,
}

impl Audit {
    async fn check(&mut self, world: &World) {
        let listing = world.list().await.unwrap();
        assert!(listing.unreadable.is_empty(), "{:?}", listing.unreadable);
        let mut committed = Vec::new();
        for task in &listing.tasks {
            assert_ne!(task.state, State::Running);
            if task.outcome.is_some() {
                let now = files(&world.dir_of(task.id));
                assert!(*self.finished.entry(task.id).or_insert(now.clone()) == now);
                let message_states = world.message_states(task.id).await;
                assert!(
                    !message_states.iter().any(|state| state == "Pending" || state == "InFlight")
                );
            } else if let Some(parent) = task.parent {
                assert_eq!(world.state(parent).await, State::Resumable, "a parent finished first");
            }
            let asked = world.asked(task.id);
            for turn in world.turns(task.id).await.unwrap() {
                let times = asked.split(' ').filter(|&it| it == turn.message.to_string()).count();
                committed.push((turn, times));
            }
        }
        for earlier in &self.committed {
            assert!(committed.contains(earlier), "lost, changed or asked again: {earlier:?}");
        }
        self.committed = committed;
    }
}

/// A root with two messages. One child succeeds with a child of its own, which the root's first turn
/// spawns. The other fails, with a message unanswered and a child to cancel.
async fn spawn_tree(world: &World) -> [TaskId; 3] {
    let root = world.start(&["tokens 100;child b/child c", "note n;tokens 20", "tokens 3"]).await;
    let failing = world.child(root, "fail").await;
    world.send(failing, "unheard").await.unwrap();
    [root, failing, world.child(failing, "doomed").await]
}

async fn check_finished_tree(world: &World, [root, failing, cancelled]: [TaskId; 3]) {
    let outcome = world.finish(root).await;
    assert_eq!((outcome.result.unwrap(), outcome.usage.tokens), ("re: tokens 3".into(), 123));
    assert_eq!(world.message_states(root).await, ["re: note n;tokens 20", "re: tokens 3"]);
    assert_eq!(world.message_states(failing).await, ["Unanswered"]);
    assert_eq!(world.asked(cancelled), "");
    let released = world.traced("release");
    assert!(!released.is_empty() && released.iter().all(|note| note == "n"), "{released:?}");

    let tasks = world.list().await.unwrap().tasks;
    let mut ends: Vec<_> = tasks.iter().map(|it| (it.state.name(), it.turns)).collect();
    ends.sort_unstable();
    let succeeded = |turns| ("succeeded", turns);
    assert_eq!(ends, [("cancelled", 0), ("failed", 0), succeeded(1), succeeded(1), succeeded(3)]);
}

/// Kills executors at these of their writes, one after another. Returns whether the first got so far.
async fn run_tree(writes: &[usize]) -> bool {
    let world = World::new().await;
    let (tree, mut audit) = (spawn_tree(&world).await, Audit::default());
    let mut ends = Vec::new();
    for nth in writes {
        ends.push(world.act("wait", tree[0], &format!("write=kill@{nth}")).end().await);
        audit.check(&world).await;
    }
    check_finished_tree(&world, tree).await;
    audit.check(&world).await;
    ends[0] != "Succeeded"
}

/// The failpoint is reached on either side of a write, so the odd times are before one.
async fn kill_at_every_write(first: usize) {
    // The second death comes early in the resume for one write, and anywhere in it for the next.
    let again = |nth: usize| 1 + nth / 2 * 7 % if nth.is_multiple_of(2) { 12 } else { 90 };
    let mut nth = first;
    while run_tree(&[nth, again(nth)]).await {
        nth += 2;
    }
    assert!(nth > 120, "the tree took only {} writes", nth / 2);
}

#[tokio::test]
async fn a_tree_survives_a_kill_before_every_write_and_again_while_resuming() {
    kill_at_every_write(1).await;
}

#[tokio::test]
async fn a_tree_survives_a_kill_after_every_write_and_again_while_resuming() {
    kill_at_every_write(2).await;
}

#[tokio::test]
async fn a_failure_to_persist_is_an_error_that_leaves_the_task_resumable() {
    let world = World::new().await;
    let mut errors = 0;
    for nth in 1..=50 {
        let id = world.start(&["note n;tokens 1", "tokens 2"]).await;
        let said = world.act("wait", id, &format!("write=fail@{nth}")).end().await;
        assert!(matches!(&*said, "Succeeded" | "storage" | "cannot_execute"), "{nth}: {said}");
        errors += usize::from(said != "Succeeded");
        let outcome = world.finish(id).await;
        assert_eq!((outcome.ending, outcome.usage.tokens), (Ending::Succeeded, 3), "{nth}");
    }
    // The other failures hit the journal or the holder's record, or come after the last write.
    assert_eq!(errors, 16);
}

/// Kills a process that does `verb` at each of its writes, and then has `check` look.
async fn kill_each(
    verb: &str,
    prepare: impl AsyncFn(&World) -> TaskId,
    check: impl AsyncFn(&World, TaskId),
) {
    for nth in 1.. {
        let world = World::new().await;
        let id = prepare(&world).await;
        let said = world.act(verb, id, &format!("write=kill@{nth}")).end().await;
        Audit::default().check(&world).await;
        check(&world, id).await;
        if said != "killed" {
            return assert!(nth > 2);
        }
    }
}

#[tokio::test]
async fn a_killed_spawn_leaves_a_whole_child_or_none_and_its_key_makes_one() {
    let check = async |world: &World, root| {
        let known = world.children(root).await.unwrap().len();
        assert_eq!(world.list().await.unwrap().tasks.len(), 1 + known);
        let child = world.within(root).spawn(world.task("b").key("b")).await.unwrap();
        assert_eq!(world.children(root).await.unwrap(), [child]);
        world.finish(root).await;
        assert_eq!(world.state(child).await, State::Succeeded);
    };
    kill_each("spawn b", async |world| world.start(&["a"]).await, check).await;
}

#[tokio::test]
async fn a_killed_send_leaves_a_whole_message_or_none() {
    let check = async |world: &World, id| {
        world.send(id, "history").await.unwrap();
        assert!(matches!(&*world.result(id).await, "a" | "a,b"));
    };
    kill_each("send b", async |world| world.start(&["a"]).await, check).await;
}

#[tokio::test]
async fn a_killed_cancel_takes_the_whole_tree_or_none_of_it() {
    let prepare = async |world: &World| {
        let root = world.start(&["a"]).await;
        world.child(world.child(root, "b").await, "c").await;
        root
    };
    let check = async |world: &World, root| {
        let state = world.finish(root).await.ending.into();
        assert!(world.list().await.unwrap().tasks.iter().all(|task| task.state == state));
    };
    kill_each("cancel", prepare, check).await;
}

#[tokio::test]
async fn a_killed_fork_or_removal_leaves_only_whole_tasks() {
    let check = async |world: &World, _| {
        for task in world.list().await.unwrap().tasks {
            assert_eq!(world.result(world.continued(task.id, "history").await).await, "a,b");
        }
    };
    for verb in ["fork", "remove"] {
        kill_each(verb, async |world| world.finished(&["a", "b"]).await, check).await;
    }
}
