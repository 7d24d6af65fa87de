//! Forwarding each request, and updating the routes from each verdict that comes back.

use async_trait::async_trait;
use exeunt_exit_evidence::{ExitSource, Name, Reason, Seal, Verdict, WorkerId};
use exeunt_host_api::backend::{Answer, Call, Proxy};
use exeunt_host_api::{
    Attachment, Cursor, Event, Feed, Host, HostError, HostId, LogQuery, Piece, Start, Started,
    View, Worker,
};

use super::{DEFAULT, Entry, Router};

impl Router {
    /// Handles the result of a release. It is an error if nothing was released and another host has
    /// the record.
    async fn after_release(
        &self,
        index: usize,
        id: &WorkerId,
        is_released: bool,
    ) -> Result<bool, HostError> {
        if is_released {
            self.routes.lock().forget(id, index);
        } else if self.is_guess(id) {
            for Entry { name, host, .. } in &self.hosts[DEFAULT + 1..] {
                if has_record(&**host, id).await? {
                    return Err(HostError::NoRoute(format!("{id} is on {name}; name that host")));
                }
            }
        }
        Ok(is_released)
    }

    fn named_or_default(&self) -> &dyn Host {
        &*self.hosts[self.chosen.unwrap_or(DEFAULT)].host
    }
}

async fn has_record(host: &dyn Host, id: &WorkerId) -> Result<bool, HostError> {
    let verdict = host.inspect(id).await?;
    Ok(!matches!(verdict, Verdict::Unverifiable(Reason::NoRecord | Reason::NameReused)))
}

impl Entry {
    async fn start(&self, start: Start) -> Result<Started, HostError> {
        let Some(fallback) = &self.fallback else { return self.host.start(start).await };
        match self.host.start(start.clone()).await {
            Err(HostError::NoKeeper(_)) => fallback.start(start).await,
            outcome => outcome,
        }
    }
}

#[async_trait]
impl ExitSource for Router {
    type Error = HostError;

    async fn inspect(&self, id: &WorkerId) -> Result<Verdict, HostError> {
        let (index, host) = self.route(id);
        host.inspect(id).await.inspect(|verdict| self.update_route(index, id, verdict))
    }

    async fn seal(&self, id: &WorkerId) -> Result<Seal, HostError> {
        let host = self.route(id).1;
        // Only the host that a start was sent to can prove that it never ran.
        if self.is_guess(id) && !has_record(host, id).await? {
            return Ok(Seal::Unprovable);
        }
        host.seal(id).await
    }

    async fn consume(&self, id: &WorkerId) -> Result<bool, HostError> {
        let (index, host) = self.route(id);
        self.after_release(index, id, host.consume(id).await?).await
    }
}

#[async_trait]
impl Proxy for Router {
    async fn call(&self, call: Call) -> Result<Answer, HostError> {
        let id = call.id().clone();
        let (index, host) = self.route(&id);
        let answer = call.apply(host).await?;
        if let Answer::Remove(is_released) = answer {
            self.after_release(index, &id, is_released).await?;
        } else if let Some(worker) = answer.worker() {
            self.update_route(index, &worker.id, &worker.verdict);
        }
        Ok(answer)
    }

    async fn identity(&self) -> Result<HostId, HostError> {
        self.named_or_default().identity().await
    }

    async fn start(&self, start: Start) -> Result<Started, HostError> {
        let index = self.chosen.unwrap_or(DEFAULT);
        let started = self.hosts[index].start(start).await;
        // Learn the route even if the worker has ended, since its starter will ask about it.
        if let Ok(Started { worker: Worker { id, .. }, retried: false, .. })
        | Err(HostError::StartUnknown { id, .. }) = &started
        {
            self.routes.lock().learn(id, index);
        } else if let Ok(Started { worker, .. }) = &started {
            self.update_route(index, &worker.id, &worker.verdict);
        }
        started
    }

    async fn resolve(&self, name: &Name) -> Result<Option<WorkerId>, HostError> {
        self.hosts[self.host_of_name(name)?].host.resolve(name).await
    }

    /// Fails if any host does. [`survey`](Self::survey) gives the rest all the same.
    async fn list(&self) -> Result<Vec<Worker>, HostError> {
        if let Some(index) = self.chosen {
            return self.list_at(index).await;
        }
        let mut workers = Vec::new();
        for (_, listing) in self.survey().await {
            workers.extend(listing?);
        }
        workers.sort_by_key(|worker| worker.run.as_ref().map(|run| run.started_at));
        Ok(workers)
    }

    async fn log(&self, id: &WorkerId, query: LogQuery) -> Result<Feed<Piece>, HostError> {
        self.route(id).1.log(id, query).await
    }

    async fn captured_stdout(&self, id: &WorkerId) -> Result<Option<Vec<u8>>, HostError> {
        self.route(id).1.captured_stdout(id).await
    }

    async fn attach(&self, id: &WorkerId, view: View) -> Result<Attachment, HostError> {
        self.route(id).1.attach(id, view).await
    }

    async fn events(&self, after: Option<Cursor>, follow: bool) -> Result<Feed<Event>, HostError> {
        self.named_or_default().events(after, follow).await
    }
}
