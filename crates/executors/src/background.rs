//! Executing a task in a worker, which goes on when whoever asked for it has left.

use std::ffi::OsString;
use std::path::PathBuf;

use exeunt_attach::{Background, BoxError, MessageId, TaskId, async_trait};
use exeunt_host::evidence::{Ending, WorkerId};
use exeunt_host::{Host, HostError, LocalHost, Shown, Start, Stream, View};
use futures_util::TryStreamExt;

use crate::complaint::{Tail, ended};
use crate::workers::LABEL;

/// A [`Background`] that runs a program of yours as a worker, to do the waiting.
///
/// The worker has this process's environment. It leaves no receipt, for the task has the outcome.
#[derive(Debug, Clone)]
pub struct InWorker {
    host: LocalHost,
    program: PathBuf,
    arguments: fn(TaskId, Option<MessageId>) -> Vec<OsString>,
}

impl InWorker {
    /// With those `arguments`, the program must wait for the task, or for its reply to the message.
    /// If it cannot, it says why on stderr and exits with a code other than 0.
    pub fn new(
        host: LocalHost,
        program: impl Into<PathBuf>,
        arguments: fn(TaskId, Option<MessageId>) -> Vec<OsString>,
    ) -> Self {
        Self { host, program: program.into(), arguments }
    }

    /// Starts a worker that executes the task to its end, and does not wait for it.
    pub async fn start(&self, task: TaskId) -> Result<WorkerId, HostError> {
        Ok(self.host.start(self.waiter(task, None)?).await?.worker.id)
    }

    fn waiter(&self, task: TaskId, message: Option<MessageId>) -> Result<Start, HostError> {
        let start = Start::new(&self.program)?.args((self.arguments)(task, message));
        Ok(start.pipes().label(LABEL, task).remove_at_exit(true))
    }
}

#[async_trait]
impl Background for InWorker {
    async fn drive(&self, task: TaskId, message: Option<MessageId>) -> Result<(), BoxError> {
        // Only one who is there from the start is sure to hear the end of a worker without a receipt.
        let start = self.waiter(task, message)?.attached(View::default().read_only(true));
        let attachment = self.host.start(start).await?.attachment;
        let mut shown = attachment.ok_or("the keeper of the background worker died")?.output;
        let (mut stderr, mut ending) = (Tail::default(), None);
        while let Some(next) = shown.try_next().await? {
            match next {
                Shown::Output(Stream::Stderr, bytes) => stderr.push(&bytes),
                Shown::Ended(worker) => ending = worker.verdict.ending(),
                _ => {}
            }
        }
        match ending.unwrap_or(Ending::StatusUnknown) {
            Ending::Code(0) => Ok(()),
            other => {
                Err(stderr.complaint(format!("its background worker {}", ended(other))).into())
            }
        }
    }
}
