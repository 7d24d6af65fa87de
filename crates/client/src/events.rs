//! What has happened to the workers and tasks of a host.

use derive_more::Display;
use exeunt_attach::{BoxError, Milestone, QuestionId, State, TaskId};
use exeunt_exit_evidence::{Name, Timestamp, WorkerId};
use exeunt_host::{Change, Cursor, Entry, Event, HostError};
use exeunt_screen::{Notification, ProgramStatus, State as Reported};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::hosts::unless_local;
use crate::{Client, Error, Exit, Result, Scope, Target, TaskRef};

/// The most of a question or an error that an event holds.
const TEXT_BYTES: usize = 4096;

/// From `events`.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct HostEvent {
    /// Where to resume after this event.
    pub cursor: Cursor,
    /// What happened, and to what.
    #[serde(flatten)]
    pub happened: Happened,
}

/// An event without its place among the others.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[schemars(inline)]
#[non_exhaustive]
pub struct Happened {
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
    /// The worker or the task. A gap has none.
    pub id: Option<Subject>,
    /// The name of a task that has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// When, by the host's clock.
    pub at: Option<Timestamp>,
}

/// A worker or a task.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema, Display)]
#[serde(untagged)]
#[schemars(with = "String", inline)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Subject {
    Worker(Target),
    Task(TaskRef),
}

/// What happened to a worker or a task.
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
    /// It rang the bell or sent a notification, with nobody attached.
    #[display("notification: {notification}")]
    Notification {
        /// What it said.
        notification: Notification,
        /// Whether that adds nothing to the one before, which nobody has attached to see.
        repeated: bool,
    },
    /// Somebody has attached, and so has seen its notification.
    #[display("notification seen")]
    NotificationSeen,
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
    /// It is a task.
    #[serde(untagged)]
    Task(TaskEvent),
}

/// What happened to a task. See [`Milestone`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(tag = "type")]
#[schemars(inline)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the variants are described where they come from")]
pub enum TaskEvent {
    #[serde(rename = "task_spawned")]
    #[display("was spawned")]
    Spawned,
    #[serde(rename = "task_started")]
    #[display("started")]
    Started,
    #[serde(rename = "task_asked")]
    #[display("asks for permission: {title}")]
    Asked { question: QuestionId, title: String },
    #[serde(rename = "task_stalled")]
    #[display("cannot go on: {error}")]
    Stalled { error: String },
    #[serde(rename = "task_finished")]
    #[display("{}{}", if *state == State::Cancelled { "was cancelled" } else { state.name() }, error.as_ref().map(|it| format!(": {it}")).unwrap_or_default())]
    Finished { state: State, error: Option<String> },
}

/// Where a feed of events begins.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Since {
    /// Just after these, each for the host that gave it.
    pub cursors: Vec<Cursor>,
    /// On any other host, now, and not at the oldest event that is held.
    pub now: bool,
}

impl TaskEvent {
    pub(crate) fn of(milestone: Milestone) -> Option<Self> {
        let cut = |text: String| text[..text.floor_char_boundary(TEXT_BYTES)].to_owned();
        Some(match milestone {
            Milestone::Spawned => Self::Spawned,
            Milestone::Started => Self::Started,
            Milestone::Asked { question, title } => Self::Asked { question, title: cut(title) },
            Milestone::Stalled(error) => Self::Stalled { error: cut(error) },
            Milestone::Finished(it) => Self::Finished { state: it.ending.into(), error: it.error },
            _ => return None,
        })
    }

    /// As a host stores it. A task's id has the form of an incarnation.
    pub(crate) fn stored(
        &self,
        task: TaskId,
        name: Option<&exeunt_attach::Name>,
    ) -> Result<(WorkerId, Value), BoxError> {
        let mut stored = serde_json::to_value(self)?;
        stored["name"] = serde_json::to_value(name)?;
        Ok((format!("task@{task}").parse()?, stored))
    }

    pub(crate) fn is_worth_telling(&self) -> bool {
        !matches!(self, Self::Spawned | Self::Started)
    }
}

