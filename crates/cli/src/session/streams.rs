//! Our standard streams, opened so that one that stalls does not stall the rest.
//!
//! They are shared with other processes, so they cannot be made non-blocking, and are used through
//! Tokio's blocking pool. That would cost each key and its echo a change of thread. Our own terminal
//! is spared it: opening that anew gives a descriptor whose mode is nobody else's.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use exeunt_client::{Error, Result};
use rustix::fs::OFlags;
use rustix::stdio;
use rustix::termios::tcgetpgrp;
use tokio::fs::File;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::unix::pipe::{Receiver, Sender};

use crate::app::App;

pub(super) fn open(stream: impl AsFd) -> Result<File> {
    share(stream).map_err(Error::cannot("use a standard stream"))
}

/// Where the worker's stdout goes. With `--json`, ours is kept for the report.
pub(super) fn output(app: &App) -> BorrowedFd<'static> {
    if app.out.is_json { stdio::stderr() } else { stdio::stdout() }
}

/// As [`open`] for our input, where that brings keys.
pub(super) fn keyboard() -> io::Result<Box<dyn AsyncRead + Send + Unpin>> {
    let shared = share(io::stdin())?;
    Ok(match own_terminal(&shared, OFlags::RDONLY).and_then(Receiver::from_owned_fd_unchecked) {
        Ok(terminal) => Box::new(terminal),
        Err(_not_ours) => Box::new(shared),
    })
}

/// As [`open`] for an output, where that shows the echo of keys.
pub(super) fn display(stream: impl AsFd) -> io::Result<Box<dyn AsyncWrite + Send + Unpin>> {
    let shared = share(stream)?;
    Ok(match own_terminal(&shared, OFlags::WRONLY).and_then(Sender::from_owned_fd_unchecked) {
        Ok(terminal) => Box::new(terminal),
        Err(_not_ours) => Box::new(shared),
    })
}

fn share(stream: impl AsFd) -> io::Result<File> {
    Ok(File::from_std(stream.as_fd().try_clone_to_owned()?.into()))
}

/// Fails unless `stream` is our controlling terminal. That one can be opened even after `su`.
fn own_terminal(stream: impl AsFd, access: OFlags) -> io::Result<OwnedFd> {
    let foreground = tcgetpgrp(stream)?;
    let ours = crate::os::own_terminal(access)?;
    // The master of another terminal names a foreground group too.
    if tcgetpgrp(&ours)? == foreground { Ok(ours) } else { Err(io::ErrorKind::Unsupported.into()) }
}
