//! The user's terminal as the `/dev/tty` of a worker on pipes.

use std::convert::Infallible;
use std::io;
use std::os::fd::OwnedFd;

use exeunt_client::{Error, Result, Target};
use exeunt_detached::ignore;
use exeunt_host::TtyUse;
use parking_lot::Mutex;
use rustix::fs::OFlags;
use rustix::termios::{InputModes, LocalModes, OptionalActions, Termios, tcgetattr, tcsetattr};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::sync::watch;
use tokio::time::sleep;

use super::{LOOK_FOR_FOREGROUND, note_unless_ended};
use crate::app::App;
use crate::os;

/// While the worker uses it, ours neither edits nor echoes, since the worker's does as the worker says.
#[derive(Default)]
pub(super) struct DevTty {
    wanted: watch::Sender<TtyUse>,
    /// The terminal and the modes that it had, while we have changed those.
    taken: Mutex<Option<(OwnedFd, Termios)>>,
}

impl DevTty {
    pub(super) fn set_wanted(&self, wanted: TtyUse) {
        self.wanted.send_replace(wanted);
        if wanted == TtyUse::None { self.give_back() } else { self.take() }
    }

    pub(super) fn is_taken(&self) -> bool {
        self.taken.lock().is_some()
    }

    /// Suspends us, with the terminal as the shell expects it. A raw one has sent the rest of our job no signal.
    pub(super) fn suspend(&self) {
        let wanted = *self.wanted.borrow();
        self.give_back();
        os::suspend(wanted == TtyUse::Raw);
        self.set_wanted(wanted);
    }

    pub(super) async fn show(&self, bytes: &[u8]) -> io::Result<()> {
        Sender::from_owned_fd_unchecked(os::own_terminal(OFlags::WRONLY)?)?.write_all(bytes).await
    }

    /// Passes keys on while the worker wants them, unless the reader of our input has them anyway.
    pub(super) async fn pass_keys(
        &self,
        app: &App,
        worker: &Target,
        is_read: impl Fn() -> bool,
    ) -> Result<Infallible> {
        let (mut wanted, mut buffer) = (self.wanted.subscribe(), [0; 1024]);
        loop {
            let wants = *wanted.borrow_and_update() != TtyUse::None;
            if wants && !self.is_taken() {
                self.take();
            }
            let read = async {
                Receiver::from_owned_fd_unchecked(os::own_terminal(OFlags::RDONLY)?)?
                    .read(&mut buffer)
                    .await
            };
            let reads = self.is_taken() && !is_read();
            let len = tokio::select! {
                _ = wanted.changed() => continue,
                () = sleep(LOOK_FOR_FOREGROUND), if wants && !reads => continue,
                len = read, if reads => len.map_err(Error::cannot("read the terminal"))?,
            };
            match len {
                // It has hung up.
                0 => self.set_wanted(TtyUse::None),
                len => note_unless_ended(app.client.send_tty(worker, buffer[..len].to_vec()).await),
            }
        }
    }

    /// A job in the background leaves the terminal alone, and its worker's read waits.
    fn take(&self) {
        let mut taken = self.taken.lock();
        let mut take = || {
            let terminal = os::own_terminal(OFlags::RDWR)?;
            if os::is_foreground_of(&terminal)? {
                let before = taken
                    .as_ref()
                    .map_or_else(|| tcgetattr(&terminal), |(_, before)| Ok(before.clone()))?;
                let mut modes = os::without_line_editing(&before);
                modes.local_modes -= LocalModes::IEXTEN;
                modes.input_modes -= InputModes::ICRNL;
                if *self.wanted.borrow() == TtyUse::Raw {
                    modes.local_modes -= LocalModes::ISIG;
                    modes.input_modes -= InputModes::IXON;
                }
                tcsetattr(&terminal, OptionalActions::Now, &modes)?;
                *taken = Some((terminal, before));
            }
            io::Result::Ok(())
        };
        ignore(take(), "a terminal that has hung up has nobody to ask");
    }

    fn give_back(&self) {
        if let Some((terminal, before)) = self.taken.lock().take() {
            ignore(
                tcsetattr(terminal, OptionalActions::Now, &before),
                "a terminal that has hung up has no modes to restore",
            );
        }
    }
}

impl Drop for DevTty {
    fn drop(&mut self) {
        self.give_back();
    }
}
