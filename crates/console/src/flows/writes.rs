//! Landing a message: in a task's inbox, or as the prompt of a new task.

use exeunt_attach::{Spawn, TaskId};
use exeunt_client::{Error, ErrorCode, Update};
use exeunt_detached::{Failure, OperationId, describe};

use super::Shell;
use crate::failpoint;
use crate::state::{Fate, Letter};

impl Shell {
    /// The work fails, panics or is dropped only where nobody can say what became of the message.
    pub(super) fn write(&self, id: OperationId) {
        let shell = self.clone();
        let writing = async move {
            let task = match shell.land(id).await {
                Ok(task) => task,
                Err(error) if error.is_in_doubt() => return Err(Failure::new(error)),
                Err(error) => return Ok(Fate::Refused(error.to_string())),
            };
            failpoint::reach("written").await.map_err(Failure::new)?;
            Ok(Fate::Landed(shell.task(task).await?.into()))
        };
        self.see_through("send a message", writing, move |state, fate| {
            state.wrote(id, fate.unwrap_or_else(|fault| Fate::Unknown(describe(&fault).into())));
        });
    }

    async fn land(&self, id: OperationId) -> Result<TaskId, Error> {
        let client = &self.ports.client;
        let refused = |why: String| Error::new(ErrorCode::Invalid, why);
        let checked = || self.read(|state| state.letter(id)).map_err(|why| refused(why.into()));
        failpoint::reach("write").await.map_err(|fault| refused(fault.to_string()))?;

        let Letter { text, task, setup, interrupts } = checked()?;
        let spawn = Spawn::new(text.clone(), setup.plan, setup.workspace);
        let Some(task) = task else { return Ok(self.ports.tasks.spawn(spawn).await?) };
        match client.send_or_continue(task, text, || checked().map(|_| spawn)).await? {
            Update::Continued(sequel) => return Ok(sequel),
            Update::Sent(message) if interrupts => {
                if let Err(error) = client.interrupt_before(task, message).await {
                    self.update(|state| {
                        state.failed("sent, but the turn goes on", &Failure::new(error))
                    });
                }
            }
            Update::Sent(_) => {}
        }
        Ok(task)
    }
}
