//! An executor that does what each message says, and leaves a trace that any process can read.
//!
//! A message is steps with `;` between them. Its reply is `re: ` and the message. An unknown step
//! does nothing, so plain words make a turn that just answers.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use exeunt_attach::{
    Answer, Assignment, BoxError, Budget, Error, Event, Executor, Fault, Note, Plan, Session,
    Spawn, Tasks, Turn, async_trait,
};
use rustix::process::{Signal, getpid, kill_process};

pub(crate) const NAME: &str = "script";

/// Its trace and its gates are files in this directory.
#[derive(Clone)]
pub(crate) struct Script(pub PathBuf);

impl Script {
    fn trace(&self, line: String) {
        let mut file =
            File::options().append(true).create(true).open(self.0.join("trace")).unwrap();
        file.write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    fn is_open(&self, gate: &str) -> bool {
        self.0.join(format!("gate-{gate}")).exists()
    }

    async fn pass(&self, gate: &str, turn: &Turn) -> Option<Answer> {
        self.trace(format!("at {gate}"));
        while !self.is_open(gate) {
            let stop = tokio::time::timeout(Duration::from_millis(5), turn.stopped());
            if stop.await.is_ok() {
                return Some(Answer::stopped("so far"));
            }
        }
        None
    }

    async fn tasks(&self, task: &Assignment) -> Result<Tasks, Error> {
        let [_, _, (_, home)] = task.environment();
        Ok(Tasks::open(home).await?.with_executor(NAME, self.clone()))
    }

    /// The key makes this safe to repeat, as it must be in a turn that may be asked again.
    async fn spawn(&self, prompt: &str, turn: &Turn) -> Result<(), Fault> {
        let tasks = self.tasks(turn.task()).await?;
        let child = Spawn::new(prompt, Plan::new(NAME), turn.task().workspace()).key(prompt);
        tasks.inside(turn.task().id()).spawn(child).await?;
        Ok(())
    }

    async fn step(&self, step: &str, turn: &Turn) -> Result<Option<Answer>, Fault> {
        let (verb, rest) = step.split_once(' ').unwrap_or((step, ""));
        let count = || rest.parse::<usize>().map_err(Fault::failed);
        match verb {
            "gate" => return Ok(self.pass(rest, turn).await),
            "ignore-stop" => {
                self.trace("at ignore-stop".into());
                std::future::pending().await
            }
            "fail" => return Err(Fault::failed(format!("it went wrong\n{}", "x".repeat(9000)))),
            "die" => kill_process(getpid(), Signal::KILL).unwrap(),
            "panic" => panic!("the executor broke"),
            "needs" if !self.is_open(rest) => return Err(Fault::lack("no such program")),
            "child" => self.spawn(&rest.replace('/', ";"), turn).await?,
            "tokens" => turn.report_tokens(count()? as u64).await,
            "tool" => turn.emit(Event::ToolCall { id: "t".into(), title: rest.into() }).await,
            "say" => turn.emit(Event::Text { text: "\u{1}é".repeat(count()?) }).await,
            "notice" => turn.emit(Event::Notice { text: "\u{1}é".repeat(count()?) }).await,
            "long" => return Ok(Some(Answer::complete("€".repeat(count()?)))),
            "note" => match turn.note().get::<String>().await? {
                Some(note) => self.trace(format!("adopt {note}")),
                None => turn.note().set(&rest).await?,
            },
            "keep" => turn.task().note().set(&rest).await?,
            "remember" => turn.task().conversation_note().set(&rest).await?,
            "recall" => {
                let note = turn.task().conversation_note().get::<String>().await?;
                return Ok(Some(Answer::complete(note.unwrap_or_default())));
            }
            "history" => {
                let inputs: Vec<_> = turn.history().iter().map(|turn| &*turn.input).collect();
                return Ok(Some(Answer::complete(inputs.join(","))));
            }
            "approve" => {
                let decision = turn.approve(rest, "the particulars").await?;
                return Ok(Some(Answer::complete(format!("{decision:?}"))));
            }
            _ => {}
        }
        Ok(None)
    }
}

#[async_trait]
impl Executor for Script {
    fn measures(&self, _: Budget) -> bool {
        true
    }

    fn stop_grace(&self) -> Duration {
        Duration::from_millis(if self.is_open("short-grace") { 20 } else { 60_000 })
    }

    async fn open(&self, task: &Assignment) -> Result<Box<dyn Session>, Fault> {
        self.trace(format!("open {}", task.id()));
        Ok(Box::new(self.clone()))
    }

    /// A note of `in time` or `too late` stands for work that has ended.
    async fn recover(&self, turn: &Turn) -> Result<Option<Answer>, Fault> {
        let note = turn.note().get::<String>().await?.unwrap();
        let answer = Answer::complete("recovered").in_time(note == "in time");
        Ok(["in time", "too late"].contains(&&*note).then_some(answer))
    }

    async fn release(&self, task: &Assignment, note: &Note) -> Result<(), BoxError> {
        assert!(!self.is_open("stuck"), "it cannot be released");
        let is_finished = self.tasks(task).await?.status(task.id()).await?.outcome.is_some();
        let late = if is_finished { " too late" } else { "" };
        self.trace(format!("release {}{late}", note.get::<String>().await?.unwrap()));
        Ok(())
    }

    async fn clean_up(&self, task: &Assignment) -> Result<(), BoxError> {
        self.trace(format!("clean {}", task.id()));
        Ok(())
    }
}

#[async_trait]
impl Session for Script {
    async fn run(&mut self, turn: &Turn) -> Result<Answer, Fault> {
        self.trace(format!("run {} {}", turn.task().id(), turn.message()));
        for step in turn.input().split(';') {
            if let Some(answer) = self.step(step, turn).await? {
                return Ok(answer);
            }
        }
        Ok(Answer::complete(format!("re: {}", turn.input())))
    }

    async fn close(self: Box<Self>) {
        self.trace("close".into());
    }
}

/// An executor with every default, whose reply is the options that it was given.
pub(crate) struct Plain;

#[async_trait]
impl Executor for Plain {
    async fn open(&self, _: &Assignment) -> Result<Box<dyn Session>, Fault> {
        Ok(Box::new(Plain))
    }
}

#[async_trait]
impl Session for Plain {
    async fn run(&mut self, turn: &Turn) -> Result<Answer, Fault> {
        Ok(Answer::complete(format!("{:?}", turn.task().plan().options)))
    }
}
