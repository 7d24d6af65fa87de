//! Running a failed turn again, after a pause that doubles.

use std::time::{Duration, SystemTime};

use exeunt_detached::{Failure, describe};
use exeunt_sys::Backoff;

use super::{Attachment, Execution};
use crate::retry::{FAILURES, Failures};
use crate::store::Running;
use crate::store::task::RUNNING;
use crate::{Error, Event, Note, Retry, Usage};

const PAUSE: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));

impl Execution<'_> {
    /// Records a failed attempt if the task has a retry left, and returns whether it has.
    pub(super) async fn schedule_retry(
        &self,
        running: Running,
        cause: &Failure,
        usage: Usage,
    ) -> Result<bool, Error> {
        let cause = describe(cause).to_string();
        let record = self.assignment.with(move |Attachment { task, .. }| {
            let count = task.failures()?.map_or(0, |earlier| earlier.count);
            if count >= task.spec.schedule.retries {
                return Ok(None);
            }
            let retry = Retry::after(cause, PAUSE.delay(count));
            let (count, message, pending) = (count + 1, running.message, Some(retry.clone()));
            task.dir.write(FAILURES, &Failures { count, message, usage, pending })?;
            task.dir.write_unsynced(RUNNING, &Running { runs: 0, ..running }).map(|()| Some(retry))
        });
        let Some(retry) = record.await? else { return Ok(false) };
        self.assignment.emit(Event::Retrying(retry)).await;
        Ok(true)
    }

    /// Frees what a failed attempt left, so that the next one does not adopt it. Returns that attempt.
    pub(super) async fn release_failed_attempt(&self) -> Result<Option<Failures>, Error> {
        let failed = self.assignment.with(|Attachment { task, .. }| {
            let failures = task.failures()?.filter(|it| it.pending.is_some());
            failures.map(|it| Ok((task.has_note(it.message)?, it))).transpose()
        });
        let Some((has_note, failures)) = failed.await? else { return Ok(None) };
        if has_note {
            let note = Note::of_turn(self.assignment, failures.message);
            self.drive.tasks.release(self.assignment, note).await?;
        }
        Ok(Some(failures))
    }

    /// Waits out the pause after a failed attempt, unless the turn is told to stop first.
    pub(super) async fn pause_before_retry(&self, failures: Failures) -> Result<(), Error> {
        let until = failures.pending.as_ref().map_or(SystemTime::now(), |retry| retry.until);
        // The clock may have been set back since.
        let left = until.duration_since(SystemTime::now()).unwrap_or_default();
        let pause = tokio::time::sleep(left.min(PAUSE.delay(u32::MAX)));
        let message = failures.message;
        let stopped = async {
            while self.assignment.with(move |at| at.task.stop_for(message)).await?.is_none() {
                self.watch.changed().await;
            }
            Ok::<_, Error>(())
        };
        tokio::select! {
            () = pause => {}
            stopped = stopped => stopped?,
        }
        let failures = Failures { pending: None, ..failures };
        self.assignment.with(move |at| at.task.dir.write(FAILURES, &failures)).await
    }
}
