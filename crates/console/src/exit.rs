//! Leaving, however that came about.

use std::sync::Arc;
use std::time::Duration;

use exeunt_attach::TaskId;
use exeunt_detached::{Failure, Owner, Phase, Retirement, describe, ignore};
use tokio::time::timeout;

use crate::flows::Shell;
use crate::state::State;

const TERMINAL: Duration = Duration::from_secs(2);
const WORK: Duration = Duration::from_secs(5);
const FLUSH: Duration = Duration::from_secs(5);

/// How a console ended, and what the user needs to go on from there.
#[derive(Debug)]
#[must_use = "it may tell of failures, and hold text that is nowhere else"]
#[non_exhaustive]
pub struct Farewell {
    /// The signal that ended it.
    pub signal: Option<i32>,
    /// The task that was on the screen, if it is this machine's.
    pub shown: Option<TaskId>,
    /// The tasks that it was to execute, and has left unfinished.
    pub resumable: Vec<TaskId>,
    /// The user's text that may be nowhere else: a draft that could not be kept, and messages that
    /// may or may not have been sent.
    pub unsent: Vec<String>,
    /// What it would have said on the screen during the exit, such as the id of a fork.
    pub notices: Vec<String>,
    /// What ended it, if that was a failure, and each step of the exit that failed.
    pub failures: Vec<Failure>,
}

pub(crate) async fn retire(
    shell: Shell,
    owner: Owner,
    ended: Result<Option<i32>, Failure>,
) -> Farewell {
    let owner = Arc::new(owner);
    let retirement = Retirement::new("the console")
        .phase(Phase::Cancel, Duration::MAX, cancel(shell.clone(), owner.clone()))
        .phase(Phase::WaitForIdle, Duration::MAX, wait_for_idle(owner))
        .phase(Phase::DrainDescendants, Duration::MAX, shell.clone().retire_conversations())
        .phase(Phase::Flush, FLUSH, check_deliveries(shell.clone()))
        .phase(Phase::Flush, FLUSH, shell.clone().save_models())
        .phase(Phase::Flush, FLUSH, keep_draft(shell.clone()))
        .phase(Phase::Dispose, TERMINAL, restore_terminal(shell.clone()));
    let retired = retirement.retire().await;

    let steps = retired.failures().iter();
    let steps =
        steps.map(|(phase, fault)| Failure::new(format!("{phase} failed: {}", describe(fault))));
    let signal = ended.as_ref().ok().copied().flatten();
    shell.read(|state| {
        let draft = (!state.draft.is_blank()).then(|| state.draft.text().to_owned());
        Farewell {
            signal,
            shown: state.head().filter(|head| head.setup.on.is_none()).map(|head| head.id),
            resumable: state.left_unfinished(),
            unsent: state.outbox.unconfirmed.iter().cloned().chain(draft).collect(),
            notices: state.exit_notices.clone(),
            failures: ended.err().into_iter().chain(steps).collect(),
        }
    })
}

/// The user gets their terminal back before anything is waited for.
async fn cancel(shell: Shell, owner: Arc<Owner>) -> Result<(), Failure> {
    owner.cancel();
    shell.update(State::close);
    let restored = timeout(TERMINAL, restore_terminal(shell)).await;
    ignore(restored, "an editor may still have it, and this is tried again");
    Ok(())
}

/// A write that is aborted is reported as unconfirmed.
async fn wait_for_idle(owner: Arc<Owner>) -> Result<(), Failure> {
    let Err(late) = owner.join(WORK).await else { return Ok(()) };
    owner.abort();
    ignore(owner.join(WORK).await, "the first wait names the same work");
    Err(Failure::new(late))
}

async fn check_deliveries(shell: Shell) -> Result<(), String> {
    let undelivered = shell.read(|state| state.outbox.undelivered.join("; "));
    if undelivered.is_empty() { Ok(()) } else { Err(undelivered) }
}

async fn keep_draft(shell: Shell) -> Result<(), String> {
    let draft = shell.read(|state| state.draft.text().to_owned());
    if !draft.trim().is_empty() {
        let kept = shell.services.client.keep_draft(draft).await;
        kept.map_err(|fault| format!("cannot keep the draft: {}", describe(&fault)))?;
        shell.update(|state| state.draft.clear());
    }
    Ok(())
}

async fn restore_terminal(shell: Shell) -> Result<(), Failure> {
    ignore(shell.tty.take().await.leave().await, "a terminal that has hung up needs nothing");
    Ok(())
}
