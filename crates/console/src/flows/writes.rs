//! Writing a message: in a task's inbox, or as the prompt of a new task.

use exeunt_attach::MessageId;
use exeunt_client::{Error, ErrorCode, PlanOptions, TaskRef, TaskRequest};
use exeunt_detached::{Failure, OperationId, describe};
use exeunt_sys::failpoint;

use super::Shell;
use crate::state::{Outgoing, WriteOutcome};

impl Shell {
    /// The work fails only if it is unknown whether the message was written. A refusal is a result.
    pub(super) fn write(&self, id: OperationId) {
        let writing = async move |shell: Shell| {
            let task = match shell.deliver(id).await {
                Ok(task) => task,
                Err(error) if error.is_in_doubt() => return Err(error.into()),
                Err(error) => return Ok(WriteOutcome::Refused(error.to_string())),
            };
            failpoint::reach_async("written").await?;
            Ok(WriteOutcome::Delivered(Box::new(shell.services.client.task(&task).await?.into())))
        };
        self.run_to_completion("send a message", writing, move |state, outcome| {
            let unknown = |fault: Failure| WriteOutcome::Unknown(describe(&fault).into());
            state.wrote(id, outcome.unwrap_or_else(unknown));
        });
    }

    async fn deliver(&self, id: OperationId) -> Result<TaskRef, Error> {
        let client = &self.services.client;
        let refused = |why: String| Error::new(ErrorCode::Invalid, why);
        let checked = || self.read(|state| state.outgoing(id)).map_err(|why| refused(why.into()));
        failpoint::reach_async("write").await.map_err(|fault| refused(fault.to_string()))?;

        let Outgoing { text, task, setup, interrupts } = checked()?;
        let plan = PlanOptions { base: Some(setup.plan), ..PlanOptions::default() };
        let request = TaskRequest {
            plan,
            on: setup.on,
            cwd: Some(setup.workspace),
            ..TaskRequest::default()
        };
        let Some(task) = task.map(|task| self.locate(task)) else {
            let TaskRequest { plan, on, cwd, .. } = request;
            let first = TaskRequest {
                prompt: Some(text),
                plan,
                on,
                cwd,
                ..*setup.first.unwrap_or_default()
            };
            return Ok(client.spawn_task(&first).await?.id);
        };
        let sent = client.send_or_continue(&task, text, || checked().map(|_| request)).await?;
        if interrupts
            && sent.id != MessageId::PROMPT
            && let Err(error) = client.interrupt_before(&task, sent.id).await
        {
            self.update(|state| state.failed("sent, but the turn goes on", &Failure::new(error)));
        }
        Ok(sent.task)
    }
}
