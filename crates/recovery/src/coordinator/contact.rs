//! Finding the very host that a worker was sent to, and putting questions to it.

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

/// How many questions are with one host, or with the view, at once.
pub(super) const IN_FLIGHT: usize = 16;

/// A route that has just led to the host of this identity.
pub(super) struct Contact {
    pub(super) name: HostName,
    pub(super) route: Arc<dyn Route>,
    pub(super) identity: HostIdentity,
    patience: Duration,
}

impl Coordinator {
    /// Whichever host answers to that name now.
    pub(super) async fn meet(
        &self,
        name: &HostName,
        sought: Option<&HostIdentity>,
    ) -> Result<Contact, Deferral> {
        let route = self.routes.route(name, sought).ok_or(Deferral::NoRoute)?;
        let identity = within(self.patience, route.identity()).await.map_err(unreachable)?;
        Ok(Contact { name: name.clone(), route, identity, patience: self.patience })
    }

    /// That very host. Any other would forbid starts that it never saw, and so "prove" them.
    pub(super) async fn locate(&self, host: &HostRef) -> Result<Contact, Deferral> {
        let sought = Some(&host.identity);
        let astray = match self.meet(&host.name, sought).await {
            Ok(met) if met.identity == host.identity => return Ok(met),
            Ok(stranger) => Deferral::HostChanged(stranger.identity),
            Err(Deferral::NoRoute) => Deferral::NoRoute,
            Err(silence) => return Err(silence),
        };
        let others = self.routes.others(&host.name);
        let mut others: FuturesUnordered<_> =
            others.iter().map(|name| self.meet(name, sought)).collect();
        while let Some(other) = others.next().await {
            if let Ok(other) = other
                && other.identity == host.identity
            {
                return Ok(other);
            }
        }
        Err(astray)
    }
}

impl Contact {
    /// The evidence on each. A start that nobody confirmed is sealed, so it cannot happen afterwards.
    pub(super) async fn examine(&self, batch: &[&Dispatch]) -> Result<Vec<Evidence>, Deferral> {
        let answers = self.ask(batch, |route, dispatch| {
            Box::pin(async move {
                Ok(match dispatch.is_confirmed() {
                    true => Evidence::of_verdict(dispatch, Ok(route.inspect(dispatch.id()).await?)),
                    false => Evidence::of_seal(dispatch, Ok(route.seal(dispatch.id()).await?)),
                })
            })
        });
        Ok(answers.await?.into_iter().map(|it| it.unwrap_or_else(Evidence::Lacking)).collect())
    }

    /// The verdict on each. This changes nothing.
    pub(super) async fn inspect(
        &self,
        batch: &[&Dispatch],
    ) -> Result<Vec<Result<Verdict, Deferral>>, Deferral> {
        self.ask(batch, |route, dispatch| route.inspect(dispatch.id())).await
    }

    /// Puts one question about each dispatch, and gives the answers in their order.
    ///
    /// The whole call fails if the host is silent afterwards, or is no longer the same.
    pub(super) async fn ask<'a, T>(
        &'a self,
        batch: &[&'a Dispatch],
        question: impl Fn(&'a dyn Route, &'a Dispatch) -> BoxFuture<'a, Result<T, Failure>>,
    ) -> Result<Vec<Result<T, Deferral>>, Deferral> {
        if batch.is_empty() {
            return Ok(Vec::new());
        }
        let mut answers: Vec<_> =
            batch.iter().map(|_| Err(unreachable(silent(self.patience)))).collect();
        let numbered = |index: usize| {
            let answer = question(&*self.route, batch[index]);
            async move { (index, answer.await) }
        };
        // The limit is on silence, so a host that hangs costs one wait however much is asked of it.
        let mut asked = stream::iter(0..batch.len()).map(numbered).buffer_unordered(IN_FLIGHT);
        while let Ok(Some((index, answer))) = timeout(self.patience, asked.next()).await {
            answers[index] = answer.map_err(unreachable);
        }
        drop(asked);

        match within(self.patience, self.route.identity()).await.map_err(unreachable)? {
            identity if identity == self.identity => Ok(answers),
            stranger => Err(Deferral::HostChanged(stranger)),
        }
    }
}

pub(super) async fn within<T>(
    limit: Duration,
    call: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    timeout(limit, call).await.unwrap_or_else(|_| Err(silent(limit)))
}

fn silent(limit: Duration) -> Failure {
    Failure::new(format!("it was silent for {limit:?}"))
}

fn unreachable(cause: Failure) -> Deferral {
    Deferral::Unreachable(cause.to_string())
}
