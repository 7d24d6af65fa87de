//! Sweeping continuously: on a host's news, with backoff for deferred dispatches, and periodically.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::future::pending;
use std::pin::pin;
use std::time::Duration;

use exeunt_detached::ignore;
use exeunt_exit_evidence::Incarnation;
use exeunt_sys::Backoff;
use futures_util::stream::{self, FuturesUnordered, ReadyChunks, StreamExt};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

use super::hosts::within;
use super::sweep::HostAccess;
use super::{BATCH, Coordinator};
use crate::{
    Deferral, Dispatch, HostRef, LedgerError, News, NewsFeed, Outcome, Selection, State, Swept,
};

/// The waits between retries.
const RETRY: Backoff = Backoff::new(Duration::from_secs(1), ROUND);
/// How often each host is swept in full, news or none.
const ROUND: Duration = Duration::from_secs(30);
/// How often the ledger is asked which hosts have dispatches.
const LOOK_FOR_HOSTS: Duration = Duration::from_secs(1);

impl Coordinator {
    /// Sweeps until it is dropped.
    ///
    /// `each` is told of a dispatch when its state or its outcome changes, and of a ledger that cannot
    /// be read, which is tried again like anything else. The last that it is told of a dispatch is
    /// that it is settled, or [abandoned](Deferral::Abandoned).
    pub async fn watch(&self, each: impl FnMut(Result<Swept, LedgerError>)) -> Infallible {
        let each = Mutex::new(each);
        let notify = |item| each.lock()(item);
        let mut host_lists =
            pin!(stream::unfold((Duration::ZERO, RETRY), |(pause, mut retry)| async move {
                sleep(pause).await;
                let hosts = self.ledger.due_hosts().await;
                let next = if hosts.is_ok() {
                    (LOOK_FOR_HOSTS, RETRY)
                } else {
                    (retry.next_delay(), retry)
                };
                Some((hosts, next))
            }));
        let (mut followed, mut followers) = (HashSet::new(), FuturesUnordered::new());
        loop {
            tokio::select! {
                biased;
                Some(host) = followers.next() => followed.retain(|other| *other != host),
                Some(hosts) = host_lists.next() => match hosts {
                    Ok(hosts) => {
                        for host in hosts.into_iter().filter(|it| followed.insert(it.clone())) {
                            followers.push(Follower::new(self, host, &notify).follow());
                        }
                    }
                    Err(error) => notify(Err(error)),
                },
            }
        }
    }
}

/// The watch on one host.
struct Follower<'a, Tell> {
    coordinator: &'a Coordinator,
    host: HostRef,
    notify: &'a Tell,
    feed: Option<ReadyChunks<NewsFeed>>,
    /// The last that we saw of each dispatch that is due.
    known: HashMap<Incarnation, Swept>,
    backoff: Backoff,
}

enum Scope {
    All,
    These(Vec<Incarnation>),
}

impl<'a, Tell: Fn(Result<Swept, LedgerError>)> Follower<'a, Tell> {
    fn new(coordinator: &'a Coordinator, host: HostRef, notify: &'a Tell) -> Self {
        Self { coordinator, host, notify, feed: None, known: HashMap::new(), backoff: RETRY }
    }

    /// Ends when a round finds nothing due on the host.
    async fn follow(mut self) -> HostRef {
        let (mut scope, mut round, mut retry) = (Scope::All, Instant::now(), None);
        loop {
            let is_round = matches!(scope, Scope::All);
            let passed = self.pass(scope).await.map_err(|error| (self.notify)(Err(error))).is_ok();
            if is_round && passed && self.known.is_empty() {
                return self.host;
            }
            if is_round {
                round = Instant::now() + ROUND;
            }
            // Without the news or the ledger we may have missed a change, which only a full sweep
            // finds.
            let may_have_missed_news = !passed || self.feed.is_none();
            if may_have_missed_news || self.known.values().any(awaits_retry) {
                let soonest = Instant::now() + self.backoff.peek();
                retry = Some(retry.map_or(soonest, |at: Instant| at.min(soonest)));
            } else {
                (retry, self.backoff) = (None, RETRY);
            }
            if !passed {
                self.feed = None;
            }

            let wake = retry.map_or(round, |at| at.min(round));
            scope = tokio::select! {
                biased;
                () = sleep_until(wake) => {
                    retry = None;
                    self.backoff.next_delay();
                    if may_have_missed_news || wake == round { Scope::All } else { self.retries() }
                }
                news = next_news(&mut self.feed) => news,
            };
        }
    }

