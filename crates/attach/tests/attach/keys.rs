//! A key stands for one task, whatever is removed meanwhile.

use std::fs;
use std::time::Duration;

use exeunt_attach::{Approve, Error, Plan, Spawn, Tasks};

use crate::script::NAME;
use crate::world::{World, code, without_checksum};

#[tokio::test]
async fn a_key_outlasts_its_task() {
    let world = World::new().await;
    for key in ["finished", "unfinished", "damaged"] {
        let keyed = async |prompt| world.spawn(world.task(prompt).key(key)).await;
        let id = keyed("a").await.unwrap();
        match key {
            "finished" => drop(world.finish(id).await),
            "damaged" => fs::write(world.dir_of(id).join("task"), "{").unwrap(),
            _ => {}
        }
        world.remove_by_force(id).await.unwrap();
        assert!(matches!(keyed("a").await, Err(Error::Removed(removed)) if removed == id));
        let other = if key == "damaged" { "task_removed" } else { "key_conflict" };
        assert_eq!(code(keyed("b").await), other);
    }
    assert!(world.list().await.unwrap().tasks.is_empty());
}

#[tokio::test]
async fn every_part_of_a_request_counts() {
    let world = World::new().await;
    let source = world.finished(&["a"]).await;
    let others = [
        world.task("b"),
        world.task("a").detached(),
        world.task("a").continuing(source),
        world.task("a").deadline(Duration::from_secs(60)),
        world.planned("a", |plan| plan.executor = "other".into()),
        world.planned("a", |plan| plan.command = vec!["x".into()]),
        world.planned("a", |plan| plan.options = [("k".into(), "v".into())].into()),
        world.planned("a", |plan| plan.approve = Approve::Always),
        world.planned("a", |plan| plan.tool_budget = Some(1)),
        world.planned("a", |plan| plan.token_budget = Some(1)),
    ];
    world.spawn(world.task("a").key("k")).await.unwrap();
    for other in others {
        assert_eq!(code(world.spawn(other.key("k")).await), "key_conflict");
    }
}

#[tokio::test]
async fn a_retry_needs_neither_the_workspace_nor_the_source_nor_the_executor() {
    let world = World::new().await;
    let (source, place) = (world.finished(&["a"]).await, world.dir.path().join("place"));
    fs::create_dir(&place).unwrap();
    let place = place.canonicalize().unwrap();
    let spawn = Spawn::new("b", Plan::new(NAME), &place).continuing(source).key("k");
    let id = world.spawn(spawn.clone()).await.unwrap();
    world.remove(source).await.unwrap();
    fs::remove_dir(place).unwrap();
    assert_eq!(Tasks::open(world.home()).await.unwrap().spawn(spawn).await.unwrap(), id);
}

#[tokio::test]
async fn a_key_is_free_and_leaves_nothing_once_both_clocks_say_that_its_term_is_over() {
    let world = World::new().await;
    let spawn_and_remove = async |key| {
        let id = world.spawn(world.task("a").key(key)).await?;
        world.remove_by_force(id).await.map(|()| id)
    };
    let tasks = world.home().join("tasks");
    let edit = |name: &str, from: &str, to: &str| {
        let text = fs::read_to_string(tasks.join(name)).unwrap();
        fs::write(tasks.join(name), without_checksum(&text).replacen(from, to, 1)).unwrap();
    };
    for key in ["reused", "swept"] {
        let id = spawn_and_remove(key).await.unwrap();
        edit(&format!("removed/{id}"), r#""at":"2"#, r#""at":"1999-01-01T00:00:00Z","was":"2"#);
        assert_eq!(code(spawn_and_remove(key).await), "task_removed");
    }
    edit("clock", r#""age":{"secs":"#, r#""age":{"secs":1000000"#);
    spawn_and_remove("reused").await.unwrap();
    let count = |dir| fs::read_dir(tasks.join(dir)).unwrap().count();
    assert_eq!([count("keys"), count("removed")], [1, 1]);
    assert_eq!(code(spawn_and_remove("reused").await), "task_removed");
}
