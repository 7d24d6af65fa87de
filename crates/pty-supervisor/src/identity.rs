//! Probing a process, and listing its descendants, by its pid and start time.

use crate::scanner::Scanner;
use crate::table::LazyTable;
use crate::{Errno, ProcessId, os};

/// Lists what runs below `ancestor`, except the subtrees for whose roots `spare` is true. If it
/// [adopts orphans](crate::Spec::adopt_orphans), that is all that its child has left.
///
/// # Errors
/// If nothing was found but the process table could not be read in full. `ESRCH` if `ancestor` has
/// ended, since its children then have another parent.
pub fn descendants(
    ancestor: ProcessId,
    spare: impl Fn(ProcessId) -> bool,
) -> Result<Vec<ProcessId>, Errno> {
    let scan =
        Scanner::new(Vec::new(), Some(ancestor.pid), None).scan(&LazyTable::default(), &spare);
    // If it is still there, it had the pid throughout the scan.
    os::find(ancestor)?.filter(|row| !row.ended).ok_or(Errno::SRCH)?;
    scan.list(None)
}

/// What a probe found.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(tag = "state", content = "errno", rename_all = "snake_case"))]
pub enum Presence {
    /// Every thread has ended. A zombie is gone.
    Gone,
    /// It has not ended. It may be suspended.
    Present,
    /// The probe failed, which shows neither.
    Unknown(Errno),
}

impl Presence {
    /// Probes whether that exact process still runs.
    pub fn of(process: ProcessId) -> Self {
        match os::find(process) {
            Ok(Some(row)) if !row.ended => Presence::Present,
            Ok(_) => Presence::Gone,
            Err(errno) => Presence::Unknown(errno),
        }
    }
}
