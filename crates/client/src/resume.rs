//! Getting back to work after a reboot.

use std::env;
use std::time::SystemTime;

use exeunt_attach::TaskId;
use exeunt_exit_evidence::{Ending, Name, Reason, Timestamp, Verdict, WorkerId};
use exeunt_host::{Run, Start};
use futures_util::future::join_all;

use crate::rpc::calls::{RestartWorker, ResumeTasks};
use crate::tasks::about;
use crate::{
    Client, Error, ErrorCode, Result, Scope, Swept, Target, TaskFilter, TaskListing, TaskRef,
    TaskReport, WorkerFilter, WorkerReport,
};

/// What came of [`Client::resume`].
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Resumed {
    /// What the sweep of the ledger did with each open dispatch.
    pub dispatches: Vec<Swept>,
    /// The tasks that were put back to work or in their queue.
    pub tasks: Vec<TaskReport>,
    /// The workers that a reboot ended, and that have not been started again.
    pub workers: Vec<WorkerReport>,
    /// One for each host, task or ledger with which that failed.
    pub errors: Vec<Error>,
}

impl Client {
    /// Sweeps the ledger, and has every unfinished task that no process attends to executed in the background.
    ///
    /// Those get this process's environment, or on another host its relay's. No worker is run again.
    pub async fn resume(&self, scope: &Scope) -> Result<Resumed> {
        let mut resumed = Resumed::default();
        let swept = match self.coordinator_if_any().await {
            Ok(Some(_)) => self.recover(|swept| resumed.dispatches.push(swept)).await.map(drop),
            other => other.map(drop),
        };
        resumed.errors.extend(swept.err());
        let hosts = self.hosts_in(scope);
        for on_one in join_all(hosts.iter().map(|on| self.resume_on(on.as_ref()))).await {
            if let Some((listing, workers)) = scope.tolerate(on_one, &mut resumed.errors)? {
                resumed.tasks.extend(listing.tasks);
                resumed.errors.extend(listing.errors);
                resumed.workers.extend(workers);
            }
        }
        Ok(resumed)
    }

    /// Does the same for one task. Gives `None` if it has finished, or some process attends to it.
    pub async fn resume_task(&self, task: &TaskRef) -> Result<Option<TaskReport>> {
        let mut listing = self.call(task.on.as_ref(), ResumeTasks { only: Some(task.id) }).await?;
        listing.errors.pop().map_or(Ok(listing.tasks.pop()), Err)
    }

    /// Starts a worker that has ended again, under its name, with its command, directory and options.
    ///
    /// No value of a variable is stored, so it gets this process's environment, or on another host its relay's.
    pub async fn restart(&self, target: &Target) -> Result<WorkerReport> {
        let ended = self.locate(target).await?;
        let on = ended.target.on.as_ref();
        self.status(&Target::of(on, &self.call(on, RestartWorker { id: ended.id }).await?)).await
    }

    async fn resume_on(&self, on: Option<&Name>) -> Result<(TaskListing, Vec<WorkerReport>)> {
        let tasks = self.call(on, ResumeTasks { only: None }).await?;
        let workers =
            self.list(&WorkerFilter { on: on.cloned(), ..WorkerFilter::default() }).await?.workers;
        let mut ended = Vec::new();
        for worker in workers.into_iter().filter(WorkerReport::was_ended_by_reboot) {
            let newest = self.resolve(&Target { incarnation: None, ..worker.target.clone() }).await;
            if newest.is_ok_and(|newest| newest == worker.target) {
                ended.push(worker);
            }
        }
        Ok((tasks, ended))
    }

    pub(crate) async fn resume_here(&self, only: Option<TaskId>) -> Result<TaskListing> {
        let (tasks, unfinished) =
            (self.tasks().await?, TaskFilter { unfinished: true, ..TaskFilter::default() });
        let TaskListing { tasks: candidates, mut errors } = match only {
            Some(id) => {
                TaskListing { tasks: vec![self.show_here(id, false).await?], errors: Vec::new() }
            }
            None => self.list_here(unfinished).await?,
        };
        let mut resumed = Vec::new();
        for task in candidates {
            match tasks.resume(task.id.id).await {
                Ok(true) => resumed.push(self.show_here(task.id.id, false).await.unwrap_or(task)),
                Ok(false) => {}
                Err(error) => errors.push(about(&task.id)(error)),
            }
        }
        Ok(TaskListing { tasks: resumed, errors })
    }

