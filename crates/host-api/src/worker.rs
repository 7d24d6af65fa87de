//! What a host knows of one worker.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;

use exeunt_exit_evidence::{ProcessId, Reason, Record, Timestamp, Verdict, WorkerId};
use exeunt_pty_supervisor::SignalError;
use exeunt_screen::{Notification, ProgramStatus};
use serde::{Deserialize, Serialize};

use crate::start::Io;
use crate::{HostError, Start};

/// The most of a command line that a record keeps.
const MAX_RECORDED_COMMAND: usize = 2048;

/// A verdict, and the facts beside it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Worker {
    /// Which worker.
    pub id: WorkerId,
    /// Whether it runs, how it ended, or why that cannot be told.
    pub verdict: Verdict,
    /// What its record says, if it has a sound one.
    pub run: Option<Run>,
    /// What it left behind, or a stop could not end, and is not known to have gone since.
    pub survivors: Vec<Survivor>,
    /// Whether there may be more survivors than are listed.
    pub survivors_unlisted: bool,
    /// Why it is unverifiable, where its host can say more than the reason does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

impl Worker {
    /// A worker of which only the verdict is known.
    pub fn new(id: WorkerId, verdict: Verdict) -> Self {
        Self {
            id,
            verdict,
            run: None,
            survivors: Vec::new(),
            survivors_unlisted: false,
            detail: None,
        }
    }

    /// A worker of which nothing is known.
    pub fn unverifiable(id: WorkerId, reason: Reason) -> Self {
        Self::new(id, Verdict::Unverifiable(reason))
    }

    /// Whether the host has no record of it.
    pub fn is_unknown(&self) -> bool {
        matches!(self.verdict, Verdict::Unverifiable(Reason::NoRecord | Reason::NameReused))
    }

    /// How many bytes of output there were at its verdict, if that is on record.
    pub fn log_end(&self) -> Option<u64> {
        self.run.as_ref()?.notes.log_end
    }

    /// The error for a request that needed this worker's keeper, and found none.
    pub fn without_keeper(self) -> HostError {
        let Self { id, verdict, .. } = self;
        match verdict {
            Verdict::Exited(_) => HostError::Ended(id),
            Verdict::Live { orphaned: true } => HostError::Orphaned(id),
            Verdict::Live { orphaned: false } => {
                HostError::Unverifiable { id, reason: Reason::HostUnreachable }
            }
            Verdict::Unverifiable(reason) => HostError::Unverifiable { id, reason },
        }
    }
}

/// The recorded facts of one run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Run {
    /// The process that was started. It is 0 where only [the request](Self::requested) is known.
    pub pid: u32,
    /// Its keeper. One that is killed is replaced, and this then changes.
    pub keeper_pid: u32,
    /// When it started, by the host's clock.
    pub started_at: Timestamp,
    /// Whether its receipt is safe from eviction.
    pub pinned: bool,
    /// Whether somebody asked it to stop.
    pub stop_requested: bool,
    /// What the program last said of itself, or its [rules](crate::StatusRule) infer. It proves nothing.
    ///
    /// `working`, `blocked` and any inferred state are given only while the worker is live.
    pub status: Option<ProgramStatus>,
    /// Whether its machine is known to have been rebooted since it started.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub before_reboot: bool,
    /// What its keeper noted.
    pub notes: Notes,
}

impl Run {
    /// What the request alone says of a run, for a host that has no process for it yet.
    pub fn requested(start: &Start) -> Self {
        let mut notes = Notes::default();
        notes.add_request(start, start.cwd.as_ref().map_or(Path::new(""), Path::new));
        Self {
            pid: 0,
            keeper_pid: 0,
            started_at: Timestamp::now(),
            pinned: start.pinned,
            stop_requested: false,
            status: None,
            before_reboot: false,
            notes,
        }
    }

