//! The settings of a remote host.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use exeunt_host_api::HostError;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::RemoteHost;
use super::link::Connector;
use crate::attendant::Unattended;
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
    pub(super) before_reconnect: Option<Arc<Check>>,
}

type Check = dyn Fn() -> BoxFuture<'static, Result<(), HostError>> + Send + Sync;

impl Builder {
    /// The default for [`patience`](Self::patience).
    pub const DEFAULT_PATIENCE: Duration = Duration::from_secs(20);
    /// The default for [`reconnect_for`](Self::reconnect_for).
    pub const DEFAULT_RECONNECT_FOR: Duration = Duration::from_secs(24 * 60 * 60);

    pub(super) fn new(name: String, transport: Transport) -> Self {
        let (patience, reconnect_for) = (Self::DEFAULT_PATIENCE, Self::DEFAULT_RECONNECT_FOR);
        let attendant = Arc::new(Unattended);
        let (connect_timeout, before_reconnect) = (None, None);
        Self {
            name,
            transport,
            attendant,
            patience,
            connect_timeout,
            reconnect_for,
            before_reconnect,
        }
    }

    /// Who is told of lost links and lost input, and provides a terminal for prompts.
    pub fn attendant(self, attendant: Arc<dyn Attendant>) -> Self {
        Self { attendant, ..self }
    }

    /// How long a link may be silent: from 100 ms to an hour.
    ///
    /// Heartbeats come four times as often, and the pause between reconnects grows to half of it.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience: clamp_timeout(patience), ..self }
    }

    /// How long a link may take to be made, within the same bounds. By default, the patience.
    ///
    /// The time that a person takes over a prompt does not count.
    pub fn connect_timeout(self, limit: Duration) -> Self {
        Self { connect_timeout: Some(clamp_timeout(limit)), ..self }
    }

    /// How long waits, feeds and attachments try to reconnect before they fail.
    pub fn reconnect_for(self, limit: Duration) -> Self {
        Self { reconnect_for: limit, ..self }
    }

    /// Calls `check` before each attempt to reconnect. Its error ends the request, for a host that is
    /// known not to come back.
    pub fn before_reconnect<F>(self, check: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), HostError>> + Send + 'static,
    {
        Self { before_reconnect: Some(Arc::new(move || check().boxed())), ..self }
    }

    /// The host. Nothing is connected until it is asked something.
    pub fn build(self) -> RemoteHost {
        RemoteHost { connector: Arc::new(Connector::new(self)), pin: Arc::default() }
    }
}

fn clamp_timeout(limit: Duration) -> Duration {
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
