//! Keeping the overview in step with each host, and with the ledger.

use std::collections::{HashMap, VecDeque};
use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use exeunt_detached::{BoxError, describe, ignore};
use exeunt_host::evidence::WorkerId;
use exeunt_host::{Change, Event, Host, HostError, LinkFault};
use exeunt_recovery::{Coordinator, Dispatch, Filter, HostName};
use exeunt_sys::{Backoff, failpoint};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::sleep;

use super::{Job, Shell};
use crate::state::Connection;

/// The waits between attempts to reach a host.
const RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(30));
/// Events gather for this long, so that a worker which reports all the time costs little.
const GATHER: Duration = Duration::from_millis(50);
const BATCH: usize = 4096;
const QUESTIONS_AT_ONCE: usize = 16;
/// The ledger keeps every dispatch. Of those that are closed, only the newest are rows.
const CLOSED_DISPATCHES: usize = 200;

impl Shell {
    pub(super) fn follow_hosts(&self) {
        for name in self.read(|state| Vec::from_iter(state.fleet.connections.keys().cloned())) {
            self.detach("follow a host", async move |shell: Shell| {
                shell.keep_following(&name, &*shell.host(&name)?).await
            });
        }
        self.read_ledger();
    }

    pub(super) fn refresh(&self) {
        self.refreshes.send_replace(());
        self.read_ledger();
    }

    pub(super) fn log_in(&self, host: HostName) {
        let Some(flight) = self.tty_in_use.try_launch() else { return };
        let logging_in = async move |shell: Shell| {
            let tty_guard = shell.tty.lend().await?;
            shell.services.client.log_in(Some(&host.as_str().parse()?)).await?;
            drop((tty_guard, flight));
            shell.refresh();
            Ok(())
        };
        self.run_cancellable("log in", logging_in, |state, linked| {
            linked.err().inspect(|fault| state.failed("cannot log in", fault));
        });
    }

    async fn keep_following(&self, name: &HostName, host: &dyn Host) -> Result<(), BoxError> {
        let (mut refreshes, mut backoff) = (self.refreshes.subscribe(), RETRY);
        loop {
            let lost = tokio::select! {
                Err(lost) = self.follow(name, host) => lost,
                _ = refreshes.changed() => continue,
            };
            let down = match (lost.downcast_ref(), describe(&*lost).into()) {
                (Some(HostError::Unreachable { fault: LinkFault::Unauthenticated, .. }), why) => {
                    Connection::NeedsLogin(why)
                }
                (_, why) => Connection::Down(why),
            };
            if self.update(|state| state.connection(name, down)) == Some(Connection::Up) {
                backoff.reset();
            }
            ignore(Err::<(), _>(lost), "the overview says so, and the host is tried again");
            tokio::select! {
                () = sleep(backoff.next_delay()) => {}
                _ = refreshes.changed() => {}
            }
        }
    }

    /// The cursor is taken before the listing, so that no change can fall between the two.
    async fn follow(&self, name: &HostName, host: &dyn Host) -> Result<Infallible, BoxError> {
        let past = host.events(None, false).await?;
        let cursor = past.try_fold(None, async |_, event| Ok(Some(event.cursor))).await;
        let feed = host.events(cursor?, true).await?;
        self.list(name, host).await?;

        let mut batches = feed.ready_chunks(BATCH);
        while let Some(batch) = batches.next().await {
            self.apply_events(name, host, Result::<_, HostError>::from_iter(batch)?).await?;
            sleep(GATHER).await;
        }
        Err("its events have ended".into())
    }

    async fn list(&self, name: &HostName, host: &dyn Host) -> Result<(), BoxError> {
        let workers = host.list().await?;
        let missing = self.update(|state| state.change_fleet(|fleet| fleet.listed(name, workers)));
        self.ask(name, host, &missing).await?;
        self.look_up(missing);
        Ok(())
    }

    /// Asks for the status of each worker that the events name. An event itself is never shown.
    async fn apply_events(
        &self,
        name: &HostName,
        host: &dyn Host,
        events: Vec<Event>,
    ) -> Result<(), BoxError> {
        let has_gap = events.iter().any(|event| event.entry.is_none());
        let (mut is_held, mut in_ledger) = (HashMap::new(), Vec::new());
        let entries = events.into_iter().filter_map(|event| event.entry);
        for entry in entries.filter(|entry| !matches!(entry.change, Change::Task(_))) {
            if !matches!(entry.change, Change::Status(_) | Change::Notified { .. } | Change::Seen) {
                in_ledger.push(entry.id.clone());
            }
            is_held.insert(entry.id, !matches!(entry.change, Change::Removed | Change::Evicted));
        }
        let held = Vec::from_iter(is_held.extract_if(|_, is_held| *is_held).map(|(id, _)| id));
        self.ask(name, host, &held).await?;
        self.update(|state| {
            state.change_fleet(|fleet| is_held.keys().for_each(|id| fleet.released(id)));
        });
        self.look_up(in_ledger);
        if has_gap {
            self.read_ledger();
            self.list(name, host).await?;
        }
        Ok(())
    }

    async fn ask(
        &self,
        name: &HostName,
        host: &dyn Host,
        ids: &[WorkerId],
    ) -> Result<(), BoxError> {
        let questions = Vec::from_iter(ids.iter().map(|id| host.status(id)));
        let answers = stream::iter(questions).buffer_unordered(QUESTIONS_AT_ONCE);
        let workers: Vec<_> = answers.try_collect().await?;
        self.update(|state| {
            state.change_fleet(|fleet| workers.into_iter().for_each(|it| fleet.seen(name, it)));
        });
        Ok(())
    }

    /// A ledger sends no events. It is read whole at the start and on request.
    fn read_ledger(&self) {
        self.consult_ledger(async |coordinator: Coordinator| {
            let (mut open, mut closed) = (Vec::new(), VecDeque::new());
            let mut all = pin!(coordinator.list(Filter::default()));
            while let Some(dispatch) = all.try_next().await? {
                match dispatch.state().is_open() {
                    true => open.push(dispatch),
                    false => closed.push_back(dispatch),
                }
                if closed.len() > CLOSED_DISPATCHES {
                    closed.pop_front();
                }
            }
            open.extend(closed);
            Ok(open)
        });
    }

    /// Reads what the ledger has of workers that a host's events have just named.
    fn look_up(&self, mut ids: Vec<WorkerId>) {
        ids.dedup();
        if ids.is_empty() {
            return;
        }
        self.consult_ledger(async move |coordinator: Coordinator| {
            let mut found = Vec::new();
            for id in &ids {
                found.extend(coordinator.find(id).await?);
            }
            Ok(found)
        });
    }

    /// A ledger that fails is a row of the overview, and delays no host's events.
    fn consult_ledger<J: Job<Vec<Dispatch>>>(
        &self,
        read: impl FnOnce(Coordinator) -> J + Send + 'static,
    ) {
        self.detach("refresh the dispatches", async move |shell: Shell| {
            failpoint::reach_async("refresh").await?;
            let read = match shell.services.client.coordinator_if_any().await {
                Ok(Some(coordinator)) => read(coordinator).await,
                Ok(None) => Ok(Vec::new()),
                Err(error) => Err(error.into()),
            };
            let read = read.map_err(|fault| describe(&*fault).to_string());
            shell.update(|state| {
                state.change_fleet(|fleet| {
                    fleet.ledger_fault = read.as_ref().err().cloned();
                    read.into_iter().flatten().for_each(|dispatch| fleet.stored(dispatch));
                });
            });
            Ok(())
        });
    }
}
