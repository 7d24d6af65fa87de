//! Our standard streams, opened so that one that stalls does not stall the rest.
//!
//! They are shared with other processes, so they cannot be made non-blocking, and are used through
//! Tokio's blocking pool. That would cost each key and its echo a change of thread. Our own terminal
//! is spared it: opening that anew gives a descriptor whose mode is nobody else's.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{Mode, OFlags};
use rustix::termios::tcgetpgrp;
use tokio::fs::File;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::unix::pipe::{Receiver, Sender};

use crate::app::App;
use crate::fault::Fault;

pub(super) fn open(stream: impl AsFd) -> Result<File, Fault> {
    let copy =
        stream.as_fd().try_clone_to_owned().map_err(Fault::cannot("use a standard stream"))?;
    Ok(File::from_std(copy.into()))
}

/// Where the worker's stdout goes. With `--json`, ours is kept for the report.
pub(super) fn open_output(app: &App) -> Result<File, Fault> {
    if app.out.is_json() { open(io::stderr()) } else { open(io::stdout()) }
}

/// As [`open`] for our input, where that brings keys.
pub(super) fn keyboard() -> Result<Box<dyn AsyncRead + Unpin>, Fault> {
    let shared = open(io::stdin())?;
    Ok(match own_terminal(&shared, OFlags::RDONLY).and_then(Receiver::from_owned_fd_unchecked) {
        Ok(terminal) => Box::new(terminal),
        Err(_not_ours) => Box::new(shared),
    })
}

/// As [`open_output`], for the echo of keys.
pub(super) fn display(app: &App) -> Result<Box<dyn AsyncWrite + Unpin>, Fault> {
    let shared = open_output(app)?;
    Ok(match own_terminal(&shared, OFlags::WRONLY).and_then(Sender::from_owned_fd_unchecked) {
        Ok(terminal) => Box::new(terminal),
        Err(_not_ours) => Box::new(shared),
    })
}

/// Fails unless `stream` is our controlling terminal. That one can be opened even after `su`.
fn own_terminal(stream: &File, access: OFlags) -> io::Result<OwnedFd> {
    let foreground = tcgetpgrp(stream)?;
    let flags = access | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let ours = rustix::fs::open("/dev/tty", flags, Mode::empty())?;
    // The master of another terminal names a foreground group too.
    if tcgetpgrp(&ours)? == foreground { Ok(ours) } else { Err(io::ErrorKind::Unsupported.into()) }
}
