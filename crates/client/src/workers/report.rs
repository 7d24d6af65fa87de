//! What is known of one worker, as words and as JSON. Fields of the JSON are only ever added.

use std::collections::BTreeMap;

use derive_more::Display;
use exeunt_exit_evidence::{Ending, Incarnation, Name, Reason, Receipt, Timestamp, Verdict};
use exeunt_host::{LocalHost, Run, Usage, Worker};
use exeunt_pty_supervisor::{Signal, SignalError};
use exeunt_screen::{Notification, ProgramStatus};
use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use crate::{Error, ErrorCode, LOCAL, Result, Target};

/// What is known of one worker. It displays as its id and its [state](Self::state).
#[derive(Debug, Clone, JsonSchema, Display)]
#[display("{target}: {}", self.state())]
#[schemars(with = "Json")]
#[non_exhaustive]
pub struct WorkerReport {
    /// Its id. That lacks an incarnation where a name stood for no run.
    pub target: Target,
    /// Whether it is live, how it ended, or why that cannot be told.
    pub verdict: Verdict,
    /// Its record, if its host has one.
    pub run: Option<Run>,
    /// What it has left running.
    pub survivors: Vec<exeunt_host::Survivor>,
    /// There may be more of those.
    pub survivors_unlisted: bool,
    cause: Option<Cause>,
}

/// Why a worker is unverifiable, in more words than its reason.
#[derive(Debug, Clone, Serialize, JsonSchema)]
struct Cause {
    code: ErrorCode,
    message: String,
}

impl WorkerReport {
    /// What the host called `on`, or the local one, has said.
    pub fn new(on: Option<&Name>, worker: Worker) -> Self {
        let Worker { id, verdict, run, survivors, survivors_unlisted, detail, .. } = worker;
        let cause = detail.map(|why| {
            let (code, message) = match verdict {
                Verdict::Unverifiable(Reason::Pending) => {
                    (ErrorCode::Pending, format!("{}: {why}", Reason::Pending))
                }
                Verdict::Unverifiable(Reason::HostGone) => (ErrorCode::HostGone, why),
                _ => (ErrorCode::HostUnreachable, why),
            };
            Cause { code, message }
        });
        Self {
            run,
            survivors,
            survivors_unlisted,
            cause,
            ..Self::bare(Target::of(on, &id), verdict)
        }
    }

    pub(crate) fn bare(target: Target, verdict: Verdict) -> Self {
        let survivors = Vec::new();
        Self { target, verdict, run: None, survivors, survivors_unlisted: false, cause: None }
    }

    /// Turns an error that amounts to a verdict into that verdict, and gives any other back.
    pub(crate) fn unverifiable(target: Target, error: Error) -> Result<Self> {
        let Some(reason) = error.reason() else { return Err(error) };
        let cause = Cause { code: error.code(), message: error.to_string() };
        let cause = Some(cause).filter(|it| !it.message.ends_with(&reason.to_string()));
        Ok(Self { cause, ..Self::bare(target, Verdict::Unverifiable(reason)) })
    }

    /// Whether it is known to run.
    pub fn is_live(&self) -> bool {
        matches!(self.verdict, Verdict::Live { .. })
    }

    /// How it ended, if it is known to have.
    pub fn exit(&self) -> Option<Exit> {
        self.verdict.ending().map(Exit::from)
    }

    /// Why it is unverifiable, where there is more to say than its reason.
    pub fn cause(&self) -> Option<&str> {
        self.cause.as_ref().map(|it| &*it.message)
    }

    /// What ended it from outside, in its cluster's words.
    pub fn ended_by(&self) -> Option<&str> {
        if let Verdict::Exited(receipt) = &self.verdict { receipt.cause() } else { None }
    }

    /// Whether all of its tree is known to be gone.
    pub fn left_nothing(&self) -> bool {
        self.exit().is_some() && self.survivors.is_empty() && !self.survivors_unlisted
    }

    /// Whether we started it ourselves, for a task or for `notify`.
    pub fn is_helper(&self) -> bool {
        self.has(|run| is_helper(&self.target.name, run))
    }

