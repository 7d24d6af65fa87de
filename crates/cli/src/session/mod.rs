//! A worker in the foreground: its output on ours, and our input on its own.

mod aside;
mod filter;
mod interrupt;
mod keys;
mod signals;
mod streams;
mod terminal;
mod tty;

use std::fmt;
use std::ops::Range;

use exeunt_host::{HostError, Missing, Worker};

pub(crate) use filter::{filter, replay};
pub(crate) use interrupt::Interrupt;
pub(crate) use signals::Signals;
pub(crate) use terminal::{Role, terminal};

use crate::app::{App, Located};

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

fn mention_gap(app: &App, gap: &Range<u64>) {
    match gap.is_empty() {
        true => app.out.note_loss(Missing(gap)),
        false => {
            app.out.note_loss(format!("bytes {} to {} of the output were lost", gap.start, gap.end))
        }
    }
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
