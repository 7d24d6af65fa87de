//! Fork and rewind.

use exeunt_attach::{
    Assignment, BoxError, Branch, Executor, Fault, Fork, ForkOutcome, Session, State, TaskId,
    async_trait,
};

use crate::script::{NAME, Plain};
use crate::world::{World, files};

impl World {
    async fn history_of(&self, id: TaskId) -> String {
        self.result(self.continued(id, "history").await).await
    }
}

fn of(source: TaskId) -> Fork {
    Fork::of(source).unwrap()
}

#[track_caller]
fn reason(outcome: ForkOutcome<TaskId>) -> String {
    match outcome {
        ForkOutcome::Rejected { reason } => reason.to_string(),
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn a_fork_is_a_finished_copy_up_to_a_turn_and_the_source_never_changes() {
    let world = World::new().await;
    let source = world.finished(&["a", "b", "c"]).await;
    let before = files(&world.home());
    let forks = [
        (of(source), "a,b,c"),
        (of(source).at(1), "a"),
        (of(source).rewound(1), "a,b"),
        (of(source).rewound(3), ""),
    ];
    for (fork, kept) in forks {
        let proposed = fork.child();
        assert!(
            matches!(world.fork(fork).await, ForkOutcome::Forked { child } if child == proposed)
        );
        let status = world.status(proposed).await.unwrap();
        assert_eq!((status.state, status.forked_from), (State::Succeeded, Some(source)));
        assert_eq!((status.turns, status.outcome.unwrap().result), (0, None));
        assert_eq!(world.history_of(proposed).await, kept);
    }
    let after = files(&world.home());
    let mut records = before.iter().filter(|(path, _)| !path.ends_with("count"));
    assert!(records.all(|(path, file)| after[path] == *file));
    assert_eq!(world.history_of(source).await, "a,b,c");
}

#[tokio::test]
async fn a_fork_of_a_running_task_has_its_committed_turns_and_outlives_it() {
    let world = World::new().await;
    let source = world.start(&["a", "b", "gate g"]).await;
    let executor = world.act("wait", source, "");
    world.at("g").await;
    let child = *world.fork(of(source)).await.child().unwrap();
    drop(executor);
    world.remove_by_force(source).await.unwrap();
    let grandchild = *world.fork(of(child).rewound(1)).await.child().unwrap();
    assert_eq!([world.history_of(child).await, world.history_of(grandchild).await], ["a,b", "a"]);
}

#[tokio::test]
async fn a_rejected_fork_gives_the_reason_and_publishes_nothing() {
    let world = World::new().await;
    let source = world.finished(&["remember s1"]).await;
    let before = files(&world.home());
    assert!(reason(world.fork(of(source).at(2)).await).contains("too few"));
    assert!(reason(world.fork(of(source).rewound(2)).await).contains("too few"));
    assert!(reason(world.fork(of(source)).await).contains("cannot copy the state"));
    assert!(reason(world.fork(of(of(source).child())).await).contains("there is no task"));
    assert!(files(&world.home()) == before);
}

#[tokio::test]
async fn an_executor_decides_where_it_can_branch_and_what_the_copy_remembers() {
    struct AtTheEnd;
    #[async_trait]
    impl Executor for AtTheEnd {
        async fn open(&self, _: &Assignment) -> Result<Box<dyn Session>, Fault> {
            Ok(Box::new(Plain))
        }
        async fn branch(&self, branch: &mut Branch) -> Result<(), BoxError> {
            let session = branch.source_note::<String>()?.filter(|_| branch.is_whole);
            branch.set_note(&format!("a copy of {}", session.ok_or("only at the end")?))
        }
    }

    let world = World::new().await;
    let tasks = world.clone().with_executor(NAME, AtTheEnd);
    let source = world.finished(&["remember s1", "b"]).await;
    assert_eq!(reason(tasks.fork(of(source).at(1)).await), "only at the end");
    let child = *tasks.fork(of(source)).await.child().unwrap();
    assert_eq!(world.result(world.continued(child, "recall").await).await, "a copy of s1");

    // The agent has seen a turn that was never committed.
    world.finish(world.continued(source, "fail").await).await;
    assert_eq!(reason(tasks.fork(of(source)).await), "only at the end");
}

#[tokio::test]
async fn each_outcome_is_true_and_a_known_id_is_never_lost() {
    let world = World::new().await;
    let source = world.finished(&["a"]).await;
    let cases = [
        ("publish=fail", "rejected", false),
        ("published=fail", "published_with_error", true),
        ("publish=panic", "indeterminate", false),
        ("published=panic", "indeterminate", true),
        ("", "forked", true),
    ];
    for (failpoint, outcome, exists) in cases {
        let count = async || world.list().await.unwrap().tasks.len();
        let before = count().await;
        let said = world.act("fork", source, failpoint).end().await;
        let (name, child) = said.split_once(' ').unwrap_or((&said, ""));
        assert_eq!((name, count().await - before), (outcome, usize::from(exists)));
        assert_eq!(child.is_empty(), outcome == "rejected");
        if exists {
            assert_eq!(world.history_of(child.parse().unwrap()).await, "a");
        }
    }
}
