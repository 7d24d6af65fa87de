//! The stored status reports of a worker, which waits read.

use exeunt_exit_evidence::{StorageError, WorkerId};
use exeunt_screen::{ProgramStatus, State};
use serde::{Deserialize, Serialize};

use super::Home;
use crate::stored;

const FILE: &str = "status.json";
/// How many ends of turns are kept, for a waiter who looks only after later turns.
const MAX_TURN_ENDS: usize = 16;

/// The newest report of each state and the newest ends of turns, oldest first. A state that passed
/// quickly can still be awaited.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Reports(Vec<Report>);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Report {
    /// The end of the read that held it.
    pub offset: u64,
    pub status: ProgramStatus,
    /// With it the program blocked, or came to rest from its work.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    ends_turn: bool,
}

impl Reports {
    /// Whether the report differs from the newest one.
    pub(crate) fn would_change(&self, status: &ProgramStatus) -> bool {
        self.0.last().map_or(status.state != State::Clear, |last| last.status != *status)
    }

    pub(crate) fn note(&mut self, offset: u64, status: &ProgramStatus, ends_turn: bool) {
        let mut ends = self.0.iter_mut().rev().filter(|earlier| earlier.ends_turn);
        if ends_turn && let Some(oldest) = ends.nth(MAX_TURN_ENDS - 1) {
            oldest.ends_turn = false;
        }
        self.0.push(Report { offset, status: status.clone(), ends_turn });
        let mut later = Vec::new();
        for at in (0..self.0.len()).rev() {
            let state = self.0[at].status.state;
            if later.contains(&state) && !self.0[at].ends_turn {
                self.0.remove(at);
            }
            later.push(state);
        }
    }

    /// The first end of a turn past `offset`.
    pub(crate) fn turn_end(&self, offset: u64) -> Option<&Report> {
        self.0.iter().find(|report| report.ends_turn && report.offset > offset)
    }

    /// The report that holds, for a process that is or is not known to run.
    pub(crate) fn current(&self, is_live: bool) -> Option<&ProgramStatus> {
        let status = &self.0.last()?.status;
        let needs_process = status.inferred || status.state.ends_with_process();
        (status.state != State::Clear && (is_live || !needs_process)).then_some(status)
    }

    /// The newest that the program made itself.
    pub(crate) fn newest_own(&self) -> Option<&ProgramStatus> {
        self.0.iter().map(|report| &report.status).rfind(|status| !status.inferred)
    }

    /// The offset of the newest report.
    pub(crate) fn end(&self) -> u64 {
        self.0.last().map_or(0, |last| last.offset)
    }

    /// The newest report of one of `states` past `offset`. With `or_standing`, the current report
    /// counts at any offset.
    pub(crate) fn find(&self, states: &[State], offset: u64, or_standing: bool) -> Option<&Report> {
        let newest_first = self.0.iter().rev().enumerate();
        let counted =
            newest_first.filter(|&(age, it)| it.offset > offset || or_standing && age == 0);
        counted.map(|(_, report)| report).find(|report| states.contains(&report.status.state))
    }
}

impl Home {
    pub(crate) fn reports(&self, id: &WorkerId) -> Result<Reports, StorageError> {
        Ok(stored::read(&self.worker_dir(id), FILE)?.unwrap_or_default())
    }

    pub(crate) fn save_reports(
        &self,
        id: &WorkerId,
        reports: &Reports,
    ) -> Result<(), StorageError> {
        stored::write(&self.worker_dir(id), FILE, reports)
    }
}
