//! Finding a worker's processes once no subreaper of ours adopts them.

use exeunt_detached::report;
use exeunt_exit_evidence::{ProcessId, Record};

use crate::systemd::Cgroup;
use crate::{Notes, WORKER_ID_VARIABLE, os};

/// Those in its cgroup, and those with its id in their environment. Only the first is sure to be all of them.
pub(crate) fn find(record: &Record<Notes>) -> Vec<ProcessId> {
    let members =
        Cgroup::of(&record.detail).and_then(|cgroup| report(cgroup.processes(), "list a cgroup"));
    let marked = os::marked(&format!("{WORKER_ID_VARIABLE}={}", record.id()));
    members.into_iter().flatten().chain(marked).collect()
}
