//! `exeunt task`

mod control;
mod plan;
mod read;
mod spawn;
mod transcript;
mod user;
mod wait;
mod words;

use clap::Args;
use exeunt_client::attach::TaskId;
use exeunt_client::attach::limits::MESSAGE_BYTES;
use exeunt_client::{Error, ErrorCode, Result};

pub(super) use self::plan::PlanArgs;
use super::verbs;
use crate::app::App;
use crate::os;
use crate::status::Status;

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

verbs! {
    Verb {
        Run(Box<spawn::Run>),
        Spawn(Box<spawn::Spawn>),
        Wait(wait::Wait),
        #[command(flatten)]
        Steering(control::Steering),
        #[command(flatten)]
        Reading(read::Reading),
        #[command(flatten)]
        History(control::History),
    }
}

impl Task {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        self.verb.run(app).await
    }
}

#[derive(Debug, Clone, Copy, Args)]
pub(crate) struct TaskArg {
    /// The task's id
    #[arg(value_name = "TASK")]
    id: TaskId,
}

/// The text itself, or standard input for `-`.
async fn text_or_stdin(text: String) -> Result<String> {
    if text != "-" {
        return Ok(text);
    }
    let bytes = os::read_stdin(MESSAGE_BYTES).await?;
    if bytes.len() > MESSAGE_BYTES {
        let message = format!("standard input has more than the limit of {MESSAGE_BYTES} bytes");
        return Err(Error::new(ErrorCode::MessageTooLong, message));
    }
    String::from_utf8(bytes)
        .map_err(|_| Error::new(ErrorCode::Invalid, "standard input is not UTF-8"))
}