    /// Whether it has a record, and that holds of it.
    pub fn has(&self, fact: impl FnOnce(&Run) -> bool) -> bool {
        self.run.as_ref().is_some_and(fact)
    }

    /// Its verdict in words, with whatever qualifies that.
    pub fn state(&self) -> String {
        let verdict = match (&self.verdict, &self.cause) {
            (Verdict::Live { .. }, _) => "live".to_owned(),
            (Verdict::Exited(receipt), _) => Exit::from(receipt.exit().ending()).to_string(),
            (Verdict::Unverifiable(_), Some(cause)) => format!("unverifiable: {}", cause.message),
            (Verdict::Unverifiable(reason), None) => format!("unverifiable: {reason}"),
        };
        let left = format!("{} left running", self.survivors.len());
        let cause = self.ended_by();
        let remarks = [
            (cause.is_some(), cause.unwrap_or_default()),
            (self.verdict == Verdict::Live { orphaned: true }, "orphaned"),
            (self.has(|run| run.notes.oom_kills > Some(0)), "the kernel killed for memory"),
            (self.has(|run| run.notes.timed_out), "time was up"),
            (
                self.has(|run| run.stop_requested && !run.notes.timed_out) && cause.is_none(),
                "stop requested",
            ),
            (self.has(|run| run.notes.input_cut), "input cut"),
            (self.has(|run| run.notes.log_incomplete), "log incomplete"),
            (self.has(|run| run.notes.output_open), "output left open"),
            (!self.survivors.is_empty(), &left),
        ];
        let remarks = Vec::from_iter(remarks.iter().filter(|(holds, _)| *holds).map(|it| it.1));
        if remarks.is_empty() { verdict } else { format!("{verdict} ({})", remarks.join(", ")) }
    }

    /// Each process that it has left running, in words.
    pub fn survivors_in_words(&self) -> impl Iterator<Item = String> {
        let listed = self.survivors.iter().map(|left| match &left.error {
            Some(refusal) => format!("pid {}: {refusal}", left.process.pid),
            None => format!("pid {}", left.process.pid),
        });
        let unlisted =
            self.survivors_unlisted.then_some("perhaps others, which could not be listed");
        listed.chain(unlisted.map(str::to_owned))
    }
}

/// Whether we started the worker of that name and record ourselves, for a task or for `notify`.
pub fn is_helper(name: &Name, run: &Run) -> bool {
    let labels = &run.notes.labels;
    exeunt_executors::served_task(name, labels).is_some()
        || labels.contains_key(LocalHost::ALERT_LABEL)
}

#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
struct Json<'a> {
    id: Option<&'a Target>,
    host: &'a str,
    name: &'a Name,
    incarnation: Option<Incarnation>,
    pid: Option<u32>,
    keeper_pid: Option<u32>,
    verdict: VerdictKind,
    exit: Option<Exit>,
    reason: Option<Reason>,
    cause: Option<&'a Cause>,
    stop_requested: bool,
    survivors: Vec<Survivor<'a>>,
    survivors_unlisted: bool,
    orphaned: bool,
    timed_out: bool,
    input_cut: bool,
    log_incomplete: bool,
    log_end: Option<u64>,
    output_open: bool,
    pinned: bool,
    in_process: bool,
    pty: Option<bool>,
    command: Option<&'a [String]>,
    cwd: Option<&'a str>,
    labels: &'a BTreeMap<String, String>,
    started_at: Option<Timestamp>,
    ended_at: Option<Timestamp>,
    /// Whether `ended_at` is only when the exit was noticed. It may have come long before.
    end_noticed: bool,
    status: Option<&'a ProgramStatus>,
    /// Its last notification or bell with nobody attached, unless somebody has attached since.
    notification: Option<&'a Notification>,
    /// The directory of its cgroup, if it got a systemd scope of its own.
    cgroup: Option<&'a str>,
    /// What it had used at its exit.
    usage: Option<Usage>,
    /// How many of its processes the kernel had killed for memory by its exit. Null unless its cgroup counts that.
    oom_kills: Option<u64>,
    /// What ended it from outside, in its cluster's words: an eviction, or `OOMKilled`.
    ended_by: Option<&'a str>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Verdict")]
