//! Turns that are each one run of a command.

mod files;
mod output;

use std::path::Path;
use std::time::Duration;

use exeunt_attach::{
    Answer, Assignment, BoxError, Event, Executor, Fault, Note, Plan, Session, StoppedBy, Turn,
    async_trait,
};
use exeunt_host::evidence::{Ending, ExitSource, Seal, Verdict, WorkerId};
use exeunt_host::{DEFAULT_GRACE, Host, HostError, LocalHost, Worker};
use serde::{Deserialize, Serialize};

use self::files::Files;
use self::output::Output;
use crate::complaint::ended;
use crate::workers;

/// A turn that has died unobserved this often fails its task. It may well be the cause.
const MOST_RUNS: usize = 5;

/// Runs the plan's command once for each turn, as a worker that outlives this process.
///
/// The message is its stdin, and its stdout the result. [`HISTORY`](Self::HISTORY) names a file with
/// the earlier turns. An exit other than 0 fails the task, with the end of stderr.
///
/// It has no options, asks for no permission and measures no usage.
#[derive(Debug, Clone)]
pub struct CommandExecutor {
    host: LocalHost,
}

impl CommandExecutor {
    /// The name to [register](exeunt_attach::Tasks::with_executor) it under.
    pub const NAME: &str = "command";

    /// The variable that names the file of earlier turns. Each line of that is a JSON object with
    /// `turn`, `input`, `result`, `stopped_by` and `truncated`.
    pub const HISTORY: &str = "EXEUNT_HISTORY";

    /// Every process that executes a task must be given a host in the same directory.
    pub fn new(host: LocalHost) -> Self {
        Self { host }
    }

    /// A plan that runs this program with these arguments. No shell is involved.
    pub fn plan(command: impl IntoIterator<Item: Into<String>>) -> Plan {
        workers::plan(Self::NAME, command)
    }
}

/// A turn's note: each worker that it was given, oldest first. One is noted before it starts.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Runs {
    workers: Vec<WorkerId>,
}

#[async_trait]
impl Executor for CommandExecutor {
    async fn check(&self, plan: &Plan, workspace: &Path) -> Result<(), BoxError> {
        match plan.options.keys().next() {
            Some(option) => Err(format!("a command has no option {option:?}").into()),
            None => workers::check(plan, workspace).await,
        }
    }

    fn turns_outlive_attach(&self) -> bool {
        true
    }

    async fn open(&self, task: &Assignment) -> Result<Box<dyn Session>, Fault> {
        Ok(Box::new(Runner { host: self.host.clone(), files: Files::new(task.scratch_dir()) }))
    }

    async fn release(&self, _: &Assignment, note: &Note) -> Result<(), BoxError> {
        for id in note.get::<Runs>().await?.unwrap_or_default().workers {
            workers::retire(&self.host, &id).await?;
        }
        Ok(())
    }
}

struct Runner {
    host: LocalHost,
    files: Files,
}

#[async_trait]
impl Session for Runner {
    async fn run(&mut self, turn: &Turn) -> Result<Answer, Fault> {
        let mut runs: Runs = turn.note().get().await?.unwrap_or_default();
        let mut adopted = self.adopt(turn, &mut runs).await?;
        loop {
            let id = match adopted.take() {
                Some(id) => id,
                None => self.start(turn, &mut runs).await?,
            };
            let (worker, output) = self.follow(turn, &id).await.map_err(Fault::lack)?;
            if let Some(answer) = judge(turn, worker, output)? {
                return Ok(answer);
            }
            let lost = format!("{id} {}", ended(Ending::StatusUnknown));
            if runs.workers.len() >= MOST_RUNS {
                return Err(Fault::failed(format!(
                    "{lost}, as did all {MOST_RUNS} runs of the turn"
                )));
            }
            turn.emit(Event::Notice { text: format!("{lost}, so the turn is run again") }).await;
        }
    }
}

impl Runner {
    /// The worker that an earlier executor started for this turn, unless it provably started none.
    async fn adopt(&self, turn: &Turn, runs: &mut Runs) -> Result<Option<WorkerId>, Fault> {
        let Some(id) = runs.workers.last().cloned() else { return Ok(None) };
        match self.host.seal(&id).await.map_err(Fault::lack)? {
            Seal::Started(_) => {
                turn.emit(Event::Notice { text: format!("adopted {id}") }).await;
                Ok(Some(id))
            }
            Seal::Forbidden => {
                runs.workers.pop();
                Ok(None)
            }
            Seal::Unprovable => Err(Fault::lack(format!(
                "{id} may have run this turn, and there is no longer a record of it; \
                 interrupt the turn to go on without it, or cancel the task"
            ))),
        }
    }

    async fn start(&mut self, turn: &Turn, runs: &mut Runs) -> Result<WorkerId, Fault> {
        self.files.prepare(turn).await.map_err(Fault::Lack)?;
        let start = workers::for_task("turn", turn.task(), Duration::ZERO)
            .map_err(Fault::Lack)?
            .env(CommandExecutor::HISTORY, self.files.history())
            .pipes_from(self.files.input())
            .pinned(true);
        runs.workers.push(start.id().clone());
        turn.note().set(runs).await?;
        Ok(self.host.start(start).await.map_err(workers::start_fault)?.worker.id)
    }

    /// Reads the worker's log from its first byte until the worker has ended, and stops it if told to.
    async fn follow(&self, turn: &Turn, id: &WorkerId) -> Result<(Worker, Output), HostError> {
        let stop = async {
            turn.stopped().await;
            self.host.stop(id, DEFAULT_GRACE).await
        };
        let output = tokio::select! {
            output = Output::read(&self.host, id, turn) => output?,
            Err(refusal) = stop => return Err(refusal),
        };
        Ok((self.host.wait(id).await?, output))
    }
}

/// What the worker's end makes of its turn. `None` if it died with nobody there to see how.
fn judge(turn: &Turn, worker: Worker, output: Output) -> Result<Option<Answer>, Fault> {
    let Worker { id, verdict, run, .. } = worker;
    let receipt = match verdict {
        Verdict::Exited(receipt) => receipt,
        Verdict::Live { .. } => return Err(Fault::lack(HostError::Live(id))),
        Verdict::Unverifiable(reason) => {
            return Err(Fault::lack(HostError::Unverifiable { id, reason }));
        }
    };
    let Output { text, truncated, stderr, .. } = output;
    let failed = |how: String| Err(Fault::failed(stderr.complaint(format!("the command {how}"))));
    // A command may answer a stop with 0, and has not finished for that.
    let answer = match (receipt.exit().ending(), receipt.stop_requested()) {
        _ if run.is_some_and(|run| run.notes.timed_out) => {
            Answer::stopped_by(StoppedBy::Deadline, text)
        }
        (Ending::Code(0), false) => Answer::complete(text),
        _ if turn.stop().is_some() => Answer::stopped(text),
        (ending, true) => return failed(format!("was stopped, and {}", ended(ending))),
        (Ending::StatusUnknown, false) => return Ok(None),
        (ending, false) => return failed(ended(ending)),
    };
    Ok(Some(answer.truncated(truncated)))
}
