//! Dying of `SIGINT` where a foreground worker did.
//!
//! A shell goes on with its script after Ctrl-C unless it got the signal itself and its command died
//! of it too. An exit with 130 would say that the command had handled it.

use exeunt_client::{Exit, WorkerReport};

use crate::os;

/// Who is to get `SIGINT` once the command has cleaned up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Interrupt {
    Process,
    /// Ctrl-C was typed while we had the terminal raw, so the kernel sent our group nothing.
    Group,
}

impl Interrupt {
    pub(crate) fn after(worker: &WorkerReport, was_typed: bool) -> Option<Self> {
        let died_of_it = matches!(worker.exit(), Some(Exit::Signal { signal, .. }) if i32::from(signal) == libc::SIGINT);
        died_of_it.then_some(if was_typed { Self::Group } else { Self::Process })
    }

    /// Returns only where the signal cannot end us, as for pid 1.
    pub(crate) fn raise(self) {
        let is_foreground = || os::is_foreground_of(std::io::stdin()).unwrap_or(false);
        os::die_of_interrupt(self == Self::Group && is_foreground());
    }
}
