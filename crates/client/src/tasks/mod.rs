//! The verbs on tasks.

mod background;
mod control;
mod groups;
mod journal;
mod memory;
mod read;
mod report;
mod spawn;
mod talk;
mod target;
mod wait;

use std::{env, fmt};

use exeunt_attach::{Error as TaskError, TaskId, Tasks};
use exeunt_detached::describe;
use exeunt_executors::{AcpExecutor, CommandExecutor, NotInstalled};
use exeunt_host::HostError;

use self::background::{Announcer, Executors};
pub use self::control::{ForkPoint, ForkResult, Forked, Interrupted, TaskRemoved};
pub use self::groups::{GroupChange, GroupReport};
pub(crate) use self::journal::JournalBatch;
pub use self::journal::{TaskJournal, TaskOutput};
pub use self::read::{TaskChanges, TaskFilter, TaskListing};
pub use self::report::{MessageReport, MessageStatus, TaskReport, TimedOut, TurnReport};
pub use self::spawn::{PlanOptions, TaskRequest};
pub use self::talk::Answered;
pub use self::target::{TaskRef, TaskTarget};
pub use self::wait::TaskWait;
pub(crate) use self::wait::Watching;
use crate::{Client, Error, ErrorCode, Result};

/// Names the task from inside which this program is run.
const CALLER: &str = "EXEUNT_TASK_ID";

impl Client {
    /// This machine's tasks, with every executor, for calls that no method here makes.
    ///
    /// In a program that a task's turn has run, a spawn makes a child of that task.
    pub async fn tasks(&self) -> Result<&Tasks> {
        self.shared.tasks.get_or_try_init(|| self.open_tasks()).await
    }

    async fn open_tasks(&self) -> Result<Tasks> {
        let (state, settings) = (self.state()?, self.settings());
        let agents = AcpExecutor::new(state.host.clone())
            .presets(settings.agents.clone())
            .patience(settings.agent_patience.unwrap_or(AcpExecutor::DEFAULT_PATIENCE))
            .silence(settings.agent_silence.unwrap_or(AcpExecutor::DEFAULT_SILENCE))
            .retry_delay(settings.agent_retry_delay.unwrap_or(AcpExecutor::DEFAULT_RETRY_DELAY))
            .retry_for(settings.agent_retry_for.unwrap_or(AcpExecutor::DEFAULT_RETRY_FOR));
        let mut tasks = Tasks::open(&state.dir)
            .await?
            .with_executor(CommandExecutor::NAME, CommandExecutor::new(state.host.clone()))
            .with_executor(AcpExecutor::NAME, agents)
            .with_observer(Announcer(state.host.clone()));
        if let Some(exeunt) = &self.shared.task_executor {
            tasks = tasks.with_background(Executors::new(state.host.clone(), exeunt));
        }
        Ok(match caller()?.filter(|_| !self.is_relay()) {
            Some(caller) => tasks.inside(caller),
            None => tasks,
        })
    }
}

fn caller() -> Result<Option<TaskId>> {
    let text = env::var_os(CALLER).filter(|text| !text.is_empty());
    let caller = text.map(|text| text.to_string_lossy().parse()).transpose();
    caller.map_err(|why| Error::usage(format!("cannot use {CALLER}: {why}")))
}

/// For `map_err`: names the task that was asked about, unless the error has named one.
pub(crate) fn about<E: Into<Error>>(id: impl fmt::Display) -> impl FnOnce(E) -> Error {
    move |error| error.into().about(id)
}

impl From<TaskError> for Error {
    fn from(error: TaskError) -> Self {
        let message = match &error {
            // It is a description already, and another would cut it short.
            TaskError::Background { message, .. } => message.clone(),
            _ => describe(&error).to_string(),
        };
        let ours =
            Self::new(ErrorCode::named(error.code()), message).in_doubt(error.may_have_landed());
        match error {
            // A missing program is the same error as it is for a worker.
            TaskError::Refused { source, .. } => {
                match (source.downcast_ref::<HostError>(), source.downcast_ref()) {
                    (Some(launch), _) => launch.clone().into(),
                    (_, Some(NotInstalled { error, install, .. })) => {
                        Self::from(error.clone()).and(format_args!("to install it: {install}"))
                    }
                    (None, None) => ours,
                }
            }
            TaskError::NotFound(id) if caller().is_ok_and(|caller| caller == Some(id)) => {
                ours.and(format_args!("{CALLER} names it")).about(id)
            }
            TaskError::Finished(id) => {
                ours.and("`task spawn --continue` goes on from it").about(id)
            }
            TaskError::Unconfirmed { task, message: Some(message), .. } => {
                ours.and(format_args!("it is message {message}")).about(task)
            }
            TaskError::NoGroup(name) => {
                ours.and(format_args!("`exeunt group set {name} --parallel N` makes it"))
            }
            TaskError::Lack { task: id, .. }
            | TaskError::KeyConflict(id)
            | TaskError::Removed(id)
            | TaskError::Unconfirmed { task: id, .. } => ours.about(id),
            _ => ours,
        }
    }
}
