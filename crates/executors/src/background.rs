//! Executing a task in a worker, which goes on when whoever asked for it has left.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use exeunt_attach::{Background, BoxError, Error, MessageId, TaskId, async_trait};
use exeunt_detached::ignore;
use exeunt_host_api::evidence::{Ending, WorkerId};
use exeunt_host_api::{Host, HostError, Shown, Start, Stream, View, WORKER_ID_VARIABLE};
use futures_util::StreamExt;
use serde_json::Value;

use crate::failure::{Tail, ended};
use crate::workers::LABEL;

/// Holds the name of a background worker. What that starts inherits it, but has a name of its own.
const BACKGROUND_ID: &str = "EXEUNT_BACKGROUND_ID";

/// The most of a worker's standard output that is kept. An error's description is far shorter.
const REPORT_BYTES: usize = 64 << 10;

/// A [`Background`] that runs a program of yours as a worker, to do the waiting.
///
/// The worker has this process's environment. It leaves no receipt, for the task has the outcome.
/// It [serves every wait](Background::serves_every_wait) but the worker's own.
#[derive(Debug, Clone)]
pub struct InWorker {
    host: Arc<dyn Host>,
    program: PathBuf,
    arguments: fn(TaskId, Option<MessageId>) -> Vec<OsString>,
}

impl InWorker {
    /// With those `arguments`, the program must wait for the task, or for its reply to the message.
    ///
    /// If it cannot, it says why on stderr and exits with a code other than 0. For the waiter to get
    /// [the same error](Error::reported), it also prints `{"error":{"code":…,"message":…}}` on stdout.
    pub fn new(
        host: impl Host + 'static,
        program: impl Into<PathBuf>,
        arguments: fn(TaskId, Option<MessageId>) -> Vec<OsString>,
    ) -> Self {
        Self { host: Arc::new(host), program: program.into(), arguments }
    }

    /// Whether this process is such a worker, and so executes its tasks itself.
    pub fn is_this_process() -> bool {
        let name = |variable| Some(env::var(variable).ok()?.split('@').next()?.to_owned());
        name(BACKGROUND_ID).is_some_and(|ours| Some(ours) == name(WORKER_ID_VARIABLE))
    }

    /// Starts a worker that executes the task to its end, and does not wait for it.
    pub async fn start(&self, task: TaskId) -> Result<WorkerId, HostError> {
        Ok(self.host.start(self.request(task, None)?).await?.worker.id)
    }

    /// The request for a worker that executes the task to its end, or until that message has its reply.
    pub fn request(&self, task: TaskId, message: Option<MessageId>) -> Result<Start, HostError> {
        let start = Start::new(&self.program)?.args((self.arguments)(task, message));
        // Several may wait for one task, so its id cannot be the name.
        let suffix = start.id().name().as_str().rsplit('-').next().unwrap_or_default();
        let name = format!("executor-{suffix}").parse();
        let start = start.name(name.map_err(|why| HostError::Invalid(format!("{why}")))?);
        let name = start.id().name().to_string();
        Ok(start.env(BACKGROUND_ID, name).pipes().label(LABEL, task).remove_at_exit(true))
    }
}

#[async_trait]
impl Background for InWorker {
    async fn drive(&self, task: TaskId, message: Option<MessageId>) -> Result<(), BoxError> {
        // The worker leaves no receipt, so we attach from the start to be sure to see its exit.
        let start = self.request(task, message)?.attached(View::default().read_only(true));
        // Its keeper may die, or it may be killed. The task's lock says whether it still runs.
        let Some(attachment) = self.host.start(start).await?.attachment else { return Ok(()) };
        let mut shown = attachment.output;
        let (mut stdout, mut stderr, mut ending) = (Vec::new(), Tail::default(), None);
        while let Some(next) = shown.next().await {
            match next {
                Ok(Shown::Output(Stream::Stderr, bytes)) => stderr.push(&bytes),
                Ok(Shown::Output(_, bytes)) => {
                    stdout.extend(bytes.iter().take(REPORT_BYTES - stdout.len()));
                }
                Ok(Shown::Ended(worker)) => {
                    ending = worker.verdict.ending();
                    // Its keeper does this too, but perhaps after our caller's next look.
                    ignore(self.host.remove(&worker.id, false).await, "it may be gone already");
                }
                Ok(_) => {}
                Err(lost) => {
                    ignore::<(), _>(Err(lost), "it counts as lost");
                    break;
                }
            }
        }
        match (ending, reported(&stdout)) {
            (_, Some(error)) => Err(error.into()),
            (None | Some(Ending::Code(0) | Ending::Signal(_) | Ending::StatusUnknown), None) => {
                Ok(())
            }
            (Some(failed @ Ending::Code(_)), None) => {
                Err(stderr.failure(format!("its background worker {}", ended(failed))).into())
            }
        }
    }

    fn serves_every_wait(&self) -> bool {
        !Self::is_this_process()
    }
}

fn reported(stdout: &[u8]) -> Option<Error> {
    let error = &serde_json::from_slice::<Value>(stdout).ok()?["error"];
    Error::reported(error["code"].as_str()?, error["message"].as_str()?)
}
