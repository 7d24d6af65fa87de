//! What has happened on a host.

use derive_more::Display;
use exeunt_exit_evidence::{Name, Timestamp};
use exeunt_host::{Change, Cursor, Event};
use exeunt_screen::ProgramStatus;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use schemars::JsonSchema;
use serde::Serialize;

use crate::hosts::unless_local;
use crate::{Client, Error, Exit, Result, Target};

/// From `events`.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct HostEvent {
    /// Where to resume after this event.
    pub cursor: Cursor,
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
    /// The worker. A gap has none.
    pub id: Option<Target>,
    /// When, by the host's clock.
    pub at: Option<Timestamp>,
}

/// What happened to a worker.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema, Display)]
#[display(rename_all = "snake_case")]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    /// It started.
    Started,
    /// Its status changed.
    #[display("status {}", status.as_ref().map_or("cleared".into(), ToString::to_string))]
    Status {
        /// The new one, if it has one.
        status: Option<ProgramStatus>,
    },
    /// It ended.
    Exited {
        /// How.
        exit: Exit,
    },
    /// Its receipt made way for newer ones.
    Evicted,
    /// Its log made way for newer ones.
    #[display("log dropped")]
    LogDropped,
    /// Its receipt was released.
    Removed,
    /// Events expired here before they were read.
    #[display("gap: events were lost here")]
    Gap,
    /// Something that this build does not know.
    #[display("changed")]
    Other,
}

impl Client {
    /// A host's events past `after`, or all that it holds. With `follow`, they never end.
    pub async fn events(
        &self,
        on: Option<&Name>,
        after: Option<Cursor>,
        follow: bool,
    ) -> Result<BoxStream<'static, Result<HostEvent>>> {
        let on = unless_local(on).cloned();
        let events = self.hosts().get(on.as_ref())?.events(after, follow).await;
        let events = events.map_err(|error| Error::of_host(on.as_ref(), error))?;
        let convert = move |event| match event {
            Ok(event) => Ok(HostEvent::new(on.as_ref(), event)),
            Err(error) => Err(Error::of_host(on.as_ref(), error)),
        };
        Ok(events.map(convert).boxed())
    }
}

impl HostEvent {
    fn new(on: Option<&Name>, Event { cursor, entry, .. }: Event) -> Self {
        let Some(entry) = entry else {
            return Self { cursor, kind: EventKind::Gap, id: None, at: None };
        };
        let kind = match entry.change {
            Change::Started => EventKind::Started,
            Change::Status(status) => EventKind::Status { status },
            Change::Exited(ending) => EventKind::Exited { exit: ending.into() },
            Change::Evicted => EventKind::Evicted,
            Change::LogDropped => EventKind::LogDropped,
            Change::Removed => EventKind::Removed,
            _ => EventKind::Other,
        };
        Self { cursor, kind, id: Some(Target::of(on, &entry.id)), at: Some(entry.at) }
    }
}
