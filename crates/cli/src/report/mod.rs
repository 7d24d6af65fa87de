//! A worker, as the command shows it.

mod json;
pub(crate) mod table;
mod words;

use exeunt_exit_evidence::{Ending, Name, Verdict};
use exeunt_host::{Run, Survivor, Worker};

pub(crate) use json::Exit;
pub(crate) use words::{age, brief, ending_in_words};

use crate::fault::Fault;
use crate::out::Out;
use crate::status::Status;
use crate::target::{FullId, Target};

/// From `run`, `status`, `ls`, `stop` and `attach`.
#[derive(Debug, Clone, schemars::JsonSchema)]
#[schemars(with = "json::Worker")]
pub(crate) struct Report {
    /// It has no incarnation where a name stood for none.
    pub target: Target,
    pub verdict: Verdict,
    pub run: Option<Run>,
    survivors: Vec<Survivor>,
    survivors_unlisted: bool,
    cause: Option<Cause>,
}

/// What stood between us and a worker's host.
#[derive(Debug, Clone, serde::Serialize, schemars::JsonSchema)]
struct Cause {
    code: &'static str,
    message: String,
}

impl Report {
    pub(crate) fn new(on: Option<&Name>, worker: Worker) -> Self {
        let Worker { id, verdict, run, survivors, survivors_unlisted, .. } = worker;
        Self {
            target: FullId { on, id: &id }.into(),
            verdict,
            run,
            survivors,
            survivors_unlisted,
            cause: None,
        }
    }

    /// Turns a fault that amounts to a verdict into that verdict, and gives any other back.
    pub(crate) fn unverifiable(target: Target, fault: Fault) -> Result<Self, Fault> {
        let Some(reason) = fault.reason() else { return Err(fault) };
        let cause = Cause { code: fault.code(), message: fault.message().to_owned() };
        let cause = Some(cause).filter(|it| !it.message.ends_with(&reason.to_string()));
        let verdict = Verdict::Unverifiable(reason);
        Ok(Self {
            target,
            verdict,
            run: None,
            survivors: Vec::new(),
            survivors_unlisted: false,
            cause,
        })
    }

    pub(crate) fn has_exited(&self) -> bool {
        self.verdict.ending().is_some()
    }

    /// Whether all of its tree is known to be gone.
    pub(crate) fn left_nothing(&self) -> bool {
        self.has_exited() && self.survivors.is_empty() && !self.survivors_unlisted
    }

    pub(crate) fn print(&self, out: &Out) -> Result<(), Fault> {
        out.say(self, || self.line())
    }

    /// The status to exit with on its behalf. Where that is not the worker's own, stderr says so.
    pub(crate) fn pass_on(&self, out: &Out) -> Status {
        if let None | Some(Ending::StatusUnknown) = self.verdict.ending() {
            out.note(self.sentence());
        }
        Status::of(self.verdict.ending())
    }
}
