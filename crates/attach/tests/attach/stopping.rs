//! Cancel and interrupt.

use exeunt_attach::{Ending, State, StoppedBy, Tasks, Wait};

use crate::world::{World, code, m};

#[tokio::test]
async fn a_cancel_before_the_first_turn_runs_nothing_and_needs_no_executor() {
    let world = World::new().await;
    let id = world.start(&["a", "b"]).await;
    assert_eq!(world.cancel(id).await.unwrap(), [id]);
    assert!(world.status(id).await.unwrap().cancel_requested);
    assert_eq!(code(world.send(id, "c").await), "task_settling");
    let bare = Tasks::open(world.home()).await.unwrap();
    assert_eq!(bare.wait(id, Wait::new()).await.unwrap().done().unwrap().ending, Ending::Cancelled);
    assert_eq!(world.message_states(id).await, ["Unanswered"]);
}

#[tokio::test]
async fn a_cancel_stops_a_running_turn_which_is_not_committed() {
    let world = World::new().await;
    let id = world.start(&["a", "tokens 5;gate g"]).await;
    let outcome = world.finish_while(id, async {
        world.at("g").await;
        assert_eq!(world.act("cancel", id, "").end().await, "1");
    });
    let outcome = outcome.await;
    assert_eq!(
        (outcome.ending, outcome.result, outcome.usage.tokens),
        (Ending::Cancelled, None, 5)
    );
    assert_eq!(world.turns(id).await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_turn_that_will_not_stop_is_dropped_after_its_grace() {
    let world = World::new().await;
    world.open_gate("short-grace");
    let id = world.start(&["ignore-stop"]).await;
    let outcome = world.finish_while(id, async {
        world.at("ignore-stop").await;
        world.cancel(id).await.unwrap();
    });
    assert_eq!(outcome.await.ending, Ending::Cancelled);
}

#[tokio::test]
async fn a_cancel_overrides_any_pending_outcome() {
    let world = World::new().await;
    let pending = [
        world.task("a"),
        world.task("fail"),
        world.task("long 400000"),
        world.task("a").deadline(std::time::Duration::ZERO),
        world.planned("tool a;gate never", |plan| plan.tool_budget = Some(0)),
    ];
    for spawn in pending {
        let id = world.spawn(spawn).await.unwrap();
        let executor = world.pause("wait", id, "settled").await;
        assert_eq!(world.cancel(id).await.unwrap(), [id]);
        assert_eq!(executor.go_on().end().await, "Cancelled");
        let it = world.finish(id).await;
        assert_eq!((it.result, it.error, it.stopped_by, it.truncated), (None, None, None, false));
    }
}

#[tokio::test]
async fn a_cancel_that_loses_to_the_terminal_record_says_so() {
    let world = World::new().await;
    let id = world.start(&["a"]).await;
    let executor = world.pause("wait", id, "outcome").await;
    assert_eq!(executor.go_on().end().await, "Succeeded");
    assert_eq!(
        (world.cancel(id).await.unwrap(), world.state(id).await),
        (vec![], State::Succeeded)
    );
    assert!(!world.dir_of(id).join("cancel").exists());
}

#[tokio::test]
async fn a_cancel_marks_unfinished_descendants_but_not_detached_ones() {
    let world = World::new().await;
    let root = world.start(&["a"]).await;
    let (child, done) = (world.child(root, "b").await, world.child(root, "c").await);
    let grandchild = world.child(child, "d").await;
    let detached = world.within(root).spawn(world.task("e").detached()).await.unwrap();
    let below_detached = world.child(detached, "f").await;
    world.finish(done).await;

    assert_eq!(world.cancel(root).await.unwrap(), [root, child, grandchild]);
    world.finish(root).await;
    for id in [root, child, grandchild] {
        assert_eq!((world.state(id).await, world.asked(id)), (State::Cancelled, String::new()));
    }
    for id in [done, detached, below_detached] {
        assert_eq!(world.finish(id).await.ending, Ending::Succeeded);
    }
}

#[tokio::test]
async fn an_interrupt_ends_just_the_running_turn() {
    let world = World::new().await;
    let id = world.start(&["gate g", "b"]).await;
    assert_eq!(code(world.interrupt(id, None).await), "no_running_turn");
    let outcome = world.finish_while(id, async {
        world.at("g").await;
        assert_eq!(code(world.interrupt(id, Some(m(1))).await), "no_running_turn");
        assert_eq!(world.interrupt(id, None).await.unwrap(), m(0));
    });
    let outcome = outcome.await;
    assert_eq!((outcome.result.unwrap(), outcome.stopped_by), ("re: b".into(), None));
    let turn = world.turn(id, m(0)).await;
    assert_eq!((&*turn.result, turn.stopped_by), ("so far", Some(StoppedBy::Interrupt)));
}

#[tokio::test]
async fn an_interrupted_turn_is_not_asked_again_after_a_crash() {
    let world = World::new().await;
    let id = world.start(&["gate g"]).await;
    let executor = world.act("wait", id, "turn=kill");
    world.at("g").await;
    world.interrupt(id, None).await.unwrap();
    assert_eq!(executor.end().await, "killed");
    let outcome = world.finish(id).await;
    assert_eq!((outcome.stopped_by, outcome.truncated), (Some(StoppedBy::Interrupt), true));
    assert_eq!(world.asked(id), "m0");
}

#[tokio::test]
async fn a_task_may_stop_only_its_own_subtree() {
    let world = World::new().await;
    let root = world.start(&["a"]).await;
    let (child, sibling) = (world.child(root, "b").await, world.child(root, "c").await);
    let grandchild = world.child(child, "d").await;
    for outside in [root, sibling] {
        assert_eq!(code(world.within(child).cancel(outside).await), "outside_subtree");
        assert_eq!(code(world.within(child).interrupt(outside, None).await), "outside_subtree");
    }
    assert_eq!(world.within(child).cancel(grandchild).await.unwrap(), [grandchild]);
}
