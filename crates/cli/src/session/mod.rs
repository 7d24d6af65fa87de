//! A worker in the foreground: its output on ours, and our input on its own.

mod colours;
mod dev_tty;
mod filter;
mod keys;
mod prompts;
mod signals;
mod streams;
mod terminal;
mod tty;

use std::ops::Range;
use std::time::Duration;

use exeunt_client::{Error, ErrorCode, Result, Target, WorkerReport};
use exeunt_host::supervisor::Signal;
use exeunt_host::{HostError, Missing, Worker};

pub(crate) use colours::Colours;
pub(crate) use filter::{filter, replay};
pub(crate) use signals::{Interrupt, Signals};
pub(crate) use terminal::{Role, terminal};

use crate::app::App;
use crate::out::note;

/// Nothing tells a running job that it has been brought to the foreground, so it looks this often.
const LOOK_FOR_FOREGROUND: Duration = Duration::from_millis(200);

/// How a session ended.
pub(crate) enum End {
    Exited(Box<WorkerReport>),
    /// We left, and the worker goes on.
    Left(Leaving),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, derive_more::Display)]
#[display(rename_all = "lowercase")]
pub(crate) enum Leaving {
    #[display("detached")]
    Key,
    #[display("hung up")]
    HungUp,
    Terminated,
    Interrupted,
    /// Whoever read our output has gone.
    #[display("detached")]
    Unread,
}

impl End {
    fn exited(id: &Target, worker: Worker) -> Self {
        Self::Exited(WorkerReport::new(id.on.as_ref(), worker).into())
    }
}

impl Leaving {
    pub(crate) fn error(self, worker: &Target) -> Error {
        Error::new(ErrorCode::Detached, format!("{self}; {worker} goes on")).about(worker)
    }
}

fn note_gap(app: &App, gap: &Range<u64>) {
    app.out.note_loss(match gap.is_empty() {
        true => Missing(gap).to_string(),
        false => format!("bytes {} to {} of the output were lost", gap.start, gap.end),
    });
}

/// Says why a request on the side failed, unless that is because the session is about to end.
fn note_unless_ended<T>(result: Result<T>) {
    result.err().filter(|error| error.code() != ErrorCode::Ended).iter().for_each(note);
}

/// Resumes the worker, now that we have been.
async fn resume(app: &App, worker: &Target) {
    note_unless_ended(app.client.signal(worker, Signal::CONT).await);
}

fn cut_short() -> HostError {
    HostError::Internal("the output stopped without a verdict".to_owned())
}
