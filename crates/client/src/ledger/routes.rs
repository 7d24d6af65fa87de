//! The adapter from hosts to a ledger's coordinator.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use exeunt_detached::Failure;
use exeunt_exit_evidence::{ExitSource, Seal, Verdict, WorkerId};
use exeunt_host::{Change, Event, Host, HostError, Start};
use exeunt_kubernetes::Pool;
use exeunt_recovery::{
    Coordinator, Deferral, Dispatch, DispatchError, Dispatched, HostIdentity, HostName, Launch,
    Ledger, News, NewsFeed, Order, Route, Routes,
};
use futures_util::{StreamExt, TryStreamExt};

use crate::{Hosts, WorkerReport};

/// Any [`Hosts`] joined to any ledger. [`Client::dispatch`](crate::Client::dispatch) is made of this.
///
/// ```no_run
/// use std::sync::Arc;
/// use exeunt_client::host::{Host, Start};
/// use exeunt_client::recovery::{HostName, Ledger, Order};
/// use exeunt_client::relay::{RemoteHost, Transport};
/// use exeunt_client::{Dispatcher, Hosts};
///
/// # async fn build(local: Arc<dyn Host>, ledger: Arc<dyn Ledger>) -> Result<(), Box<dyn std::error::Error>> {
/// let remote = RemoteHost::builder("box", Transport::ssh("me@box.example")?).build();
/// let dispatcher = Dispatcher::new(ledger, Hosts::new(local).with_remote("box".parse()?, remote)?);
/// let order = Order::new(HostName::new("box"), "build".parse()?);
/// dispatcher.dispatch(order, Start::new("make")?).await?;
/// dispatcher.coordinator().sweep(|swept| println!("{:?}", swept.outcome)).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct Dispatcher {
    pub(super) coordinator: Coordinator,
    pub(super) hosts: Hosts,
}

impl Dispatcher {
    /// An order names its host as `hosts` does.
    pub fn new(ledger: Arc<dyn Ledger>, hosts: Hosts) -> Self {
        Self { coordinator: Coordinator::new(ledger, Arc::new(HostRoutes(hosts.clone()))), hosts }
    }

    /// For sweeping, watching, stopping and reading.
    pub fn coordinator(&self) -> &Coordinator {
        &self.coordinator
    }

    /// Commits the order, and then starts its worker.
    ///
    /// The worker gets the id that was committed, on the very host that was, and its receipt is pinned.
    /// A key belongs in the order, and not in `start`.
    pub async fn dispatch(&self, order: Order, start: Start) -> Result<Dispatched, DispatchError> {
        let start = |dispatch: &Dispatch| {
            let host =
                pinned_host(&self.hosts, &dispatch.host().name, Some(&dispatch.host().identity));
            let (id, start) = (dispatch.id().clone(), start.clone().pinned(true));
            async move {
                let host = host.ok_or(Failure::new(Deferral::NoRoute))?;
                match host.start(start.with_id(id.clone())).await {
                    Ok(started) if started.worker.id == id => Ok(Launch::Started),
                    Ok(other) => Err(Failure::new(HostError::KeyConflict(other.worker.id))),
                    Err(HostError::Fenced { .. }) => Ok(Launch::Fenced),
                    Err(error) => Err(Failure::new(error)),
                }
            }
        };
        self.coordinator.dispatch(order, start).await
    }
}

/// Whatever links are lost and made, this answers only as the host that is `sought`.
pub(crate) fn pinned_host(
    hosts: &Hosts,
    name: &HostName,
    sought: Option<&HostIdentity>,
) -> Option<Arc<dyn Host>> {
    let name = name.as_str().parse().ok()?;
    match sought {
        Some(identity) => hosts.pinned(&name, identity.as_str().parse().ok()?).ok(),
        None => hosts.get(Some(&name)).ok(),
    }
}

pub(super) struct HostRoutes(pub(super) Hosts);

impl Routes for HostRoutes {
    fn route(&self, name: &HostName, sought: Option<&HostIdentity>) -> Option<Arc<dyn Route>> {
        let pool = self.0.pool(name.as_str().parse().ok().as_ref()).cloned();
        Some(Arc::new(HostRoute { host: pinned_host(&self.0, name, sought)?, pool }))
    }

    fn others(&self, name: &HostName) -> Vec<HostName> {
        let all = self.0.names().map(|other| HostName::new(other.as_str()));
        all.filter(|other| other != name).collect()
    }
}

struct HostRoute {
    host: Arc<dyn Host>,
    /// Set if that host is a pool.
    pool: Option<Pool>,
}

#[async_trait]
impl ExitSource for HostRoute {
    type Error = Failure;

    async fn inspect(&self, id: &WorkerId) -> Result<Verdict, Failure> {
        self.host.inspect(id).await.map_err(Failure::new)
    }

    async fn seal(&self, id: &WorkerId) -> Result<Seal, Failure> {
        self.host.seal(id).await.map_err(|error| match error {
            HostError::Pending(why) => Failure::new(Deferral::Pending(why)),
            error => Failure::new(error),
        })
    }

    async fn consume(&self, id: &WorkerId) -> Result<bool, Failure> {
        self.host.consume(id).await.map_err(Failure::new)
    }
}

#[async_trait]
impl Route for HostRoute {
    async fn identity(&self) -> Result<HostIdentity, Failure> {
        match self.host.identity().await {
            Ok(found) | Err(HostError::HostChanged { found, .. }) => {
                Ok(HostIdentity::new(found.to_string()))
            }
            Err(error) => Err(Failure::new(error)),
        }
    }

    async fn stop(&self, id: &WorkerId, grace: Duration) -> Result<(), Failure> {
        let answer = self.host.stop(id, grace).await;
        if let Err(HostError::NotStarted(_)) = answer {
            return Ok(());
        }
        let worker = WorkerReport::new(None, answer.map_err(Failure::new)?);
        match &Vec::from_iter(worker.survivors_in_words())[..] {
            [] => Ok(()),
            left => Err(Failure::new(format!("still running: {}", left.join("; ")))),
        }
    }

    async fn discard(&self, id: &WorkerId) -> Result<(), Failure> {
        self.host.remove(id, false).await.map(drop).map_err(Failure::new)
    }

    fn concurrency(&self) -> usize {
        if self.pool.is_some() { Pool::BATCH } else { 16 }
    }

    /// A pool gives up by itself on a copy that makes no progress.
    fn consume_time(&self) -> Duration {
        if self.pool.is_some() { Duration::MAX } else { Duration::ZERO }
    }

    async fn news(&self) -> Result<NewsFeed, Failure> {
        let news = async |event: Event| {
            Ok(match event.entry {
                Some(entry) if matches!(entry.change, Change::Status(_)) => None,
                Some(entry) => Some(News::Of(entry.id.incarnation())),
                None => Some(News::Gap),
            })
        };
        let events = match &self.pool {
            Some(pool) => pool.lifecycle_events().await,
            None => self.host.events(None, true).await,
        };
        let events = events.map_err(Failure::new)?;
        Ok(events.map_err(Failure::new).try_filter_map(news).boxed())
    }
}
