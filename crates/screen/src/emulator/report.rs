//! The terminal's side of OSC 7501.

use termstate_core::{Id, Message, Report, parse_body};

use super::Effects;
use crate::{ProgramStatus, State};

/// The answer to the probe.
pub(super) const SUPPORTED: &str = "7501;?";

/// The report that holds. Reports with an `id` are about a part of the program's work, and are left
/// to viewers. But a blocked part stands for a program that has not reported on the whole, as Codex
/// has not while it asks for trust.
#[derive(Debug, Clone, Default)]
pub(super) struct Status {
    current: Option<ProgramStatus>,
    /// The id of the blocked part, if `current` is about one.
    part: Option<String>,
}

impl Status {
    pub(super) fn current(&self) -> Option<&ProgramStatus> {
        self.current.as_ref()
    }

    /// The protocol has a terminal ignore a report that breaks its rules.
    pub(super) fn apply(&mut self, body: &str, effects: &mut Effects) {
        match parse_body(body.as_bytes()) {
            Ok(Message::Report(report)) if report.id.is_none() => self.set(&report, effects),
            Ok(Message::Report(report)) if report.state == termstate_core::State::Blocked => {
                if self.current.is_none() || self.part.is_some() {
                    self.set(&report, effects);
                }
            }
            Ok(Message::Report(report)) if report.id == self.part() => self.clear(effects),
            Ok(Message::Clear { id: None }) => self.clear(effects),
            Ok(Message::Clear { id: Some(id) })
                if self.part().is_some_and(|it| id.contains(&it)) =>
            {
                self.clear(effects);
            }
            Ok(_) | Err(_) => {}
        }
    }

    fn part(&self) -> Option<Id<'_>> {
        Id::new(self.part.as_deref()?).ok()
    }

    fn set(&mut self, report: &Report<'_>, effects: &mut Effects) {
        let status = convert(report);
        effects.reports.push(status.clone());
        (self.current, self.part) = (Some(status), report.id.map(|id| id.as_str().to_owned()));
    }

    /// A shell's prompt shows that whatever was working or blocked has gone.
    pub(super) fn prompt_began(&mut self, effects: &mut Effects) {
        if self.current().is_some_and(|now| now.state.ends_with_process()) {
            self.clear(effects);
        }
    }

    pub(super) fn clear(&mut self, effects: &mut Effects) {
        self.part = None;
        if self.current.take().is_some() {
            effects.reports.push(State::Clear.into());
        }
    }
}

fn convert(report: &Report<'_>) -> ProgramStatus {
    ProgramStatus {
        state: match report.state {
            termstate_core::State::Idle => State::Idle,
            termstate_core::State::Working => State::Working,
            termstate_core::State::Blocked => State::Blocked,
            termstate_core::State::Done => State::Done,
            termstate_core::State::Error => State::Error,
        },
        message: report.msg.map(|text| text.to_string()),
        title: report.title.map(|text| text.to_string()),
        app: report.app.map(|app| app.as_str().to_owned()),
        kind: report.kind.map(|kind| kind.as_str().to_owned()),
        progress: report.progress,
        inferred: false,
    }
}
