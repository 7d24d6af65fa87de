//! The events inside pods, which the cluster does not see: statuses, notifications, and those of tasks.
//!
//! A pod is followed while its container is not ready, which is how it says that it has some.

use std::collections::{HashMap, VecDeque};
use std::future::{pending, ready};
use std::time::Duration;

use exeunt_detached::ignore;
use exeunt_host::{Change, Cursor, Entry, Event, Host};
use futures_util::stream::{self, BoxStream, SelectAll};
use futures_util::{StreamExt, TryStreamExt};
use tokio::time::sleep;

use super::Pool;
use crate::claim::Kind;
use crate::inside::NEWS_TIME;
use crate::objects::{Pod, annotation};

/// The most pods that are followed at once, since each takes a `kubectl` process, and how long one turn lasts.
const MAX_FOLLOWED: usize = 32;
const TURN: Duration = Duration::from_secs(20);

pub(super) struct News {
    pool: Pool,
    /// The pods that are being followed or wait for a turn, by UID, and whether each is still flagged.
    pods: HashMap<String, (Pod, bool)>,
    queue: VecDeque<String>,
    /// Each pod's events, and `None` at the end of its turn.
    feeds: SelectAll<BoxStream<'static, (String, Option<Event>)>>,
    cursors: HashMap<String, Cursor>,
}

impl News {
    pub(super) fn new(pool: Pool) -> Self {
        let (pods, queue, feeds, cursors) = Default::default();
        Self { pool, pods, queue, feeds, cursors }
    }

    pub(super) fn update(&mut self, pod: &Pod, is_deleted: bool) {
        let meta = &pod.metadata;
        let has_work =
            Kind::Tasks.is_of(meta) || meta.annotations.contains_key(annotation::STARTED);
        let is_flagged = has_work
            && !is_deleted
            && meta.deletion_timestamp.is_none()
            && pod.work().is_some_and(|it| it.is_running() && !it.ready);
        if let Some(known) = self.pods.get_mut(&meta.uid) {
            known.1 = is_flagged;
        } else if is_flagged {
            self.pods.insert(meta.uid.clone(), (pod.clone(), true));
            self.queue.push_back(meta.uid.clone());
        }
        if is_deleted {
            self.cursors.remove(&meta.uid);
        }
    }

    /// Cancel-safe.
    pub(super) async fn next(&mut self) -> Entry {
        loop {
            while self.pods.len() - self.queue.len() < MAX_FOLLOWED
                && let Some((pod, _)) = self.queue.pop_front().and_then(|uid| self.pods.get(&uid))
            {
                self.feeds.push(one_turn(
                    &self.pool,
                    pod,
                    self.cursors.get(&pod.metadata.uid).copied(),
                ));
            }
            match self.feeds.next().await {
                None => return pending().await,
                Some((uid, None)) if self.pods.get(&uid).is_some_and(|it| it.1) => {
                    self.queue.push_back(uid)
                }
                Some((uid, None)) => drop(self.pods.remove(&uid)),
                Some((uid, Some(event))) => {
                    self.cursors.insert(uid, event.cursor);
                    if let Some(entry) = event.entry.filter(is_only_in_pod) {
                        return entry;
                    }
                }
            }
        }
    }
}

/// The starts, exits and removals of workers come from the cluster.
fn is_only_in_pod(entry: &Entry) -> bool {
    matches!(
        entry.change,
        Change::Status(_) | Change::Notified { .. } | Change::Seen | Change::Task(_)
    )
}

fn one_turn(
    pool: &Pool,
    pod: &Pod,
    after: Option<Cursor>,
) -> BoxStream<'static, (String, Option<Event>)> {
    // What is older than the flag was news to an earlier reader. Both times are the node's.
    let flagged_at = pod.condition("ContainersReady", false).and_then(|it| it.last_transition_time);
    let is_news = move |it: &Entry| flagged_at.is_none_or(|at| at.since(it.at) <= NEWS_TIME);
    let (pool, pod, uid) = (pool.clone(), pod.clone(), pod.metadata.uid.clone());
    let open = async move { pool.link(&pod).await?.events(after, true).await };
    let events = stream::once(open).try_flatten().filter_map(move |event| {
        ready(match event {
            Ok(event) => Some(event).filter(|it| it.entry.as_ref().is_some_and(is_news)),
            failed => {
                ignore(failed, "a pod that is starting or ending has no relay");
                None
            }
        })
    });
    // A turn that fails takes its whole time too, so that it is not tried again at once.
    let turn = events.chain(stream::pending()).take_until(sleep(TURN));
    turn.map(Some).chain(stream::iter([None])).map(move |event| (uid.clone(), event)).boxed()
}
