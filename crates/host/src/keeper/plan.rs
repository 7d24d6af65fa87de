//! What of a launch request holds for the worker's whole life, and so is left for a successor.

use std::path::{Path, PathBuf};
use std::time::Duration;

use exeunt_exit_evidence::{PrivateDir, ProcessId, StorageError, WorkerId};
use exeunt_screen::{Appearance, Size};
use serde::{Deserialize, Serialize};

use super::{Handover, ssh_agent};
use crate::backend::{Io, OsText};
use crate::holder::{Field, Shared, Slot};
use crate::home::Home;
use crate::log::{Intake, Staging, Writer};
use crate::protocol::Launch;
use crate::{Limits, StatusRule};

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Plan {
    pub id: WorkerId,
    pub leader: ProcessId,
    /// The first holder, if it is the keeper's parent.
    pub holder: Option<ProcessId>,
    /// The path by which clients know the state directory.
    pub home: OsText,
    pub limits: Limits,
    /// The command to start whenever the worker needs the user, unless it is empty.
    pub alert: Vec<OsText>,
    /// The terminal's first size. Absent on pipes.
    pub size: Option<Size>,
    /// Whether the worker is in the keeper's session.
    pub is_job: bool,
    pub appearance: Appearance,
    pub status_rules: Vec<StatusRule>,
    pub ssh_agent: Option<OsText>,
    pub log_limit: u64,
    pub capture_stdout: Option<u64>,
    pub max_time: Option<Duration>,
    pub grace: Duration,
    pub kill_rest: bool,
    pub remove_at_exit: bool,
    /// Whether the client that started it feeds its piped input.
    pub starter_writes: bool,
}

impl Plan {
    pub(super) fn new(
        request: &Launch,
        leader: ProcessId,
        holder: Option<ProcessId>,
        is_job: bool,
        ssh_agent: Option<PathBuf>,
    ) -> Self {
        let (start, size) = (&request.start, terminal_of(&request.start.io));
        Self {
            id: start.id.clone(),
            leader,
            holder,
            home: request.home.clone(),
            limits: request.limits,
            alert: request.alert.clone(),
            size,
            is_job,
            appearance: start.appearance,
            status_rules: start.status_rules.clone(),
            ssh_agent: ssh_agent.map(OsText::new),
            log_limit: start.log_limit,
            capture_stdout: start.capture_stdout,
            max_time: start.max_time,
            grace: start.grace,
            kill_rest: start.kill_rest,
            remove_at_exit: start.remove_at_exit,
            starter_writes: size.is_none()
                && start.view.as_ref().is_some_and(|view| !view.read_only),
        }
    }

    /// Makes the worker's directory. That comes only after the claim, so that a refused start cannot overwrite an
    /// earlier one's files.
    pub(super) fn create_files(&self, home: &Home) -> Result<Writer, StorageError> {
        let dir = PrivateDir::open(home.worker_dir(&self.id))?;
        if let Some(agent) = &self.ssh_agent {
            ssh_agent::point_link_at(Path::new(agent), home, self.id.incarnation())?;
        }
        Writer::create(dir.path(), self.log_limit, self.size)
    }

    pub(super) fn intake(
        &self,
        writer: Writer,
        handover: &Handover,
        shared: &Shared,
    ) -> Result<Intake, StorageError> {
        let ends = handover
            .copy(Slot::StagingReader)
            .and_then(|reader| Ok(reader.zip(handover.copy(Slot::StagingWriter)?)));
        let ends = ends.map_err(StorageError::of("write in", writer.path()))?;
        let staging = ends.map(|(reader, writer)| Staging::new(reader, writer, shared.clone()));
        let capture = self.capture_stdout.filter(|_| shared.get(Field::Recorded) == 0);
        Intake::new(writer, staging, capture, shared.clone())
    }
}

pub(super) fn terminal_of(io: &Io) -> Option<Size> {
    match io {
        Io::Pty(size) => Some(*size),
        Io::Pipes(_) => None,
    }
}
