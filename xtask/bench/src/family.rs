//! This process's children.
//!
//! It adopts its orphaned descendants, so every holder, server and client of the tool whose turn
//! it is comes to be its child, and no worker does. They are ended as such, and measured with each holder's keeper.

use std::{fs, io};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

use crate::wait_until;

#[cfg(target_os = "linux")]
pub(crate) fn adopt_orphans() -> Result<()> {
    Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?)
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn adopt_orphans() -> Result<()> {
    anyhow::bail!("these benchmarks need Linux")
}

/// The user and system time, in seconds, that the tool's own processes have used so far.
pub fn cpu_seconds() -> Result<f64> {
    cpu_seconds_of(own_processes()?)
}

/// The same of all descendants, which must be at rest.
pub fn cpu_seconds_of_all() -> Result<f64> {
    cpu_seconds_of(descendants()?)
}

fn cpu_seconds_of(processes: Vec<Pid>) -> Result<f64> {
    let mut ticks = 0;
    for process in processes {
        for field in stat(process)?.iter().skip(11).take(2) {
            ticks += field.parse::<u64>()?;
        }
    }
    Ok(ticks as f64 / rustix::param::clock_ticks_per_second() as f64)
}

/// The proportional set size, in bytes, of each of the tool's own processes that has not ended.
pub fn memory() -> Result<Vec<f64>> {
    memory_of(own_processes()?)
}

/// The same of all descendants, which must be at rest.
pub fn memory_of_all() -> Result<Vec<f64>> {
    memory_of(descendants()?)
}

fn memory_of(processes: Vec<Pid>) -> Result<Vec<f64>> {
    let mut sizes = Vec::new();
    for process in processes {
        if stat(process)?[0] != "Z" {
            let rollup = fs::read_to_string(format!("/proc/{process}/smaps_rollup"))?;
            let kib = rollup.split_whitespace().skip_while(|&word| word != "Pss:").nth(1);
            sizes.push(kib.context("smaps_rollup has no Pss")?.parse::<f64>()? * 1024.0);
        }
    }
    Ok(sizes)
}

/// Waits until several looks in a row have found no child at work.
pub fn wait_until_idle() -> Result<()> {
    let mut idle_looks = 0;
    wait_until("the tool to come to rest", || {
        idle_looks += 1;
        for process in own_processes()? {
            // A keeper is reaped by its holder, at any time.
            if stat(process).map_or(true, |stat| matches!(&*stat[0], "R" | "D")) {
                idle_looks = 0;
            }
        }
        Ok(idle_looks == 5)
    })
}

/// Reaps the children that have ended, which a long turn must do to keep pids free.
pub fn reap() -> Result<()> {
    let reap = |child| waitpid(Some(child), WaitOptions::NOHANG).map(drop);
    Ok(children()?.into_iter().try_for_each(reap)?)
}

/// Kills and reaps each generation of descendants, as it is handed to us.
pub(crate) fn end() -> Result<()> {
    wait_until("the last descendant to end", || {
        let children = children()?;
        children.iter().try_for_each(|&child| kill_process(child, Signal::KILL))?;
        for &child in &children {
            waitpid(Some(child), WaitOptions::empty())?;
        }
        Ok(children.is_empty())
    })
}

/// A benchmark has one thread, and a pid listed here stays ours until that thread reaps it.
fn children() -> Result<Vec<Pid>> {
    pids(&fs::read_to_string("/proc/thread-self/children")?)
}

/// The children, and the keeper of each one that is a holder.
fn own_processes() -> Result<Vec<Pid>> {
    let mut all = children()?;
    for child in all.clone() {
        if fs::read(format!("/proc/{child}/comm"))? == b"exeunt-holder\n" {
            all.extend(pids(&fs::read_to_string(format!("/proc/{child}/task/{child}/children"))?)?);
        }
    }
    Ok(all)
}

/// Only for measuring: another process reaps a grandchild, after which its pid is anyone's.
fn descendants() -> Result<Vec<Pid>> {
    let (mut found, mut unvisited) = (Vec::new(), children()?);
    while let Some(parent) = unvisited.pop() {
        found.push(parent);
        for thread in fs::read_dir(format!("/proc/{parent}/task"))? {
            match fs::read_to_string(thread?.path().join("children")) {
                // A pool's threads end when they have been idle for a while.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                listed => unvisited.extend(pids(&listed?)?),
            }
        }
    }
    Ok(found)
}

fn pids(listed: &str) -> Result<Vec<Pid>> {
    listed.split_whitespace().map(|pid| Pid::from_raw(pid.parse()?).context("pid 0")).collect()
}

/// The fields of `/proc/PID/stat` from the state on.
fn stat(pid: Pid) -> Result<Vec<String>> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let (_, fields) = stat.rsplit_once(") ").context("a stat with no name")?;
    Ok(fields.split(' ').map(str::to_owned).collect())
}
