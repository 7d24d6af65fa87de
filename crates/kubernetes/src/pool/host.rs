//! The pool as a host. What the cluster's objects cannot answer goes to the worker's pod, or to its log here.

use async_trait::async_trait;
use exeunt_detached::ignore;
use exeunt_exit_evidence::{ExitSource, Name, Reason, Seal, Verdict, WorkerId};
use exeunt_host::backend::{Answer, Call, CallKind, Proxy};
use exeunt_host::{
    Attachment, Awaited, Cursor, Event, Feed, Host, HostError, HostId, LogQuery, Piece, Shown,
    Start, Started, View, Worker,
};
use exeunt_relay::Notice;
use futures_util::{StreamExt, stream};
use tokio::time::Instant;

use super::Pool;
use super::lookup::Found;
use super::release::Abandon;
use crate::Result;
use crate::claim::{Claim, Kind, State};
use crate::verdict::Standing;

/// The most pods that a listing asks at once.
const ASKED_AT_ONCE: usize = 8;

impl Pool {
    /// The worker, from its pod only if the pod's status does not tell.
    pub(super) async fn ask_if_unclear(&self, id: &WorkerId, found: &Found) -> Result<Worker> {
        match found.standing() {
            Standing::InPod => self.ask(id, found).await,
            _ => Ok(found.worker(id)),
        }
    }

    /// The worker, from its pod unless it is known not to run.
    pub(super) async fn ask(&self, id: &WorkerId, found: &Found) -> Result<Worker> {
        let is_open = match found.standing() {
            Standing::Live(_) | Standing::InPod => true,
            Standing::Ended(worker) => !worker.survivors.is_empty(),
            _ => false,
        };
        let Some(pod) = found.running().filter(|_| is_open) else { return Ok(found.worker(id)) };
        match self.link(pod).await?.status(id).await {
            Ok(worker) if worker.is_unknown() => {
                let why = "its pod runs, and has not been given the work".to_owned();
                Ok(Standing::Pending(why).into_worker(id, found.worker(id).run.as_ref()))
            }
            Ok(worker) => Ok(self.note(pod, worker).await),
            Err(error) => self.unless_running(id, error).await,
        }
    }

    /// After a link has failed: what the cluster says now, if that explains it.
    async fn unless_running(&self, id: &WorkerId, error: HostError) -> Result<Worker> {
        let found = self.find(id.incarnation()).await?;
        match found.standing() {
            Standing::Live(_) | Standing::InPod => Err(error),
            _ => Ok(found.worker(id)),
        }
    }

    /// Tells a run that has no record from one whose name has passed to another.
    async fn with_reuse(&self, mut worker: Worker) -> Result<Worker> {
        if worker.is_unknown() {
            let newest = Proxy::resolve(self, worker.id.name()).await?;
            if newest.is_some_and(|newest| newest != worker.id) {
                worker.verdict = Verdict::Unverifiable(Reason::NameReused);
            }
        }
        Ok(worker)
    }

    pub(super) async fn refusal(&self, id: &WorkerId, found: &Found) -> HostError {
        match (found.standing(), self.with_reuse(found.worker(id)).await) {
            (Standing::Silent(why), _) => self.silent(why),
            (_, Err(error)) => error,
            (_, Ok(worker)) => crate::verdict::error_for(worker),
        }
    }

    /// Needs no link while the pod's status can tell, so any number of waits cost one `kubectl`.
    async fn wait_for_exit(&self, id: &WorkerId) -> Result<Worker> {
        let (mut wakeups, mut silent_since) = (self.wakeups(id.incarnation()), None);
        loop {
            let found = self.persistently(|| self.find(id.incarnation())).await?;
            // With its reporter dead, a pod's status would never show the exit.
            let has_no_reporter = found.granted().and_then(|pod| pod.reporter()?.end()).is_some();
            match (found.standing(), found.running()) {
                (Standing::InPod, Some(pod)) if has_no_reporter && !found.is_unconfirmed() => {
                    match self.link(pod).await?.wait(id).await {
                        Ok(worker) => return Ok(self.note(pod, worker).await),
                        failed => ignore(failed, "the pod's status will say what became of it"),
                    }
                }
                (Standing::InPod, _)
                    if found.is_unconfirmed() && !self.is_awaited(&found).await? =>
                {
                    match self.ask(id, &found).await {
                        Ok(worker) if !matches!(worker.verdict, Verdict::Live { .. }) => {
                            return Ok(worker);
                        }
                        other => ignore(other, "the pod is asked again"),
                    }
                }
                (Standing::Live(_) | Standing::InPod, _) => silent_since = None,
                // Like a lost link, a node may come back.
                (Standing::Silent(why), _) => {
                    let is_new = silent_since.is_none();
                    if silent_since.get_or_insert_with(Instant::now).elapsed()
                        >= self.settings().reconnect_for
                    {
                        return Ok(found.worker(id));
                    } else if is_new {
                        self.notify(Notice::Lost(self.silent(why)));
                    }
                }
                (Standing::Pending(_), _) if self.is_awaited(&found).await? => {}
                _ => return self.with_reuse(found.worker(id)).await,
            }
            wakeups.next().await;
        }
    }

