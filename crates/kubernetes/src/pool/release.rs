//! Sealing a start, releasing an exit, and deleting what was made for either.
//!
//! The claim's state changes first, then the fence is written, then the pod goes, and the claim last. So
//! whoever comes after a crash finds the claim, and does the rest.

use exeunt_exit_evidence::{ExitSource, Reason, Seal, Verdict, WorkerId};
use exeunt_host::{Host, HostError, Worker};
use serde_json::json;

use super::Pool;
use super::fences::{self, Fence};
use super::link::exit_annotation;
use super::lookup::Found;
use crate::Result;
use crate::claim::{Claim, Kind, Record, State};
use crate::objects::{ConfigMap, FINALIZER, Pod, annotation, label};
use crate::verdict::{self, Standing};

/// What to do with a start that is still waiting for its pod.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Abandon {
    Always,
    /// It is left alone if its starter may be alive, which fails as [`HostError::Pending`].
    UnlessAwaited,
}

impl Pool {
    /// Replaces that very version of a claim. Gives `None` if somebody else has changed it.
    pub(super) async fn revise(
        &self,
        claim: &Claim,
        change: impl FnOnce(&mut Record),
    ) -> Result<Option<Claim>> {
        let patch = claim.revision(change)?;
        Ok(self
            .api()
            .await?
            .patch::<ConfigMap>(&claim.meta.name, &patch)
            .await?
            .and_then(Claim::read))
    }

    /// Finds that the start happened, or forbids it and deletes its pod.
    pub(super) async fn abandon(&self, id: &WorkerId, when: Abandon) -> Result<Seal> {
        let api = self.api().await?;
        loop {
            let found = self.find(id.incarnation()).await?;
            let Some(claim) = &found.claim else {
                // In a namespace that has been made anew, nothing says what ran in the old one.
                self.identify().await?;
                // Somebody may have deleted the claim of a worker that runs.
                let has_begun = found
                    .pod
                    .as_ref()
                    .and_then(Pod::work)
                    .is_some_and(|it| it.state.waiting.is_none());
                if has_begun && fences::read(api, id.incarnation()).await?.is_none() {
                    return Ok(Seal::Unprovable);
                }
                let sealed = Record::new(id.clone(), State::Sealed).manifest(Kind::Worker)?;
                api.create::<ConfigMap>(&sealed, false).await?;
                continue;
            };
            match (found.standing(), found.running()) {
                (Standing::Unknown, _) => {
                    let is_sealed = self.retire(claim).await? == Some(Fence::Sealed);
                    return Ok(if is_sealed { Seal::Forbidden } else { Seal::Unprovable });
                }
                (Standing::Pending(why), _)
                    if when == Abandon::UnlessAwaited
                        && verdict::is_awaited(claim, found.pod.as_ref(), api.now()) =>
                {
                    return Err(HostError::Pending(why));
                }
                (Standing::Pending(_) | Standing::NeverStarted, _) => {}
                (Standing::InPod, Some(pod)) => match self.link(pod).await?.seal(id).await? {
                    Seal::Forbidden => {}
                    Seal::Started(_) => {
                        return Ok(Seal::Started(self.ask(id, &found).await?.verdict));
                    }
                    Seal::Unprovable => return Ok(Seal::Unprovable),
                },
                _ => return Ok(Seal::Started(found.worker(id).verdict)),
            }
            self.revise(claim, |record| record.state = State::Sealed).await?;
        }
    }

    /// The objects of a worker, with its exit if it has one. Only a pod that knows more than its status is asked.
    async fn find_exit(&self, id: &WorkerId) -> Result<(Found, Worker)> {
        let found = self.find(id.incarnation()).await?;
        let worker = self.ask_if_unclear(id, &found).await?;
        Ok((found, worker))
    }

    pub(super) async fn consume_exit(&self, id: &WorkerId) -> Result<bool> {
        loop {
            let (found, worker) = self.find_exit(id).await?;
            let Some(claim) = found.claim.as_ref().filter(|it| Kind::Worker.is_of(&it.meta)) else {
                return Ok(false);
            };
            if worker.verdict.ending().is_none() {
                return self.retire(claim).await.map(|_| false);
            }
            self.copy_log(&found, &worker).await?;
            if self.close_claim(&found, State::Released, Some(&worker)).await? {
                return Ok(true);
            }
        }
    }

    /// Frees the pod of a worker whose starter has had all of it. A retry under its key still gets its exit.
    pub(super) async fn release_delivered(&self, id: &WorkerId) -> Result<()> {
        let (found, worker) = self.find_exit(id).await?;
        let Some(claim) = &found.claim else { return Ok(()) };
        if worker.verdict.ending().is_none() || worker.run.as_ref().is_some_and(|run| run.pinned) {
            return Ok(());
        }
        self.copy_log(&found, &worker).await?;
        let held = claim.record.key.as_ref().map(|_| State::Held(worker.clone().into()));
        self.close_claim(&found, held.unwrap_or(State::Released), Some(&worker)).await.map(drop)
    }

