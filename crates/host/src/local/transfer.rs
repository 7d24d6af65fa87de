//! Keeping the logs of workers whose own host is about to go.

use std::io::{BufRead, Write};

use exeunt_exit_evidence::WorkerId;

use super::{LocalHost, run_blocking};
use crate::HostError;

impl LocalHost {
    /// Writes an ended worker's log, with its last screen and its request, for [`import_log`](Self::import_log).
    pub async fn export_log(
        &self,
        id: &WorkerId,
        to: impl Write + Send + 'static,
    ) -> Result<(), HostError> {
        self.on_disk(id, |home, id| home.export_log(id, to)).await
    }

    /// Stores another host's log durably, as one that has outlasted its record. It counts against
    /// [`Limits::ended_logs`](crate::Limits::ended_logs). A log that is here already stays as it is.
    pub async fn import_log(
        &self,
        id: &WorkerId,
        from: impl BufRead + Send + 'static,
    ) -> Result<(), HostError> {
        self.on_disk(id, |home, id| home.import_log(id, from)).await
    }

    /// The same for a log that was lost, which then reads as one gap. `end` is its length, if that is known.
    pub async fn import_lost_log(&self, id: &WorkerId, end: Option<u64>) -> Result<(), HostError> {
        self.on_disk(id, move |home, id| home.import_lost_log(id, end)).await
    }

    /// Whether that worker's log is here.
    pub async fn has_log(&self, id: &WorkerId) -> Result<bool, HostError> {
        self.on_disk(id, |home, id| Ok::<_, HostError>(home.has_log(id))).await
    }

    /// The workers whose logs are here, in no order.
    pub async fn logged(&self) -> Result<Vec<WorkerId>, HostError> {
        let home = self.home.clone();
        run_blocking(move || home.logged()).await
    }
}
