//! Stopping, signalling and removing a worker.

use std::path::PathBuf;
use std::time::Duration;

use exeunt_exit_evidence::Reason;
use exeunt_pty_supervisor::{Sent, Signal};
use schemars::JsonSchema;
use serde::Serialize;

use crate::rpc::calls::{CheckWorktree, RemoveWorktree};
use crate::{Client, Error, Exit, Result, Swept, Target, WorkerReport};

/// What came of a stop.
#[derive(Debug)]
#[non_exhaustive]
pub struct Stopped {
    /// The worker afterwards. The stop is complete if that has [left nothing](WorkerReport::left_nothing).
    pub worker: WorkerReport,
    /// What the ledger made of it, if it was an open dispatch.
    pub dispatch: Option<Swept>,
}

/// From `signal`.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Signalled {
    /// The worker.
    pub id: Target,
    /// The signal.
    pub signal: Signal,
    /// Where it went.
    #[serde(flatten)]
    pub sent: Sent,
}

/// From `rm`.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Removed {
    /// The worker.
    pub id: Target,
    /// Whether anything of it was still held.
    pub removed: bool,
}

impl Client {
    /// Ends a worker and all that it started: asks, waits out the grace, and then kills.
    ///
    /// If it is an open dispatch, the ledger then records the stop, and settles it on proof. The host
    /// comes first, so that a ledger that is down delays no stop.
    pub async fn stop(&self, target: &Target, grace: Duration) -> Result<Stopped> {
        let mut worker = match self.locate(target).await {
            Ok(worker) => worker.report(worker.host.stop(&worker.id, grace).await)?,
            Err(error) => WorkerReport::unverifiable(target.clone(), error)?,
        };
        // With its keeper and its holder dead, a daemon that has left the worker's session cannot be found.
        worker.survivors_unlisted |= worker.exit() == Some(Exit::StatusUnknown)
            && worker.has(|run| {
                run.notes.holder.is_some() && run.notes.cgroup.is_none() && !run.before_reboot
            });
        // A dispatch's record is always pinned.
        if worker.has(|run| !run.pinned) {
            return Ok(Stopped { worker, dispatch: None });
        }
        let dispatch = self.record_stop(&worker.target, grace).await.unwrap_or_else(|error| {
            self.warn(error.and("the stop is not recorded in the ledger"));
            None
        });
        Ok(Stopped { worker, dispatch })
    }

    async fn record_stop(&self, target: &Target, grace: Duration) -> Result<Option<Swept>> {
        let open = self.recall(target).await.filter(|dispatch| dispatch.state().is_open());
        let Some(dispatch) = open else { return Ok(None) };
        Ok(Some(self.coordinator().await?.stop(&dispatch, grace).await?.swept.into()))
    }

    /// Signals a worker's foreground job.
    pub async fn signal(&self, target: &Target, signal: Signal) -> Result<Signalled> {
        let worker = self.locate(target).await?;
        let sent = worker.answer(worker.host.signal(&worker.id, signal).await)?;
        Ok(Signalled { id: worker.target, signal, sent })
    }

    /// Releases an ended worker's receipt and deletes its log. No signal is ever sent.
    ///
    /// A pinned receipt or an unverifiable record needs `force`, which claims no death.
    pub async fn remove(&self, target: &Target, force: bool) -> Result<Removed> {
        let worker = self.locate(target).await?;
        let removed = worker.answer(worker.host.remove(&worker.id, force).await);
        let removed = removed.map_err(|error| match error.reason() {
            Some(Reason::HostUnreachable | Reason::NoRoute) | None => error,
            Some(_) => error.and("--force drops the record all the same"),
        })?;
        // Only an id shows that this is a repeat of the same removal.
        if !removed && target.incarnation.is_none() {
            return Err(Error::unverifiable(target, Reason::NoRecord));
        }
        Ok(Removed { id: worker.target, removed })
    }

    /// As [`remove`](Self::remove), and removes the worker's worktree and branch. If those hold unsaved
    /// work, nothing is removed without `force`.
    pub async fn remove_with_worktree(&self, target: &Target, force: bool) -> Result<Removed> {
        let worker = self.locate(target).await?.status().await?;
        let no_record = || Error::unverifiable(target, Reason::NoRecord);
        let (on, dir) =
            (worker.target.on.as_ref(), PathBuf::from(worker.run.ok_or_else(no_record)?.notes.cwd));
        if !force {
            self.call(on, CheckWorktree { dir: dir.clone() }).await?;
        }
        let removed = self.remove(&worker.target, force).await?;
        let gone = self.call(on, RemoveWorktree { dir, force }).await;
        gone.map_err(|error| error.and(format_args!("{} is removed", removed.id)))?;
        Ok(removed)
    }
}
