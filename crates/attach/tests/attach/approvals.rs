//! Requests for permission.

use exeunt_attach::{Approve, Approver, Decision, Ending, Question, TaskId, Wait, async_trait};

use crate::actor::Actor;
use crate::world::{World, code, until};

struct User(Option<Decision>);

#[async_trait]
impl Approver for User {
    async fn ask(&self, _: &Question) -> Option<Decision> {
        self.0
    }
}

impl World {
    async fn asking(&self, approve: Approve) -> TaskId {
        self.spawn(self.planned("approve rm", |plan| plan.approve = approve)).await.unwrap()
    }

    pub(crate) async fn question(&self, id: TaskId, name: &str) -> Question {
        let open = async || self.status(id).await.unwrap().questions.pop();
        until(async || open().await.is_some_and(|open| open.id.to_string() == name)).await;
        open().await.unwrap()
    }
}

#[tokio::test]
async fn the_plan_decides_unless_it_says_to_prompt() {
    let world = World::new().await;
    let cases = [
        (Approve::default(), Decision::Allow, "Deny"),
        (Approve::Always, Decision::Deny, "Allow"),
        (Approve::Prompt, Decision::Allow, "Allow"),
        (Approve::Prompt, Decision::Deny, "Deny"),
    ];
    for (approve, user, got) in cases {
        let wait = Wait::new().approver(User(Some(user)));
        assert_eq!(world.finish_with(world.asking(approve).await, wait).await.result.unwrap(), got);
    }
}

#[tokio::test]
async fn the_user_is_asked_even_for_a_turn_that_is_not_shown() {
    let world = World::new().await;
    let root = world.start(&["a"]).await;
    let spawn = world.planned("approve rm", |plan| plan.approve = Approve::Prompt);
    let child = world.within(root).spawn(spawn).await.unwrap();
    world.finish_with(root, Wait::new().approver(User(Some(Decision::Allow)))).await;
    assert_eq!(world.result(child).await, "Allow");
}

#[tokio::test]
async fn with_nobody_there_a_question_waits_for_its_answer() {
    let world = World::new().await;
    let id = world.asking(Approve::Prompt).await;
    assert_eq!(code(world.answer(id, None, Decision::Deny).await), "no_question");
    let answer = async {
        let question = world.question(id, "q1").await;
        assert_eq!((&*question.title, &*question.detail), ("rm", "the particulars"));
        assert_eq!(world.answer(id, None, Decision::Allow).await.unwrap(), question);
        assert!(world.answer(id, Some(question.id), Decision::Deny).await.is_err());
    };
    let (outcome, ()) =
        tokio::join!(world.finish_with(id, Wait::new().approver(User(None))), answer);
    assert_eq!(outcome.result.unwrap(), "Allow");
}

#[tokio::test]
async fn a_question_dies_with_its_executor_and_a_cancel_ends_the_next() {
    let world = World::new().await;
    let id = world.asking(Approve::Prompt).await;
    let executor = world.act("wait", id, "");
    let first = world.question(id, "q1").await.id;
    drop(executor);
    assert!(world.status(id).await.unwrap().questions.is_empty());

    // The next executor is attached, and has yet to begin the turn again.
    let executor = world.pause("wait", id, "holder").await;
    assert!(world.status(id).await.unwrap().questions.is_empty());
    assert_eq!(code(world.answer(id, Some(first), Decision::Allow).await), "no_question");
    let _executor: Actor = executor.go_on();
    world.question(id, "q2").await;
    assert_eq!(code(world.answer(id, Some(first), Decision::Allow).await), "no_question");
    world.cancel(id).await.unwrap();
    assert_eq!(world.finish(id).await.ending, Ending::Cancelled);
}
