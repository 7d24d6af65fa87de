//! Finding the exact host that a worker was sent to, and querying it.

use std::sync::Arc;
use std::time::Duration;

use exeunt_detached::Failure;
use exeunt_exit_evidence::Verdict;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, FuturesUnordered, StreamExt};
use tokio::time::timeout;

use super::Coordinator;
use crate::proof::Evidence;
use crate::{Deferral, Dispatch, HostIdentity, HostName, HostRef, Route};

/// The most concurrent requests to the view.
pub(super) const IN_FLIGHT: usize = 16;

/// A route that has just led to the host of this identity.
pub(super) struct VerifiedHost {
    pub(super) name: HostName,
    pub(super) route: Arc<dyn Route>,
    pub(super) identity: HostIdentity,
    timeout: Duration,
}

impl Coordinator {
    /// Asks whichever host has that name now for its identity.
    pub(super) async fn identify(
        &self,
        name: &HostName,
        sought: Option<&HostIdentity>,
    ) -> Result<VerifiedHost, Deferral> {
        let route = self.routes.route(name, sought).ok_or(Deferral::NoRoute)?;
        let identity = within(self.timeout, route.identity()).await.map_err(unreachable)?;
        Ok(VerifiedHost { name: name.clone(), route, identity, timeout: self.timeout })
    }

    /// Finds the host with that identity. Another host would seal starts that it never saw, and so
    /// falsely prove that they never ran.
    pub(super) async fn locate(&self, host: &HostRef) -> Result<VerifiedHost, Deferral> {
        let sought = Some(&host.identity);
        let fallback = match self.identify(&host.name, sought).await {
            Ok(found) if found.identity == host.identity => return Ok(found),
            Ok(other) => Deferral::HostChanged(other.identity),
            Err(Deferral::NoRoute) => Deferral::NoRoute,
            Err(why) => return Err(why),
        };
        let others = self.routes.others(&host.name);
        let mut others: FuturesUnordered<_> =
            others.iter().map(|name| self.identify(name, sought)).collect();
        while let Some(other) = others.next().await {
            if let Ok(other) = other
                && other.identity == host.identity
            {
                return Ok(other);
            }
        }
        Err(fallback)
    }
}

impl VerifiedHost {
    /// The evidence on each. A start that nobody confirmed is sealed, so it cannot happen afterwards.
    pub(super) async fn examine(&self, batch: &[&Dispatch]) -> Result<Vec<Evidence>, Deferral> {
        let answers = self.ask(batch, Duration::ZERO, |route, dispatch| {
            Box::pin(async move {
                Ok(match dispatch.is_confirmed() {
                    true => Evidence::of_verdict(dispatch, Ok(route.inspect(dispatch.id()).await?)),
                    false => Evidence::of_seal(dispatch, route.seal(dispatch.id()).await?),
                })
            })
        });
        Ok(answers.await?.into_iter().map(|it| it.unwrap_or_else(Evidence::Missing)).collect())
    }

    /// The verdict on each. This changes nothing.
    pub(super) async fn inspect(
        &self,
        batch: &[&Dispatch],
    ) -> Result<Vec<Result<Verdict, Deferral>>, Deferral> {
        self.ask(batch, Duration::ZERO, |route, dispatch| route.inspect(dispatch.id())).await
    }

    /// Makes one request for each dispatch, and returns the answers in the same order.
    ///
    /// The whole call fails if the host is silent afterwards, or is no longer the same.
    pub(super) async fn ask<'a, T>(
        &'a self,
        batch: &[&'a Dispatch],
        extra_time: Duration,
        request: impl Fn(&'a dyn Route, &'a Dispatch) -> BoxFuture<'a, Result<T, Failure>>,
    ) -> Result<Vec<Result<T, Deferral>>, Deferral> {
        if batch.is_empty() {
            return Ok(Vec::new());
        }
        let mut answers: Vec<_> =
            batch.iter().map(|_| Err(unreachable(timed_out(self.timeout)))).collect();
        let numbered = |index: usize| {
            let answer = request(&*self.route, batch[index]);
            async move { (index, answer.await) }
        };
        // The timeout restarts with each answer, so a hung host costs one timeout for the whole batch.
        let at_once = self.route.concurrency().max(1);
        let mut asked = stream::iter(0..batch.len()).map(numbered).buffer_unordered(at_once);
        while let Ok(Some((index, answer))) =
            timeout(self.timeout.saturating_add(extra_time), asked.next()).await
        {
            answers[index] = answer.map_err(unreachable);
        }
        drop(asked);

        match within(self.timeout, self.route.identity()).await.map_err(unreachable)? {
            identity if identity == self.identity => Ok(answers),
            other => Err(Deferral::HostChanged(other)),
        }
    }
}

pub(super) async fn within<T>(
    limit: Duration,
    call: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    timeout(limit, call).await.unwrap_or_else(|_| Err(timed_out(limit)))
}

fn timed_out(limit: Duration) -> Failure {
    Failure::new(format!("it was silent for {limit:?}"))
}

fn unreachable(cause: Failure) -> Deferral {
    cause.downcast_ref().cloned().unwrap_or_else(|| Deferral::Unreachable(cause.to_string()))
}
