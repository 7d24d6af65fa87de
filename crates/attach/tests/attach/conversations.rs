//! Continuing a conversation, and its lock.

use std::time::Duration;

use exeunt_attach::{Ending, Plan, Spawn, State, TaskId, Wait, Waited};

use crate::actor::Actor;
use crate::script::Plain;
use crate::world::{World, code, files, m, until};

impl World {
    pub(crate) async fn finished(&self, texts: &[&str]) -> TaskId {
        let id = self.start(texts).await;
        self.finish(id).await;
        id
    }

    pub(crate) async fn continued(&self, source: TaskId, prompt: &str) -> TaskId {
        self.spawn(self.task(prompt).continuing(source)).await.unwrap()
    }
}

#[tokio::test]
async fn inherited_turns_are_history_and_no_answer() {
    let world = World::new().await;
    let first = world.finished(&["tokens 7", "b"]).await;
    let second = world.continued(first, "history").await;
    let status = world.status(second).await.unwrap();
    assert_eq!((status.inherited_turns, status.turns), (2, 0));
    let outcome = world.finish(second).await;
    assert_eq!((outcome.result.unwrap(), outcome.usage.tokens), ("tokens 7,b".into(), 0));
    assert_eq!(world.turn(second, m(0)).await.number, 3);
    assert_eq!(world.turns(first).await.unwrap().len(), 2);
    assert_eq!(world.finish(world.continued(second, "fail").await).await.result, None);
}

#[tokio::test]
async fn only_a_finished_task_is_continued_and_by_its_own_executor() {
    let world = World::new().await;
    let first = world.start(&["remember s1"]).await;
    assert_eq!(code(world.spawn(world.task("b").continuing(first)).await), "task_unfinished");
    world.finish(first).await;
    let other = Spawn::new("b", Plan::new("plain"), world.dir.path()).continuing(first);
    let both = world.clone().with_executor("plain", Plain);
    assert_eq!(code(both.spawn(other).await), "other_executor");
    assert_eq!(world.result(world.continued(first, "recall").await).await, "s1");
}

#[tokio::test]
async fn a_conversation_has_one_task_at_a_time() {
    let world = World::new().await;
    let first = world.finished(&["a"]).await;
    let winner = world.continued(first, "gate g").await;
    let loser = world.continued(first, "history").await;
    // This one has seen the conversation free, and finds out otherwise only with its attach lock.
    let early = world.pause("wait", loser, "lock").await;
    let _holder: Actor = world.act("wait", winner, "");
    world.at("g").await;
    let early = early.go_on();
    until(async || world.dir_of(loser).join("attach-lock").exists()).await;
    until(async || world.state(loser).await != State::Running).await;
    drop(early);

    // This one is killed if it even tries the attach lock while the conversation is busy.
    let mut waiter = world.act("wait", loser, "lock=kill");
    let waited = world.wait(loser, Wait::new().timeout(Duration::from_millis(150))).await.unwrap();
    assert_eq!((waited, world.asked(loser)), (Waited::TimedOut { attached: false }, String::new()));
    assert!(waiter.is_running());
    drop(waiter);
    let outcome = world.finish_while(loser, async { world.open_gate("g") }).await;
    assert_eq!(outcome.result.unwrap(), "a,gate g");
}

#[tokio::test]
async fn a_hold_admits_only_the_waits_that_are_given_it() {
    let world = World::new().await;
    let first = world.finished(&["a"]).await;
    let hold = world.try_hold(first).await.unwrap().unwrap();
    assert!(world.try_hold(first).await.unwrap().is_none());

    let second = world.continued(first, "b").await;
    let kept_out = world.wait(second, Wait::new().timeout(Duration::from_millis(30))).await;
    assert_eq!(kept_out.unwrap().done(), None);
    world.finish_with(second, Wait::new().holding(hold.clone())).await;

    let cancelled = world.continued(second, "c").await;
    world.cancel(cancelled).await.unwrap();
    assert_eq!(world.finish(cancelled).await.ending, Ending::Cancelled);
    hold.release().await;
    assert_eq!(world.result(world.continued(second, "history").await).await, "a,b");
}

#[tokio::test]
async fn a_child_may_continue_the_conversation_of_its_parent() {
    let world = World::new().await;
    let first = world.finished(&["a"]).await;
    let parent = world.continued(first, "b").await;
    let child = world.within(parent).spawn(world.task("history").continuing(first)).await.unwrap();
    world.finish(parent).await;
    assert_eq!(world.result(child).await, "a,b");
}

#[tokio::test]
async fn a_conversation_goes_with_its_last_task() {
    let world = World::new().await;
    let first = world.start(&["a"]).await;
    assert_eq!(code(world.remove(first).await), "task_unfinished");
    world.finish(first).await;
    let second = world.continued(first, "history").await;
    world.remove(first).await.unwrap();
    assert_eq!(code(world.status(first).await), "no_such_task");
    assert_eq!(world.result(second).await, "a");
    world.remove(second).await.unwrap();
    assert_eq!(
        files(&world.home()).into_keys().collect::<Vec<_>>(),
        [world.home().join("tasks/lock")]
    );
}