    /// Whether its starter may still be at work.
    pub(super) async fn is_awaited(&self, found: &Found) -> Result<bool> {
        let now = self.api().await?.now();
        Ok(found
            .claim
            .as_ref()
            .is_some_and(|it| crate::verdict::is_awaited(it, found.pod.as_ref(), now)))
    }

    async fn in_pod(&self, mut call: Call) -> Result<Answer> {
        let id = call.id().clone();
        let is_about_log =
            matches!(call, Call::Screen { .. } | Call::Sizes { .. } | Call::Checkpoint { .. });
        if is_about_log && self.archive().await?.has_log(&id).await? {
            return call.apply(self.archive().await?).await;
        }
        let mut found = self.find(id.incarnation()).await?;
        if matches!(call, Call::Stop { .. }) && found.is_unconfirmed() {
            if self.abandon(&id, Abandon::Always).await? == Seal::Forbidden {
                return Err(HostError::NotStarted(format!("{id} had not started, and now cannot")));
            }
            found = self.find(id.incarnation()).await?;
        }
        if let Some(pod) = found.running() {
            let again = match &call {
                Call::Stop { grace, .. } => Some(Call::Stop { id: id.clone(), grace: *grace }),
                Call::WaitFor { condition, .. } => {
                    Some(Call::WaitFor { id: id.clone(), condition: condition.clone() })
                }
                _ => None,
            };
            (call, found) = match (self.link(pod).await?.call(call).await, again) {
                (Ok(Answer::Stop(worker)), _) => {
                    return Ok(Answer::Stop(self.note(pod, worker).await));
                }
                (Ok(Answer::WaitFor(Awaited::Ended(worker))), _) => {
                    return Ok(Answer::WaitFor(Awaited::Ended(
                        self.note(pod, *worker).await.into(),
                    )));
                }
                (Err(HostError::HostGone(_)), Some(again)) => {
                    (again, self.find(id.incarnation()).await?)
                }
                (answer, _) => return answer,
            };
        }
        self.without_pod(call, &found, is_about_log).await
    }

    async fn without_pod(&self, call: Call, found: &Found, is_about_log: bool) -> Result<Answer> {
        let id = call.id().clone();
        let worker = self.with_reuse(found.worker(&id)).await?;
        match call {
            Call::Stop { .. } => Ok(Answer::Stop(worker)),
            Call::WaitFor { .. }
            | Call::Screen { .. }
            | Call::Sizes { .. }
            | Call::Checkpoint { .. }
                if worker.verdict.ending().is_some() =>
            {
                self.copy_log(found, &worker).await?;
                match call.apply(self.archive().await?).await? {
                    Answer::WaitFor(Awaited::Ended(_)) => {
                        Ok(Answer::WaitFor(Awaited::Ended(worker.into())))
                    }
                    answer => Ok(answer),
                }
            }
            Call::WaitFor { .. } if !matches!(found.standing(), Standing::Pending(_)) => {
                Ok(Answer::WaitFor(Awaited::Ended(worker.into())))
            }
            // A worker with no log has no sizes and no checkpoints, which is no error.
            _ if is_about_log && call.kind() == CallKind::Wait => {
                call.apply(self.archive().await?).await
            }
            _ => Err(self.refusal(&id, found).await),
        }
    }

    /// Notes the exit that an attachment ends with. If the pod goes first, its status gives the exit.
    pub(super) fn noting_the_exit(
        &self,
        id: &WorkerId,
        Attachment { output, input }: Attachment,
    ) -> Attachment {
        let (pool, id) = (self.clone(), id.clone());
        let output = output.then(move |shown| {
            let (pool, id) = (pool.clone(), id.clone());
            async move {
                let found = async || {
                    exeunt_detached::report(pool.find(id.incarnation()).await, "read a pod")
                };
                match shown {
                    Ok(Shown::Ended(worker)) => {
                        match found().await.as_ref().and_then(Found::granted) {
                            Some(pod) => {
                                vec![Ok(Shown::Ended(pool.note(pod, *worker).await.into()))]
                            }
                            None => vec![Ok(Shown::Ended(worker))],
                        }
                    }
                    Err(gone @ HostError::HostGone(_)) => {
                        match found().await.map(|it| it.standing()) {
                            // An empty range says that any amount of output may be missing.
                            Some(Standing::Ended(worker)) => {
                                vec![Ok(Shown::Missed(0..0)), Ok(Shown::Ended(worker))]
                            }
                            _ => vec![Err(gone)],
                        }
                    }
                    shown => vec![shown],
                }
            }
        });
        Attachment { output: output.flat_map(stream::iter).boxed(), input }
    }
}

