//! The terminal's side of OSC 7501.

use termstate_core::{Message, Report, parse_body};

use super::Effects;
use crate::{ProgramStatus, State};

/// The answer to the probe.
pub(super) const SUPPORTED: &str = "7501;?";

/// The report that holds. Reports with an `id` are about a part of the program's work, say nothing
/// of the whole, and are left to viewers.
#[derive(Debug, Default)]
pub(super) struct Status(Option<ProgramStatus>);

impl Status {
    pub(super) fn current(&self) -> Option<&ProgramStatus> {
        self.0.as_ref()
    }

    /// The protocol has a terminal ignore a report that breaks its rules.
    pub(super) fn apply(&mut self, body: &str, effects: &mut Effects) {
        match parse_body(body.as_bytes()) {
            Ok(Message::Report(report)) if report.id.is_none() => {
                let status = convert(&report);
                effects.reports.push(status.clone());
                self.0 = Some(status);
            }
            Ok(Message::Clear { id: None }) => self.clear(effects),
            Ok(_) | Err(_) => {}
        }
    }

    /// A shell's prompt shows that whatever was working or blocked has gone.
    pub(super) fn prompt_began(&mut self, effects: &mut Effects) {
        if self.current().is_some_and(|now| now.state.ends_with_process()) {
            self.clear(effects);
        }
    }

    pub(super) fn clear(&mut self, effects: &mut Effects) {
        if self.0.take().is_some() {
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
    }
}
