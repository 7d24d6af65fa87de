//! The faults. Every process that can be seen from here is in the run's own pid namespace.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::Result;
use fastrand::Rng;
use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process};

use super::arena::Arena;

/// Blows keep pace with commands and not with the clock, so work gets done on a slow machine too.
const COMMANDS_PER_BLOW: u64 = 2;
/// The longest that a process stays suspended, or the disk full.
const LONGEST_MS: u64 = 400;
/// How far the wall clock is put from the true time.
const CLOCK_STEPS: [&str; 7] = ["+0", "+2h", "-2h", "+8d", "-8d", "+365d", "-365d"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Client,
    Coordinator,
    Executor,
    Keeper,
    Holder,
    /// A keeper with no worker yet, which holds a queued task.
    Standby,
    Relay,
    /// `ssh` or `sshd`.
    Link,
}

/// What a round's faults came to.
#[derive(Debug, Default)]
pub(super) struct Damage {
    pub blows: BTreeMap<String, usize>,
    /// The workers that have lost a keeper or a holder.
    struck: HashSet<String>,
    /// Those that have lost more than one. Only these may have an unknown status.
    pub orphaned: HashSet<String>,
    /// Those whose session's leader was killed, which hangs a terminal up.
    pub hung_up: HashSet<String>,
}

impl Damage {
    fn note_kill(&mut self, victim: &Process) {
        let Some(worker) = victim.arguments.last() else { return };
        if !self.struck.insert(worker.clone()) {
            self.orphaned.insert(worker.clone());
        }
        if status_number(victim.pid, "NSsid:") == Some(victim.pid) {
            self.hung_up.insert(worker.clone());
        }
    }
}

#[derive(Debug)]
pub(super) struct Process {
    pub pid: Pid,
    pub arguments: Vec<String>,
}

/// Strikes until `is_over`, and then undoes all that can be undone.
pub(super) fn wreak(arena: &Arena, mut rng: Rng, is_over: impl Fn() -> bool) -> Result<Damage> {
    let (mut damage, mut due) = (Damage::default(), arena.commands());
    let (mut suspended, mut full_until) = (Vec::new(), None);
    loop {
        thread::sleep(Duration::from_millis(rng.u64(1..16)));
        let (now, is_over) = (Instant::now(), is_over());
        for (pid, _) in suspended.extract_if(.., |&mut (_, until)| is_over || until <= now) {
            signal(pid, Signal::CONT)?;
        }
        if full_until.take_if(|&mut until| is_over || until <= now).is_some() {
            arena.free_disk()?;
        }
        if is_over {
            arena.set_clock("+0")?;
            return Ok(damage);
        }
        if arena.commands() < due {
            continue;
        }
        let until = now + Duration::from_millis(rng.u64(..LONGEST_MS));
        let blow = if rng.u32(..24) == 0 && full_until.is_none() {
            arena.fill_disk(rng.u64(..4))?;
            full_until = Some(until);
            "filled the disk".to_owned()
        } else if rng.u32(..24) == 0 {
            arena.set_clock(CLOCK_STEPS[rng.usize(..CLOCK_STEPS.len())])?;
            "stepped the clock".to_owned()
        } else if let Some((role, victim)) = choose(&mut rng)? {
            if rng.bool() {
                signal(victim.pid, Signal::STOP)?;
                suspended.push((victim.pid, until));
                format!("suspended: {role:?}")
            } else {
                if matches!(role, Role::Keeper | Role::Holder | Role::Standby) {
                    damage.note_kill(&victim);
                }
                signal(victim.pid, Signal::KILL)?;
                format!("killed: {role:?}")
            }
        } else {
            continue;
        };
        *damage.blows.entry(blow.to_lowercase()).or_default() += 1;
        due += COMMANDS_PER_BLOW;
    }
}

/// A role first, so that the rare ones get their share. Keepers have the most to lose.
fn choose(rng: &mut Rng) -> Result<Option<(Role, Process)>> {
    use Role::*;
    let roles = [
        Client,
        Client,
        Coordinator,
        Executor,
        Keeper,
        Keeper,
        Keeper,
        Holder,
        Standby,
        Relay,
        Link,
    ];
    let role = roles[rng.usize(..roles.len())];
    let mut cast = others()?;
    cast.retain(|process| process.role() == Some(role));
    // The newest are the likeliest to be in the middle of something.
    cast.drain(..if rng.bool() { cast.len().saturating_sub(1) } else { 0 });
    Ok(rng.choice(cast).map(|victim| (role, victim)))
}

/// All that runs but this process and its init.
pub(super) fn others() -> Result<Vec<Process>> {
    let names = fs::read_dir("/proc")?.flatten().map(|entry| entry.file_name());
    let pids = names.filter_map(|name| Pid::from_raw(name.to_str()?.parse().ok()?));
    let others = pids.filter(|pid| pid.as_raw_pid() > 2);
    let processes = others.map(|pid| Process { pid, arguments: arguments_of(pid) });
    Ok(processes.filter(|process| !process.arguments.is_empty()).collect())
}

impl Process {
    fn role(&self) -> Option<Role> {
        let mut words = self.arguments.iter().map(String::as_str).filter(|&it| it != "--json");
        match (words.next()?.rsplit('/').next()?, words.next()) {
            ("exeunt-keeper", _) if is_holder(self.pid) => Some(Role::Holder),
            ("exeunt-keeper", _) if self.is_unborn_worker() => None,
            ("exeunt-keeper", _) if self.is_standby() => Some(Role::Standby),
            ("exeunt-keeper", _) => Some(Role::Keeper),
            ("exeunt", Some("dispatch" | "recover" | "resume" | "ledger")) => {
                Some(Role::Coordinator)
            }
            ("exeunt", Some("task")) => Some(Role::Executor),
            ("exeunt", Some("relay")) => Some(Role::Relay),
            ("exeunt", _) => Some(Role::Client),
            _ if self.arguments[0].starts_with("ssh") => Some(Role::Link),
            _ => None,
        }
    }

    fn is_standby(&self) -> bool {
        let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.pid));
        self.arguments.last().is_some_and(|id| id.starts_with("executor-"))
            && children.is_ok_and(|children| children.is_empty())
    }

    /// Until its exec, a worker has its keeper's arguments.
    fn is_unborn_worker(&self) -> bool {
        let is_keeper = |parent| arguments_of(parent) == self.arguments && !is_holder(parent);
        // Once it has a group of its own, its keeper may have been killed.
        status_number(self.pid, "PPid:").is_none_or(is_keeper)
            || status_number(self.pid, "NSpgid:") == Some(self.pid)
    }
}

/// The pid in that line of its status.
fn status_number(pid: Pid, name: &str) -> Option<Pid> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    Pid::from_raw(status.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok())?)
}

fn is_holder(pid: Pid) -> bool {
    fs::read(format!("/proc/{pid}/comm")).is_ok_and(|name| name == b"exeunt-holder\n")
}

/// None, once it has ended.
fn arguments_of(pid: Pid) -> Vec<String> {
    let line = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    String::from_utf8_lossy(&line).split_terminator('\0').map(str::to_owned).collect()
}

pub(super) fn signal(pid: Pid, signal: Signal) -> Result<()> {
    match kill_process(pid, signal) {
        Ok(()) | Err(Errno::SRCH) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
