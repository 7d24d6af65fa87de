//! Our hosts, as a coordinator reaches them.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use exeunt_detached::Failure;
use exeunt_exit_evidence::{ExitSource, Seal, Verdict, WorkerId};
use exeunt_host::{Change, Event, Host, HostError};
use exeunt_recovery::{HostIdentity, HostName, News, NewsFeed, Route};
use futures_util::{StreamExt, TryStreamExt};

use crate::app::App;
use crate::hosts::Hosts;
use crate::report::Report;

pub(super) struct Routes(pub Hosts);

impl Routes {
    pub(super) fn of(app: &App) -> Self {
        Self(app.hosts.clone())
    }

    /// A watch must hear that a link is lost, to defer what is behind it. It reconnects by itself.
    pub(super) fn unmended(app: &App) -> Self {
        let remotes = app.settings.hosts.iter().map(|(name, remote)| {
            let link = remote.builder(name).reconnect_for(Duration::ZERO);
            (name.clone(), link.attendant(app.hosts.desk.clone()).build())
        });
        Self(app.hosts.with_remotes(remotes.collect()))
    }

    /// Whatever links are lost and made, it answers only as the host that is `sought`.
    pub(super) fn host(
        &self,
        name: &HostName,
        sought: Option<&HostIdentity>,
    ) -> Option<Arc<dyn Host>> {
        let route = self.0.find(Some(&name.as_str().parse().ok()?))?;
        match sought {
            Some(identity) => Some(route.pinned(identity.as_str().parse().ok()?)),
            None => Some(route.host),
        }
    }
}

impl exeunt_recovery::Routes for Routes {
    fn route(&self, name: &HostName, sought: Option<&HostIdentity>) -> Option<Arc<dyn Route>> {
        Some(Arc::new(Way(self.host(name, sought)?)))
    }

    fn others(&self, name: &HostName) -> Vec<HostName> {
        self.0.names().map(HostName::new).filter(|other| other != name).collect()
    }
}

struct Way(Arc<dyn Host>);

#[async_trait]
impl ExitSource for Way {
    type Error = Failure;

    async fn inspect(&self, id: &WorkerId) -> Result<Verdict, Failure> {
        self.0.inspect(id).await.map_err(Failure::new)
    }

    async fn seal(&self, id: &WorkerId) -> Result<Seal, Failure> {
        self.0.seal(id).await.map_err(Failure::new)
    }

    async fn consume(&self, id: &WorkerId) -> Result<bool, Failure> {
        self.0.consume(id).await.map_err(Failure::new)
    }
}

#[async_trait]
impl Route for Way {
    async fn identity(&self) -> Result<HostIdentity, Failure> {
        match self.0.identity().await {
            Ok(found) | Err(HostError::HostChanged { found, .. }) => {
                Ok(HostIdentity::new(found.to_string()))
            }
            Err(error) => Err(Failure::new(error)),
        }
    }

    async fn stop(&self, id: &WorkerId, grace: Duration) -> Result<(), Failure> {
        let report = Report::new(None, self.0.stop(id, grace).await.map_err(Failure::new)?);
        match &Vec::from_iter(report.survivors_in_words())[..] {
            [] => Ok(()),
            left => Err(Failure::new(format!("still running: {}", left.join("; ")))),
        }
    }

    async fn discard(&self, id: &WorkerId) -> Result<(), Failure> {
        self.0.remove(id, false).await.map(drop).map_err(Failure::new)
    }

    async fn news(&self) -> Result<NewsFeed, Failure> {
        let news = async |event: Event| {
            Ok(event.entry.map_or(Some(News::Gap), |entry| {
                (!matches!(entry.change, Change::Status(_)))
                    .then(|| News::Of(entry.id.incarnation()))
            }))
        };
        let events = self.0.events(None, true).await.map_err(Failure::new)?;
        Ok(events.map_err(Failure::new).try_filter_map(news).boxed())
    }
}
