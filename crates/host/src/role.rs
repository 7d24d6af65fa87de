//! The kinds of process that keep a worker, and their arguments.

use std::env;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use exeunt_pty_supervisor::ProcessId;
use rustix::process::Pid;

use crate::holder::{Held, Link};
use crate::os;

/// The first argument of every keeper and holder. Those of all builds recognise each other by it.
pub(crate) const MARKER: &str = "--exeunt-keeper";
const SUCCESSOR: &str = "--successor";
const HOLDER: &str = "--holder";

/// What a process was started as. Its last argument is the worker's id, and its standard input a socket.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// It forks into the first holder and the first keeper. The socket leads to a client.
    First,
    /// A keeper that replaces another. The socket is its [`Link`].
    Successor,
    /// A holder that replaces another. So is this one's.
    Holder,
}

impl Role {
    pub(crate) fn of_this_process() -> Option<Self> {
        let mut arguments = env::args_os().skip(1);
        arguments.next().filter(|first| first == MARKER)?;
        Some(match arguments.next() {
            Some(second) if second == SUCCESSOR => Self::Successor,
            Some(second) if second == HOLDER => Self::Holder,
            Some(_) | None => Self::First,
        })
    }

    /// Starts this very program as a replacement, in our session. The caller has to reap it.
    ///
    /// The descriptors are on their way before it runs, so it gets them even if we die at once.
    pub(crate) fn start(self, held: &Held) -> io::Result<(Link, Pid)> {
        let (ours, theirs) = UnixStream::pair()?;
        let link = Link(ours);
        link.hold(held)?;
        let mut command = Command::new(os::this_program()?);
        command.arg0("exeunt-keeper").arg(MARKER).arg(if self == Self::Holder {
            HOLDER
        } else {
            SUCCESSOR
        });
        command.args(env::args_os().next_back());
        if cfg!(feature = "failpoints") {
            command.env_remove("EXEUNT_FAILPOINT");
        }
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
        Ok((link, Pid::from_child(&command.spawn()?)))
    }
}

/// Whether the process is a keeper or a holder. A stop spares one, since it has a worker of its own.
pub(crate) fn is_keeper(process: ProcessId) -> bool {
    os::first_argument(process.pid).is_some_and(|first| first == MARKER.as_bytes())
}
