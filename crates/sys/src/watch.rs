//! File events from inotify, read by whichever task awaits them.
//!
//! Closing a queue that has had a watch takes the kernel about 15 ms, so create one only when you
//! have to wait. Where [`FileEvents::new`] fails, as it does on macOS, poll.
#![cfg_attr(not(target_os = "linux"), allow(unused))]

use std::io;
use std::path::Path;

#[cfg(target_os = "linux")]
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use tokio::net::unix::pipe::Receiver;

/// The changes to watch for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Interest {
    /// Writes to a file, or to any file in a directory.
    Writes,
    /// Renames in or of a directory, and the closing of a file in it that was open for writing, as a
    /// lock is.
    Entries,
}

/// A queue of file events. It needs a Tokio runtime with IO.
#[derive(Debug)]
pub struct FileEvents(Receiver);

impl FileEvents {
    /// Creates a queue that watches nothing.
    pub fn new() -> io::Result<Self> {
        // Tokio's pipe accepts any descriptor that can be polled.
        #[cfg(target_os = "linux")]
        return Receiver::from_owned_fd_unchecked(inotify::init(
            CreateFlags::CLOEXEC | CreateFlags::NONBLOCK,
        )?)
        .map(Self);
        #[cfg(not(target_os = "linux"))]
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Watches `path`, and returns the watch's id. Adding a path again returns the same id.
    pub fn add(&self, path: &Path, interest: Interest) -> io::Result<i32> {
        #[cfg(target_os = "linux")]
        return Ok(inotify::add_watch(
            &self.0,
            path,
            match interest {
                Interest::Writes => WatchFlags::MODIFY,
                Interest::Entries => {
                    WatchFlags::MOVE | WatchFlags::MOVE_SELF | WatchFlags::CLOSE_WRITE
                }
            },
        )?);
        #[cfg(not(target_os = "linux"))]
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Ends a watch.
    pub fn remove(&self, id: i32) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        inotify::remove_watch(&self.0, id)?;
        Ok(())
    }

    /// Waits for events, and returns each one's watch id, or `None` where some were lost. Cancel-safe.
    pub async fn next(&self) -> io::Result<Vec<Option<i32>>> {
        let mut ids = Vec::new();
        #[cfg(target_os = "linux")]
        while ids.is_empty() {
            self.0.readable().await?;
            let mut buffer = [std::mem::MaybeUninit::uninit(); 4096];
            let mut reader = inotify::Reader::new(&self.0, &mut buffer);
            let drained = self.0.try_io(|| {
                loop {
                    let event = reader.next()?;
                    let lost = event.events().contains(ReadFlags::QUEUE_OVERFLOW);
                    ids.push((!lost).then(|| event.wd()));
                    if reader.is_buffer_empty() {
                        return Ok(());
                    }
                }
            });
            match drained {
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
                Ok(()) | Err(_) => {}
            }
        }
        Ok(ids)
    }
}
