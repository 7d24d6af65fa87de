//! One executor at a time.

use exeunt_attach::{Event, State, Wait, Waited};
use futures_util::future::join_all;

use crate::world::{World, code, files};

#[tokio::test]
async fn whoever_fails_to_get_the_lock_watches_and_takes_over_from_the_dead() {
    let world = World::new().await;
    let id = world.start(&["a", "gate g"]).await;
    let holder = world.act("wait", id, "");
    world.at("g").await;
    let status = world.status(id).await.unwrap();
    assert_eq!(status.state, State::Running);
    assert_eq!(status.holder.unwrap().pid as i32, holder.pid().as_raw_pid());
    assert_eq!(code(world.remove_by_force(id).await), "task_attached");

    let watched = world.wait(id, Wait::new().timeout(std::time::Duration::from_millis(30))).await;
    assert_eq!(watched.unwrap(), Waited::TimedOut { attached: true });
    assert_eq!(world.asked(id), "m0 m1");

    let outcome = world.finish_while(id, async {
        drop(holder);
        world.open_gate("g");
    });
    assert_eq!(outcome.await.result.unwrap(), "re: gate g");
    assert_eq!(world.asked(id), "m0 m1 m1");
}

#[tokio::test]
async fn whoever_gets_the_lock_looks_again() {
    let world = World::new().await;
    let id = world.start(&["a"]).await;
    let late = world.pause("wait", id, "lock").await;
    world.finish(id).await;
    let finished = files(&world.home());
    assert_eq!(late.go_on().end().await, "Succeeded");
    assert!(files(&world.home()) == finished, "something was written after the terminal record");
}

#[tokio::test]
async fn the_record_of_a_dead_holder_proves_nothing() {
    let world = World::new().await;
    let id = world.start(&["gate g"]).await;
    world.crash_at_gate(id, "g").await;
    assert!(world.dir_of(id).join("holder").exists());
    let status = world.status(id).await.unwrap();
    assert_eq!((status.state, status.holder), (State::Resumable, None));
}

/// A probe that took the lock, or a fork that kept it, would make the task seem to be running.
#[tokio::test]
async fn a_released_lock_never_looks_held() {
    let world = World::new().await;
    let id = world.start(&["a"]).await;
    let done = std::sync::atomic::AtomicBool::new(false);
    let rounds = async {
        for round in 0..40 {
            let message = world.send(id, format!("n{round}")).await.unwrap();
            join_all([world.turn(id, message), world.turn(id, message)]).await;
            let states = join_all((0..4).map(|_| world.state(id))).await;
            assert_eq!(states, [State::Resumable; 4]);
        }
        done.store(true, std::sync::atomic::Ordering::SeqCst);
    };
    let others = async {
        let other = world.start(&["b"]).await;
        while !done.load(std::sync::atomic::Ordering::SeqCst) {
            world.status(id).await.unwrap();
            world.act("wait", other, "").end().await;
        }
    };
    tokio::join!(rounds, others);
    let once: Vec<_> = (0..=40).map(|number| format!("m{number}")).collect();
    assert_eq!(world.asked(id), once.join(" "));
}

#[tokio::test]
async fn many_waiters_make_one_attach() {
    let world = World::new().await;
    let id = world.start(&["a", "b"]).await;
    let ends = join_all((0..6).map(|_| world.act("wait", id, "").end())).await;
    assert_eq!(ends, ["Succeeded"; 6]);
    assert_eq!(world.asked(id), "m0 m1");
    let entries = world.entries(id).await;
    assert_eq!(entries.iter().filter(|it| matches!(it.event, Event::Attached { .. })).count(), 1);
}
