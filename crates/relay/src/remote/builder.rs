//! The settings of a remote host.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::RemoteHost;
use super::link::Linker;
use crate::attendant::Nobody;
use crate::{Attendant, Transport};

/// Makes a [`RemoteHost`]. See [`RemoteHost::builder`].
#[derive(Clone)]
#[must_use]
pub struct Builder {
    pub(super) name: String,
    pub(super) transport: Transport,
    pub(super) attendant: Arc<dyn Attendant>,
    pub(super) patience: Duration,
    pub(super) connect_timeout: Option<Duration>,
    pub(super) reconnect_for: Duration,
}

impl Builder {
    /// How long a link may be silent, where nobody says otherwise.
    pub const DEFAULT_PATIENCE: Duration = Duration::from_secs(20);
    /// How long a lost link is tried again, where nobody says otherwise.
    pub const DEFAULT_RECONNECT_FOR: Duration = Duration::from_secs(24 * 60 * 60);

    pub(super) fn new(name: String, transport: Transport) -> Self {
        let (patience, reconnect_for) = (Self::DEFAULT_PATIENCE, Self::DEFAULT_RECONNECT_FOR);
        let attendant = Arc::new(Nobody);
        Self { name, transport, attendant, patience, connect_timeout: None, reconnect_for }
    }

    /// Who hears of lost links and lost input, and lends a terminal for prompts.
    pub fn attendant(self, attendant: Arc<dyn Attendant>) -> Self {
        Self { attendant, ..self }
    }

    /// How long a link may be silent: from 100 ms to an hour.
    ///
    /// Heartbeats come four times as often, and the pause between reconnects grows to half of it.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience: within_reason(patience), ..self }
    }

    /// How long a link may take to be made, within the same bounds. By default, the patience.
    ///
    /// The time that a person takes over a prompt does not count.
    pub fn connect_timeout(self, limit: Duration) -> Self {
        Self { connect_timeout: Some(within_reason(limit)), ..self }
    }

    /// How long waits, feeds and attachments try to mend a lost link before they fail.
    pub fn reconnect_for(self, limit: Duration) -> Self {
        Self { reconnect_for: limit, ..self }
    }

    /// The host. Nothing is connected until it is asked something.
    pub fn build(self) -> RemoteHost {
        RemoteHost { linker: Arc::new(Linker::new(self)), pin: Arc::default() }
    }
}

fn within_reason(limit: Duration) -> Duration {
    limit.clamp(Duration::from_millis(100), Duration::from_secs(60 * 60))
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("name", &self.name)
            .field("transport", &self.transport)
            .finish_non_exhaustive()
    }
}
