//! Turns that are each one run of a command.

mod exit;
mod files;
mod kept;
mod output;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use exeunt_attach::{
    Answer, Assignment, BoxError, Event, Executor, Fault, Note, Plan, Session, TaskId, Tasks, Turn,
    async_trait,
};
use exeunt_detached::{Failure, describe};
use exeunt_host_api::evidence::{Ending, Reason, Seal, Verdict, WorkerId};
use exeunt_host_api::{DEFAULT_GRACE, Feed, Host, HostError, Piece};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use self::exit::answer_for_exit;
use self::files::Files;
use self::output::Output;
use crate::failure::ended;
use crate::{retire, workers};

/// Begins the name of a turn's worker.
const ROLE: &str = "turn";

/// A turn whose exit status was lost this often fails its task, since it may be killing its keeper.
const MAX_RUNS: usize = exeunt_attach::limits::TURN_ATTEMPTS as usize;

/// Runs the plan's command once for each turn, as a worker that outlives this process.
///
/// The message is its stdin, and its stdout the result. [`HISTORY`](Self::HISTORY) names a file with
/// the earlier turns. An exit other than 0 fails the task, with the end of stderr. What a turn leaves
/// running is ended with its task.
///
/// It has no options, asks for no permission and measures no usage.
#[derive(Debug, Clone)]
pub struct CommandExecutor {
    host: Arc<dyn Host>,
}

impl CommandExecutor {
    /// The name to [register](exeunt_attach::Tasks::with_executor) it under.
    pub const NAME: &str = "command";

    /// The variable that names the file of earlier turns. Each line of that is a JSON object with
    /// `turn`, `input`, `result`, `stopped_by` and `truncated`.
    pub const HISTORY: &str = "EXEUNT_HISTORY";

    /// Every process that executes a task must be given the same host.
    pub fn new(host: impl Host + 'static) -> Self {
        Self { host: Arc::new(host) }
    }

    /// A plan that runs this program with these arguments. No shell is involved.
    pub fn plan(command: impl IntoIterator<Item: Into<String>>) -> Plan {
        workers::plan(Self::NAME, command)
    }

    /// What every run of the task's command has written so far, in order. Offsets count within a run.
    ///
    /// Each run keeps as much as a worker's log does, until the task is removed.
    pub async fn output(&self, tasks: &Tasks, id: TaskId) -> Result<Feed<Piece>, BoxError> {
        kept::read(&*self.host, id, &tasks.scratch_dir(id)).await
    }

    /// Whether the worker has ended, and something of its tree has not.
    async fn has_daemons(&self, id: &WorkerId) -> Result<bool, HostError> {
        let worker = self.host.status(id).await?;
        let is_observed = worker.verdict.ending().is_some_and(|it| it != Ending::StatusUnknown);
        Ok(is_observed && retire::leftovers(&worker).is_some())
    }

    /// Retires a turn's workers. One whose daemons later turns may use goes into the task's note.
    async fn release_turn(&self, task: &Assignment, runs: Runs) -> Result<(), BoxError> {
        for id in &runs.workers {
            if let Err(error) = kept::keep(&*self.host, id, task.scratch_dir()).await {
                let text = format!("the output of {id} is not kept: {}", describe(&*error));
                task.emit(Event::Notice { text }).await;
            }
        }
        let noted = task.note().get::<Runs>().await?.unwrap_or_default().workers;
        let mut workers = Vec::new();
        for id in noted.iter().chain(runs.workers.iter().filter(|id| !noted.contains(id))) {
            match self.has_daemons(id).await? {
                true => workers.push(id.clone()),
                false => retire::retire_for(&*self.host, task, id).await?,
            }
        }
        if workers != noted {
            task.note().set(&Runs { workers }).await?;
        }
        Ok(())
    }
}

/// A turn's note: each worker that it was given, oldest first. One is noted before it starts.
///
/// The task's note has the same form, and names the workers of earlier turns that left daemons.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Runs {
    workers: Vec<WorkerId>,
}

#[async_trait]
impl Executor for CommandExecutor {
    async fn check(&self, plan: &Plan, workspace: &Path) -> Result<(), BoxError> {
        let for_agents = [
            ("agent", plan.agent.is_some()),
            ("allow", !plan.allow.is_empty()),
            ("auth", plan.auth.is_some()),
            ("mcp", !plan.mcp.is_empty()),
        ];
        let for_agents = for_agents.into_iter().filter_map(|(name, is_set)| is_set.then_some(name));
        match plan.options.keys().map(String::as_str).chain(for_agents).next() {
            Some(option) => Err(format!("a command has no option {option:?}").into()),
            None => workers::check(plan, workspace).await,
        }
    }

    fn is_missing_file(&self, refusal: &Failure) -> bool {
        workers::is_missing_file(refusal)
    }

    fn turns_outlive_attach(&self) -> bool {
        true
    }

