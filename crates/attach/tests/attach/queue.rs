//! Groups and needs, with no background: each task is executed by whoever waits for it.

use std::time::Duration;

use exeunt_attach::{Name, State, TaskId, Wait};
use futures_util::future::join_all;

use crate::world::{World, code, files};

fn group() -> Name {
    "g".parse().unwrap()
}

/// Waits for a short while, which is long enough to begin a task that may begin.
async fn assert_stays_queued(world: &World, id: TaskId) {
    let waited = world.wait(id, Wait::new().timeout(Duration::from_millis(300))).await;
    assert!(waited.unwrap().done().is_none());
    assert_eq!((world.state(id).await, world.asked(id)), (State::Queued, String::new()));
}

#[tokio::test]
async fn a_group_runs_no_more_than_its_limit() {
    let world = World::new().await;
    world.set_group(group(), 2).await.unwrap();
    let mut ids = Vec::new();
    for prompt in ["gate a", "gate b", "c"] {
        ids.push(world.spawn(world.task(prompt).in_group(group(), 0)).await.unwrap());
    }
    let third = async {
        world.at("a").await;
        world.at("b").await;
        assert_stays_queued(&world, ids[2]).await;
        world.open_gate("a");
        assert_eq!(world.result(ids[2]).await, "re: c");
        world.open_gate("b");
    };
    tokio::join!(join_all(ids[..2].iter().map(|&id| world.finish(id))), third);
}

#[tokio::test]
async fn a_task_fails_without_running_when_a_need_fails() {
    let world = World::new().await;
    let need = world.start(&["gate g;fail"]).await;
    let task = world.spawn(world.task("a").needs([need])).await.unwrap();
    let meanwhile = async {
        world.at("g").await;
        assert_stays_queued(&world, task).await;
        world.open_gate("g");
    };
    world.finish_while(need, meanwhile).await;
    assert_eq!(world.finish(task).await.unmet_need, Some(need));
    assert_eq!(world.asked(task), "");
    assert_eq!(world.retry(need).await.unwrap().len(), 2);
}

#[tokio::test]
async fn a_need_stays_until_its_dependent_has_finished_and_then_nothing_does() {
    let world = World::new().await;
    let need = world.spawn(world.task("a").name("need".parse().unwrap())).await.unwrap();
    let task = world.spawn(world.task("b").needs([need])).await.unwrap();
    world.finish(need).await;
    assert_eq!(code(world.remove(need).await), "task_needed");
    world.finish(task).await;
    for id in [need, task] {
        world.remove(id).await.unwrap();
    }
    let mut left = files(&world.home()).into_keys();
    assert_eq!(left.find(|path| !path.to_string_lossy().ends_with("lock")), None);
}

#[tokio::test]
async fn a_queued_task_is_stored_in_a_format_that_builds_without_queues_refuse() {
    let world = World::new().await;
    let need = world.start(&["a"]).await;
    let task = world.spawn(world.task("b").needs([need])).await.unwrap();
    let stored = [need, task].map(|id| std::fs::read(world.dir_of(id).join("task")).unwrap());
    assert_eq!(stored.map(|it| it.starts_with(br#"{"format":1,"#)), [true, false]);
}
