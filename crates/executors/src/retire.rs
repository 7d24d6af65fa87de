//! Ending a worker with all that it left running, and freeing its record.

use std::time::Duration;

use exeunt_attach::{Assignment, BoxError, Event, TaskId};
use exeunt_host_api::evidence::{Reason, Seal, Verdict, WorkerId};
use exeunt_host_api::{DEFAULT_GRACE, Host, HostError, Worker};
use tokio::time::Instant;

use crate::workers;

/// How long, and how often, we look for the end of processes that a stop could not account for.
const LEFTOVER_TIMEOUT: Duration = Duration::from_secs(10);
const LEFTOVER_POLL: Duration = Duration::from_millis(250);

/// What may still run of a worker that has exited, as a noun phrase.
pub(crate) fn leftovers(worker: &Worker) -> Option<String> {
    let pids: Vec<_> = worker.survivors.iter().map(|it| it.process.pid.to_string()).collect();
    match (pids.is_empty(), worker.survivors_unlisted) {
        (true, false) => None,
        (true, true) => Some(format!("processes of {} that cannot be listed", worker.id)),
        (false, _) => Some(format!("processes of {} (pid {})", worker.id, pids.join(", "))),
    }
}

/// Stops the worker's whole tree, and forbids its start if that has not happened.
async fn stop(host: &dyn Host, id: &WorkerId) -> Result<Worker, HostError> {
    // A dead executor's start may still be on its way, and only a seal can forbid it.
    match host.seal(id).await? {
        Seal::Forbidden => Ok(Worker::unverifiable(id.clone(), Reason::NoRecord)),
        // A keeper stays for the daemons of its worker, even once the record has been removed.
        Seal::Started(_) | Seal::Unprovable => host.stop(id, DEFAULT_GRACE).await,
    }
}

/// Stops the worker's tree, and fails unless it is seen gone. A turn may then be run again.
pub(crate) async fn require_gone(
    host: &dyn Host,
    task: TaskId,
    id: &WorkerId,
) -> Result<(), BoxError> {
    let give_up = Instant::now() + LEFTOVER_TIMEOUT;
    loop {
        let worker = stop(host, id).await?;
        match (&worker.verdict, leftovers(&worker)) {
            (Verdict::Unverifiable(Reason::NoRecord | Reason::NameReused), None)
            | (Verdict::Exited(_), None) => return Ok(()),
            (_, None) => return Err(with_advice(task, not_ended(worker))),
            (_, Some(left)) if Instant::now() >= give_up => {
                return Err(format!(
                    "{left} may still run, so the turn is not run again; end them and wait again, \
                     or use `exeunt task cancel {task}`"
                )
                .into());
            }
            (_, Some(_)) => tokio::time::sleep(LEFTOVER_POLL).await,
        }
    }
}

/// Stops the worker's tree, then removes its receipt and its log. Gives a warning if something may
/// still run.
///
/// With `force`, a record that can never be verified from here is dropped too. That claims no death.
pub(crate) async fn retire(
    host: &dyn Host,
    id: &WorkerId,
    force: bool,
) -> Result<Option<String>, HostError> {
    use Reason::{Damaged, NameReused, NoRecord, OtherMachine, OtherPidNamespace};
    let worker = stop(host, id).await?;
    let warning = leftovers(&worker).map(|left| format!("{left} may still run"));
    match worker.verdict {
        // Keep the record, so that a user who may signal those processes can find them.
        Verdict::Exited(_) if worker.survivors.iter().any(|it| it.error.is_some()) => {
            Ok(warning.map(|warning| format!("{warning}, so its record is kept")))
        }
        Verdict::Exited(_) => host.remove(id, true).await.map(|_| warning),
        Verdict::Unverifiable(NoRecord | NameReused) => Ok(warning),
        Verdict::Unverifiable(reason @ (OtherPidNamespace | OtherMachine | Damaged)) if force => {
            host.remove(id, true).await?;
            Ok(Some(format!("{id} could not be stopped, and its record is dropped: {reason}")))
        }
        Verdict::Unverifiable(_) | Verdict::Live { .. } => Err(not_ended(worker)),
    }
}

/// As [`retire`], with the warning in the task's journal. A cancel forces it.
pub(crate) async fn retire_for(
    host: &dyn Host,
    task: &Assignment,
    id: &WorkerId,
) -> Result<(), BoxError> {
    let retired = retire(host, id, task.is_cancelled().await?).await;
    if let Some(text) = retired.map_err(|error| with_advice(task.id(), error))? {
        task.emit(Event::Notice { text }).await;
    }
    Ok(())
}

/// Retires every worker that has had that role for the task, found by name.
pub(crate) async fn purge(host: &dyn Host, role: &str, task: TaskId) -> Result<(), BoxError> {
    let name = workers::name(role, task)?;
    for worker in host.list().await?.iter().filter(|worker| *worker.id.name() == name) {
        retire(host, &worker.id, true).await?;
    }
    Ok(())
}

pub(crate) fn not_ended(worker: Worker) -> HostError {
    match worker.verdict {
        Verdict::Unverifiable(reason) => HostError::Unverifiable { id: worker.id, reason },
        Verdict::Live { .. } | Verdict::Exited(_) => HostError::Live(worker.id),
    }
}

/// Adds advice to an error about an unverifiable worker.
pub(crate) fn with_advice(task: TaskId, error: HostError) -> BoxError {
    let HostError::Unverifiable { id, .. } = &error else { return error.into() };
    format!(
        "{error}; `exeunt task cancel {task}` ends the task. Or, if you know that this worker no \
         longer runs, `exeunt rm --force {id}` forgets it, and `exeunt task interrupt {task}` then \
         skips its turn"
    )
    .into()
}
