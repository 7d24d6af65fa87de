//! Deleting what crashes have left.

use exeunt_detached::report;
use exeunt_exit_evidence::{Incarnation, Seal, WorkerId};
use exeunt_host::HostError;
use futures_util::{StreamExt, stream};

use super::Pool;
use super::fences::{self, Fence};
use super::lookup::{Found, read_one};
use super::release::Abandon;
use crate::Result;
use crate::claim::{Kind, State};
use crate::verdict::Standing;

const TIDIED_AT_ONCE: usize = 16;

impl Pool {
    /// Deletes a pod that can never be granted its run, and says whether there was one.
    pub(super) async fn delete_if_stray(&self, run: Incarnation) -> Result<bool> {
        let api = self.api().await?;
        let found = read_one(api, run).await?;
        let Some(pod) = found.pod.as_ref().filter(|_| found.granted().is_none()) else {
            return Ok(false);
        };
        let is_stray = match found.claim.as_ref().map(|claim| &claim.record.state) {
            Some(State::Claimed | State::Unreadable(_)) => false,
            Some(State::Granted(_) | State::Held(_) | State::Sealed | State::Released) => true,
            // Somebody may have deleted the claim of a worker that runs.
            None => {
                let is_idle = pod.work().is_none_or(|it| !it.is_running());
                is_idle
                    || matches!(
                        fences::read(api, run).await?,
                        Some(Fence::Sealed | Fence::Released)
                    )
            }
        };
        if is_stray {
            self.delete_pod(pod).await?;
        }
        Ok(is_stray)
    }

    /// Deletes what crashes have left: starts that nobody is making, halves of releases, and pods with no claim.
    ///
    /// It gives the id of each, and how that went. No exit is consumed, and nothing that may run is touched.
    pub async fn tidy(&self) -> Result<Vec<(WorkerId, Result<()>)>> {
        let all = [self.find_all(Kind::Worker).await?, self.find_all(Kind::Tasks).await?];
        let each = stream::iter(all.into_iter().flatten()).map(|found| async move {
            let id = found
                .claim
                .as_ref()
                .map(|it| it.id().clone())
                .or_else(|| found.pod.as_ref()?.metadata.id())?;
            let tidied = self.tidy_one(&id, &found).await;
            Some((id, tidied.map(|did| did.then_some(())).transpose()?))
        });
        let tidied: Vec<_> = each.buffered(TIDIED_AT_ONCE).collect().await;
        report(fences::expire(self.api().await?).await, "delete the fences that have expired");
        Ok(tidied.into_iter().flatten().collect())
    }

    async fn tidy_one(&self, id: &WorkerId, found: &Found) -> Result<bool> {
        let is_ours = found.pod.as_ref().is_some_and(|pod| pod.metadata.has_finalizer());
        match (&found.claim, found.standing()) {
            (Some(claim), Standing::Unknown) => self.retire(claim).await.map(|_| true),
            // Nobody notes a start in a pod for tasks.
            (Some(claim), Standing::InPod) if Kind::Tasks.is_of(&claim.meta) => Ok(false),
            (Some(_), _) if found.is_unconfirmed() => match self.is_awaited(found).await? {
                true => Ok(false),
                false => match self.abandon(id, Abandon::UnlessAwaited).await {
                    Err(HostError::Pending(_)) => Ok(false),
                    sealed => Ok(sealed? == Seal::Forbidden),
                },
            },
            _ if is_ours && found.granted().is_none() => {
                self.delete_if_stray(id.incarnation()).await
            }
            _ => Ok(false),
        }
    }
}
