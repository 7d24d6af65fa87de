//! Runs a command that may hang or leak processes, and leaves nothing of it behind.
//!
//! This reaps any child of the process, so nothing else may be running meanwhile.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result};
use rustix::process::{Pid, WaitOptions, wait};

const POLL: Duration = Duration::from_millis(5);

#[derive(Debug)]
pub(crate) struct Run {
    pub(crate) ending: Ending,
    /// Standard output and error, in the order written.
    pub(crate) output: String,
    pub(crate) took: Duration,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Ending {
    Succeeded,
    Failed,
    /// It reached the time limit, and we ended it.
    Hung,
}

pub(crate) fn run(mut command: Command, limit: Duration) -> Result<Run> {
    // A pipe would stay open for as long as any leaked process held it.
    let log = tempfile::NamedTempFile::new()?;
    command.stdin(Stdio::null());
    command.stdout(log.as_file().try_clone()?).stderr(log.as_file().try_clone()?);

    family::gather(&mut command)?;
    let started = Instant::now();
    let leader = command.spawn().with_context(|| format!("cannot start {command:?}"))?;
    let leader = Pid::from_child(&leader);
    let ending = wait_for(leader, started + limit);
    let took = started.elapsed();
    family::end(leader, &ending)?;

    let output = String::from_utf8_lossy(&fs::read(log.path())?).into_owned();
    Ok(Run { ending: ending?, output, took })
}

/// Reaps adopted orphans on the way, as init would: a test may be waiting for one to vanish.
fn wait_for(leader: Pid, deadline: Instant) -> Result<Ending> {
    while Instant::now() < deadline {
        match wait(WaitOptions::NOHANG)? {
            Some((pid, status)) if pid == leader => {
                let succeeded = status.exit_status() == Some(0);
                return Ok(if succeeded { Ending::Succeeded } else { Ending::Failed });
            }
            Some(_orphan) => {}
            None => thread::sleep(POLL),
        }
    }
    Ok(Ending::Hung)
}

/// As a subreaper we inherit every orphan, even one that has left its session, as a keeper does.
#[cfg(target_os = "linux")]
mod family {
    use procfs::ProcError;
    use rustix::process::{Signal, getpid, kill_process, set_child_subreaper, waitpid};

    use super::{Command, Ending, Pid, Result, WaitOptions};

    pub(super) fn gather(_: &mut Command) -> Result<()> {
        Ok(set_child_subreaper(Some(getpid()))?)
    }

    /// Kills one generation at a time. Only our own unreaped children are ever signalled, and
    /// their pids cannot have passed to anyone else.
    pub(super) fn end(_: Pid, _: &Result<Ending>) -> Result<()> {
        while let Some(child) = any_child()? {
            kill_process(child, Signal::KILL)?;
            waitpid(Some(child), WaitOptions::empty())?;
        }
        Ok(set_child_subreaper(None)?)
    }

    fn any_child() -> Result<Option<Pid>> {
        let us = getpid().as_raw_pid();
        for process in procfs::process::all_processes()? {
            match process.and_then(|process| process.stat()) {
                Ok(stat) if stat.ppid == us => return Ok(Pid::from_raw(stat.pid)),
                // A child of ours is readable, and stays until we reap it.
                Ok(_) | Err(ProcError::NotFound(_) | ProcError::PermissionDenied(_)) => {}
                Err(ProcError::Incomplete(_) | ProcError::Io(..)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(None)
    }
}

/// Without subreapers, a process group is the most that can be ended.
#[cfg(not(target_os = "linux"))]
mod family {
    use std::os::unix::process::CommandExt;

    use rustix::process::{Signal, kill_process_group, waitpid};

    use super::{Command, Ending, Pid, Result, WaitOptions};

    pub(super) fn gather(command: &mut Command) -> Result<()> {
        command.process_group(0);
        Ok(())
    }

    /// The group's id is ours only while its leader is unreaped, which is to say after a hang.
    pub(super) fn end(leader: Pid, ending: &Result<Ending>) -> Result<()> {
        if let Ok(Ending::Hung) = ending {
            kill_process_group(leader, Signal::KILL)?;
            waitpid(Some(leader), WaitOptions::empty())?;
        }
        Ok(())
    }
}
