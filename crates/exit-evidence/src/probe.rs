//! Probing whether one exact process still runs.

use std::{io, path::Path};

use exeunt_detached::report;
use exeunt_sys::process::{ProcessId, ProcessInfo, probe};
use serde::{Deserialize, Serialize};

use crate::{Incarnation, Reason, os};

/// What the probe found.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    /// At least one of its threads has not ended.
    Running,
    /// It has ended, reaped or not.
    Gone,
    /// That cannot be told from here.
    Unknown(Reason),
}

/// Proof that a worker's process has ended. Only [`Probe::prove_gone`] makes one.
#[derive(Debug)]
pub(crate) struct Gone(Incarnation);

impl Gone {
    pub(crate) fn incarnation(&self) -> Incarnation {
        self.0
    }
}

/// The machine, boot and namespaces within which a [`ProcessId`] is valid.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PidScope {
    /// Absent where the system has no machine id, as in many containers.
    pub machine: Option<String>,
    /// Empty where the system hides it.
    pub boot: String,
    /// The pid namespace, and the time namespace, which shifts the start times that one reads.
    pub namespaces: String,
}

#[derive(Debug)]
pub(crate) struct Probe {
    here: PidScope,
    /// Clones of a machine share its id. Where they may share the records too, a different boot id
    /// can belong to a clone that is still running.
    disk_is_local: bool,
}

impl Probe {
    /// A probe for the records kept in `dir`.
    pub(crate) fn new(dir: &Path) -> io::Result<Self> {
        Ok(Self { here: os::here()?, disk_is_local: os::is_local(dir)? })
    }

    pub(crate) fn here(&self) -> &PidScope {
        &self.here
    }

    pub(crate) fn disk_is_local(&self) -> bool {
        self.disk_is_local
    }

    /// Identifies the process that has `pid` now.
    pub(crate) fn identify(pid: u32) -> io::Result<ProcessId> {
        os::check_pids()?;
        Ok(ProcessId::of(pid)?.ok_or(rustix::io::Errno::SRCH)?)
    }

    pub(crate) fn look(&self, place: &PidScope, process: ProcessId) -> Presence {
        if let Some(presence) = self.presence_from_scope(place) {
            return presence;
        }
        match report(os::check_pids().and_then(|()| probe(process.pid)), "probe a process") {
            Some(Some(seen)) if seen.start == process.start && !seen.ended => Presence::Running,
            Some(_) => Presence::Gone,
            None => Presence::Unknown(Reason::ProbeFailed),
        }
    }

    /// Whether `child` runs and is still the child of `parent`, which shows in one probe that both run.
    ///
    /// A process that ends hands its children to an ancestor, which cannot have its pid. Another
    /// namespace's `/proc` would not match in both pids and the start time, so that check is
    /// skipped.
    pub(crate) fn is_live_child_of(
        &self,
        place: &PidScope,
        child: ProcessId,
        parent: ProcessId,
    ) -> bool {
        let matches = |seen: ProcessInfo| {
            seen.start == child.start && !seen.ended && seen.parent == parent.pid
        };
        // The error is dropped, because the caller then probes again and reports it.
        self.presence_from_scope(place).is_none()
            && probe(child.pid).is_ok_and(|it| it.is_some_and(matches))
    }

    /// Gives proof that the process of run `of` has ended, or else what was found instead.
    pub(crate) fn prove_gone(
        &self,
        of: Incarnation,
        place: &PidScope,
        process: ProcessId,
    ) -> Result<Gone, Presence> {
        match self.look(place, process) {
            Presence::Gone => Ok(Gone(of)),
            other @ (Presence::Running | Presence::Unknown(_)) => Err(other),
        }
    }

    /// The presence of every process in `place`, or `None` if its pids can be probed from here.
    fn presence_from_scope(&self, place: &PidScope) -> Option<Presence> {
        let here = &self.here;
        // Without both boot ids, only a local disk shows that these are this kernel's pids or an
        // earlier one's. A process that is missing is then gone either way.
        let knows_boots = !place.boot.is_empty() && !here.boot.is_empty();
        if place.machine != here.machine || !knows_boots && !self.disk_is_local {
            Some(Presence::Unknown(Reason::OtherMachine))
        } else if knows_boots && place.boot != here.boot {
            let rebooted = self.proves_reboots();
            Some(if rebooted { Presence::Gone } else { Presence::Unknown(Reason::OtherMachine) })
        } else if place.namespaces != here.namespaces {
            Some(Presence::Unknown(Reason::OtherPidNamespace))
        } else {
            None
        }
    }

    /// Whether `place` is this machine, in a boot that is known to be over.
    pub(crate) fn is_earlier_boot(&self, place: &PidScope) -> bool {
        self.presence_from_scope(place) == Some(Presence::Gone)
    }

    fn proves_reboots(&self) -> bool {
        self.here.machine.is_some() && !self.here.boot.is_empty() && self.disk_is_local
    }
}

/// Whether a store in `dir` will know, after a reboot, that the runs from before it have ended.
///
/// That takes a machine id, a boot id, and a disk that no clone of the machine can share.
pub fn reboot_is_provable(dir: &Path) -> io::Result<bool> {
    Ok(Probe::new(dir)?.proves_reboots())
}

#[cfg(test)]
mod tests {
    use super::*;
    use Presence::{Running, Unknown};

    type At<'a> = (Option<&'a str>, &'a str, &'a str);
    const HERE: At = (Some("machine"), "boot", "namespaces");

    /// Looks for exactly this process, as if it had been recorded at `there`.
    fn look(here: At, there: At, disk_is_local: bool) -> Presence {
        let place = |(machine, boot, namespaces): At| PidScope {
            machine: machine.map(Into::into),
            boot: boot.into(),
            namespaces: namespaces.into(),
        };
        let me = Probe::identify(std::process::id()).unwrap();
        Probe { here: place(here), disk_is_local }.look(&place(there), me)
    }

    #[test]
    fn pids_mean_nothing_in_another_place() {
        assert_eq!(look(HERE, HERE, true), Running);
        let machine = (Some("other"), "boot", "namespaces");
        assert_eq!(look(HERE, machine, true), Unknown(Reason::OtherMachine));
        let namespace = (Some("machine"), "boot", "other");
        assert_eq!(look(HERE, namespace, true), Unknown(Reason::OtherPidNamespace));
    }

    #[test]
    fn a_new_boot_is_proof_only_for_a_named_machine_with_its_own_disk() {
        let earlier = (Some("machine"), "earlier", "other");
        assert_eq!(look(HERE, earlier, true), Presence::Gone);
        assert_eq!(look(HERE, earlier, false), Unknown(Reason::OtherMachine));
        let unnamed = look((None, "boot", ""), (None, "earlier", ""), true);
        assert_eq!(unnamed, Unknown(Reason::OtherMachine));
    }

    #[test]
    fn a_hidden_boot_id_is_no_reboot() {
        let hidden = (Some("machine"), "", "namespaces");
        for (here, there) in [(HERE, hidden), (hidden, HERE), (hidden, hidden)] {
            assert_eq!(look(here, there, true), Running);
            assert_eq!(look(here, there, false), Unknown(Reason::OtherMachine));
        }
    }

    #[test]
    fn a_recycled_pid_is_not_the_process() {
        let probe = Probe::new(Path::new("/")).unwrap();
        let me = Probe::identify(std::process::id()).unwrap();
        assert_eq!(probe.look(probe.here(), me), Running);
        assert_eq!(
            probe.look(probe.here(), ProcessId { start: me.start - 1, ..me }),
            Presence::Gone
        );
    }
}
