//! Linux: inotify.

use std::io;
use std::mem::MaybeUninit;
use std::path::Path;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use tokio::net::unix::pipe::Receiver;

/// Tokio's pipe takes any descriptor that can be polled.
#[derive(Debug)]
pub(crate) struct FileEvents(Receiver);

impl FileEvents {
    pub(crate) fn new() -> io::Result<Self> {
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        Receiver::from_owned_fd_unchecked(events).map(Self)
    }

    /// Watches a file for writes, or a directory for entries that come and go, and for the closing
    /// of a lock. One path always gives one number.
    pub(crate) fn add(&self, path: &Path) -> io::Result<i32> {
        let entries = WatchFlags::MOVE | WatchFlags::MOVE_SELF | WatchFlags::CLOSE_WRITE;
        let flags = if path.is_dir() { entries } else { WatchFlags::MODIFY };
        Ok(inotify::add_watch(&self.0, path, flags)?)
    }

    pub(crate) fn remove(&self, number: i32) -> io::Result<()> {
        Ok(inotify::remove_watch(&self.0, number)?)
    }

    /// Waits for events, and gives the number of each, or `None` where some were lost. Cancel-safe.
    pub(crate) async fn next(&self) -> io::Result<Vec<Option<i32>>> {
        let mut numbers = Vec::new();
        while numbers.is_empty() {
            self.0.readable().await?;
            let mut buffer = [MaybeUninit::uninit(); 4096];
            let mut reader = inotify::Reader::new(&self.0, &mut buffer);
            let drained = self.0.try_io(|| {
                loop {
                    let event = reader.next()?;
                    let lost = event.events().contains(ReadFlags::QUEUE_OVERFLOW);
                    numbers.push((!lost).then(|| event.wd()));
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
        Ok(numbers)
    }
}
