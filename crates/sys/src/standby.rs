//! A process that waits for its turn, using no CPU and no file watch.
//!
//! It sleeps until somebody [wakes](wake) it, or until it gets a lock that all the waiters of one
//! queue ask for. So while any waiter lives, one of them is awake to look after the queue.

use std::fs::{self, File};
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{future, io};

use exeunt_detached::on_thread;
use serde::{Deserialize, Serialize};

use crate::fs::{DirLock, LockKind, SocketPath, private_file, unless_missing};

/// What a waiter holds, and what it waits for. The paths are relative to a directory that both sides know.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standby {
    /// It holds a [shared lock](LockKind::Shared) on this file, to show that it lives.
    pub presence: PathBuf,
    /// Without this, its turn has come already.
    pub until: Option<Wakeup>,
}

/// The ways to wake a waiter. The first counts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wakeup {
    /// A datagram to this socket.
    pub socket: PathBuf,
    /// Getting the `flock` of this file.
    pub lock: PathBuf,
    /// This time.
    pub deadline: Option<SystemTime>,
}

/// A waiter that is listening.
#[derive(Debug)]
pub struct Sleeper {
    socket: tokio::net::UnixDatagram,
    lock: File,
    deadline: Option<SystemTime>,
}

impl Standby {
    /// Takes the lock that shows this process to live.
    pub fn show_presence(&self, base: &Path) -> io::Result<DirLock> {
        let file = private_file().read(true).open(base.join(&self.presence))?;
        DirLock::try_new(file, LockKind::Shared)?.map_err(|_| io::ErrorKind::WouldBlock.into())
    }
}

impl Wakeup {
    /// Begins to listen, in place of any earlier waiter on the same socket. It needs a Tokio runtime.
    pub fn listen(&self, base: &Path) -> io::Result<Sleeper> {
        let path = base.join(&self.socket);
        unless_missing(fs::remove_file(&path))?;
        Ok(Sleeper {
            socket: tokio::net::UnixDatagram::bind(SocketPath::new(&path)?)?,
            lock: private_file().read(true).open(base.join(&self.lock))?,
            deadline: self.deadline,
        })
    }
}

impl Sleeper {
    /// Sleeps until it is woken. Gives the locked file if it was that which woke it.
    ///
    /// Otherwise a thread goes on waiting for the lock, and releases it at once.
    pub async fn woken(self) -> io::Result<Option<File>> {
        let Self { socket, lock, deadline } = self;
        let locked = on_thread("wait for a queue's lock", move || lock.lock().map(|()| lock));
        let overdue = async {
            let Some(deadline) = deadline else { return future::pending().await };
            tokio::time::sleep(deadline.duration_since(SystemTime::now()).unwrap_or_default()).await
        };
        let mut datagram = [0];
        tokio::select! {
            locked = locked => locked.map(Some).map_err(io::Error::other),
            received = socket.recv(&mut datagram) => received.map(|_| None),
            () = overdue => Ok(None),
        }
    }
}

/// Wakes the waiter that listens on that socket, if one does. This never blocks.
pub fn wake(socket: &Path) -> io::Result<()> {
    use io::ErrorKind::{ConnectionRefused, NotFound, WouldBlock};
    let sender = UnixDatagram::unbound()?;
    sender.set_nonblocking(true)?;
    match SocketPath::new(socket).and_then(|socket| sender.send_to(&[0], socket)) {
        Err(error) if matches!(error.kind(), NotFound | ConnectionRefused | WouldBlock) => Ok(()),
        sent => sent.map(drop),
    }
}

/// Lets the next waiter of the queue wake. It is for a program that was given the locked file as its
/// standard input, and does nothing in any other.
pub fn pass_lock_on() -> io::Result<()> {
    Ok(rustix::fs::flock(io::stdin(), rustix::fs::FlockOperation::Unlock)?)
}