enum VerdictKind {
    Live,
    Exited,
    Unverifiable,
}

/// How a process ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema, Display)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Exit {
    #[display("exited with code {code}")]
    Code { code: u8 },
    #[display("killed by {name}")]
    Signal { signal: u8, name: String },
    #[display("exited, status unknown")]
    StatusUnknown,
}

impl From<Ending> for Exit {
    fn from(ending: Ending) -> Self {
        match ending {
            Ending::Code(code) => Self::Code { code },
            Ending::Signal(signal) => {
                Self::Signal { signal: signal.get(), name: Signal::name_of(signal.get().into()) }
            }
            Ending::StatusUnknown => Self::StatusUnknown,
        }
    }
}

#[derive(Serialize, JsonSchema)]
struct Survivor<'a> {
    pid: u32,
    start: u64,
    error: Option<Refusal<'a>>,
}

#[derive(Serialize, JsonSchema)]
struct Refusal<'a> {
    message: String,
    #[serde(flatten)]
    facts: &'a SignalError,
}

impl Serialize for WorkerReport {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        static NO_LABELS: BTreeMap<String, String> = BTreeMap::new();
        let (target, run) = (&self.target, self.run.as_ref());
        let notes = run.map(|run| &run.notes);
        let (verdict, receipt, reason) = match &self.verdict {
            Verdict::Live { .. } => (VerdictKind::Live, None, None),
            Verdict::Exited(receipt) => (VerdictKind::Exited, Some(receipt), None),
            Verdict::Unverifiable(reason) => (VerdictKind::Unverifiable, None, Some(*reason)),
        };
        let survivors = self.survivors.iter().map(|left| Survivor {
            pid: left.process.pid,
            start: left.process.start,
            error: left.error.as_ref().map(|facts| Refusal { message: facts.to_string(), facts }),
        });
        let json = Json {
            id: target.incarnation.map(|_| target),
            host: target.on.as_ref().map_or(LOCAL, Name::as_str),
            name: &target.name,
            incarnation: target.incarnation,
            pid: run.map(|run| run.pid).filter(|&pid| pid != 0),
            keeper_pid: run.map(|run| run.keeper_pid).filter(|&pid| pid != 0),
            verdict,
            exit: self.exit(),
            ended_by: self.ended_by(),
            reason,
            cause: self.cause.as_ref(),
            stop_requested: run.is_some_and(|run| run.stop_requested)
                || receipt.is_some_and(|receipt| receipt.stop_requested()),
            survivors: survivors.collect(),
            survivors_unlisted: self.survivors_unlisted,
            orphaned: self.verdict == Verdict::Live { orphaned: true },
            timed_out: notes.is_some_and(|notes| notes.timed_out),
            input_cut: notes.is_some_and(|notes| notes.input_cut),
            log_incomplete: notes.is_some_and(|notes| notes.log_incomplete),
            log_end: notes.and_then(|notes| notes.log_end),
            output_open: notes.is_some_and(|notes| notes.output_open),
            pinned: run.is_some_and(|run| run.pinned),
            in_process: notes.is_some_and(|notes| notes.in_process),
            pty: notes.map(|notes| notes.pty),
            command: notes.map(|notes| &*notes.command),
            cwd: notes.map(|notes| &*notes.cwd),
            labels: notes.map_or(&NO_LABELS, |notes| &notes.labels),
            started_at: run.filter(|_| reason != Some(Reason::Pending)).map(|run| run.started_at),
            ended_at: receipt.map(|receipt| receipt.seen_at()),
            end_noticed: receipt.is_some_and(Receipt::was_noticed),
            status: run.and_then(|run| run.status.as_ref()),
            notification: notes.and_then(|notes| notes.notification.as_ref()),
            cgroup: notes.and_then(|notes| notes.cgroup.as_deref()),
            usage: notes.and_then(|notes| notes.usage),
            oom_kills: notes.and_then(|notes| notes.oom_kills),
        };
        json.serialize(to)
    }
}
