//! Converts between the process ids of the store and of the supervisor.

use exeunt_exit_evidence::ProcessId;
use exeunt_pty_supervisor as supervisor;

/// The store and the supervisor know nothing of each other, and name a process by the same numbers.
pub(crate) fn recorded(process: supervisor::ProcessId) -> ProcessId {
    ProcessId { pid: process.pid, start: process.start }
}

/// The way back from [`recorded`].
pub(crate) fn supervised(process: ProcessId) -> supervisor::ProcessId {
    supervisor::ProcessId { pid: process.pid, start: process.start }
}
