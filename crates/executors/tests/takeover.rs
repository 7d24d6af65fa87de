//! What the next executor makes of the worker that the last one left. Keepers are threads here.
//!
//! The command's own suite kills real executors, and has an agent on the protocol's Python SDK.
#![cfg(test)]

use std::fs;
use std::path::Path;
use std::time::Duration;

use exeunt_detached::Owner;
use exeunt_executors::CommandExecutor;
use exeunt_executors::attach::{Error, Outcome, Plan, Spawn, TaskId, Tasks, Wait};
use exeunt_executors::host::evidence::WorkerId;
use exeunt_executors::host::{Condition, Host, Keepers, Limits, LocalHost};

const DEADLINE: Duration = Duration::from_secs(60);

const TURN: &str = "trap 'exit 0' TERM HUP; echo run >> runs; echo ready >&2
    until [ -e go ]; do sleep 0.02; done; cat";

struct Scene<'a> {
    dir: &'a Path,
    host: &'a LocalHost,
    tasks: Tasks,
    id: TaskId,
    worker: WorkerId,
}

impl Scene<'_> {
    async fn resume(&self) -> Result<Outcome, Error> {
        Ok(self.tasks.wait(self.id, Wait::new()).await?.done().unwrap())
    }

    fn open_gate(&self) {
        fs::write(self.dir.join("go"), "").unwrap();
    }

    fn runs(&self) -> usize {
        fs::read_to_string(self.dir.join("runs")).unwrap().lines().count()
    }
}

/// Drops the first wait once its worker has said `ready`, and hands the rest to `test`.
fn after_the_executor_left(plan: Plan, test: impl AsyncFnOnce(&Scene<'_>)) {
    let scratch = tempfile::tempdir().unwrap();
    let (dir, state) = (scratch.path(), scratch.path().join("state"));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let keepers = Owner::new("keepers");
    let run = async {
        let threads = Keepers::InProcess(keepers.runner());
        let host = &LocalHost::open(&state, threads, Limits::default()).unwrap();
        let tasks = Tasks::open(&state).await.unwrap();
        let tasks = tasks.with_executor(CommandExecutor::NAME, CommandExecutor::new(host.clone()));
        #[cfg(feature = "acp")]
        let tasks = {
            use exeunt_executors::AcpExecutor;
            tasks.with_executor(AcpExecutor::NAME, AcpExecutor::new(host.clone()))
        };
        let id = tasks.spawn(Spawn::new("hello", plan, dir)).await.unwrap();
        let ready = async {
            while !dir.join("runs").exists() {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            let worker = host.list().await.unwrap().remove(0).id;
            host.wait_for(&worker, Condition::text("ready").unwrap()).await.unwrap();
            worker
        };
        let worker = tokio::select! {
            ended = tasks.wait(id, Wait::new()) => panic!("the first wait gave {ended:?}"),
            worker = ready => worker,
        };
        test(&Scene { dir, host, tasks, id, worker }).await;
        assert_eq!(host.list().await.unwrap(), []);
        keepers.join(DEADLINE).await.unwrap();
    };
    runtime.block_on(async { tokio::time::timeout(DEADLINE, run).await.unwrap() });
}

fn check(test: impl AsyncFnOnce(&Scene<'_>)) {
    after_the_executor_left(CommandExecutor::plan(["sh", "-c", TURN]), test);
}

#[test]
fn a_turn_whose_executor_left_is_adopted() {
    check(async |scene| {
        scene.open_gate();
        assert_eq!(scene.resume().await.unwrap().result.unwrap(), "hello");
        assert_eq!(scene.runs(), 1);
    });
}

#[test]
fn a_missing_receipt_is_no_reason_to_run_a_turn_again() {
    check(async |scene| {
        scene.open_gate();
        scene.host.wait(&scene.worker).await.unwrap();
        scene.host.remove(&scene.worker, true).await.unwrap();
        assert_eq!(scene.resume().await.unwrap_err().code(), "cannot_execute");
        assert_eq!(scene.runs(), 1);
    });
}

#[test]
fn a_turn_that_was_stopped_has_not_succeeded() {
    check(async |scene| {
        scene.host.stop(&scene.worker, DEADLINE).await.unwrap();
        let error = scene.resume().await.unwrap().error.unwrap();
        assert!(error.starts_with("the command was stopped, and exited with code 0"), "{error}");
    });
}

#[test]
fn a_cancel_ends_a_turn_that_nobody_has_adopted() {
    check(async |scene| {
        scene.tasks.cancel(scene.id).await.unwrap();
        assert_eq!(scene.resume().await.unwrap().result, None);
        assert_eq!(scene.host.status(&scene.worker).await.unwrap().run, None);
    });
}

#[cfg(feature = "acp")]
#[test]
fn the_next_agent_finds_the_last_one_gone() {
    let agent = r#"if [ -e runs ]; then kill -0 "$(cat runs)" 2>/dev/null || echo alone >&2; exit 1; fi
        echo $$ > runs; echo ready >&2; exec sleep 600"#;
    after_the_executor_left(
        exeunt_executors::AcpExecutor::plan(["sh", "-c", agent]),
        async |scene| {
            let error = scene.resume().await.unwrap().error.unwrap();
            assert_eq!(error, "the agent exited with code 1: alone");
        },
    );
}
