//! A cgroup of the unified hierarchy.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, fs};

use exeunt_detached::report;
use exeunt_pty_supervisor::{ProcessId, StopReport, Stopping};
use exeunt_sys::fs::unless_missing;

use super::unit::cgroups_of;
use crate::Notes;

/// Where systemd mounts the hierarchy: alone, or beside those of version 1.
const MOUNTS: [&str; 2] = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"];
const POLL: Duration = Duration::from_millis(20);
const MEMBERS: &str = "cgroup.procs";

#[derive(Debug, Clone)]
pub(crate) struct Cgroup(PathBuf);

impl Cgroup {
    /// That of a worker, if it has one. Its path holds an incarnation, so it is never another's.
    pub(crate) fn of(notes: &Notes) -> Option<Self> {
        notes.cgroup.as_ref().map(|path| Self(path.into()))
    }

    /// That of this process.
    pub(super) fn current() -> io::Result<Option<Self>> {
        let cgroups = cgroups_of("self")?;
        let mount =
            MOUNTS.map(Path::new).into_iter().find(|it| it.join("cgroup.controllers").exists());
        let path = cgroups.lines().find_map(|line| line.strip_prefix("0::/"));
        Ok(mount.zip(path).map(|(mount, path)| Self(mount.join(path))))
    }

    pub(super) fn path(&self) -> &Path {
        &self.0
    }

    pub(super) fn create(&self, child: &str) -> io::Result<Self> {
        fs::create_dir(self.0.join(child)).map(|()| Self(self.0.join(child)))
    }

    pub(crate) fn add(&self, pid: u32) -> io::Result<()> {
        fs::write(self.0.join(MEMBERS), pid.to_string())
    }

    pub(super) fn has_memory_controller(&self) -> io::Result<bool> {
        Ok(fs::read_to_string(self.0.join("cgroup.controllers"))?
            .split_whitespace()
            .any(|it| it == "memory"))
    }

    pub(super) fn pass_memory_controller_down(&self) -> io::Result<()> {
        fs::write(self.0.join("cgroup.subtree_control"), "+memory")
    }

    /// Says whether it has the controller for that.
    pub(super) fn limit_memory(&self, bytes: u64) -> io::Result<bool> {
        // Otherwise it would pass the limit by swapping.
        self.set("memory.swap.max", "0")?;
        self.set("memory.max", &bytes.to_string())
    }

    /// How many of its processes the kernel has killed for memory, if it counts that.
    pub(crate) fn oom_kills(&self) -> io::Result<Option<u64>> {
        let events =
            unless_missing(fs::read_to_string(self.0.join("memory.events")))?.unwrap_or_default();
        Ok(events.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok()))
    }

    /// Says whether it has that file.
    fn set(&self, file: &str, value: &str) -> io::Result<bool> {
        let file = unless_missing(fs::OpenOptions::new().write(true).open(self.0.join(file)))?;
        file.map_or(Ok(false), |mut file| file.write_all(value.as_bytes()).map(|()| true))
    }

    /// One that has been removed has none.
    pub(crate) fn processes(&self) -> io::Result<Vec<ProcessId>> {
        let listed = unless_missing(fs::read_to_string(self.0.join(MEMBERS)))?.unwrap_or_default();
        // A process of another pid namespace is listed as 0.
        let pids = listed.lines().flat_map(str::parse).filter(|&pid| pid > 0);
        pids.filter_map(|pid| ProcessId::of(pid).transpose()).collect()
    }

    /// Waits for a stop, and kills the whole cgroup once its grace is over. That takes no permission, and no
    /// fork escapes it.
    ///
    /// It is left to the stop alone if it holds a process to `spare`, as when an inner keeper got no scope.
    pub(crate) async fn enforce(
        &self,
        stop: &Stopping,
        grace: Duration,
        spare: fn(ProcessId) -> bool,
    ) -> StopReport {
        // The tree may have ended while the cgroup holds a process that nothing else ties to the worker.
        let is_left_alone = |all: Vec<ProcessId>| all.is_empty() || all.into_iter().any(spare);
        let ended = async {
            let stopped = stop.wait().await;
            while stopped.is_complete()
                && !report(self.processes(), "list a cgroup").is_none_or(is_left_alone)
            {
                tokio::time::sleep(POLL).await;
            }
            stopped
        };
        if let Ok(stopped) = tokio::time::timeout(grace, ended).await
            && stopped.is_complete()
        {
            return stopped;
        }
        if report(self.processes(), "list a cgroup").is_some_and(|all| !all.into_iter().any(spare))
        {
            // Linux has had the file since 5.14.
            report(self.set("cgroup.kill", "1"), "kill a cgroup");
        }
        stop.wait().await
    }
}

impl fmt::Display for Cgroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.display().fmt(f)
    }
}
