//! A worker in JSON. Scripts are written against this, so fields are only ever added.

use std::collections::BTreeMap;

use exeunt_exit_evidence::{Ending, Incarnation, Name, Reason, Receipt, Timestamp, Verdict};
use exeunt_pty_supervisor::{Signal, SignalError};
use exeunt_screen::ProgramStatus;
use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use super::{Cause, Report};
use crate::hosts::LOCAL;

#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
pub(super) struct Worker<'a> {
    id: Option<String>,
    host: &'a str,
    name: &'a Name,
    incarnation: Option<Incarnation>,
    pid: Option<u32>,
    keeper_pid: Option<u32>,
    verdict: Kind,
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
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Verdict")]
enum Kind {
    Live,
    Exited,
    Unverifiable,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Exit {
    Code { code: u8 },
    Signal { signal: u8, name: String },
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

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        static NO_LABELS: BTreeMap<String, String> = BTreeMap::new();
        let (target, run) = (&self.target, self.run.as_ref());
        let notes = run.map(|run| &run.notes);
        let (verdict, receipt, reason) = match &self.verdict {
            Verdict::Live { .. } => (Kind::Live, None, None),
            Verdict::Exited(receipt) => (Kind::Exited, Some(receipt), None),
            Verdict::Unverifiable(reason) => (Kind::Unverifiable, None, Some(*reason)),
        };
        let survivors = self.survivors.iter().map(|left| Survivor {
            pid: left.process.pid,
            start: left.process.start,
            error: left.error.as_ref().map(|facts| Refusal { message: facts.to_string(), facts }),
        });
        let worker = Worker {
            id: target.incarnation.map(|_| target.to_string()),
            host: target.on.as_ref().map_or(LOCAL, Name::as_str),
            name: &target.name,
            incarnation: target.incarnation,
            pid: run.map(|run| run.pid),
            keeper_pid: run.map(|run| run.keeper_pid),
            verdict,
            exit: self.verdict.ending().map(Exit::from),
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
            started_at: run.map(|run| run.started_at),
            ended_at: receipt.map(|receipt| receipt.seen_at()),
            end_noticed: receipt.is_some_and(Receipt::was_noticed),
            status: run.and_then(|run| run.status.as_ref()),
        };
        worker.serialize(to)
    }
}
