//! The checks of the kernel, of the disk that holds the state, and of the installed agents.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

use bytesize::ByteSize;
use exeunt_executors::{Preset, Presets};
use exeunt_exit_evidence::reboot_is_provable;
use exeunt_host::Start;
use exeunt_pty_supervisor::Spec;

use super::finding::{Check, Finding};
use super::os;

const ELSEWHERE: &str = "point EXEUNT_HOME at a directory on a local disk";

pub(super) fn kernel() -> Finding {
    let pidfd = exeunt_sys::process::pidfd(std::process::id());
    match pidfd.and_then(|pidfd| pidfd.ok_or(io::ErrorKind::Unsupported.into())) {
        Ok(_) => Finding::ok(Check::Kernel, "it has pidfds, so no signal can reach a recycled pid"),
        Err(error) => Finding::warning(
            Check::Kernel,
            format!("no pidfds ({error}), so a pid could change hands just before its signal"),
            "use Linux 5.3 or later, and let a container call pidfd_open",
        ),
    }
}

pub(super) fn disk(state: &Path) -> Finding {
    let found = rustix::fs::statvfs(state).map_err(io::Error::from);
    let found = found.and_then(|disk| Ok((disk, os::is_in_memory(state)?)));
    let (disk, in_memory) = match found {
        Ok(found) => found,
        Err(error) => return Finding::failed(Check::State, error, ELSEWHERE),
    };
    let free = ByteSize(disk.f_bavail.saturating_mul(disk.f_frsize));
    let words = format!("{}, with {free} free", state.display());
    if free.as_u64() < Start::DEFAULT_LOG_LIMIT {
        let fix = "free some space; `exeunt rm` deletes an ended worker's log";
        Finding::warning(Check::State, words + ", which is less than one full log", fix)
    } else if in_memory {
        Finding::warning(Check::State, words + ", is in memory and ends with this boot", ELSEWHERE)
    } else {
        Finding::ok(Check::State, words)
    }
}

pub(super) fn locks(state: &Path) -> Finding {
    let second_is_refused = || {
        let first = tempfile::NamedTempFile::new_in(state)?;
        first.as_file().try_lock()?;
        match File::options().write(true).open(first.path())?.try_lock() {
            Ok(()) => Err(io::Error::other("two holders were given one lock")),
            Err(TryLockError::WouldBlock) => Ok(()),
            Err(TryLockError::Error(error)) => Err(error),
        }
    };
    match second_is_refused() {
        Ok(()) => Finding::ok(Check::Locks, "a held lock refuses a second holder"),
        Err(error) => Finding::failed(Check::Locks, error, ELSEWHERE),
    }
}

pub(super) fn reboots(state: &Path) -> Finding {
    let fix = "give the machine an id in /etc/machine-id, and keep EXEUNT_HOME on a local disk";
    match reboot_is_provable(state) {
        Ok(true) => Finding::ok(Check::Reboot, "a worker that a reboot ends will read as exited"),
        Ok(false) => {
            Finding::warning(Check::Reboot, "a worker that a reboot ends will be unverifiable", fix)
        }
        Err(error) => Finding::failed(Check::Reboot, error, "mount /proc"),
    }
}

/// One finding for each agent that has a program here. None is run.
pub(super) fn agents(presets: &Presets) -> Vec<Finding> {
    let all = presets.all();
    let mut found = Vec::from_iter(all.iter().filter_map(|(name, preset)| agent(name, preset)));
    if found.is_empty() {
        let names = Vec::from_iter(all.into_keys()).join(", ");
        found.push(Finding::ok(Check::Agent, format!("none is installed of {names}")));
    }
    found
}

fn agent(name: &str, preset: &Preset) -> Option<Finding> {
    let uses = [
        ("tasks", &preset.acp, &preset.install),
        ("its terminal UI", &preset.ui.command, &preset.ui.install),
    ];
    let (mut present, mut missing) = (Vec::new(), Vec::new());
    for (purpose, command, install) in uses {
        let Some(program) = command.iter().flatten().next() else { continue };
        if Spec::new(program).check().is_ok() {
            present.push(format!("{program} for {purpose}"));
        } else {
            let install = install.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
            missing.push(format!("; no {program} for {purpose}{install}"));
        }
    }
    let message = format!("{name}: {}{}", present.join(", "), missing.concat());
    (!present.is_empty()).then(|| Finding::ok(Check::Agent, message))
}
