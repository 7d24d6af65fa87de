//! The hosts in the settings: their links, and the verbs that manage them.

use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use exeunt_detached::SingleFlight;
use exeunt_exit_evidence::Name;
use exeunt_relay::{Attendant, Notice, Peer, Relay};
use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::Serialize;

use crate::client::home;
use crate::rpc::Server;
use crate::{Client, Error, HostSettings, Hosts, Result, settings};

/// Every host, with one set of links to those in the settings.
pub(crate) struct Links {
    pub hosts: Hosts,
    /// The hosts that the settings do not name.
    given: Hosts,
    /// For each host whose link may prompt only during a [login](Client::log_in), that login.
    logins: BTreeMap<Name, SingleFlight>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LinkMode {
    Reconnecting,
    /// A request fails as soon as its link is lost, for a caller that must hear of that.
    FailingFast,
    /// See [`Client::for_monitoring`].
    Monitoring,
}

/// Passes on to the attendant only while a login is in flight.
struct DuringLogin(Arc<dyn Attendant>, SingleFlight);

/// A host in the settings. From `host add` and `host ls`.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct HostReport {
    /// Its name.
    pub name: Name,
    /// How it is reached.
    #[serde(flatten)]
    pub settings: HostSettings,
    /// What answered a check.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub relay: Option<Peer>,
    /// Why nothing did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Error>,
}

/// From `host rm`.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct HostRemoved {
    name: Name,
    removed: bool,
}

impl Links {
    pub(crate) fn of(given: Hosts) -> Self {
        Self { hosts: given.clone(), given, logins: BTreeMap::new() }
    }
}

#[async_trait]
impl Attendant for DuringLogin {
    fn notice(&self, host: &str, notice: Notice) {
        if self.1.is_in_flight() {
            self.0.notice(host, notice);
        }
    }

    async fn lend_terminal(&self) -> Option<Box<dyn Send>> {
        if self.1.is_in_flight() { self.0.lend_terminal().await } else { None }
    }
}

impl Client {
    /// This client over links of its own, for a front that shows each host's state all the time.
    ///
    /// A request fails as soon as its link is lost, and the attendant is used only by [`log_in`](Self::log_in).
    pub fn for_monitoring(&self) -> Result<Self> {
        self.with_new_links(LinkMode::Monitoring)
    }

    pub(crate) fn with_new_links(&self, mode: LinkMode) -> Result<Self> {
        let reconnect_for = (mode != LinkMode::Reconnecting).then_some(Duration::ZERO);
        let mut links = Links::of(self.links.given.clone());
        for (name, host) in &self.settings().hosts {
            if host.kubernetes {
                let attendant =
                    self.shared.attendant.clone().filter(|_| mode != LinkMode::Monitoring);
                let pool = self.open_pool(name, host, reconnect_for, attendant)?;
                links.hosts = links.hosts.with_pool(name.clone(), pool)?;
                continue;
            }
            let mut link = host.link(name, reconnect_for)?;
            if let Some(mut attendant) = self.shared.attendant.clone() {
                if mode == LinkMode::Monitoring {
                    let login = links.logins.entry(name.clone()).or_default().clone();
                    attendant = Arc::new(DuringLogin(attendant, login));
                }
                link = link.attendant(attendant);
            }
            links.hosts = links.hosts.with_remote(name.clone(), link.build())?;
        }
        Ok(Self { links: links.into(), ..self.clone() })
    }

    /// Makes the link to a host now, if it needs one. That may prompt, and asks nothing of the host.
    pub async fn log_in(&self, on: Option<&Name>) -> Result<()> {
        self.hosts().get(on)?;
        let Some(remote) = on.and_then(|on| self.hosts().remote(on)) else { return Ok(()) };
        let _login_guard = on.and_then(|on| self.links.logins.get(on)?.try_launch());
        remote.peer().await.map(drop).map_err(|error| Error::of_host(on, error))
    }

    /// Puts a host in the user's settings, for clients that are opened later. This makes no link.
    pub async fn add_host(&self, name: Name, mut settings: HostSettings) -> Result<HostReport> {
        for path in [&mut settings.template, &mut settings.tarball].into_iter().flatten() {
            *path = std::path::absolute(&path)
                .map_err(|why| Error::usage(format!("cannot use {path:?}: {why}")))?;
        }
        settings::add_host(name.clone(), settings.clone()).await?;
        Ok(HostReport { name, settings, relay: None, cause: None })
    }

    /// Takes a host out of the user's settings. Its workers go on.
    pub async fn remove_host(&self, name: Name) -> Result<HostRemoved> {
        settings::remove_host(name.clone()).await?;
        Ok(HostRemoved { name, removed: true })
    }

    /// The hosts in the settings. With `check`, each is connected to, all in parallel.
    pub async fn list_hosts(&self, check: bool) -> Vec<HostReport> {
        let reports = self.settings().hosts.iter().map(|(name, settings)| async move {
            let (relay, cause) = match self.hosts().remote(name).filter(|_| check) {
                Some(remote) => match remote.peer().await {
                    Ok(peer) => (Some(peer), None),
                    Err(error) => (None, Some(Error::of_host(Some(name), error))),
                },
                None => match self.hosts().pool(Some(name)).filter(|_| check) {
                    Some(pool) => {
                        (None, pool.check().await.err().map(|it| Error::of_host(Some(name), it)))
                    }
                    None => (None, None),
                },
            };
            HostReport { name: name.clone(), settings: settings.clone(), relay, cause }
        });
        join_all(reports).await
    }

    /// The relay that serves this machine's workers and tasks to a client on another. After it has
    /// ended, call [`finish_calls`](Self::finish_calls).
    pub fn relay(&self) -> Result<Relay> {
        self.relay_in(home())
    }

    /// The same, where work starts in that directory and not in the home.
    pub fn relay_in(&self, dir: Option<PathBuf>) -> Result<Relay> {
        let dir = self.shared.relay_dir.get_or_init(|| dir);
        let mut relay = Relay::new(self.hosts().get(None)?).service(Server(self.clone()));
        if let Some(dir) = dir {
            relay = relay.home(dir);
        }
        if let Some(socket) = env::var_os("SSH_AUTH_SOCK").filter(|socket| !socket.is_empty()) {
            relay = relay.ssh_agent(socket);
        }
        Ok(relay)
    }

    /// Waits for what the relay's client had begun when it left, so that it finds the reply on its next link.
    pub async fn finish_calls(&self) -> Result<()> {
        self.shared.calls.join(Duration::MAX).await.map_err(Error::cannot("finish a call"))
    }
}
