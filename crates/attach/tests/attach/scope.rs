//! Children finish before their parent.

use std::fs;

use exeunt_attach::limits::{CHILDREN_AT_ONCE, DEPTH};
use exeunt_attach::{Ending, Error, State, Wait};

use crate::actor::Actor;
use crate::world::{World, code, until};

#[tokio::test]
async fn a_parent_runs_its_children_side_by_side_and_finishes_last() {
    let world = World::new().await;
    let root = world.start(&["child gate a;child gate b/child c"]).await;
    let detached = world.within(root).spawn(world.task("d").detached()).await.unwrap();
    let executor = world.act("wait", root, "");
    until(async || world.traced("at").len() == 2 || world.state(root).await == State::Succeeded)
        .await;
    assert_eq!(world.state(root).await, State::Running);
    world.open_gate("a");
    world.open_gate("b");
    assert_eq!(executor.end().await, "Succeeded");

    let finished = world.finish(root).await.at;
    let mut others = world.list().await.unwrap().tasks;
    others.retain(|task| task.id != root && task.id != detached);
    assert_eq!(others.len(), 3);
    assert!(others.into_iter().all(|task| task.outcome.unwrap().at <= finished));
    assert_eq!(world.state(detached).await, State::Resumable);
    assert_eq!(world.children(root).await.unwrap().len(), 3);
}

#[tokio::test]
async fn a_parent_waits_for_a_child_that_another_runs_and_takes_it_over() {
    let world = World::new().await;
    let root = world.start(&["a"]).await;
    let child = world.child(root, "gate g;fail").await;
    let other = world.act("wait", child, "");
    world.at("g").await;
    let outcome = world.finish_while(root, async {
        until(async || world.status(root).await.unwrap().settling).await;
        assert_eq!(world.asked(child), "m0");
        drop(other);
        world.open_gate("g");
    });
    assert_eq!(outcome.await.ending, Ending::Succeeded);
    assert_eq!((world.state(child).await, world.asked(child)), (State::Failed, "m0 m0".into()));
}

#[tokio::test]
async fn a_parent_that_fails_cancels_its_children_first() {
    let world = World::new().await;
    let root = world.start(&["fail"]).await;
    let (idle, running) = (world.child(root, "a").await, world.child(root, "gate g").await);
    let grandchild = world.child(idle, "b").await;
    let _other: Actor = world.act("wait", running, "");
    world.at("g").await;
    assert_eq!(world.finish(root).await.ending, Ending::Failed);
    for id in [idle, running, grandchild] {
        assert_eq!(world.state(id).await, State::Cancelled);
    }
    assert_eq!(world.asked(idle) + &world.asked(grandchild), "");
}

#[tokio::test]
async fn a_cancel_reaches_a_parent_that_is_waiting_for_its_children() {
    let world = World::new().await;
    let root = world.start(&["child gate g"]).await;
    let outcome = world.finish_while(root, async {
        world.at("g").await;
        assert_eq!(world.cancel(root).await.unwrap().len(), 2);
    });
    assert_eq!(outcome.await.ending, Ending::Cancelled);
}

#[tokio::test]
async fn a_spawn_cannot_slip_past_a_settling_parent() {
    let world = World::new().await;
    let root = world.start(&["gate g"]).await;
    let executor = world.act("wait", root, "settled=suspend");
    world.at("g").await;
    let child = world.child(root, "b").await;
    // This spawn has been admitted, and its child does not exist yet.
    let overtaken = world.pause("spawn c", root, "publish").await;
    world.open_gate("g");
    until(async || world.status(child).await.unwrap().turns == 1).await;
    assert_eq!(overtaken.go_on().end().await, "task_settling");

    assert_eq!(code(world.within(root).spawn(world.task("late")).await), "task_settling");
    drop(executor);
    world.finish(root).await;
    assert_eq!(world.state(child).await, State::Succeeded);
    assert_eq!(code(world.within(root).spawn(world.task("later")).await), "task_finished");
    assert_eq!(world.list().await.unwrap().tasks.len(), 2);
}