    /// For implementers of [`Host`](crate::Host).
    pub fn new(record: Record<Notes>, status: Option<ProgramStatus>) -> Self {
        Self {
            pid: record.process().pid,
            keeper_pid: record.observer().pid,
            started_at: record.started_at(),
            pinned: record.pinned(),
            stop_requested: record.stop_requested(),
            status,
            before_reboot: false,
            notes: record.detail,
        }
    }
}

/// What a keeper adds to its worker's record.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Notes {
    /// The program and its arguments, for people: made valid UTF-8, and cut with `…` after 2 KiB.
    pub command: Vec<String>,
    /// The working directory, made valid UTF-8.
    pub cwd: String,
    /// The caller's labels.
    pub labels: BTreeMap<String, String>,
    /// Whether it runs on a terminal rather than on pipes.
    pub pty: bool,
    /// Whether its keeper is a thread of the program that started it, so that it ends with that.
    pub in_process: bool,
    /// Whether the keeper stopped it because its time was up.
    pub timed_out: bool,
    /// Whether the client that fed its standard input went away before the end of that.
    pub input_cut: bool,
    /// Whether some output could not be written to the log.
    pub log_incomplete: bool,
    /// How many bytes of output there were at its verdict. Descendants may have added more since.
    pub log_end: Option<u64>,
    /// How many of those came on standard output, if that was [captured](crate::Start::capture_stdout).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stdout_len: Option<u64>,
    /// Whether descendants still held its output when the keeper stopped waiting for the end of that.
    pub output_open: bool,
    /// Whether the keeper stayed after the exit, for what may have been left running.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lingered: bool,
    /// Whether the keeper could not tell at the exit what was left running.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub scan_failed: bool,
    /// Its last notification or bell with nobody attached, unless somebody has attached since.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notification: Option<Notification>,
    /// Its first holder, which leads its keeper's session and inherits its processes from a keeper that dies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<ProcessId>,
    /// The directory of its cgroup, if it got a systemd scope of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cgroup: Option<String>,
    /// What it had used at its exit, if that was seen and the system tells.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// How many of its processes the kernel had killed for memory by its exit, if its cgroup counts that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oom_kills: Option<u64>,
}

impl Notes {
    /// Fills in the command, the directory, the labels and the choice of terminal.
    pub fn add_request(&mut self, start: &Start, cwd: &Path) {
        self.command = abridged(start.command());
        self.cwd = cwd.to_string_lossy().into_owned();
        self.labels = start.labels.clone();
        self.pty = matches!(start.io, Io::Pty(_));
    }
}

fn abridged<'a>(command: impl Iterator<Item = &'a OsStr>) -> Vec<String> {
    let (mut words, mut room) = (Vec::new(), MAX_RECORDED_COMMAND);
    for word in command.map(OsStr::to_string_lossy) {
        let Some(left) = room.checked_sub(word.len() + 1) else {
            words.push(format!("{}…", &word[..word.floor_char_boundary(room)]));
            break;
        };
        words.push(word.into_owned());
        room = left;
    }
    words
}

/// What a worker used, with those of its descendants that had ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(rename = "WorkerUsage"))]
#[non_exhaustive]
pub struct Usage {
    /// The time that all of them ran, in user mode and in the kernel, in milliseconds.
    pub cpu_ms: u64,
    /// The largest resident set that any one of them had, in bytes.
    pub peak_memory: u64,
}

impl Usage {
    /// For implementers of [`Host`](crate::Host).
    pub fn new(cpu_ms: u64, peak_memory: u64) -> Self {
        Self { cpu_ms, peak_memory }
    }
}

/// A process that outlived its worker, or a stop.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Survivor {
    /// The process.
    pub process: ProcessId,
    /// The signal that it refused, in the answer to a stop.
    pub error: Option<SignalError>,
}

impl Survivor {
    /// For implementers of [`Host`](crate::Host).
    pub fn new(process: ProcessId, error: Option<SignalError>) -> Self {
        Self { process, error }
    }
}