impl Happened {
    pub(crate) fn new(on: Option<&Name>, Entry { id, at, change, .. }: Entry) -> Self {
        let (mut subject, mut name) = (Subject::Worker(Target::of(on, &id)), None);
        let kind = match change {
            Change::Started => EventKind::Started,
            Change::Status(status) => EventKind::Status { status },
            Change::Notified { notification, repeated } => {
                EventKind::Notification { notification, repeated }
            }
            Change::Seen => EventKind::NotificationSeen,
            Change::Exited(ending) => EventKind::Exited { exit: ending.into() },
            Change::Evicted => EventKind::Evicted,
            Change::LogDropped => EventKind::LogDropped,
            Change::Removed => EventKind::Removed,
            Change::Task(stored) => {
                if let Ok(task) = id.incarnation().to_string().parse() {
                    subject = Subject::Task(TaskRef::of(on, task));
                }
                name = stored["name"].as_str().map(str::to_owned);
                serde_json::from_value(stored).map_or(EventKind::Other, EventKind::Task)
            }
            _ => EventKind::Other,
        };
        Self { kind, id: Some(subject), name, at: Some(at) }
    }

    /// Whether it needs the user, or is the end of a task.
    pub fn is_worth_telling(&self) -> bool {
        match &self.kind {
            EventKind::Status { status: Some(status) } => status.state == Reported::Blocked,
            EventKind::Notification { repeated, .. } => !repeated,
            EventKind::Task(event) => event.is_worth_telling(),
            _ => false,
        }
    }

    /// It, as a sentence that names its subject as a person would.
    pub fn sentence(&self) -> String {
        match (&self.id, &self.kind) {
            (Some(Subject::Task(TaskRef { on, id })), kind) => {
                let on = on.as_ref().map(|on| format!("{on}/")).unwrap_or_default();
                format!("task {on}{} {kind}", self.name.clone().unwrap_or(id.to_string()))
            }
            (Some(Subject::Worker(id)), EventKind::Status { status: Some(status) }) => {
                format!("{} is {status}", Target { incarnation: None, ..id.clone() })
            }
            (Some(Subject::Worker(id)), EventKind::Notification { notification, .. }) => {
                let id = Target { incarnation: None, ..id.clone() };
                if notification.is_bell() {
                    format!("{id} rang the bell")
                } else {
                    format!("{id} says: {notification}")
                }
            }
            (Some(id), kind) => format!("{id}: {kind}"),
            (None, kind) => kind.to_string(),
        }
    }
}

impl Client {
    /// The events of some hosts, each host's in order. With `follow`, they never end.
    ///
    /// Of several hosts, one that fails gives an error, and the others go on.
    pub async fn events(
        &self,
        scope: &Scope,
        since: &Since,
        follow: bool,
    ) -> Result<BoxStream<'static, Result<HostEvent>>> {
        if let Scope::On(on) = scope {
            let [.., after] = since.cursors[..] else {
                return self.events_of(on.as_ref(), None, since.now, follow).await;
            };
            return self.events_of(on.as_ref(), Some(after), false, follow).await;
        }
        let feeds = self.hosts_in(scope).into_iter().map(|on| {
            let (client, since) = (self.clone(), since.clone());
            let feed = async move {
                let identity = client.hosts().get(on.as_ref())?.identity().await;
                let identity = identity.map_err(|error| Error::of_host(on.as_ref(), error))?;
                let after = since.cursors.into_iter().rfind(|cursor| cursor.host == identity);
                client.events_of(on.as_ref(), after, since.now && after.is_none(), follow).await
            };
            stream::once(feed).try_flatten().boxed()
        });
        Ok(stream::select_all(feeds).boxed())
    }

    pub(crate) async fn events_of(
        &self,
        on: Option<&Name>,
        mut after: Option<Cursor>,
        from_now: bool,
        follow: bool,
    ) -> Result<BoxStream<'static, Result<HostEvent>>> {
        let (on, host) = (unless_local(on).cloned(), self.hosts().get(on)?);
        let open = async {
            if from_now {
                let past = host.events(None, false).await?;
                after =
                    past.try_fold(None, |_, event| async move { Ok(Some(event.cursor)) }).await?;
            }
            host.events(after, follow).await
        };
        let events = open.await.map_err(|error| Error::of_host(on.as_ref(), error))?;
        let convert = move |event: Result<Event, HostError>| {
            let Event { cursor, entry, .. } =
                event.map_err(|error| Error::of_host(on.as_ref(), error))?;
            let gap = Happened { kind: EventKind::Gap, id: None, name: None, at: None };
            Ok(HostEvent {
                cursor,
                happened: entry.map_or(gap, |it| Happened::new(on.as_ref(), it)),
            })
        };
        Ok(events.map(convert).boxed())
    }
}
