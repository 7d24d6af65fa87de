//! What a name means. Every verb asks here, so all of them agree.

use std::sync::Arc;
use std::time::Duration;

use exeunt_exit_evidence::{Reason, WorkerId};
use exeunt_host::{Host, HostError, Run, Worker};
use exeunt_recovery::{Coordinator, Dispatch};

use crate::ledger::{host_name, id_of, pinned_host};
use crate::remotes::LinkMode;
use crate::rpc::calls::HasTask;
use crate::{Client, Error, ErrorCode, Result, Target, WorkerReport};

/// How long a host gets to say which run a dispatch's name means.
const NAME_TIMEOUT: Duration = Duration::from_secs(5);

/// One run, and the host that answers for it.
pub(crate) struct Located {
    pub target: Target,
    pub id: WorkerId,
    pub host: Arc<dyn Host>,
}

impl Located {
    /// Converts its host's answer.
    pub(crate) fn answer<T>(&self, answer: Result<T, HostError>) -> Result<T> {
        answer.map_err(|error| self.target.error(error))
    }

    /// As [`answer`](Self::answer), where "unverifiable" is an answer and no error.
    pub(crate) fn report(&self, answer: Result<Worker, HostError>) -> Result<WorkerReport> {
        match self.answer(answer) {
            Ok(worker) => Ok(WorkerReport::new(self.target.on.as_ref(), worker)),
            Err(error) => WorkerReport::unverifiable(self.target.clone(), error),
        }
    }

    pub(crate) async fn status(&self) -> Result<WorkerReport> {
        self.report(self.host.status(&self.id).await)
    }
}

impl Client {
    /// The run that a target means now. A bare name stands for the newest run that was started under it.
    ///
    /// Resolve a name once and pass the result on, so that several calls are about the same run.
    pub async fn resolve(&self, target: &Target) -> Result<Target> {
        Ok(self.locate(target).await?.target)
    }

    /// A name's host knows its newest run. Only for a name that the host has forgotten is the ledger asked.
    pub(crate) async fn locate(&self, target: &Target) -> Result<Located> {
        let on = crate::hosts::unless_local(target.on.as_ref());
        let host =
            self.hosts().get(on).map_err(|_| Error::unverifiable(target, Reason::NoRoute))?;
        let mut id = target.id();
        if id.is_none() {
            id = host.resolve(&target.name).await.map_err(|error| Error::of_host(on, error))?;
        }
        if id.is_none() {
            let settled = self.recall(target).await.filter(|it| it.receipt().is_some());
            id = settled.map(|dispatch| dispatch.id().clone());
        }
        match id {
            Some(id) => Ok(Located { target: Target::of(on, &id), id, host }),
            None if matches!(
                self.call(on, HasTask { text: target.name.to_string() }).await,
                Ok(true)
            ) =>
            {
                let message = format!("{target} is a task, and not a worker");
                Err(Error::new(ErrorCode::NotAWorker, message).about(target))
            }
            None => Err(Error::unverifiable(target, Reason::NoRecord)),
        }
    }

    /// The record of the run that a target means, if its host has one.
    pub(crate) async fn find_run(&self, target: &Target) -> Result<Option<Run>> {
        match self.status(target).await {
            Err(error) if error.code() == ErrorCode::NotAWorker => Ok(None),
            worker => Ok(worker?.run),
        }
    }

    /// What the ledger has of a worker, for a verb that can do without. One that fails is a warning.
    pub(crate) async fn recall(&self, target: &Target) -> Option<Dispatch> {
        let found = match self.coordinator_if_any().await {
            Ok(coordinator) => find(&coordinator?, target).await,
            Err(error) => Err(error),
        };
        let dispatch = found.map_err(|error| self.warn(error)).unwrap_or_default()?;
        if target.incarnation.is_some() {
            return Some(dispatch);
        }
        // In a shared ledger, the name of a host may be some other coordinator's.
        let host = self.hosts().get(target.on.as_ref()).ok()?;
        is_host_of(&*host, &dispatch).await.then_some(dispatch)
    }

    /// The dispatch that a target means, for the ledger's own verbs.
    pub(crate) async fn locate_dispatch(&self, target: &Target) -> Result<(Coordinator, Dispatch)> {
        let coordinator = self.coordinator().await?;
        let unknown = |message| Error::new(ErrorCode::NoDispatch, message);
        let found = find(&coordinator, target).await?;
        let mut dispatch =
            found.ok_or_else(|| unknown(format!("the ledger has no dispatch {target}")))?;
        if target.incarnation.is_none()
            && let Some(newest) = self.newer_on_its_host(&dispatch).await
        {
            dispatch = coordinator.find(&newest).await?.ok_or_else(|| {
                let older = id_of(&dispatch);
                unknown(format!(
                    "{target} now means {newest}, which is no dispatch; an older one is {older}"
                ))
            })?;
        }
        Ok((coordinator, dispatch))
    }

    /// The run that the dispatch's name means, if its host says that this is another. A dispatch can
    /// be abandoned by name while its host is out of reach, so a silent host leaves the ledger's answer.
    async fn newer_on_its_host(&self, dispatch: &Dispatch) -> Option<WorkerId> {
        if dispatch.receipt().is_none() && !dispatch.is_confirmed() {
            return None;
        }
        let client = self.with_new_links(LinkMode::FailingFast).ok()?;
        let stored = dispatch.host();
        let host = pinned_host(client.hosts(), &stored.name, Some(&stored.identity))?;
        let ask = async {
            let is_its_host = is_host_of(&*host, dispatch).await;
            let newest = is_its_host.then(|| host.resolve(dispatch.id().name()))?.await.ok()?;
            newest.filter(|newest| newest != dispatch.id())
        };
        let limit = self.ledger.timeout.map_or(NAME_TIMEOUT, |it| it.min(NAME_TIMEOUT));
        tokio::time::timeout(limit, ask).await.ok()?
    }
}

async fn is_host_of(host: &dyn Host, dispatch: &Dispatch) -> bool {
    host.identity().await.is_ok_and(|it| it.to_string() == dispatch.host().identity.as_str())
}

/// In the ledger, a bare name stands for its newest dispatch on that host.
async fn find(coordinator: &Coordinator, target: &Target) -> Result<Option<Dispatch>> {
    Ok(match target.id() {
        Some(id) => coordinator.find(&id).await?,
        None => coordinator.newest(&host_name(target.on.as_ref()), &target.name).await?,
    })
}
