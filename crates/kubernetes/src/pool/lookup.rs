//! Reading claims with their pods: in batches, all at once, or again whenever a pod changes.

use std::collections::HashMap;
use std::time::Duration;

use exeunt_detached::report;
use exeunt_exit_evidence::{Incarnation, WorkerId};
use exeunt_host::Worker;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use tokio::time::sleep;

use super::Pool;
use crate::Result;
use crate::api::Api;
use crate::claim::{Claim, Kind};
use crate::objects::{ConfigMap, Pod, annotation, name_of};
use crate::verdict::{self, Standing};

/// How long a watch of one pod lasts. Its claim is not watched, and is read again this often.
const WATCH_SPAN: Duration = Duration::from_secs(30);
/// The pause after a watch that ended with no change, so that one which always fails cannot spin.
const REWATCH_PAUSE: Duration = Duration::from_millis(500);

/// What the cluster has under one run's name.
#[derive(Debug, Clone, Default)]
pub(super) struct Found {
    pub claim: Option<Claim>,
    pub pod: Option<Pod>,
}

pub(super) type Answers = HashMap<Incarnation, Found>;

impl Found {
    pub(super) fn standing(&self) -> Standing {
        self.claim.as_ref().map_or(Standing::Unknown, |it| verdict::standing(it, self.pod.as_ref()))
    }

    /// The worker, without asking its pod.
    pub(super) fn worker(&self, id: &WorkerId) -> Worker {
        self.standing().into_worker(id, self.claim.as_ref().and_then(|it| it.record.run.as_ref()))
    }

    /// Whether it is claimed, and nobody has noted a start or an end.
    pub(super) fn is_unconfirmed(&self) -> bool {
        match self.standing() {
            Standing::Pending(_) | Standing::NeverStarted => true,
            Standing::InPod => {
                self.granted().is_some_and(|pod| verdict::noted(pod, annotation::STARTED).is_none())
            }
            _ => false,
        }
    }

    /// The pod that was granted the run.
    pub(super) fn granted(&self) -> Option<&Pod> {
        verdict::granted(self.claim.as_ref()?, self.pod.as_ref())
    }

    /// That pod, if its container can be asked.
    pub(super) fn running(&self) -> Option<&Pod> {
        self.granted().filter(|pod| verdict::trouble(pod).is_none())
    }
}

/// A claim is read before its pod, so one that names a pod never seems to have lost it by a race.
pub(super) async fn read_one(api: &Api, run: Incarnation) -> Result<Found> {
    let claim = api.get::<ConfigMap>(&name_of(run)).await?.and_then(Claim::read);
    Ok(Found { claim, pod: api.get(&name_of(run)).await? })
}

pub(super) async fn read_matching(api: &Api, labels: &str) -> Result<Answers> {
    let mut all = Answers::new();
    for claim in api.list::<ConfigMap>(labels).await?.items.into_iter().filter_map(Claim::read) {
        let run = claim.id().incarnation();
        all.entry(run).or_default().claim = Some(claim);
    }
    for pod in api.list::<Pod>(labels).await?.items {
        // A copy of one of ours, as `kubectl debug` makes, has another name.
        if let Some(id) =
            pod.metadata.id().filter(|id| name_of(id.incarnation()) == pod.metadata.name)
        {
            all.entry(id.incarnation()).or_default().pod = Some(pod);
        }
    }
    Ok(all)
}

impl Pool {
    /// Everything of that kind, oldest claim first.
    pub(super) async fn find_all(&self, kind: Kind) -> Result<Vec<Found>> {
        let all = read_matching(self.api().await?, &kind.selector()).await?;
        let mut all = Vec::from_iter(all.into_values());
        all.sort_by_key(|found| found.claim.as_ref().map(Claim::order));
        Ok(all)
    }

    pub(super) async fn claims(&self, labels: &str) -> Result<Vec<Claim>> {
        let listed = self.api().await?.list::<ConfigMap>(labels).await?;
        Ok(listed.items.into_iter().filter_map(Claim::read).collect())
    }

    /// Gives an item whenever that run's pod may have changed. Since it proves nothing, its errors only delay it.
    pub(super) fn wakeups(&self, run: Incarnation) -> BoxStream<'static, ()> {
        let watches = stream::repeat(self.clone()).flat_map(move |pool| {
            let open = async move {
                let name = format!("metadata.name={}", name_of(run));
                pool.api().await?.watch::<Pod>(&[("fieldSelector", &name)], WATCH_SPAN).await
            };
            // It asks for no bookmarks. With those and no version, 1.34 needs a feature that an older etcd lacks.
            let woken = stream::once(open).try_flatten().map(|it| drop(report(it, "watch a pod")));
            woken.chain(stream::once(sleep(REWATCH_PAUSE)))
        });
        watches.ready_chunks(Self::BATCH).map(drop).boxed()
    }
}
