//! Leaving a task's turns to the [`Background`], so that they outlive this wait.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::{Attempt, Availability, Drive, Goal};
use crate::limits::{BACKGROUND_STARTS, POLL};
use crate::off_thread::OffThread;
use crate::store::Task;
use crate::watch::Watch;
use crate::{Background, Error};

/// How long a wait that has reached its goal waits for its background executor to end.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

/// How many background executors in a row have ended with the task no further.
#[derive(Debug, Default)]
pub(super) struct LostExecutors {
    count: u32,
    turns: u32,
}

impl Drive {
    /// The background that should run the task's turns, if ending this wait would lose a turn.
    pub(super) fn background_for(&self, task: &Task) -> Option<&dyn Background> {
        let executor = self.tasks.executor(&task.spec.plan.executor).ok()?;
        let background = self.tasks.background.as_deref()?;
        let may_leave = self.wait.timeout.is_some() || background.serves_every_wait();
        (may_leave && !executor.turns_outlive_attach()).then_some(background)
    }

    pub(super) async fn delegate(
        &self,
        background: &dyn Background,
        task: &Arc<Task>,
        goal: Goal,
        watch: &OffThread<Watch>,
        losses: &mut LostExecutors,
    ) -> Result<Attempt, Error> {
        // Wait for the executor to exit, so that the caller finds no lock held and nothing running.
        let overdue = async {
            sleep(POLL).await;
            while !matches!(self.availability(task, goal).await?, Availability::Reached) {
                watch.changed().await;
            }
            sleep(EXIT_TIMEOUT).await;
            Ok(Attempt::Reached)
        };
        let driven = tokio::select! {
            reached = overdue => return reached,
            driven = background.drive(task.id, goal.message()) => driven,
        };
        if let Availability::Reached = self.availability(task, goal).await? {
            return Ok(Attempt::Reached);
        }
        if let Err(cause) = driven {
            return Err(match cause.downcast::<Error>() {
                Ok(error) => *error,
                Err(cause) => Error::lack(task.id, cause),
            });
        }

        let turns = self.tasks.on_task(task.id, |task| Ok(task.queue()?.turns)).await?;
        *losses = LostExecutors {
            count: if turns == losses.turns { losses.count + 1 } else { 1 },
            turns,
        };
        if losses.count >= BACKGROUND_STARTS {
            let cause =
                format!("its background executor was lost {BACKGROUND_STARTS} times in a row");
            return Err(Error::lack(task.id, cause));
        }
        Ok(Attempt::Yielded)
    }
}
