//! Relaying the questions of a task and its descendants to the wait's approver, whoever executes them.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::future;
use std::sync::Arc;

use exeunt_detached::ignore;
use futures_util::StreamExt;
use futures_util::future::{AbortHandle, abortable};
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::Drive;
use crate::limits::POLL;
use crate::off_thread::OffThread;
use crate::store::{Store, Task};
use crate::watch::Watch;
use crate::{Approve, Approver, Error, Question, QuestionId, TaskId};

/// The pause after a scan, as a multiple of the scan's time, so that a large tree uses little CPU.
const PAUSE_PER_SCAN_TIME: u32 = 10;

impl Drive {
    /// Asks each open question of the task and its descendants once, until it closes. This returns
    /// only if an answer cannot be written.
    pub(super) async fn relay_questions(&self) -> Result<Infallible, Error> {
        let Some(approver) = &self.wait.approver else { return future::pending().await };
        let tree = OffThread::new(Mutex::new(Tree::default()));
        let directory = self.tasks.store.dir_of(self.asked).path().to_owned();
        let watch = Watch::of(&self.tasks.watcher, [directory]);
        let mut asked = BTreeMap::<(TaskId, QuestionId), AbortHandle>::new();
        let mut asking = FuturesUnordered::new();
        // A short wait is not worth the cost of a watch.
        let watch_from = Instant::now() + POLL;
        loop {
            let (store, root, began) = (self.tasks.store.clone(), self.asked, Instant::now());
            let open = tree.with(move |tree| Ok(tree.lock().questions(&store, root))).await?;
            let pause = (began.elapsed() * PAUSE_PER_SCAN_TIME).min(POLL * PAUSE_PER_SCAN_TIME);

            let key = |question: &Question| (question.task, question.id);
            let is_closed = |asked: &_, _: &mut _| open.iter().all(|it| key(it) != *asked);
            asked.extract_if(.., is_closed).for_each(|(_, ask)| ask.abort());
            for question in open {
                asked.entry(key(&question)).or_insert_with(|| {
                    let (ask, handle) = abortable(self.relay(&**approver, question));
                    asking.push(ask);
                    handle
                });
            }

            let mut changed = std::pin::pin!(async {
                sleep(pause.max(watch_from.saturating_duration_since(Instant::now()))).await;
                watch.changed().await;
            });
            let mut notified = std::pin::pin!(self.question_asked.notified());
            loop {
                tokio::select! {
                    biased;
                    Some(ended) = asking.next() => if let Ok(answered) = ended { answered? },
                    () = &mut notified => break,
                    () = &mut changed => break,
                }
            }
        }
    }

    async fn relay(&self, approver: &dyn Approver, question: Question) -> Result<(), Error> {
        self.follower.wait_until_shown(&question).await;
        let Some(response) = approver.respond(&question).await else { return Ok(()) };
        match self.tasks.answer(question.task, Some(question.id), response).await {
            // The first answer stands.
            Ok(_)
            | Err(
                Error::NoQuestion(_) | Error::Settling(_) | Error::Finished(_) | Error::NotFound(_),
            ) => Ok(()),
            Err(error) => Err(error),
        }
    }
}

/// A task and its descendants, cached between scans.
#[derive(Default)]
struct Tree {
    unfinished: BTreeMap<TaskId, Arc<Task>>,
    finished: BTreeSet<TaskId>,
}

impl Tree {
    /// The open questions of `root`, and of each descendant whose ancestors are all unfinished.
    fn questions(&mut self, store: &Store, root: TaskId) -> Vec<Question> {
        let (mut open, mut next, mut seen) = (Vec::new(), vec![root], BTreeSet::new());
        while let Some(id) = next.pop() {
            if !self.finished.contains(&id) && seen.insert(id) {
                let scanned = self.scan(store, id, &mut open, &mut next);
                ignore(scanned, "whoever executes an unreadable task reports it");
            }
        }
        open
    }

    fn scan(
        &mut self,
        store: &Store,
        id: TaskId,
        open: &mut Vec<Question>,
        children: &mut Vec<TaskId>,
    ) -> Result<(), Error> {
        let task = self.unfinished.remove(&id).map_or_else(|| store.task(id), Ok)?;
        if task.is_finished()? {
            self.finished.insert(id);
            return Ok(());
        }
        self.unfinished.insert(id, task.clone());
        if task.spec.plan.approve == Approve::Prompt {
            open.extend(task.open_questions()?);
        }
        children.extend(task.listed_children()?);
        Ok(())
    }
}
