//! How this machine's tasks are executed in the background, and how their events reach its host.

use std::ffi::OsString;
use std::path::Path;

use async_trait::async_trait;
use exeunt_attach::{
    Background, BoxError, MessageId, Milestone, Name, Observer, Plan, Standby, TaskId,
};
use exeunt_detached::report;
use exeunt_executors::InWorker;
use exeunt_host::LocalHost;

use crate::events::TaskEvent;

/// Runs `exeunt task wait` as a worker.
pub(super) struct Executors {
    workers: InWorker,
    host: LocalHost,
}

impl Executors {
    pub(super) fn new(host: LocalHost, exeunt: &Path) -> Self {
        fn arguments(task: TaskId, message: Option<MessageId>) -> Vec<OsString> {
            let words = ["task", "wait", "--json"].map(String::from).into_iter();
            let message = message.map(|message| format!("--message={message}"));
            words.chain([task.into()]).chain(message).map(Into::into).collect()
        }
        Self { workers: InWorker::new(host.clone(), exeunt, arguments), host }
    }
}

#[async_trait]
impl Background for Executors {
    async fn drive(&self, task: TaskId, message: Option<MessageId>) -> Result<(), BoxError> {
        self.workers.drive(task, message).await
    }

    async fn stand_by(&self, task: TaskId, plan: &Plan, standby: Standby) -> Result<(), BoxError> {
        let start = self.workers.request(task, None)?.login(plan.login);
        let start = start.env("EXEUNT_HOME", self.host.dir());
        Ok(self.host.start_on_standby(start, standby).await?)
    }

    fn serves_every_wait(&self) -> bool {
        self.workers.serves_every_wait()
    }
}

/// Adds what happens to tasks to the host's events, which also has `notify` run.
pub(super) struct Announcer(pub LocalHost);

#[async_trait]
impl Observer for Announcer {
    async fn observe(&self, task: TaskId, name: Option<&Name>, milestone: Milestone) {
        let Some(event) = TaskEvent::of(milestone) else { return };
        let announce = async {
            let (id, stored) = event.stored(task, name)?;
            Ok::<_, BoxError>(self.0.announce(id, stored, event.is_worth_telling()).await?)
        };
        report(announce.await, "announce what happened to a task");
    }
}
