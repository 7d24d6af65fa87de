//! Deadlines and budgets.

use std::time::{Duration, SystemTime};

use exeunt_attach::{Ending, Outcome, State, StoppedBy, TaskId};

use crate::script::{NAME, Plain};
use crate::world::{World, code, m, until};

const HOUR: Duration = Duration::from_secs(3600);

#[track_caller]
fn assert_late(outcome: Outcome) {
    let Outcome { ending, stopped_by, result, .. } = outcome;
    assert_eq!((ending, stopped_by, result), (Ending::Failed, Some(StoppedBy::Deadline), None));
}

/// Tries longer deadlines until the machine is quick enough for a turn to reach its gate in one.
async fn late_at_gate(prompt: &str) -> (World, TaskId) {
    let mut allowed = Duration::from_millis(200);
    loop {
        let world = World::new().await;
        let id = world.spawn(world.task(prompt).deadline(allowed)).await.unwrap();
        world.finish(id).await;
        if !world.traced("at").is_empty() {
            return (world, id);
        }
        allowed *= 4;
    }
}

#[tokio::test]
async fn a_deadline_that_is_already_past_starts_nothing() {
    let world = World::new().await;
    let id = world.spawn(world.task("a").deadline(Duration::from_millis(20))).await.unwrap();
    let status = world.status(id).await.unwrap();
    assert_eq!(status.deadline, Some(status.spawned_at + Duration::from_millis(20)));
    until(async || Some(SystemTime::now()) > status.deadline).await;
    assert_late(world.finish(id).await);
    assert!(world.traced("open").is_empty());
}

#[tokio::test]
async fn a_deadline_stops_a_running_turn_which_is_not_committed() {
    let (world, id) = late_at_gate("gate never").await;
    assert_late(world.finish(id).await);
    assert!(world.turns(id).await.unwrap().is_empty());
}

#[tokio::test]
async fn a_deadline_between_turns_fails_the_task() {
    let world = World::new().await;
    let id = world.spawn(world.task("a").deadline(HOUR)).await.unwrap();
    world.send(id, "b").await.unwrap();
    world.turn(id, m(0)).await;
    world.edit(id, "task", r#""deadline":"2"#, r#""deadline":"1999-01-01T00:00:00Z","was":"2"#);
    assert_late(world.finish(id).await);
    assert_eq!(
        (world.asked(id), world.message_states(id).await),
        ("m0".into(), vec!["Unanswered".into()])
    );
}

#[tokio::test]
async fn a_parent_whose_deadline_passes_while_it_waits_ends_its_children_first() {
    let (world, id) = late_at_gate("child gate never").await;
    assert_late(world.finish(id).await);
    let child = world.children(id).await.unwrap()[0];
    assert!(matches!(world.state(child).await, State::Failed | State::Cancelled));
}

#[tokio::test]
async fn a_childs_deadline_is_never_later_than_its_parents() {
    let world = World::new().await;
    let root = world.spawn(world.task("a").deadline(HOUR)).await.unwrap();
    let deadline = async |id| world.status(id).await.unwrap().deadline.unwrap();
    let child = async |spawn| deadline(world.within(root).spawn(spawn).await.unwrap()).await;
    assert_eq!(child(world.task("b")).await, deadline(root).await);
    assert_eq!(child(world.task("b").deadline(Duration::MAX)).await, deadline(root).await);
    assert!(child(world.task("b").deadline(HOUR / 2)).await < deadline(root).await);
}

#[tokio::test]
async fn each_budget_ends_a_turn_with_its_own_name() {
    let world = World::new().await;
    let spawn = world.planned("tool a;tool b;tokens 10", |plan| {
        (plan.tool_budget, plan.token_budget) = (Some(2), Some(10));
    });
    let id = world.spawn(spawn).await.unwrap();
    world.send(id, "tool a;tool b;tool c;gate never").await.unwrap();
    world.send(id, "tokens 11;gate never").await.unwrap();
    let outcome = world.finish(id).await;
    assert_eq!(
        (outcome.ending, outcome.stopped_by),
        (Ending::Succeeded, Some(StoppedBy::TokenBudget))
    );
    let bounds: Vec<_> =
        world.turns(id).await.unwrap().iter().map(|turn| turn.stopped_by).collect();
    assert_eq!(bounds, [None, Some(StoppedBy::ToolBudget), Some(StoppedBy::TokenBudget)]);
}

#[tokio::test]
async fn a_budget_that_cannot_be_measured_is_refused_at_the_spawn() {
    let world = World::new().await;
    let plain = world.clone().with_executor(NAME, Plain);
    let tools = world.planned("a", |plan| plan.tool_budget = Some(1));
    let tokens = world.planned("a", |plan| plan.token_budget = Some(1));
    for spawn in [tools, tokens] {
        assert_eq!(code(plain.spawn(spawn).await), "unmeasurable_budget");
    }
    assert!(world.list().await.unwrap().tasks.is_empty());
}
