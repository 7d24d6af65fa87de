//! Landing a message: in a task's inbox, or as the prompt of a new task.

use std::time::Duration;

use exeunt_attach::{Error, MessageId, Spawn, TaskId, Wait};
use exeunt_detached::{Failure, OperationId, describe};

use super::Shell;
use crate::failpoint;
use crate::state::{Fate, Letter};

/// How long a message waits for a task that is settling, in order to continue it.
const SETTLING: Duration = Duration::from_secs(5);

/// Why a write is not known to have landed.
enum Miss {
    Refused(String),
    Unknown(Failure),
}

impl From<Error> for Miss {
    fn from(error: Error) -> Self {
        match error.may_have_landed() {
            true => Self::Unknown(Failure::new(error)),
            false => Self::Refused(describe(&error).into()),
        }
    }
}

impl Shell {
    /// The work fails, panics or is dropped only where nobody can say what became of the message.
    pub(super) fn write(&self, id: OperationId) {
        let shell = self.clone();
        let writing = async move {
            let task = match shell.land(id).await {
                Ok(task) => task,
                Err(Miss::Refused(why)) => return Ok(Fate::Refused(why)),
                Err(Miss::Unknown(fault)) => return Err(fault),
            };
            failpoint::reach("written").await.map_err(Failure::new)?;
            Ok(Fate::Landed(shell.task(task).await?.into()))
        };
        self.see_through("send a message", writing, move |state, fate| {
            state.wrote(id, fate.unwrap_or_else(|fault| Fate::Unknown(describe(&fault).into())));
        });
    }

    async fn land(&self, id: OperationId) -> Result<TaskId, Miss> {
        let tasks = &self.ports.tasks;
        let checked =
            || self.read(|state| state.letter(id)).map_err(|why| Miss::Refused(why.into()));
        failpoint::reach("write").await.map_err(|fault| Miss::Refused(fault.to_string()))?;

        let Letter { text, task, setup, interrupts } = checked()?;
        let spawn = Spawn::new(text.clone(), setup.plan, setup.workspace);
        let Some(task) = task else { return Ok(tasks.spawn(spawn).await?) };
        match tasks.send(task, text).await {
            Ok(message) if interrupts => self.make_way(task, message).await,
            Ok(_) => {}
            Err(Error::Finished(_) | Error::Settling(_)) => {
                // If it does not finish in time, the spawn says so.
                tasks.wait(task, Wait::new().passive().timeout(SETTLING)).await?.done();
                checked()?;
                return Ok(tasks.spawn(spawn.continuing(task)).await?);
            }
            Err(error) => return Err(error.into()),
        }
        Ok(task)
    }

    /// Interrupts the turn that is ahead of a message, and never that message's own.
    async fn make_way(&self, task: TaskId, message: MessageId) {
        let tasks = &self.ports.tasks;
        let interrupted = async {
            match tasks.status(task).await?.in_flight.filter(|&running| running < message) {
                Some(running) => tasks.interrupt(task, Some(running)).await.map(drop),
                None => Ok(()),
            }
        };
        match interrupted.await {
            Ok(()) | Err(Error::NoTurn(_) | Error::Finished(_)) => {}
            Err(error) => self.update(|state| {
                state.failed("sent, but the turn goes on", &Failure::new(error));
            }),
        }
    }
}
