//! Reading claims with their pods: in batches, all at once, or again whenever a pod changes.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Weak};
use std::time::Duration;

use exeunt_detached::ignore;
use exeunt_exit_evidence::{Incarnation, WorkerId};
use exeunt_host::{HostError, Worker};
use futures_util::future::{BoxFuture, Shared};
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use parking_lot::Mutex;
use tokio::time::sleep;

use super::Pool;
use crate::Result;
use crate::api::{Api, Watched};
use crate::claim::{Claim, Kind};
use crate::objects::{ConfigMap, Pod, annotation, label, name_of};
use crate::verdict::{self, Standing};

/// How long the first question of a batch waits for others to join it.
const GATHER: Duration = Duration::from_millis(1);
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

type Answers = HashMap<Incarnation, Found>;

/// The batch that has not been sent yet, if there is one.
pub(super) type OpenBatch = Mutex<Option<Batch>>;

pub(super) struct Batch {
    runs: Arc<Mutex<BTreeSet<Incarnation>>>,
    answers: Shared<BoxFuture<'static, Result<Arc<Answers>>>>,
}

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

impl Batch {
    fn new(api: Arc<Api>, slot: Weak<OpenBatch>) -> Self {
        let runs = Arc::<Mutex<BTreeSet<_>>>::default();
        let joined = Arc::clone(&runs);
        let answers = async move {
            sleep(GATHER).await;
            // It is closed before it is sent, so no answer is older than its question.
            if let Some(slot) = slot.upgrade() {
                slot.lock().take_if(|open| Arc::ptr_eq(&open.runs, &joined));
            }
            let runs = Vec::from_iter(joined.lock().iter().copied());
            read_these(&api, &runs).await.map(Arc::new)
        };
        Self { runs, answers: answers.boxed().shared() }
    }
}

/// A claim is read before its pod, so one that names a pod never seems to have lost it by a race.
pub(super) async fn read_one(api: &Api, run: Incarnation) -> Result<Found> {
    let claim = api.get::<ConfigMap>(&name_of(run)).await?.and_then(Claim::read);
    Ok(Found { claim, pod: api.get(&name_of(run)).await? })
}

async fn read_these(api: &Api, runs: &[Incarnation]) -> Result<Answers> {
    if let [run] = *runs {
        return Ok([(run, read_one(api, run).await?)].into());
    }
    let runs = Vec::from_iter(runs.iter().map(Incarnation::to_string)).join(",");
    read_matching(api, &format!("{} in ({runs})", label::RUN)).await
}

async fn read_matching(api: &Api, labels: &str) -> Result<Answers> {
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
    /// The most questions about workers that one request answers.
    pub const BATCH: usize = 256;

    pub(super) async fn find(&self, run: Incarnation) -> Result<Found> {
        let api = self.api().await?;
        let answers = {
            let mut slot = self.shared.batch.lock();
            let open = slot.take().filter(|open| open.runs.lock().len() < Self::BATCH);
            let new = || Batch::new(Arc::clone(api), Arc::downgrade(&self.shared.batch));
            let batch = slot.insert(open.unwrap_or_else(new));
            batch.runs.lock().insert(run);
            batch.answers.clone()
        };
        Ok(answers.await?.get(&run).cloned().unwrap_or_default())
    }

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
            let changes = stream::once(open).try_flatten();
            let changes =
                changes.try_filter(|it| std::future::ready(!matches!(it, Watched::Bookmark(_))));
            let woken =
                changes.map(|it: Result<_, HostError>| ignore(it, "the next read fails too"));
            woken.chain(stream::once(sleep(REWATCH_PAUSE)))
        });
        watches.ready_chunks(Self::BATCH).map(drop).boxed()
    }
}
