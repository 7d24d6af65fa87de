//! Telling one process from every other that has had its pid.

use crate::Errno;
use crate::census::Census;
use crate::os::{self, Row};
use crate::table::Reading;

/// One process on this machine, since its last boot. A pid alone is soon someone else's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct ProcessId {
    /// Its pid.
    pub pid: u32,
    /// When it started: in ticks since boot on Linux, in microseconds since 1970 on macOS.
    /// Zero for a process that `/proc` hides.
    pub start: u64,
}

impl ProcessId {
    /// Whichever process has this pid now, zombie or not.
    ///
    /// # Errors
    /// If the process table cannot be read.
    pub fn of(pid: u32) -> Result<Option<Self>, Errno> {
        Ok(os::probe(pid)?.as_ref().map(Row::id))
    }

    /// Lists what runs below this process, but for the subtrees for whose roots `spare` is true.
    /// If it [adopts orphans](crate::Spec::adopt_orphans), that is all that its child has left.
    ///
    /// # Errors
    /// If nothing was found but the process table could not be read in full. `ESRCH` if it has ended,
    /// since its children then have another parent.
    pub fn descendants(self, spare: impl Fn(Self) -> bool) -> Result<Vec<Self>, Errno> {
        let count = Census::new(Vec::new(), Some(self.pid)).take(&Reading::default(), &spare);
        // If it is still there, it had the pid throughout the count.
        os::find(self)?.filter(|row| !row.ended).ok_or(Errno::SRCH)?;
        count.list(None)
    }

    /// Whether this very process still runs.
    pub fn presence(self) -> Presence {
        match os::find(self) {
            Ok(Some(row)) if !row.ended => Presence::Present,
            Ok(_) => Presence::Gone,
            Err(errno) => Presence::Unknown(errno),
        }
    }
}

/// What a probe found.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(tag = "state", content = "errno", rename_all = "snake_case")
)]
pub enum Presence {
    /// Every thread has ended. A zombie is gone.
    Gone,
    /// It has not ended. It may be suspended.
    Present,
    /// The probe failed, which shows neither.
    Unknown(Errno),
}
