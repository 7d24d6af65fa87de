//! Answering the questions about many runs with few requests.
//!
//! Questions that come together share one request. But the API server scans the namespace for each such
//! request, so a sweep that fills a batch reads everything once, and its later batches are answered from that.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use exeunt_exit_evidence::Incarnation;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::Pool;
use super::lookup::{Answers, Found, read_matching, read_one};
use crate::Result;
use crate::api::Api;
use crate::objects::label;
use crate::verdict::Standing;

/// How long the first question of a batch waits for others to join it.
const GATHER: Duration = Duration::from_millis(1);
/// For how long a sweep goes by what it has read ahead.
const READ_AHEAD_TIME: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Batches {
    /// The one that has not been sent yet.
    open: Option<Batch>,
    /// Each answer is given once, so whoever asks again hears from the cluster.
    read_ahead: Option<(Instant, Answers)>,
}

struct Batch {
    questions: Arc<Mutex<Questions>>,
    answers: Shared<BoxFuture<'static, Result<Arc<Answers>>>>,
}

#[derive(Default)]
struct Questions {
    runs: BTreeSet<Incarnation>,
    from_sweeps: usize,
}

impl Batch {
    fn new(api: Arc<Api>, batches: Weak<Mutex<Batches>>) -> Self {
        let questions = Arc::<Mutex<Questions>>::default();
        let ours = Arc::clone(&questions);
        let answers = async move {
            sleep(GATHER).await;
            // It is closed before it is sent, so no answer is older than its question.
            if let Some(batches) = batches.upgrade() {
                batches.lock().open.take_if(|open| Arc::ptr_eq(&open.questions, &ours));
            }
            let Questions { runs, from_sweeps } = std::mem::take(&mut *ours.lock());
            if from_sweeps < Pool::BATCH {
                return read_these(&api, &runs).await.map(Arc::new);
            }
            let mut all = read_matching(&api, label::RUN).await?;
            let asked = Answers::from_iter(runs.iter().filter_map(|run| all.remove_entry(run)));
            if let Some(batches) = batches.upgrade() {
                batches.lock().read_ahead = Some((Instant::now(), all));
            }
            Ok(Arc::new(asked))
        };
        Self { questions, answers: answers.boxed().shared() }
    }
}

async fn read_these(api: &Api, runs: &BTreeSet<Incarnation>) -> Result<Answers> {
    if let (Some(&run), 1) = (runs.first(), runs.len()) {
        return Ok([(run, read_one(api, run).await?)].into());
    }
    let runs = Vec::from_iter(runs.iter().map(Incarnation::to_string)).join(",");
    read_matching(api, &format!("{} in ({runs})", label::RUN)).await
}

impl Pool {
    /// The most questions about workers that one request answers.
    pub const BATCH: usize = 256;

    /// What the cluster has of that run now.
    pub(super) async fn find(&self, run: Incarnation) -> Result<Found> {
        self.join_batch(run, false).await
    }

    /// The same, but a run that waits, lives or has ended may be given as it was a moment ago.
    pub(super) async fn find_for_sweep(&self, run: Incarnation) -> Result<Found> {
        let earlier = {
            let read_ahead = &mut self.shared.batches.lock().read_ahead;
            read_ahead.take_if(|(at, _)| at.elapsed() > READ_AHEAD_TIME);
            read_ahead.as_mut().and_then(|(_, answers)| answers.remove(&run))
        };
        let is_plain = |found: &Found| {
            matches!(
                found.standing(),
                Standing::Pending(_) | Standing::Live(_) | Standing::Ended(_)
            )
        };
        match earlier.filter(is_plain) {
            Some(found) => Ok(found),
            None => self.join_batch(run, true).await,
        }
    }

    async fn join_batch(&self, run: Incarnation, is_sweep: bool) -> Result<Found> {
        let api = self.api().await?;
        let answers = {
            let open = &mut self.shared.batches.lock().open;
            open.take_if(|open| open.questions.lock().runs.len() == Self::BATCH);
            let new = || Batch::new(Arc::clone(api), Arc::downgrade(&self.shared.batches));
            let batch = open.get_or_insert_with(new);
            let mut questions = batch.questions.lock();
            questions.runs.insert(run);
            questions.from_sweeps += usize::from(is_sweep);
            batch.answers.clone()
        };
        Ok(answers.await?.get(&run).cloned().unwrap_or_default())
    }
}
