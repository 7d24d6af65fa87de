//! A client is suspended at each of its writes, and others go on without it.

use exeunt_attach::{Ending, State, TaskId};
use futures_util::future::join_all;

use crate::actor::Actor;
use crate::world::{World, code};

/// Suspends `verb` on either side of each write. `check` is given the process, to resume it.
async fn suspend_each(
    verb: &str,
    prepare: impl AsyncFn(&World) -> TaskId,
    check: impl AsyncFn(&World, TaskId, Actor),
) {
    let is_reached = async |nth: usize| {
        let world = World::new().await;
        let id = prepare(&world).await;
        let Some(actor) = world.pause_if_reached(verb, id, &format!("write=suspend@{nth}")).await
        else {
            return false;
        };
        check(&world, id, actor).await;
        true
    };
    // Several at a time, since most of each is spent waiting for a takeover.
    let mut reached = 0;
    while reached % 4 == 0 {
        let batch = join_all((reached + 1..=reached + 4).map(&is_reached)).await;
        reached += batch.iter().filter(|&&is| is).count();
        if !batch[3] {
            break;
        }
    }
    assert!(reached >= 2, "{verb} made no write");
}

async fn open_task(world: &World) -> TaskId {
    world.start(&["a"]).await
}

#[tokio::test]
async fn a_client_that_is_suspended_at_any_write_stalls_no_other() {
    for verb in ["send b", "spawn b", "cancel", "fork"] {
        suspend_each(verb, open_task, async |world, id, actor| {
            assert_eq!(world.result(world.start(&["other"]).await).await, "re: other");
            let outcome = world.finish(id).await;
            let said = actor.go_on().end().await;

            // What it is told agrees with what became of the task.
            assert_eq!(world.finish(id).await, outcome);
            let children = world.children(id).await.unwrap();
            match (verb, &*said) {
                ("send b", "m1") => assert_eq!(world.message_states(id).await, ["re: b"]),
                ("send b", "task_finished") => assert!(world.message_states(id).await.is_empty()),
                ("spawn b", "task_finished") => assert_eq!(children, []),
                ("spawn b", child) => {
                    assert_eq!(children, [child.parse().unwrap()]);
                    assert_eq!(world.state(children[0]).await, State::Succeeded);
                }
                ("cancel", "1") => assert_eq!(outcome.ending, Ending::Cancelled),
                ("cancel", "0") => assert_eq!(outcome.ending, Ending::Succeeded),
                ("fork", forked) => assert!(forked.starts_with("forked"), "{forked}"),
                other => panic!("{other:?}"),
            }
        })
        .await;
    }
}

#[tokio::test]
async fn a_send_that_is_overtaken_overwrites_no_message() {
    suspend_each("send b", open_task, async |world, id, actor| {
        let ours = world.send(id, "c").await.unwrap();
        let theirs = actor.go_on().end().await.parse().unwrap();
        assert_eq!(world.turn(id, ours).await.result, "re: c");
        assert_eq!(world.turn(id, theirs).await.result, "re: b");
        assert_eq!(world.message_states(id).await.len(), 2);
    })
    .await;
}

#[tokio::test]
async fn a_spawn_that_is_overtaken_makes_no_second_task_for_its_key() {
    suspend_each("spawn b", open_task, async |world, id, actor| {
        let ours = world.within(id).spawn(world.task("b").key("b")).await.unwrap();
        assert_eq!(actor.go_on().end().await, ours.to_string());
        assert_eq!(world.children(id).await.unwrap(), [ours]);
    })
    .await;
}

#[tokio::test]
async fn a_suspended_removal_frees_no_key_and_takes_no_conversation_that_is_continued() {
    let prepare = async |world: &World| {
        let id = world.spawn(world.task("a").key("k")).await.unwrap();
        world.finish(id).await;
        id
    };
    suspend_each("remove", prepare, async |world, id, actor| {
        match world.spawn(world.task("a").key("k")).await {
            Ok(same) => assert_eq!(same, id),
            refused => assert_eq!(code(refused), "task_removed"),
        }
        let sequel = world.spawn(world.task("history").continuing(id)).await;
        assert_eq!(actor.go_on().end().await, "removed");
        match sequel {
            Ok(sequel) => assert_eq!(world.result(sequel).await, "a"),
            refused => assert_eq!(code(refused), "no_such_task"),
        }
    })
    .await;
}

#[tokio::test]
async fn a_suspended_sequel_is_never_published_without_its_conversation() {
    let prepare = async |world: &World| world.finished(&["a"]).await;
    suspend_each("continue history", prepare, async |world, id, actor| {
        world.remove(id).await.unwrap();
        match actor.go_on().end().await.parse() {
            Ok(sequel) => assert_eq!(world.result(sequel).await, "a"),
            Err(_) => assert!(world.list().await.unwrap().tasks.is_empty()),
        }
    })
    .await;
}

#[tokio::test]
async fn a_cancel_overtakes_an_executor_that_is_suspended_at_its_terminal_record() {
    let world = World::new().await;
    let id = world.start(&["a"]).await;
    let executor = world.pause("wait", id, "outcome").await;
    assert_eq!(world.cancel(id).await.unwrap(), [id]);
    assert_eq!(executor.go_on().end().await, "Cancelled");
}
