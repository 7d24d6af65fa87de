//! A turn's wait for a temporary fault to pass, or before it is run again after a failure.

use std::time::{Duration, SystemTime};

use exeunt_detached::report;
use exeunt_sys::time::Timestamp;
use serde::{Deserialize, Serialize};

use crate::limits::cut;
use crate::store::Task;
use crate::{Error, Event, MessageId, Turn, Usage};

const RETRY: &str = "retry";
pub(crate) const FAILURES: &str = "failures";
const CAUSE_BYTES: usize = 1024;

/// A wait before the running turn tries again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Retry {
    /// The fault, such as a rate limit.
    pub cause: String,
    /// When the wait ends.
    #[serde(with = "crate::time")]
    #[cfg_attr(feature = "schemars", schemars(with = "String"))]
    pub until: SystemTime,
}

/// The failed attempts that a task's [retries](crate::Schedule::retries) have been spent on.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Failures {
    pub count: u32,
    /// The message whose turn failed last.
    pub message: MessageId,
    /// What the task had used by then.
    pub usage: Usage,
    /// The pause after that. Until this is cleared, the turn's note is the failed attempt's.
    pub pending: Option<Retry>,
}

impl Retry {
    pub(crate) fn after(mut cause: String, delay: Duration) -> Self {
        let now = SystemTime::now();
        cut(&mut cause, CAUSE_BYTES);
        Self { cause, until: Timestamp::from(crate::time::after(now, delay).unwrap_or(now)).into() }
    }
}

impl Turn {
    /// Waits for `delay`, or until the turn is told to stop. The wait and its cause show in the journal
    /// and in [`Status::retry`](crate::Status::retry).
    pub async fn back_off(&self, cause: impl Into<String>, delay: Duration) -> Result<(), Error> {
        let retry = Retry::after(cause.into(), delay);
        let record = (self.message(), self.attempt(), retry.clone());
        let attached = self.task().attached()?;
        let written = attached.with(move |at| at.task.dir.write_unsynced(RETRY, &record)).await;
        drop(attached);
        report(written, "record a wait to retry");
        self.emit(Event::Retrying(retry)).await;
        tokio::select! {
            () = tokio::time::sleep(delay) => {}
            _ = self.stopped() => {}
        }
        Ok(())
    }
}

impl Task {
    pub(crate) fn failures(&self) -> Result<Option<Failures>, Error> {
        if self.spec.schedule.retries == 0 { Ok(None) } else { self.dir.read(FAILURES) }
    }

    /// The wait of the attempt that is being executed, if it has not ended.
    pub(crate) fn retry(&self) -> Result<Option<Retry>, Error> {
        if let Some(Failures { pending: Some(retry), .. }) = self.failures()? {
            return Ok(Some(retry));
        }
        let Some((message, attempt, retry)) = self.read_unsynced::<(_, _, Retry)>(RETRY) else {
            return Ok(None);
        };
        let running = self.in_flight()?.map(|running| (running.message, running.attempt));
        let is_current = running == Some((message, attempt)) && self.is_attached()?;
        Ok((is_current && retry.until > SystemTime::now()).then_some(retry))
    }
}
