//! A worker in the foreground: its output on ours, and our input on its own.
//!
//! The standard streams are used through Tokio's blocking pool. They are shared with other
//! processes, so they cannot be made non-blocking, and one that stalls must not stall the rest.

mod filter;
mod signals;
mod terminal;
mod tty;

use std::os::fd::AsFd;
use std::{fmt, io};

use exeunt_host::{HostError, Worker};
use tokio::fs::File;

pub(crate) use filter::{filter, replay};
pub(crate) use signals::Signals;
pub(crate) use terminal::{Role, terminal};

use crate::app::{App, Located};
use crate::fault::Fault;

/// How a session ended.
pub(crate) enum Parting {
    Ended(Box<Worker>),
    /// We left, and the worker goes on.
    Left(Leaving),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Leaving {
    Key,
    HungUp,
    Terminated,
    Interrupted,
    /// Whoever read our output has gone.
    Unread,
}

impl fmt::Display for Leaving {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Key | Self::Unread => "detached",
            Self::HungUp => "hung up",
            Self::Terminated => "terminated",
            Self::Interrupted => "interrupted",
        })
    }
}

fn open(stream: impl AsFd) -> Result<File, Fault> {
    let copy =
        stream.as_fd().try_clone_to_owned().map_err(Fault::cannot("use a standard stream"))?;
    Ok(File::from_std(copy.into()))
}

/// Where the worker's stdout goes. With `--json`, ours is kept for the report.
fn open_output(app: &App) -> Result<File, Fault> {
    if app.out.is_json() { open(io::stderr()) } else { open(io::stdout()) }
}

/// Says why a request on the side failed, unless that is because the session is about to end.
fn mention(app: &App, worker: &Located, result: Result<(), HostError>) {
    match result {
        Ok(()) | Err(HostError::Ended(_)) => {}
        Err(error) => app.out.note(worker.fault(error).message()),
    }
}

fn cut_short() -> HostError {
    HostError::Internal("the output stopped without a verdict".to_owned())
}
