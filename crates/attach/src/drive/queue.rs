//! Waiting in the queue, and looking after it meanwhile.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use exeunt_detached::{ignore, report};
use exeunt_sys::fs::DirLock;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::{Drive, Goal};
use crate::limits::POLL;
use crate::off_thread::{OffThread, on_disk};
use crate::queue::{Needs, WAITER_LOCK};
use crate::store::{Store, Task};
use crate::wait::show_all;
use crate::watch::Watch;
use crate::{Entry, Error, Event, TaskId};

/// How often a waiter looks although no event came. That is how it finds a killed executor.
const IDLE_POLL: Duration = Duration::from_secs(1);
/// The pause before a task is helped again, after an attempt that did not get it out of the way.
const HELP_AGAIN_AFTER: Duration = Duration::from_secs(30);

/// What one look at the queue found.
#[derive(Debug, Default)]
struct Look {
    /// The task may run, or never will.
    is_over: bool,
    /// Some task may take a slot, and has yet to.
    is_moving: bool,
    /// The holders of slots that no process attends to.
    abandoned: Vec<TaskId>,
    /// The same, of its needs.
    idle_needs: Vec<TaskId>,
    first_need: Option<PathBuf>,
}

impl Drive {
    /// Waits until the task may run, or never will. The lock keeps others from taking its slot back.
    pub(super) async fn wait_in_queue(
        &self,
        task: &Arc<Task>,
    ) -> Result<OffThread<DirLock>, Error> {
        let own = task.clone();
        let lock = on_disk(move || own.dir.lock_shared(WAITER_LOCK).map(OffThread::new)).await?;
        let dirs = task.slots().into_iter().flat_map(|slots| [slots.dir, slots.ready]);
        let dirs = dirs.chain([task.dir.clone()]).map(|dir| dir.path().to_owned());
        let (watch, mut watched_need) =
            (Watch::of(&self.tasks.watcher, Vec::from_iter(dirs)), None);
        // `None` while it is being helped.
        let mut help_after = HashMap::<TaskId, Option<Instant>>::new();
        let mut helping = FuturesUnordered::new();
        loop {
            let own = task.clone();
            let look = self.tasks.on_store(move |store| look(store, &own)).await?;
            if look.is_over {
                return Ok(lock);
            }
            if let Some(need) = look.first_need.filter(|it| watched_need.as_ref() != Some(it)) {
                watch.add_later(watched_need.insert(need).clone());
            }
            // A background executor has one task's environment, and starts no other's turn with it.
            let for_needs = if self.wait.is_background { Goal::Adoption } else { Goal::Outcome };
            let holders = look.abandoned.into_iter().map(|id| (id, Goal::Adoption, Duration::ZERO));
            let needs = look.idle_needs.into_iter().map(|id| (id, for_needs, HELP_AGAIN_AFTER));
            for (id, goal, pause) in holders.chain(needs) {
                if help_after.get(&id).is_none_or(|at| at.is_some_and(|at| at <= Instant::now())) {
                    help_after.insert(id, None);
                    helping.push(async move {
                        let helped = self.submit(id, goal, Semaphore::new(1).into()).await;
                        (id, report(helped, "execute a task").map_or(HELP_AGAIN_AFTER, |()| pause))
                    });
                }
            }
            tokio::select! {
                Some((id, pause)) = helping.next() => {
                    help_after.insert(id, Some(Instant::now() + pause));
                }
                () = watch.changed_or(if look.is_moving { POLL } else { IDLE_POLL }) => {}
            }
        }
    }

    /// Lets another waiter wake up and look after the queue, if this one was doing that.
    pub(super) async fn leave_queue(&self, task: &Task) {
        if self.wait.is_background && task.id == self.asked && task.spec.schedule.is_queued() {
            let passed = on_disk(|| exeunt_sys::standby::pass_lock_on().map_err(Error::internal));
            ignore(passed.await, "only a file can be locked, and its lock ends with this process");
        }
    }

    /// Tells the user why a wait for this task makes no progress.
    pub(super) async fn warn_of_lost_standby(&self, task: TaskId) {
        let warning = Event::warning(&format!(
            "task {task} has lost the process that held its environment, and waits for `exeunt resume`"
        ));
        let entries = report(Entry::of(warning), "warn of a lost standby");
        if let Some((display, entries)) = self.follower.display.clone().zip(entries) {
            show_all(display, entries).await;
        }
    }
}

fn look(store: &Store, task: &Task) -> Result<Look, Error> {
    let mut look = Look { is_over: true, ..Look::default() };
    if task.is_finished()?
        || !store.has(task.id)?
        || !task.may_run_turns()?
        || task.is_admitted()?
    {
        return Ok(look);
    }
    report(store.advance_overdue_dependents(), "wake the tasks that needed another");
    let unattended = |mut tasks: Vec<TaskId>| {
        tasks.retain(|&id| store.with_task(id, |task| task.is_unattended()).is_ok_and(|is| is));
        tasks
    };
    let needs = task.needs()?;
    if let Some(slots) = task.slots() {
        if needs == Needs::Met {
            slots.enqueue(task)?;
        }
        let next = slots.wake_next()?;
        if next.contains(&task.id) && slots.try_take(task)? {
            return Ok(look);
        }
        (look.is_moving, look.abandoned) = (!next.is_empty(), unattended(slots.holders()?));
    }
    if let Needs::Pending(pending) = &needs {
        look.first_need = pending.first().map(|&need| store.dir_of(need).path().to_owned());
        look.idle_needs = unattended(pending.clone());
    }
    let is_ready = needs == Needs::Met && task.slots().is_none();
    Ok(Look { is_over: is_ready || matches!(needs, Needs::Unmet(_)), ..look })
}
