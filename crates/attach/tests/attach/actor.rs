//! Another process that makes one call: this test binary, run again with the call in a variable.

use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use exeunt_attach::{Error, Fork, ForkOutcome, Plan, Reply, Spawn, TaskId, Tasks, Wait};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

use crate::script::NAME;
use crate::world::{World, open, until};

const CALL: &str = "ATTACH_TEST_CALL";

/// It is killed when this is dropped.
pub(crate) struct Actor(Child);

impl World {
    /// Starts a process that does `verb` to a task, with a failpoint such as `turn=kill` or none.
    pub(crate) fn act(&self, verb: &str, id: TaskId, failpoint: &str) -> Actor {
        self.act_under(&[], verb, id, failpoint)
    }

    pub(crate) fn act_under(&self, wrapper: &[&str], verb: &str, id: TaskId, point: &str) -> Actor {
        let this = env::current_exe().unwrap();
        let mut words = wrapper.iter().copied().chain(this.to_str());
        let mut command = Command::new(words.next().unwrap());
        command.args(words).args([
            "--exact",
            "actor::another_process_finishes_a_task",
            "--nocapture",
        ]);
        command.current_dir(&self.dir).env(CALL, format!("{id} {verb}"));
        command.env("EXEUNT_FAILPOINT", format!("task-{point}"));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        Actor(command.spawn().unwrap())
    }

    /// Leaves the task as an executor that was killed at that failpoint would.
    pub(crate) async fn crash(&self, id: TaskId, failpoint: &str) {
        assert_eq!(self.act("wait", id, failpoint).end().await, "killed");
    }

    /// Leaves the task as an executor that was killed at that gate would.
    pub(crate) async fn crash_at_gate(&self, id: TaskId, gate: &str) {
        let actor = self.act("wait", id, "");
        self.at(gate).await;
        drop(actor);
    }

    /// Starts a process, and waits until it has suspended itself at that point.
    pub(crate) async fn pause(&self, verb: &str, id: TaskId, point: &str) -> Actor {
        self.pause_if_reached(verb, id, &format!("{point}=suspend")).await.expect("it has ended")
    }

    /// Like [`pause`](Self::pause), with a whole failpoint. `None` if the process ends instead.
    pub(crate) async fn pause_if_reached(&self, verb: &str, id: TaskId, at: &str) -> Option<Actor> {
        let mut actor = self.act(verb, id, at);
        let options = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOHANG;
        let options = options | WaitIdOptions::NOWAIT;
        until(async || waitid(WaitId::Pid(actor.pid()), options).unwrap().is_some()).await;
        actor.is_running().then_some(actor)
    }
}

impl Actor {
    pub(crate) fn pid(&self) -> Pid {
        Pid::from_child(&self.0)
    }

    pub(crate) fn go_on(self) -> Self {
        kill_process(self.pid(), Signal::CONT).unwrap();
        self
    }

    pub(crate) fn is_running(&mut self) -> bool {
        self.0.try_wait().unwrap().is_none()
    }

    /// What its call gave, the code of its error, or `killed`.
    pub(crate) async fn end(mut self) -> String {
        until(async || !self.is_running()).await;
        if self.0.wait().unwrap().signal() == Some(Signal::KILL.as_raw()) {
            return "killed".into();
        }
        let mut printed = String::new();
        self.0.stdout.take().unwrap().read_to_string(&mut printed).unwrap();
        let said = printed.lines().find_map(|line| Some(line.split_once("=> ")?.1.to_owned()));
        said.unwrap_or_else(|| panic!("it said nothing: {printed}"))
    }
}

impl Drop for Actor {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

async fn run_call(tasks: Tasks, id: TaskId, call: &str) -> Result<String, Error> {
    let (verb, text) = call.split_once(' ').unwrap_or((call, ""));
    Ok(match verb {
        "wait" => format!("{:?}", tasks.wait(id, Wait::new()).await?.done().unwrap().ending),
        "send" => tasks.send(id, text).await?.to_string(),
        "ask" => match tasks.reply(id, tasks.send(id, text).await?, Wait::new()).await?.done() {
            Some(Reply::Answered(turn)) => turn.result,
            other => format!("{other:?}"),
        },
        "spawn" => {
            let child = Spawn::new(text, Plan::new(NAME), ".").key(text);
            tasks.inside(id).spawn(child).await?.to_string()
        }
        "continue" => {
            tasks.spawn(Spawn::new(text, Plan::new(NAME), ".").continuing(id)).await?.to_string()
        }
        "cancel" => tasks.cancel(id).await?.len().to_string(),
        "remove" => tasks.remove(id).await.map(|()| "removed")?.to_owned(),
        "fork" => {
            let outcome = tasks.fork(Fork::of(id)?).await;
            match &outcome {
                ForkOutcome::Indeterminate { proposed: id, .. }
                | ForkOutcome::PublishedWithError { child: id, .. }
                | ForkOutcome::Forked { child: id } => format!("{} {id}", outcome.name()),
                ForkOutcome::Rejected { .. } => outcome.name().to_owned(),
            }
        }
        "everything" => crate::waits::call_everything(tasks, id).await?,
        _ => panic!("no such verb: {verb}"),
    })
}

#[tokio::test]
async fn another_process_finishes_a_task() {
    if let Ok(call) = env::var(CALL) {
        let (id, call) = call.split_once(' ').unwrap();
        // A tracer knows the async thread by this call.
        assert!(!fs::exists("the-async-thread").unwrap());
        let said = run_call(open(Path::new(".")).await, id.parse().unwrap(), call).await;
        return println!("=> {}", said.unwrap_or_else(|error| error.code().to_owned()));
    }
    let world = World::new().await;
    let id = world.start(&["one"]).await;
    assert_eq!(world.act("wait", id, "").end().await, "Succeeded");
    assert_eq!(world.result(id).await, "re: one");
    assert_eq!(world.asked(id), "m0");
}
