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

struct Fixture<'a> {
    dir: &'a Path,
    host: &'a LocalHost,
    tasks: Tasks,
    id: TaskId,
    worker: WorkerId,
}

impl Fixture<'_> {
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
fn after_the_executor_left(plan: Plan, test: impl AsyncFnOnce(&Fixture<'_>)) {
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
        test(&Fixture { dir, host, tasks, id, worker }).await;
        assert_eq!(host.list().await.unwrap(), []);
        keepers.join(DEADLINE).await.unwrap();
    };
    runtime.block_on(async { tokio::time::timeout(DEADLINE, run).await.unwrap() });
}

fn check(test: impl AsyncFnOnce(&Fixture<'_>)) {
    after_the_executor_left(CommandExecutor::plan(["sh", "-c", TURN]), test);
}

#[test]
fn a_turn_whose_executor_left_is_adopted() {
    check(async |fixture| {
        fixture.open_gate();
        assert_eq!(fixture.resume().await.unwrap().result.unwrap(), "hello");
        assert_eq!(fixture.runs(), 1);
    });
}

#[test]
fn a_missing_receipt_is_no_reason_to_run_a_turn_again() {
    check(async |fixture| {
        fixture.open_gate();
        fixture.host.wait(&fixture.worker).await.unwrap();
        fixture.host.remove(&fixture.worker, true).await.unwrap();
        assert_eq!(fixture.resume().await.unwrap_err().code(), "cannot_execute");
        assert_eq!(fixture.runs(), 1);
    });
}

#[test]
fn a_turn_that_was_stopped_has_not_succeeded() {
    check(async |fixture| {
        fixture.host.stop(&fixture.worker, DEADLINE).await.unwrap();
        let error = fixture.resume().await.unwrap().error.unwrap();
        assert!(error.starts_with("the command was stopped, and exited with code 0"), "{error}");
    });
}

#[test]
fn a_cancel_ends_a_turn_that_nobody_has_adopted() {
    check(async |fixture| {
        fixture.tasks.cancel(fixture.id).await.unwrap();
        assert_eq!(fixture.resume().await.unwrap().result, None);
        assert_eq!(fixture.host.status(&fixture.worker).await.unwrap().run, None);
    });
}

/// Once the gate opens, the turn runs `script`. The next executor comes after its end and `damage`.
fn outcome_after(script: &str, damage: impl FnOnce(&Path), test: impl FnOnce(Outcome)) {
    let turn = format!("{TURN} >/dev/null; {script}");
    after_the_executor_left(CommandExecutor::plan(["sh", "-c", &turn]), async |fixture| {
        fixture.open_gate();
        fixture.host.wait(&fixture.worker).await.unwrap();
        damage(&fixture.dir.join("state/workers").join(fixture.worker.to_string()));
        test(fixture.resume().await.unwrap());
    });
}

/// Empties the files of a worker's output that are picked, as a full disk would have left them.
fn empty(dir: &Path, is_picked: impl Fn(&str) -> bool) {
    for file in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
        let name = file.file_name().unwrap().to_str().unwrap();
        if !name.ends_with(".json") && is_picked(name) {
            fs::write(&file, "").unwrap();
        }
    }
}

#[test]
fn a_result_does_not_depend_on_the_log() {
    let lose_log = |dir: &Path| empty(dir, |name| name.ends_with(".out"));
    outcome_after("echo answer", lose_log, |outcome| {
        assert_eq!((outcome.result.as_deref(), outcome.truncated), (Some("answer\n"), false));
    });
}

#[test]
fn a_result_that_has_lost_bytes_is_no_success() {
    let lose_all = |dir: &Path| empty(dir, |_| true);
    outcome_after("echo answer", lose_all, |outcome| {
        assert!(outcome.error.unwrap().contains("some of its result was lost"));
    });
    outcome_after("echo only noise >&2", lose_all, |outcome| {
        assert_eq!(outcome.result.as_deref(), Some(""));
    });
}

#[cfg(target_os = "linux")]
#[test]
fn what_an_unobserved_turn_left_is_ended_before_it_runs_again() {
    // The child holds a lock for as long as it lives.
    let script = "if [ -e lock ]; then flock -n lock echo alone || echo beside; exit; fi
        exec 9> lock; flock 9; sleep 600 >/dev/null 2>&1 &";
    let forget_status = |log: &Path| {
        let incarnation = log.to_str().unwrap().rsplit_once('@').unwrap().1;
        let record = log.join("../../evidence/pinned").join(incarnation);
        let text = fs::read_to_string(&record).unwrap();
        let text = text.replace("checksum", "ignored");
        fs::write(record, text.replace(r#"{"code":0}"#, r#""status_unknown""#)).unwrap();
    };
    outcome_after(script, forget_status, |outcome| {
        assert_eq!(outcome.result.as_deref(), Some("alone\n"));
    });
}

#[cfg(feature = "acp")]
#[test]
fn the_next_agent_finds_the_last_one_gone() {
    let agent = r#"if [ -e runs ]; then kill -0 "$(cat runs)" 2>/dev/null || echo alone >&2; exit 1; fi
        echo $$ > runs; echo ready >&2; exec sleep 600"#;
    after_the_executor_left(
        exeunt_executors::AcpExecutor::plan(["sh", "-c", agent]),
        async |fixture| {
            let error = fixture.resume().await.unwrap().error.unwrap();
            assert_eq!(error, "the agent exited with code 1: alone");
        },
    );
}
