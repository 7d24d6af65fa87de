//! Running a program of the user's for an event that they should hear of.

use std::ffi::OsStr;
use std::sync::Arc;

use exeunt_exit_evidence::WorkerId;

use super::{LocalHost, run_blocking, start};
use crate::backend::OsText;
use crate::{Change, Entry, HostError, Start};

impl LocalHost {
    /// The variable in which an [alert's](Self::with_alert) command gets its [`Entry`], as JSON.
    pub const ALERT_VARIABLE: &str = "EXEUNT_ALERT";
    /// The label of the workers that run an alert's command.
    pub const ALERT_LABEL: &str = "exeunt.alert";

    /// The same host, whose new workers have `command` run each time that they become blocked.
    ///
    /// Their keepers start it, as a worker that leaves no receipt. So it needs no client, and delays nothing.
    #[must_use]
    pub fn with_alert(self, command: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        Self { alert: Arc::from_iter(command.into_iter().map(OsText::new)), ..self }
    }

    /// Adds what has happened to a task to the host's events. With `alert`, the
    /// [alert's](Self::with_alert) command is started for it.
    pub async fn announce(
        &self,
        task: WorkerId,
        event: serde_json::Value,
        alert: bool,
    ) -> Result<(), HostError> {
        let entry = Entry::now(task, Change::Task(event));
        let (home, Entry { id, change, .. }) = (self.home.clone(), entry.clone());
        let publish = move || {
            home.publish(&id, change);
            Ok::<_, HostError>(())
        };
        run_blocking(publish).await?;
        if alert { self.alert(&entry).await } else { Ok(()) }
    }

    pub(crate) async fn alert(&self, entry: &Entry) -> Result<(), HostError> {
        let [program, args @ ..] = &*self.alert else { return Ok(()) };
        let json = serde_json::to_string(entry).map_err(HostError::cannot("encode an event"))?;
        let command = Start::new(program)?.args(args).pipes().remove_at_exit(true);
        let command = command
            .env(Self::ALERT_VARIABLE, json)
            .env("EXEUNT_HOME", self.home.path())
            .label(Self::ALERT_LABEL, entry.id.name().as_str());
        start::unattended(self, command, None).await
    }
}
