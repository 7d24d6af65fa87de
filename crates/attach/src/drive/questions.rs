//! Putting to a wait's approver the questions of its task's tree, whoever executes that.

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
use crate::pool::OffThread;
use crate::store::task::{CHILDREN, DETACHED};
use crate::store::{Store, Task};
use crate::watch::Watch;
use crate::{Approve, Approver, Error, Question, QuestionId, TaskId};

/// After a look at the tree comes a pause this many times as long, so a large tree costs little.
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
            let mut posed = std::pin::pin!(self.question_posed.notified());
            loop {
                tokio::select! {
                    biased;
                    Some(ended) = asking.next() => if let Ok(answered) = ended { answered? },
                    () = &mut posed => break,
                    () = &mut changed => break,
                }
            }
        }
    }

    async fn relay(&self, approver: &dyn Approver, question: Question) -> Result<(), Error> {
        self.follower.reach(&question).await;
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

/// What earlier looks have found of a task and its descendants.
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
                let looked = self.look(store, id, &mut open, &mut next);
                ignore(looked, "whoever executes an unreadable task reports it");
            }
        }
        open
    }

    fn look(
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
        let names = task.dir.sub(CHILDREN).names()?;
        let child = |name: &String| name.trim_end_matches(DETACHED).parse::<TaskId>().ok();
        children.extend(names.iter().filter_map(child));
        Ok(())
    }
}
