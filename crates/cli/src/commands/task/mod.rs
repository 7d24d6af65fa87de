//! `exeunt task`

mod branch;
pub(super) mod choices;
mod control;
pub(crate) mod hyphens;
pub(super) mod json;
mod look;
mod spawn;
mod talk;
mod transcript;
mod user;
mod wait;
mod words;

use std::ffi::OsString;
use std::io::{self, Read};
use std::{env, fmt};

use clap::{Args, Subcommand};
use exeunt_attach::limits::MESSAGE_BYTES;
use exeunt_attach::{Error, MessageId, TaskId, Tasks};
use exeunt_detached::{describe, on_thread};
use exeunt_executors::{AcpExecutor, CommandExecutor, InWorker, NotInstalled};
use exeunt_host::HostError;

use crate::app::App;
use crate::fault::{Class, Fault};
use crate::settings;
use crate::status::Status;

/// Names the task from inside which we are run.
const CALLER: &str = "EXEUNT_TASK_ID";

/// Durable work in turns, run by a command or an agent, which any process can resume
///
/// A task is files on disk. Waiting for it has it executed, and its turns outlive the waiter.
#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  exeunt task run --agent claude --approve prompt 'fix the flaky test'
  id=$(exeunt task spawn --agent opencode 'fix the build')
  exeunt task send \"$id\" 'then run the tests'; exeunt task wait \"$id\"")]
pub(crate) struct Task {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Debug, Subcommand)]
enum Verb {
    Run(Box<spawn::Running>),
    Spawn(Box<spawn::Spawning>),
    Wait(wait::Waiting),
    Send(talk::Sending),
    Ask(talk::Asking),
    Answer(talk::Answering),
    Interrupt(control::Interrupt),
    Cancel(control::Cancel),
    Watch(look::Watch),
    Inbox(look::Inbox),
    Turns(look::Turns),
    Show(look::Show),
    Ls(look::List),
    Fork(branch::Forking),
    Rewind(branch::Rewinding),
    Rm(control::Remove),
}

impl Task {
    pub(super) async fn run(self, app: &App) -> Result<Status, Fault> {
        let tasks = &open(app).await?;
        match self.verb {
            Verb::Run(verb) => verb.run(app, tasks).await,
            Verb::Spawn(verb) => verb.run(app, tasks).await,
            Verb::Wait(verb) => verb.run(app, tasks).await,
            Verb::Send(verb) => verb.run(app, tasks).await,
            Verb::Ask(verb) => verb.run(app, tasks).await,
            Verb::Answer(verb) => verb.run(app, tasks).await,
            Verb::Interrupt(verb) => verb.run(app, tasks).await,
            Verb::Cancel(verb) => verb.run(app, tasks).await,
            Verb::Watch(verb) => verb.run(app, tasks).await,
            Verb::Inbox(verb) => verb.run(app, tasks).await,
            Verb::Turns(verb) => verb.run(app, tasks).await,
            Verb::Show(verb) => verb.run(app, tasks).await,
            Verb::Ls(verb) => verb.run(app, tasks).await,
            Verb::Fork(verb) => verb.run(app, tasks).await,
            Verb::Rewind(verb) => verb.run(app, tasks).await,
            Verb::Rm(verb) => verb.run(app, tasks).await,
        }
    }
}

/// This machine's tasks, with every executor, as seen from the task that we run in, if any.
pub(super) async fn open(app: &App) -> Result<Tasks, Fault> {
    let host = app.hosts.local();
    let settings = &app.settings;
    let agents = AcpExecutor::new(host.clone())
        .presets(settings.agents.clone())
        .patience(settings.agent_patience.unwrap_or(AcpExecutor::DEFAULT_PATIENCE))
        .silence(settings.agent_silence.unwrap_or(AcpExecutor::DEFAULT_SILENCE))
        .retry_delay(settings.agent_retry_delay.unwrap_or(AcpExecutor::DEFAULT_RETRY_DELAY))
        .retry_for(settings.agent_retry_for.unwrap_or(AcpExecutor::DEFAULT_RETRY_FOR));
    let tasks = Tasks::open(settings::state_dir()?)
        .await?
        .with_executor(CommandExecutor::NAME, CommandExecutor::new(host.clone()))
        .with_executor(AcpExecutor::NAME, agents)
        .with_background(background(app)?);
    Ok(caller()?.into_iter().fold(tasks, Tasks::inside))
}

fn caller() -> Result<Option<TaskId>, Fault> {
    let text = env::var_os(CALLER).filter(|text| !text.is_empty());
    let caller = text.map(|text| text.to_string_lossy().parse()).transpose();
    caller.map_err(|why| Fault::usage(format!("cannot use {CALLER}: {why}")))
}

fn background(app: &App) -> Result<InWorker, Fault> {
    fn arguments(task: TaskId, message: Option<MessageId>) -> Vec<OsString> {
        let words = ["task", "wait", "--json"].map(String::from).into_iter().chain([task.into()]);
        words.chain(message.map(|message| format!("--message={message}"))).map(Into::into).collect()
    }
    let program = env::current_exe().map_err(Fault::cannot("find this program"))?;
    Ok(InWorker::new(app.hosts.local().clone(), program, arguments))
}

#[derive(Debug, Clone, Copy, Args)]
struct Named {
    /// The task's id
    #[arg(value_name = "TASK")]
    id: TaskId,
}

/// The text itself, or standard input for `-`. One character past the limit is enough to refuse it.
async fn text_or_stdin(text: String) -> Result<String, Fault> {
    if text != "-" {
        return Ok(text);
    }
    let read = || {
        let mut bytes = Vec::new();
        io::stdin().take(MESSAGE_BYTES as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
    };
    let bytes = on_thread("read", read).await.map_err(Fault::cannot("read standard input"))?;
    if bytes.len() > MESSAGE_BYTES {
        let message = format!("standard input has more than the limit of {MESSAGE_BYTES} bytes");
        return Err(Fault::new(Class::Failed, Error::TooLong(bytes.len()).code(), message));
    }
    String::from_utf8(bytes)
        .map_err(|_| Fault::new(Class::Failed, "invalid", "standard input is not UTF-8"))
}

/// For `map_err`: names the task that was asked about, unless the error has named one.
fn about(id: impl fmt::Display) -> impl FnOnce(Error) -> Fault {
    move |error| Fault::from(error).about(id)
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let class = if error.may_have_landed() { Class::Unsure } else { Class::Failed };
        let message = match &error {
            // It is a description already, and another would cut it short.
            Error::Background { message, .. } => message.clone(),
            _ => describe(&error).to_string(),
        };
        let fault = Self::new(class, error.code(), message);
        match error {
            // A missing program reads as it does for `run`, and exits so.
            Error::Refused { source, .. } => {
                match (source.downcast_ref::<HostError>(), source.downcast_ref()) {
                    (Some(launch), _) => Self::of_host(None, launch.clone()),
                    (_, Some(NotInstalled { error, install, .. })) => {
                        Self::of_host(None, error.clone())
                            .and(format_args!("to install it: {install}"))
                    }
                    (None, None) => fault,
                }
            }
            Error::NotFound(id) if caller().is_ok_and(|caller| caller == Some(id)) => {
                fault.and(format_args!("{CALLER} names it")).about(id)
            }
            Error::Finished(id) => fault.and("`task spawn --continue` goes on from it").about(id),
            Error::KeyConflict(id) | Error::Removed(id) | Error::Unconfirmed { task: id, .. } => {
                fault.about(id)
            }
            _ => fault,
        }
    }
}
