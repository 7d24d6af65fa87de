//! Each message gets its own reply, a refusal, or word that it has none.

use exeunt_attach::{Ending, Reply, State, Wait};
use futures_util::future::join_all;

use crate::actor::Actor;
use crate::world::{World, code, m};

#[tokio::test]
async fn sixteen_concurrent_askers_each_get_their_own_reply() {
    let world = World::new().await;
    let id = world.start(&["a"]).await;
    let askers = (0..16).map(|asker| world.act(&format!("ask n{asker}"), id, "").end());
    let own: Vec<_> = (0..16).map(|asker| format!("re: n{asker}")).collect();
    assert_eq!(join_all(askers).await, own);
    let once: Vec<_> = (0..=16).map(|number| format!("m{number}")).collect();
    assert_eq!(world.asked(id), once.join(" "));
}

#[tokio::test]
async fn a_wait_for_a_reply_ends_as_soon_as_that_exists() {
    let world = World::new().await;
    let id = world.start(&["a", "b", "gate g"]).await;
    assert_eq!(world.turn(id, m(1)).await.result, "re: b");
    assert_eq!((world.state(id).await, world.asked(id)), (State::Resumable, "m0 m1".into()));

    let _holder: Actor = world.act("wait", id, "");
    world.at("g").await;
    let next = world.send(id, "c").await.unwrap();
    world.send(id, "ignore-stop").await.unwrap();
    let (turn, ()) = tokio::join!(world.turn(id, next), async { world.open_gate("g") });
    assert_eq!((&*turn.result, world.state(id).await), ("re: c", State::Running));
    assert_eq!(code(world.reply(id, m(9), Wait::new()).await), "no_such_message");
}

#[tokio::test]
async fn an_unanswered_message_gets_the_terminal_record_and_its_own_id() {
    let world = World::new().await;
    let id = world.start(&["a", "fail", "c"]).await;
    let reply = world.reply_to(id, m(2)).await;
    assert_eq!(reply, Reply::Unanswered { message: m(2), outcome: world.finish(id).await });
    assert_eq!(world.message_states(id).await, ["Unanswered"; 2]);
}

#[tokio::test]
async fn what_is_unanswered_is_marked_before_the_terminal_record() {
    let world = World::new().await;
    let id = world.start(&["fail", "b"]).await;
    world.crash(id, "unanswered=kill").await;
    assert_eq!(world.state(id).await, State::Resumable);
    assert_eq!(world.finish(id).await.ending, Ending::Failed);
    assert_eq!(world.message_states(id).await, ["Unanswered"]);
}

#[tokio::test]
async fn a_send_that_is_ahead_of_the_settling_gets_its_turn() {
    let world = World::new().await;
    let id = world.start(&["gate g"]).await;
    let outcome = world.finish_while(id, async {
        world.at("g").await;
        assert_eq!(world.act("send b", id, "").end().await, "m1");
        world.open_gate("g");
    });
    assert_eq!(outcome.await.result.unwrap(), "re: b");
}

#[tokio::test]
async fn a_send_that_is_behind_the_settling_is_refused() {
    let world = World::new().await;
    let id = world.start(&["a"]).await;
    let executor = world.pause("wait", id, "settled").await;
    assert_eq!(code(world.send(id, "b").await), "task_settling");
    assert_eq!(
        (&*executor.go_on().end().await, world.message_states(id).await),
        ("Succeeded", vec![])
    );
}

#[tokio::test]
async fn a_send_that_overtakes_the_saving_of_the_outcome_gets_its_turn() {
    let world = World::new().await;
    let id = world.start(&["a"]).await;
    let executor = world.pause("wait", id, "completion").await;
    world.send(id, "b").await.unwrap();
    assert_eq!(executor.go_on().end().await, "Succeeded");
    assert_eq!(world.message_states(id).await, ["re: b"]);
}

#[tokio::test]
async fn a_racing_message_never_gets_another_turns_reply() {
    let world = World::new().await;
    for round in 0..30 {
        let id = world.start(&["a", ["b", "fail"][round % 2]]).await;
        let ask = async |asker: usize| {
            for _ in 0..asker * (round % 7) {
                world.status(id).await.unwrap();
            }
            let message = match world.send(id, format!("n{asker}")).await {
                Ok(message) => message,
                refused => {
                    return assert!(matches!(code(refused), "task_settling" | "task_finished"));
                }
            };
            match world.reply_to(id, message).await {
                Reply::Answered(turn) => assert_eq!(turn.result, format!("re: n{asker}")),
                Reply::Unanswered { message: own, outcome } => {
                    assert_eq!((own, outcome.ending), (message, Ending::Failed));
                }
                Reply::Withdrawn => panic!("nobody withdrew it"),
            }
        };
        tokio::join!(world.finish(id), join_all((0..6).map(ask)));
        assert!(
            !world
                .message_states(id)
                .await
                .iter()
                .any(|state| state == "Pending" || state == "InFlight")
        );
    }
}

#[tokio::test]
async fn a_withdrawn_message_gets_no_turn() {
    let world = World::new().await;
    let id = world.start(&["a", "b", "c", "d", "history", "f"]).await;
    world.withdraw(id, &[m(1), m(3), m(5)]).await.unwrap();
    assert_eq!(world.status(id).await.unwrap().pending_messages, 2);
    assert_eq!(world.reply_to(id, m(3)).await, Reply::Withdrawn);
    world.crash(id, "turn=kill@3").await;
    assert_eq!(world.result(id).await, "a,c");
    assert_eq!(
        world.message_states(id).await,
        ["Withdrawn", "re: c", "Withdrawn", "a,c", "Withdrawn"]
    );
    assert_eq!(world.status(id).await.unwrap().turns, 3);
}

#[tokio::test]
async fn nothing_is_withdrawn_if_one_of_the_turns_has_begun() {
    let world = World::new().await;
    let id = world.start(&["a", "b", "gate g", "d"]).await;
    world.crash_at_gate(id, "g").await;
    for taken in [0, 1, 2, 3] {
        assert_eq!(code(world.withdraw(id, &[m(3), m(taken)]).await), "not_queued");
    }
    assert_eq!(code(world.withdraw(id, &[m(3), m(4)]).await), "no_such_message");
    assert_eq!(world.message_states(id).await, ["re: b", "InFlight", "Pending"]);
}

#[tokio::test]
async fn a_message_is_either_withdrawn_or_asked() {
    let world = World::new().await;
    for round in 0..30 {
        let id = world.start(&["a", "b"]).await;
        let withdraw = async {
            for _ in 0..round {
                world.status(id).await.unwrap();
            }
            world.withdraw(id, &[m(1)]).await
        };
        let (_, withdrawn) = tokio::join!(world.finish(id), withdraw);
        assert_eq!(world.asked(id), if withdrawn.is_ok() { "m0" } else { "m0 m1" });
    }
}