#[tokio::test]
async fn no_child_outlives_a_parent_that_is_cancelled_while_it_spawns() {
    let world = World::new().await;
    let root = world.start(&["ignore-stop"]).await;
    let executor = world.act("wait", root, "");
    let spawner = async {
        loop {
            if let Err(error) = world.within(root).spawn(world.task("gate never")).await {
                return assert!(matches!(error.code(), "task_settling" | "task_finished"));
            }
        }
    };
    let canceller = async {
        until(async || world.children(root).await.unwrap().len() >= 5).await;
        world.cancel(root).await.unwrap();
        drop(executor);
        world.finish(root).await.at
    };
    let ((), finished) = tokio::join!(spawner, canceller);
    for task in world.list().await.unwrap().tasks {
        let outcome = task.outcome.unwrap();
        assert!(outcome.ending == Ending::Cancelled && outcome.at <= finished);
    }
}

#[tokio::test]
async fn an_unreadable_child_holds_up_its_parent_until_it_is_removed() {
    let world = World::new().await;
    let root = world.start(&["a"]).await;
    let (bad, good) = (world.child(root, "b").await, world.child(root, "c").await);
    fs::write(world.dir_of(bad).join("task"), "{").unwrap();

    let error = world.wait(root, Wait::new()).await.unwrap_err();
    assert!(matches!(error, Error::UnreadableChild { child, .. } if child == bad));
    assert!(error.to_string().contains(&format!("task rm --force {bad}")));
    assert_eq!(
        [world.state(root).await, world.state(good).await],
        [State::Resumable, State::Succeeded]
    );
    world.remove_by_force(bad).await.unwrap();
    assert_eq!(world.result(root).await, "re: a");
}

#[tokio::test]
async fn a_process_that_is_out_of_descriptors_blames_no_child() {
    let world = World::new().await;
    let root = world.start(&["a"]).await;
    for _ in 0..CHILDREN_AT_ONCE {
        world.child(root, "b").await;
    }
    let starved = ["sh", "-c", r#"ulimit -n 24 && exec "$@""#, "sh"];
    let said = world.act_under(&starved, "wait", root, "").end().await;
    assert!(matches!(&*said, "storage" | "Succeeded"), "{said}");
    assert_eq!(world.result(root).await, "re: a");
}

#[tokio::test]
async fn one_wait_runs_a_bounded_number_of_turns_however_the_tree_spreads() {
    let world = World::new().await;
    let root = world.start(&["a"]).await;
    let mut leaves = Vec::new();
    for _ in 0..4 {
        let middle = world.child(root, "b").await;
        for _ in 0..CHILDREN_AT_ONCE / 2 {
            leaves.push(world.child(middle, "gate g").await);
        }
    }
    world
        .finish_while(root, async {
            until(async || world.traced("at").len() >= CHILDREN_AT_ONCE).await;
            let mut running = 0;
            for &leaf in &leaves {
                running += usize::from(world.state(leaf).await == State::Running);
            }
            assert_eq!(running, CHILDREN_AT_ONCE);
            world.open_gate("g");
        })
        .await;
    assert_eq!(world.traced("at").len(), leaves.len());
}

#[tokio::test]
async fn the_deepest_tree_settles_and_a_deeper_one_is_refused() {
    let world = World::new().await;
    let root = world.start(&["a"]).await;
    let mut leaf = root;
    for _ in 1..DEPTH {
        leaf = world.child(leaf, "b").await;
    }
    assert_eq!(code(world.within(leaf).spawn(world.task("c")).await), "tree_too_deep");
    world.finish(root).await;
    assert_eq!(world.state(leaf).await, State::Succeeded);
}

#[tokio::test]
async fn a_task_may_not_wait_for_itself_or_an_ancestor() {
    let world = World::new().await;
    let root = world.start(&["a"]).await;
    let (child, sibling) = (world.child(root, "b").await, world.child(root, "c").await);
    let grandchild = world.child(child, "d").await;
    let inside = world.within(grandchild);
    for above in [root, child, grandchild] {
        assert_eq!(code(inside.wait(above, Wait::new()).await), "would_deadlock");
    }
    assert!(inside.wait(sibling, Wait::new()).await.unwrap().done().is_some());
}