    fn retries(&self) -> Scope {
        let waiting = self.known.iter().filter(|(_, swept)| awaits_retry(swept));
        Scope::These(waiting.map(|(&incarnation, _)| incarnation).collect())
    }

    async fn pass(&mut self, scope: Scope) -> Result<(), LedgerError> {
        let coordinator = self.coordinator;
        let mut access = None;
        let rest = match scope {
            Scope::These(incarnations) => incarnations,
            Scope::All => {
                let access = access.insert(coordinator.locate(&self.host).await);
                self.listen(access).await;
                let mut unseen: HashSet<_> = self.known.keys().copied().collect();
                let host = self.host.clone();
                let note = |was, swept: Swept| {
                    unseen.remove(&swept.dispatch.incarnation());
                    self.note(was, swept);
                };
                coordinator.sweep_host(&host, access, note).await?;
                // Another coordinator has closed these, and our view has not been told yet.
                unseen.into_iter().collect()
            }
        };
        for some in rest.chunks(BATCH as usize) {
            let stored = coordinator.ledger.select(Selection::These(some.to_vec())).await?;
            let batch: Vec<_> = stored.into_iter().filter_map(|it| self.as_last_seen(it)).collect();
            if batch.is_empty() {
                continue;
            }
            let access = match &mut access {
                Some(access) => access,
                None => access.insert(coordinator.locate(&self.host).await),
            };
            let found: Vec<State> = batch.iter().map(Dispatch::state).collect();
            let swept = coordinator.sweep_batch(access, batch).await;
            found.into_iter().zip(swept).for_each(|(was, swept)| self.note(was, swept));
        }
        Ok(())
    }

    /// The copy to sweep. One that another coordinator settled is swept as we last saw it, so that
    /// it stays deferred if our view fails.
    fn as_last_seen(&self, stored: Dispatch) -> Option<Dispatch> {
        match self.known.get(&stored.incarnation()) {
            Some(last) if stored.state().is_settled() => Some(last.dispatch.clone()),
            Some(_) => Some(stored),
            None => (stored.is_due() && *stored.host() == self.host).then_some(stored),
        }
    }

    /// Listening begins before a round, so that no exit can fall between the two.
    async fn listen(&mut self, access: &HostAccess) {
        if let (None, Ok(verified)) = (&self.feed, access) {
            let feed = within(self.coordinator.timeout, verified.route.news()).await;
            let listening = feed.map(|feed| self.feed = Some(feed.ready_chunks(BATCH as usize)));
            ignore(listening, "without news, the host is swept in full at each retry");
        }
    }

    fn note(&mut self, was: State, mut swept: Swept) {
        let incarnation = swept.dispatch.incarnation();
        let last = self.known.remove(&incarnation);
        let was = last.as_ref().map_or(was, |last| last.dispatch.state());
        if swept.dispatch.state() == State::Abandoned {
            swept.outcome = Outcome::Deferred(Deferral::Abandoned);
        }
        if swept.dispatch.is_due() {
            self.known.insert(incarnation, swept.clone());
        }
        if !was.is_open() || last.as_ref().is_some_and(|last| summary(last) == summary(&swept)) {
            return;
        }
        if awaits_retry(&swept) && !last.as_ref().is_some_and(awaits_retry) {
            self.backoff.reset();
        }
        (self.notify)(Ok(swept));
    }
}

/// Waits for news. A feed that breaks is dropped.
async fn next_news(feed: &mut Option<ReadyChunks<NewsFeed>>) -> Scope {
    let Some(open) = feed else { return pending().await };
    let received = open.next().await.ok_or_else(|| exeunt_detached::Failure::new("the news ended"));
    let news = match received.and_then(Result::<Vec<News>, _>::from_iter) {
        Ok(news) => news,
        broken => {
            ignore(broken, "the next retry listens again");
            *feed = None;
            return Scope::These(Vec::new());
        }
    };
    let subject = |news| match news {
        News::Of(incarnation) => Some(incarnation),
        News::Gap => None,
    };
    news.into_iter().map(subject).collect::<Option<_>>().map_or(Scope::All, Scope::These)
}

/// It is deferred, or its receipt is not released. An abandoned one waits for the rounds.
fn awaits_retry(Swept { dispatch, outcome }: &Swept) -> bool {
    dispatch.is_proved() || dispatch.state().is_open() && *outcome != Outcome::Adopted
}

/// The parts of an outcome that count as a change. An error's text may differ each time.
fn summary(swept: &Swept) -> impl PartialEq + use<> {
    let reason = match &swept.outcome {
        Outcome::Deferred(why) => Some(why.code()),
        Outcome::Adopted | Outcome::Settled => None,
    };
    (swept.dispatch.state(), reason)
}
