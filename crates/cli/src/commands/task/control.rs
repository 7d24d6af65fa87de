//! `exeunt task interrupt`, `cancel` and `rm`

use std::time::Duration;

use clap::Args;
use exeunt_attach::{Error, Event, MessageId, State, TaskId, Tasks, Wait, Waited};

use super::json::{InterruptLine, RemovedLine, TaskLine};
use super::{Named, about, words};
use crate::app::App;
use crate::fault::Fault;
use crate::out::Out;
use crate::status::{Convention, Status};

/// How long we act on our own mark, for a task that nobody executes. Its turn may still be running.
const PATIENCE: Duration = Duration::from_secs(30);

/// End the running turn, which is recorded as interrupted. The task goes on with its inbox
#[derive(Debug, Args)]
#[command(after_help = "\
Example, to steer:
  exeunt task send \"$id\" 'leave the tests alone'; exeunt task interrupt \"$id\"")]
pub(super) struct Interrupt {
    #[command(flatten)]
    task: Named,
    /// Only if the turn is this message's. The prompt is m0
    #[arg(long)]
    message: Option<MessageId>,
}

impl Interrupt {
    pub(super) async fn run(self, app: &App, tasks: &Tasks) -> Result<Status, Fault> {
        let id = self.task.id;
        let message = tasks.interrupt(id, self.message).await.map_err(about(id))?;
        unless_attached(tasks, id, async |wait| tasks.reply(id, message, wait).await).await?;
        let words = || format!("interrupted the turn of message {message}");
        app.out.say(&InterruptLine { id, message }, words)?;
        Ok(Status::DONE)
    }
}

/// Cancel a task and its descendants, other than detached ones
///
/// Its executor ends the running turn and settles it. If it has none, this command does.
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  exeunt task cancel \"$id\"; exeunt task wait \"$id\"")]
pub(super) struct Cancel {
    #[command(flatten)]
    task: Named,
}

impl Cancel {
    pub(super) async fn run(self, app: &App, tasks: &Tasks) -> Result<Status, Fault> {
        let id = self.task.id;
        if tasks.cancel(id).await.map_err(about(id))?.is_empty() {
            app.out.note(format_args!("task {id} had already finished"));
        }
        unless_attached(tasks, id, async |wait| tasks.wait(id, wait).await).await?;
        let status = tasks.status(id).await.map_err(about(id))?;
        app.out.say(&TaskLine::of(&status), || format!("{id}: {}", words::state(&status)))?;
        Ok(Status::DONE)
    }
}

async fn unless_attached<T>(
    tasks: &Tasks,
    id: TaskId,
    act: impl AsyncFnOnce(Wait) -> Result<Waited<T>, Error>,
) -> Result<(), Fault> {
    if tasks.status(id).await.map_err(about(id))?.state != State::Resumable {
        return Ok(());
    }
    // A notice may say that something could not be stopped.
    let wait = Wait::new().timeout(PATIENCE).show(|entry| {
        if let Event::Notice { text } = &entry.event {
            Out::new(false).note(text);
        }
        Ok(())
    });
    match act(wait).await {
        // The mark is there for the next executor.
        Ok(_) | Err(Error::WouldDeadlock { .. }) => Ok(()),
        Err(error) => Err(about(id)(error).and("the request stands")),
    }
}

/// Remove finished tasks. A conversation goes with the last task that shares it
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  exeunt task rm \"$id\"")]
pub(super) struct Remove {
    /// Their ids
    #[arg(value_name = "TASK", required = true)]
    ids: Vec<TaskId>,
    /// Even one that is unreadable or unfinished, unless it is being executed. What runs for it is ended
    #[arg(long)]
    force: bool,
}

impl Remove {
    pub(super) async fn run(self, app: &App, tasks: &Tasks) -> Result<Status, Fault> {
        let mut refused = 0;
        for &id in &self.ids {
            let removal =
                if self.force { tasks.remove_by_force(id).await } else { tasks.remove(id).await };
            let advice = match removal {
                Err(Error::Unfinished(_)) => Some("cancel it first"),
                Err(Error::Damaged { .. }) => Some("--force removes it all the same"),
                _ => None,
            };
            match removal.map_err(about(id)) {
                Ok(()) if app.out.is_json() => app.out.json(&RemovedLine { id, removed: true })?,
                Ok(()) => {}
                Err(fault) => {
                    app.out.fault(&advice.into_iter().fold(fault, Fault::and), Convention::PLAIN);
                    refused += 1;
                }
            }
        }
        Ok(match refused {
            0 => Status::DONE,
            all if all == self.ids.len() => Status::FAILED,
            _ => Status::UNSURE,
        })
    }
}
