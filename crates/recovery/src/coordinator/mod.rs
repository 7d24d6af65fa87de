//! The policy: what is asked, written and released, and in which order.

mod adopt;
mod commit;
mod hosts;
mod operator;
mod start;
mod sweep;
mod watch;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use exeunt_exit_evidence::{Incarnation, Name, WorkerId};
use futures_util::stream::{self, Stream, TryStreamExt};

pub use self::operator::{Abandoned, Look, Remedy, Stopped};
pub use self::start::{DispatchError, Dispatched, Launch};
use crate::{Dispatch, Filter, HostName, Ledger, LedgerError, Routes, Selection, View};

/// How many dispatches are read, asked about and committed together.
const BATCH: u32 = 256;

/// Dispatches workers, and settles them on proof.
///
/// It keeps no state of its own, so any of its futures may be dropped at any point, as in a crash.
/// Any number of coordinators may share a ledger.
#[derive(Clone)]
pub struct Coordinator {
    ledger: Arc<dyn Ledger>,
    routes: Arc<dyn Routes>,
    view: Option<Arc<dyn View>>,
    timeout: Duration,
}

impl Coordinator {
    /// The default timeout for an answer from a host or a view.
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

    /// A coordinator with no view.
    pub fn new(ledger: Arc<dyn Ledger>, routes: Arc<dyn Routes>) -> Self {
        Self { ledger, routes, view: None, timeout: Self::DEFAULT_TIMEOUT }
    }

    /// Keeps that view in step with the ledger.
    #[must_use]
    pub fn with_view(self, view: Arc<dyn View>) -> Self {
        Self { view: Some(view), ..self }
    }

    /// Sets the timeout for an answer from a host or a view.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The dispatch of exactly that worker.
    pub async fn find(&self, id: &WorkerId) -> Result<Option<Dispatch>, LedgerError> {
        let found = self.ledger.select(Selection::These(vec![id.incarnation()])).await?;
        Ok(found.into_iter().find(|dispatch| dispatch.id() == id))
    }

    /// The newest dispatch of that name on that host, passing over those that never started if it can.
    pub async fn newest(
        &self,
        host: &HostName,
        name: &Name,
    ) -> Result<Option<Dispatch>, LedgerError> {
        Ok(self.ledger.select(Selection::Newest(host.clone(), name.clone())).await?.pop())
    }

    /// What the ledger holds, oldest first. No host is asked.
    pub fn list(
        &self,
        filter: Filter,
    ) -> impl Stream<Item = Result<Dispatch, LedgerError>> + use<> {
        self.pages(|after| Selection::All { after, limit: BATCH })
            .map_ok(|page| stream::iter(page.into_iter().map(Ok)))
            .try_flatten()
            .try_filter(move |dispatch| std::future::ready(filter.matches(dispatch)))
    }

    fn pages<F: Fn(Option<Incarnation>) -> Selection>(
        &self,
        page: F,
    ) -> impl Stream<Item = Result<Vec<Dispatch>, LedgerError>> + use<F> {
        let ledger = self.ledger.clone();
        stream::try_unfold(Some(None), move |after| {
            let (ledger, selection) = (ledger.clone(), after.map(&page));
            async move {
                let Some(selection) = selection else { return Ok(None) };
                let page = ledger.select(selection).await?;
                let Some(last) = page.last().map(Dispatch::incarnation) else { return Ok(None) };
                let more = page.len() >= BATCH as usize;
                Ok(Some((page, more.then_some(Some(last)))))
            }
        })
    }
}

impl fmt::Debug for Coordinator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Coordinator").field("timeout", &self.timeout).finish_non_exhaustive()
    }
}