    pub(super) async fn remove_worker(&self, id: &WorkerId, force: bool) -> Result<bool> {
        let was_held = loop {
            let found = self.find(id.incarnation()).await?;
            let worker = match self.ask(id, &found).await {
                Err(error) if force && error.reason().is_some() => found.worker(id),
                asked => asked?,
            };
            let is_closed = match (found.standing(), worker.verdict.ending()) {
                (Standing::Unknown, _) => break self.consume_exit(id).await?,
                (_, Some(_)) if !force && worker.run.as_ref().is_some_and(|run| run.pinned) => {
                    return Err(HostError::Pinned(id.clone()));
                }
                (_, Some(_)) => self.close_claim(&found, State::Released, Some(&worker)).await?,
                _ if matches!(worker.verdict, Verdict::Live { .. }) => {
                    return Err(HostError::Live(id.clone()));
                }
                (Standing::NeverStarted, None) => {
                    self.abandon(id, Abandon::Always).await? == Seal::Forbidden
                }
                _ if !force => return Err(verdict::error_for(worker)),
                _ if worker.verdict == Verdict::Unverifiable(Reason::Pending) => {
                    self.abandon(id, Abandon::Always).await? == Seal::Forbidden
                }
                (_, None) => self.forget(&found).await?,
            };
            if is_closed {
                break true;
            }
        };
        Ok(self.archive().await?.remove(id, false).await? | was_held)
    }

    /// Drops the claim of a run that is unverifiable. A pod that may still run it is left to its user.
    pub(super) async fn forget(&self, found: &Found) -> Result<bool> {
        if let Some(pod) =
            found.granted().filter(|pod| !matches!(verdict::trouble(pod), Some(Standing::Gone(_))))
        {
            let labels = json!({label::KIND: null, label::RUN: null});
            let metadata = json!({"uid": pod.metadata.uid, "labels": labels, "$deleteFromPrimitiveList/finalizers": [FINALIZER]});
            self.api()
                .await?
                .patch::<Pod>(&pod.metadata.name, &json!({"metadata": metadata}))
                .await?;
        }
        self.close_claim(found, State::Released, None).await
    }

    /// Gives the claim its last state, and deletes what is then not needed. Gives false if the claim has changed.
    pub(super) async fn close_claim(
        &self,
        found: &Found,
        state: State,
        exit: Option<&Worker>,
    ) -> Result<bool> {
        let Some(claim) = &found.claim else { return Ok(false) };
        let is_unnoted = |pod: &&Pod| !pod.metadata.annotations.contains_key(annotation::EXITED);
        if let (Some(pod), Some(exit)) = (found.granted().filter(is_unnoted), exit) {
            // A watcher must see the exit before the removal.
            let metadata = json!({"uid": pod.metadata.uid, "annotations": {annotation::EXITED: exit_annotation(exit)}});
            self.api()
                .await?
                .patch::<Pod>(&pod.metadata.name, &json!({"metadata": metadata}))
                .await?;
        }
        match self.revise(claim, |record| record.state = state).await? {
            Some(closed) => self.retire(&closed).await.map(|_| true),
            None => Ok(false),
        }
    }

    /// Does what is left to do for a claim that is sealed, released or held. It may be repeated.
    pub(super) async fn retire(&self, claim: &Claim) -> Result<Option<Fence>> {
        let (api, run) = (self.api().await?, claim.id().incarnation());
        let fence = match claim.record.state {
            State::Sealed => Some(fences::seal(api, run).await?),
            State::Released => Some(fences::release(api, run).await?),
            State::Held(_) => None,
            State::Claimed | State::Granted(_) | State::Unreadable(_) => return Ok(None),
        };
        if let Some(pod) = api.get::<Pod>(&claim.meta.name).await? {
            self.delete_pod(&pod).await?;
        }
        match (&claim.record.state, &claim.record.key) {
            (State::Held(_), _) => {}
            (State::Released, key) => {
                self.pass_on_name(claim).await?;
                match key {
                    Some(_) => self.keep_key(claim).await?,
                    None => api.delete::<ConfigMap>(&claim.meta, false).await?,
                }
            }
            _ => api.delete::<ConfigMap>(&claim.meta, false).await?,
        }
        Ok(fence)
    }

    /// A name stands for its newest run, so the older ones that are still held must not inherit it.
    async fn pass_on_name(&self, released: &Claim) -> Result<()> {
        if !Kind::Worker.is_of(&released.meta) {
            return Ok(());
        }
        let mut older = self.claims(&Self::named(released.id().name().as_str())).await?;
        older.retain(|it| {
            it.order() < released.order()
                && matches!(it.record.state, State::Granted(_) | State::Held(_))
        });
        if let Some(next) = older.iter().max_by_key(|it| it.order()) {
            let newest = released.record.successor.as_ref().unwrap_or(released.id()).clone();
            self.revise(next, |record| record.successor = Some(newest)).await?;
        }
        Ok(())
    }

    /// The claim stays for its key alone, out of every listing, until its term is over.
    async fn keep_key(&self, claim: &Claim) -> Result<()> {
        let api = self.api().await?;
        let labels = json!({label::KIND: "key", label::EXPIRES: fences::expiry(api.now())});
        let patch = json!({"metadata": {"uid": claim.meta.uid, "labels": labels}});
        api.patch::<ConfigMap>(&claim.meta.name, &patch).await.map(drop)
    }

    /// The pod is deleted before it loses its finalizer, so a crash in between leaves nothing running.
    pub(super) async fn delete_pod(&self, pod: &Pod) -> Result<()> {
        let (api, meta) = (self.api().await?, &pod.metadata);
        self.close_link(pod);
        // A pod that was forgotten by force has lost this label, and is no longer ours.
        if !meta.labels.contains_key(label::RUN) {
            return Ok(());
        }
        if meta.deletion_timestamp.is_none() {
            api.delete::<Pod>(meta, false).await?;
        }
        let patch = json!({"metadata": {"uid": meta.uid, "$deleteFromPrimitiveList/finalizers": [FINALIZER]}});
        api.patch::<Pod>(&meta.name, &patch).await.map(drop)
    }
}
