//! What an ended worker has left running.
//!
//! A keeper that stays for such processes listens on `live/INCARNATION.linger`, and removes that
//! socket once it has seen them all gone. So a socket without a keeper means that it was killed.

use std::io::ErrorKind;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use exeunt_detached::report;
use exeunt_exit_evidence::{Incarnation, Presence, ProcessId, Receipt, Record, StorageError};
use exeunt_pty_supervisor::descendants;

use super::Home;
use crate::role::is_keeper;
use crate::{Notes, os};

impl Home {
    pub(crate) fn linger_socket(&self, of: Incarnation) -> PathBuf {
        self.socket(of).with_extension("linger")
    }

    /// Whether its keeper stayed after the exit, and has not seen the end of all that was left.
    pub(crate) fn has_linger_socket(&self, of: Incarnation) -> bool {
        self.linger_socket(of).try_exists().unwrap_or(true)
    }

    pub(crate) fn remove_linger_socket(&self, of: Incarnation) -> Result<(), StorageError> {
        self.0.live.remove(&format!("{of}.linger"))
    }

    /// Whether no lingering keeper listens, as the socket is missing or its keeper was killed.
    pub(super) fn has_no_lingering_keeper(&self, of: Incarnation) -> bool {
        let connected = os::SocketPath::new(&self.linger_socket(of)).and_then(UnixStream::connect);
        connected.is_err_and(|it| {
            matches!(it.kind(), ErrorKind::ConnectionRefused | ErrorKind::NotFound)
        })
    }

    /// Removes the socket of a keeper that was killed. One that still listens keeps it.
    ///
    /// Says whether there was one.
    pub(crate) fn remove_dead_linger_socket(&self, of: Incarnation) -> bool {
        let is_dead = self.has_linger_socket(of) && self.has_no_lingering_keeper(of);
        if is_dead {
            report(self.remove_linger_socket(of), "remove a socket");
        }
        is_dead
    }

    /// Removes the sockets of killed keepers whose records had been removed before.
    pub(crate) fn sweep_linger_sockets(&self) -> Result<(), StorageError> {
        for name in self.0.live.names()? {
            if let Some(Ok(run)) = name.strip_suffix(".linger").map(str::parse)
                && self.store().id_of(run).is_none()
            {
                self.remove_dead_linger_socket(run);
            }
        }
        Ok(())
    }

    /// The processes that are not known to have gone, and whether there may be more.
    pub(super) fn survivors(
        &self,
        record: &Record<Notes>,
        receipt: &Receipt,
    ) -> (Vec<ProcessId>, bool) {
        let (notes, run) = (&record.detail, record.id().incarnation());
        let is_settled = || notes.lingered && !self.has_linger_socket(run);
        if is_settled() {
            return (Vec::new(), false);
        }
        let named = receipt.survivors().iter().copied();
        let listed: Vec<_> = named
            .filter(|&process| self.store().probe(record, process) != Presence::Gone)
            .collect();
        let may_be_more = receipt.survivors_omitted() > 0 || notes.scan_failed;
        if !notes.lingered || !listed.is_empty() {
            return (listed, may_be_more);
        }
        // Those that the receipt names may have forked and gone. Their children are the keeper's, or once that has
        // been replaced the holder's.
        let mut adopted = Vec::new();
        for adopter in [record.observer()].into_iter().chain(notes.holder) {
            match self.store().probe(record, adopter) {
                Presence::Running => adopted.push(descendants(adopter, is_keeper).ok()),
                Presence::Unknown(_) => adopted.push(None),
                Presence::Gone => {}
            }
        }
        if adopted.is_empty() {
            return (listed, may_be_more && !is_settled());
        }
        let adopted = Option::<Vec<_>>::from_iter(adopted).map(|lists| lists.concat());
        adopted.map_or_else(|| (Vec::new(), !is_settled()), |adopted| (adopted, false))
    }
}
