//! The record of a start, and the stored request beside it.

use std::env;
use std::ffi::OsStr;
use std::path::PathBuf;

use exeunt_detached::{describe, report};
use exeunt_exit_evidence::{Claim, ClaimError, Record, StorageError};

use super::Keeper;
use crate::home::Home;
use crate::protocol::Reply;
use crate::{HostError, Notes, Start};

/// Adds to `notes` what the request says. The error is the reply that refuses the start.
pub(super) fn claim(
    home: &Home,
    start: &Start,
    pid: u32,
    mut notes: Notes,
) -> Result<Record<Notes>, Reply> {
    // A directory that has been deleted has no path, and a worker can still run in it.
    let cwd = start.cwd.as_ref().map(PathBuf::from).or_else(|| env::current_dir().ok());
    let cwd = cwd.unwrap_or_default();
    notes.add_request(start, &cwd);
    let mut claim = Claim::new(start.id.clone(), pid, notes).pinned(start.pinned);
    if let Some(key) = &start.key {
        claim = claim.key(key.0.as_encoded_bytes(), &start.request(Some(&cwd))?);
        claim = claim.formerly(&start.former_request(&cwd)?);
    }
    home.store().claim(claim).map_err(|refusal| {
        let cause = describe(&refusal).to_string();
        Reply::Failed(match refusal {
            ClaimError::Retry(earlier) => return Reply::Retry(earlier),
            ClaimError::NameInUse(holder) => HostError::NameInUse(holder),
            ClaimError::KeyConflict(earlier) => HostError::KeyConflict(earlier),
            ClaimError::AlreadyStarted | ClaimError::Sealed | ClaimError::TooOld => {
                HostError::Fenced { id: start.id.clone(), cause }
            }
            ClaimError::TooManyPinned(_) => HostError::OverLimit(cause),
            ClaimError::Storage(_) => HostError::Storage(cause),
            _ => HostError::Internal(cause),
        })
    })
}

pub(super) fn retract(home: &Home, record: Record<Notes>) -> Result<(), StorageError> {
    let id = record.id().clone();
    home.store().retract(record)?;
    home.remove_socket(id.incarnation())?;
    home.delete_log(&id).map(drop)
}

/// Stores the request, if the worker is one that could be started again.
pub(super) fn save(keeper: &Keeper, start: Start) {
    if !start.pinned && !start.remove_at_exit {
        let is_recorded =
            start.command().eq(keeper.record.lock().detail.command.iter().map(OsStr::new));
        report(keeper.home.save_start(start, !is_recorded), "store a worker's request");
    }
}
