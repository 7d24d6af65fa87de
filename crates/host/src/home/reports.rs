//! What a program has said of itself, as far as a wait can need it.

use exeunt_exit_evidence::{StorageError, WorkerId};
use exeunt_screen::{ProgramStatus, State};
use serde::{Deserialize, Serialize};

use super::Home;
use crate::stored;

const FILE: &str = "status.json";

/// The newest report of each state, oldest first. A state that passed quickly can still be awaited.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Reports(Vec<Report>);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Report {
    /// The end of the read that held it.
    pub offset: u64,
    pub status: ProgramStatus,
}

impl Reports {
    /// Says whether the report differs from the one before it.
    pub(crate) fn note(&mut self, offset: u64, status: &ProgramStatus) -> bool {
        let is_news =
            self.0.last().map_or(status.state != State::Clear, |last| last.status != *status);
        self.0.retain(|earlier| earlier.status.state != status.state);
        self.0.push(Report { offset, status: status.clone() });
        is_news
    }

    /// The report that holds, for a process that is or is not known to run.
    pub(crate) fn current(&self, is_live: bool) -> Option<&ProgramStatus> {
        let holds = |state: State| state != State::Clear && (is_live || !state.ends_with_process());
        self.0.last().map(|last| &last.status).filter(|status| holds(status.state))
    }

    /// The offset of the newest report.
    pub(crate) fn end(&self) -> u64 {
        self.0.last().map_or(0, |last| last.offset)
    }

    /// The newest report of one of `states` that came past `offset`, or else may be the standing one.
    pub(crate) fn find(&self, states: &[State], offset: u64, or_standing: bool) -> Option<&Report> {
        let newest_first = self.0.iter().rev().enumerate();
        let counted =
            newest_first.filter(|&(age, it)| it.offset > offset || or_standing && age == 0);
        counted.map(|(_, report)| report).find(|report| states.contains(&report.status.state))
    }
}

impl Home {
    pub(crate) fn reports(&self, id: &WorkerId) -> Result<Reports, StorageError> {
        Ok(stored::read(&self.worker_dir(id).join(FILE))?.unwrap_or_default())
    }

    pub(crate) fn save_reports(
        &self,
        id: &WorkerId,
        reports: &Reports,
    ) -> Result<(), StorageError> {
        stored::write(&self.worker_dir(id).join(FILE), reports)
    }
}
