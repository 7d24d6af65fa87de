//! Bad input, limits and keys.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use exeunt_attach::limits::{MESSAGE_BYTES, PENDING_MESSAGES, UNFINISHED_TASKS};
use exeunt_attach::{MessageId, Plan, Spawn, TaskId, Tasks};
use futures_util::future::join_all;

use crate::world::{World, code, files, m};

#[test]
fn a_malformed_id_is_no_id() {
    let good = "01markp1e7emg8zsraytdmhb5h";
    assert_eq!(good.to_uppercase().parse::<TaskId>().unwrap().to_string(), good);
    let (long, overflowing) = (format!("{good}0"), good.replacen('0', "8", 1));
    let odd = ["../../../../../../../../..", "01markp1e7emg8zsraytdmhb\0h", "0ééééééééééééa"];
    for bad in ["", ".", &good[1..], &long, &overflowing].into_iter().chain(odd) {
        assert!(bad.parse::<TaskId>().is_err(), "{bad:?}");
    }
    for bad in ["", "m", "1", "m-1", "m1/..", "m4294967296"] {
        assert!(bad.parse::<MessageId>().is_err(), "{bad:?}");
    }
}

#[tokio::test]
async fn a_bad_spawn_or_send_is_refused_by_name_and_leaves_nothing() {
    let world = World::new().await;
    let (id, done) = (world.start(&["a"]).await, world.finished(&["b"]).await);
    let before = files(&world.home());
    let too_long = "x".repeat(MESSAGE_BYTES + 1);
    for (text, name) in
        [("", "blank_message"), (" \n\t", "blank_message"), (&too_long, "message_too_long")]
    {
        assert_eq!(code(world.spawn(world.task(text)).await), name);
        assert_eq!(code(world.send(id, text).await), name);
    }
    assert_eq!(code(world.send(done, "c").await), "task_finished");
    assert_eq!(code(world.within(done).spawn(world.task("c")).await), "task_finished");
    assert_eq!(code(world.send("0".repeat(26).parse().unwrap(), "c").await), "no_such_task");
    assert_eq!(code(world.spawn(Spawn::new("a", Plan::new("none"), ".")).await), "no_executor");
    for workspace in ["missing", "trace"].map(|name| world.dir.path().join(name)) {
        let spawn = Spawn::new("a", Plan::new("script"), workspace);
        assert_eq!(code(world.spawn(spawn).await), "bad_workspace");
    }
    assert!(files(&world.home()) == before);

    let longest = world.send(id, &too_long[1..]).await.unwrap();
    assert_eq!(world.turn(id, longest).await.input.len(), MESSAGE_BYTES);
}

#[tokio::test]
async fn a_full_inbox_refuses_a_message_until_one_leaves() {
    let world = World::new().await;
    let id = world.start(&["a"]).await;
    for _ in 0..PENDING_MESSAGES {
        world.send(id, "b").await.unwrap();
    }
    assert_eq!(code(world.send(id, "c").await), "inbox_full");
    world.turn(id, m(1)).await;
    world.withdraw(id, &[m(9)]).await.unwrap();
    for _ in 0..2 {
        world.send(id, "c").await.unwrap();
    }
    assert_eq!(code(world.send(id, "d").await), "inbox_full");
}

#[tokio::test]
async fn a_full_workspace_refuses_a_spawn_until_a_task_finishes() {
    let world = World::new().await;
    let first = world.start(&["a"]).await;
    for _ in 1..UNFINISHED_TASKS {
        world.start(&["a"]).await;
    }
    assert_eq!(code(world.spawn(world.task("b")).await), "too_many_tasks");
    world.spawn(Spawn::new("b", Plan::new("script"), world.home())).await.unwrap();
    world.finish(first).await;
    world.start(&["b"]).await;
    assert_eq!(code(world.spawn(world.task("c")).await), "too_many_tasks");
}

#[tokio::test]
async fn a_key_gives_one_task() {
    let world = World::new().await;
    let keyed = async |prompt| world.spawn(world.task(prompt).key("../k")).await;
    let ids = join_all((0..8).map(|_| async { keyed("a").await.unwrap() })).await;
    assert_eq!(ids, [ids[0]; 8]);
    assert_eq!(code(keyed("b").await), "key_conflict");
    assert_eq!(world.list().await.unwrap().tasks.len(), 1);
    world.finish(ids[0]).await;
    assert_eq!(keyed("a").await.unwrap(), ids[0]);
}

#[tokio::test]
async fn state_is_private_and_a_directory_that_anyone_may_write_is_refused() {
    let world = World::new().await;
    world.finished(&["note n;remember r;child c", "b"]).await;
    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    for file in files(&world.home()).keys() {
        assert_eq!((mode(file), mode(file.parent().unwrap())), (0o600, 0o700), "{file:?}");
    }
    fs::set_permissions(world.home().join("tasks"), fs::Permissions::from_mode(0o777)).unwrap();
    assert_eq!(code(Tasks::open(world.home()).await), "storage");
}