    pub(crate) async fn restart_here(&self, id: WorkerId) -> Result<WorkerId> {
        self.restart_on(None, id).await
    }

    /// `on` is a pool, or else this machine.
    pub(crate) async fn restart_on(&self, on: Option<&Name>, id: WorkerId) -> Result<WorkerId> {
        let ended = self.locate(&Target::of(on, &id)).await?;
        let worker = ended.status().await?;
        let run = match (&worker.verdict, &worker.run) {
            (Verdict::Live { .. }, _) => return Err(exeunt_host::HostError::Live(id).into()),
            (Verdict::Unverifiable(reason), _) => {
                return Err(Error::unverifiable(&ended.target, *reason));
            }
            (Verdict::Exited(_), None) => {
                return Err(Error::unverifiable(&ended.target, Reason::NoRecord));
            }
            (Verdict::Exited(_), Some(run)) if run.pinned || worker.is_helper() => {
                let message =
                    format!("{id} belongs to a dispatch or a task, which accounts for its runs");
                return Err(Error::new(ErrorCode::Pinned, message));
            }
            (Verdict::Exited(_), Some(run)) => run,
        };
        let stored = match self.hosts().pool(on) {
            Some(pool) => pool.stored_start(&id).await,
            None => self.state()?.host.stored_start(&id).await,
        };
        let mut start = match ended.answer(stored)? {
            Some(start) => start,
            None => self.start_like(&id, run)?,
        };
        for (name, _) in std::mem::take(&mut start.env) {
            match env::var_os(&name) {
                Some(value) => start = start.env(name, value),
                None => {
                    self.warn(format_args!("{:?} was set with --env, and is not set now", name.0))
                }
            }
        }
        let fresh = Start::new(&start.program)?.id().incarnation();
        let start = start.with_id(WorkerId::new(id.name().clone(), fresh)).cwd(&run.notes.cwd);
        Ok(ended.answer(ended.host.start(start).await)?.worker.id)
    }

    /// The request of a worker of which only the record is left.
    fn start_like(&self, id: &WorkerId, run: &Run) -> Result<Start> {
        let is_lossy =
            |word: &String| word.ends_with('…') || word.contains(char::REPLACEMENT_CHARACTER);
        let command = &run.notes.command;
        let ([program, args @ ..], false) = (&command[..], command.iter().any(is_lossy)) else {
            let message =
                format!("the whole command of {id} is no longer held, so nothing was started");
            return Err(Error::new(ErrorCode::NotStarted, message));
        };
        self.warn(format_args!(
            "of the options of {id}, only its directory and labels are still held"
        ));
        let mut start = Start::new(program)?.args(args);
        start.labels.clone_from(&run.notes.labels);
        Ok(if run.notes.pty { start } else { start.pipes() })
    }
}

impl WorkerReport {
    /// Whether it is from before a reboot, and either vanished or ended as a shutdown ends a process.
    fn was_ended_by_reboot(&self) -> bool {
        let Verdict::Exited(receipt) = &self.verdict else { return false };
        let booted = SystemTime::now().checked_sub(exeunt_sys::time::uptime()).map(Timestamp::from);
        let is_by_shutdown = |signal: i32| [libc::SIGTERM, libc::SIGHUP].contains(&signal);
        let fits = match receipt.exit().ending() {
            // Another host's boot is at another time.
            Ending::StatusUnknown => self.target.on.is_some() || Some(receipt.seen_at()) >= booted,
            Ending::Signal(signal) => is_by_shutdown(signal.get().into()),
            Ending::Code(code) => is_by_shutdown(i32::from(code) - 128),
        };
        fits && !self.is_helper()
            && self.has(|run| run.before_reboot && !run.pinned && !run.stop_requested)
    }
}