    async fn open(&self, task: &Assignment) -> Result<Box<dyn Session>, Fault> {
        Ok(Box::new(Runner { host: self.host.clone(), files: Files::new(task.scratch_dir()) }))
    }

    async fn recover(&self, turn: &Turn) -> Result<Option<Answer>, Fault> {
        let runs: Runs = turn.note().get().await?.unwrap_or_default();
        let Some(id) = runs.workers.last() else { return Ok(None) };
        match self.host.seal(id).await.map_err(Fault::lack)? {
            Seal::Started(_) => follow(&*self.host, turn, id).await,
            Seal::Forbidden => Ok(Some(Answer::stopped(""))),
            Seal::Unprovable => Ok(None),
        }
    }

    async fn adopt(&self, turn: &Turn) -> Result<Option<Answer>, Fault> {
        let mut runs: Runs = turn.note().get().await?.unwrap_or_default();
        let Some(id) = adopt(&*self.host, turn, &mut runs).await? else { return Ok(None) };
        let answer = follow(&*self.host, turn, &id).await?;
        if answer.is_none() {
            retire::require_gone(&*self.host, turn.task().id(), &id).await.map_err(Fault::Lack)?;
        }
        Ok(answer)
    }

    async fn release(&self, task: &Assignment, note: &Note) -> Result<(), BoxError> {
        let runs: Runs = note.get().await?.unwrap_or_default();
        if note.message().is_some() {
            return self.release_turn(task, runs).await;
        }
        let retire = |id| retire::retire_for(&*self.host, task, id);
        join_all(runs.workers.iter().map(retire)).await.into_iter().collect()
    }

    async fn purge(&self, task: TaskId) -> Result<(), BoxError> {
        retire::purge(&*self.host, ROLE, task).await
    }
}

struct Runner {
    host: Arc<dyn Host>,
    files: Files,
}

#[async_trait]
impl Session for Runner {
    async fn run(&mut self, turn: &Turn) -> Result<Answer, Fault> {
        let mut runs: Runs = turn.note().get().await?.unwrap_or_default();
        let mut adopted = adopt(&*self.host, turn, &mut runs).await?;
        loop {
            let id = match adopted.take() {
                Some(id) => id,
                None => self.start(turn, &mut runs).await?,
            };
            if let Some(answer) = follow(&*self.host, turn, &id).await? {
                return Ok(answer);
            }
            let lost = format!("{id} {}", ended(Ending::StatusUnknown));
            if runs.workers.len() >= MAX_RUNS {
                return Err(Fault::failed(format!(
                    "{lost}, as did all {MAX_RUNS} runs of the turn"
                )));
            }
            let gone = retire::require_gone(&*self.host, turn.task().id(), &id).await;
            if turn.stop().is_some() {
                return Ok(Answer::stopped("").truncated(true));
            }
            gone.map_err(Fault::Lack)?;
            turn.emit(Event::Notice { text: format!("{lost}, so the turn is run again") }).await;
        }
    }
}

impl Runner {
    async fn start(&mut self, turn: &Turn, runs: &mut Runs) -> Result<WorkerId, Fault> {
        self.files.prepare(turn).await.map_err(Fault::Lack)?;
        let start = workers::for_task(ROLE, turn.task(), Duration::ZERO)
            .map_err(Fault::Lack)?
            .env(CommandExecutor::HISTORY, self.files.history())
            .pipes_from(self.files.input())
            .capture_stdout(Output::CAPTURED)
            .pinned(true);
        runs.workers.push(start.id().clone());
        turn.note().set(runs).await?;
        Ok(self.host.start(start).await.map_err(workers::start_fault)?.worker.id)
    }
}

/// The worker that an earlier executor started for this turn, unless it provably started none.
async fn adopt(host: &dyn Host, turn: &Turn, runs: &mut Runs) -> Result<Option<WorkerId>, Fault> {
    let Some(id) = runs.workers.last().cloned() else { return Ok(None) };
    match host.seal(&id).await.map_err(Fault::lack)? {
        Seal::Started(Verdict::Unverifiable(reason)) if reason != Reason::AwaitingReceipt => {
            let error = HostError::Unverifiable { id, reason };
            Err(Fault::Lack(retire::with_advice(turn.task().id(), error)))
        }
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

/// Reads the worker's output until it has ended, stops it if told to, and gives the turn's answer.
async fn follow(host: &dyn Host, turn: &Turn, id: &WorkerId) -> Result<Option<Answer>, Fault> {
    let stop = async {
        turn.stopped().await;
        host.stop(id, DEFAULT_GRACE).await
    };
    let ended = tokio::select! {
        ended = Output::read(host, id, turn) => ended,
        Err(refusal) = stop => Err(refusal),
    };
    let (worker, output) =
        ended.map_err(|error| Fault::Lack(retire::with_advice(turn.task().id(), error)))?;
    answer_for_exit(turn, worker, output)
}