#[async_trait]
impl ExitSource for Pool {
    type Error = HostError;

    async fn inspect(&self, id: &WorkerId) -> Result<Verdict> {
        let worker = self.ask_if_unclear(id, &self.find_for_sweep(id.incarnation()).await?).await?;
        Ok(self.with_reuse(worker).await?.verdict)
    }

    /// A start whose starter may still be waiting for its pod is left alone, and fails this as
    /// [`Pending`](HostError::Pending).
    async fn seal(&self, id: &WorkerId) -> Result<Seal> {
        let found = self.find_for_sweep(id.incarnation()).await?;
        match found.standing() {
            Standing::Pending(why) if self.is_awaited(&found).await? => {
                Err(HostError::Pending(why))
            }
            Standing::Live(_) | Standing::Ended(_) => Ok(Seal::Started(found.worker(id).verdict)),
            _ => self.abandon(id, Abandon::UnlessAwaited).await,
        }
    }

    /// The log is copied here first, and the pod is deleted.
    async fn consume(&self, id: &WorkerId) -> Result<bool> {
        self.consume_exit(id).await
    }
}

#[async_trait]
impl Proxy for Pool {
    async fn call(&self, call: Call) -> Result<Answer> {
        match call {
            Call::Status { id } => {
                let worker = self.ask(&id, &self.find(id.incarnation()).await?).await?;
                self.with_reuse(worker).await.map(Answer::Status)
            }
            Call::Wait { id } => self.wait_for_exit(&id).await.map(Answer::Wait),
            Call::Remove { id, force } => self.remove_worker(&id, force).await.map(Answer::Remove),
            Call::MarkDelivered { id } => {
                self.release_delivered(&id).await.map(Answer::MarkDelivered)
            }
            call => self.in_pod(call).await,
        }
    }

    async fn identity(&self) -> Result<HostId> {
        self.identify().await
    }

    async fn start(&self, start: Start) -> Result<Started> {
        self.launch(start).await
    }

    async fn resolve(&self, name: &Name) -> Result<Option<WorkerId>> {
        let mut claims = self.claims(&Self::named(name.as_str())).await?;
        claims.retain(|it| !matches!(it.record.state, State::Sealed));
        // A start that waits will lose the name if an earlier one still runs, but has it until then.
        if let Some(Claim { record, .. }) = claims.into_iter().max_by_key(Claim::order) {
            return Ok(Some(record.successor.unwrap_or(record.id)));
        }
        let logged = self.archive().await?.logged().await?.into_iter();
        Ok(logged.filter(|id| id.name() == name).max_by_key(WorkerId::incarnation))
    }

    async fn list(&self) -> Result<Vec<Worker>> {
        let mut all = self.find_all(Kind::Worker).await?;
        all.retain(|found| !matches!(found.standing(), Standing::Unknown | Standing::NeverStarted));
        let each = stream::iter(all).map(|found| async move {
            let id = found.claim.as_ref()?.id();
            Some(self.ask_if_unclear(id, &found).await.unwrap_or_else(|error| {
                let mut worker = found.worker(id);
                worker.detail = Some(error.to_string());
                worker
            }))
        });
        Ok(each.buffered(ASKED_AT_ONCE).collect::<Vec<_>>().await.into_iter().flatten().collect())
    }

    async fn log(&self, id: &WorkerId, query: LogQuery) -> Result<Feed<Piece>> {
        self.read_log(id, query).await
    }

    async fn attach(&self, id: &WorkerId, view: View) -> Result<Attachment> {
        let found = self.find(id.incarnation()).await?;
        let Some(pod) = found.running() else { return Err(self.refusal(id, &found).await) };
        Ok(self.noting_the_exit(id, Host::attach(&self.link(pod).await?, id, view).await?))
    }

    async fn events(&self, after: Option<Cursor>, follow: bool) -> Result<Feed<Event>> {
        self.read_events(after, follow, true).await
    }
}
