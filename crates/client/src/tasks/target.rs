//! How a task is named.

use std::fmt;
use std::str::FromStr;

use exeunt_attach::TaskId;
use exeunt_exit_evidence::Name;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::hosts::unless_local;
use crate::rpc::calls::FindTask;
use crate::target::agreed_host;
use crate::{Client, Error, LOCAL, Result};

/// `[HOST/]TASK`, as a person gives it: a task's id, a unique prefix of that, or its name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct TaskTarget {
    /// Its host. `None` is this machine.
    pub on: Option<Name>,
    /// The id, the prefix or the name.
    pub task: String,
}

/// `[HOST/]ID`: one task, and its host.
#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String", inline)]
pub struct TaskRef {
    /// Its host. `None` is this machine.
    pub on: Option<Name>,
    /// Its id there.
    pub id: TaskId,
}

impl TaskTarget {
    /// Puts it on a host that is given apart, which may repeat its own but not contradict it.
    pub fn on(self, host: Option<&Name>) -> Result<Self> {
        Ok(Self { on: agreed_host(&self, self.on.as_ref(), host)?, ..self })
    }
}

impl TaskRef {
    /// That task, on that host.
    pub fn of(on: Option<&Name>, id: TaskId) -> Self {
        Self { on: unless_local(on).cloned(), id }
    }

    /// Another task of the same host.
    #[must_use]
    pub fn sibling(&self, id: TaskId) -> Self {
        Self { on: self.on.clone(), id }
    }

    /// The name of its host, which may be [`LOCAL`].
    pub fn host(&self) -> &str {
        self.on.as_ref().map_or(LOCAL, Name::as_str)
    }
}

impl From<TaskId> for TaskRef {
    fn from(id: TaskId) -> Self {
        Self { on: None, id }
    }
}

impl From<TaskRef> for TaskTarget {
    fn from(TaskRef { on, id }: TaskRef) -> Self {
        Self { on, task: id.to_string() }
    }
}

impl FromStr for TaskTarget {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (on, task) = text.split_once('/').map_or((None, text), |(on, task)| (Some(on), task));
        let on =
            on.map(str::parse::<Name>).transpose().map_err(|why| Error::usage(why.to_string()))?;
        // `diff` also takes a worker's id.
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-@".contains(c);
        if task.is_empty() || task.starts_with(['.', '-']) || !task.chars().all(is_allowed) {
            return Err(Error::usage(
                "a task is given by its name, its id, or the start of its id",
            ));
        }
        Ok(Self { on, task: task.to_owned() })
    }
}

impl FromStr for TaskRef {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let TaskTarget { on, task } = text.parse()?;
        Ok(Self { on, id: task.parse::<TaskId>().map_err(|why| Error::usage(why.to_string()))? })
    }
}

impl fmt::Display for TaskTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.on.iter().try_for_each(|on| write!(f, "{on}/"))?;
        f.write_str(&self.task)
    }
}

impl fmt::Display for TaskRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        TaskTarget::from(self.clone()).fmt(f)
    }
}

exeunt_sys::string_conversions!(TaskTarget, TaskRef);

impl Client {
    /// The task that a target means now. A name stands for the newest task that was given it.
    pub async fn resolve_task(&self, TaskTarget { on, task }: &TaskTarget) -> Result<TaskRef> {
        let id = match task.parse() {
            Ok(id) => id,
            Err(_) => self.call(on.as_ref(), FindTask { text: task.clone() }).await?,
        };
        Ok(TaskRef::of(on.as_ref(), id))
    }

    pub(crate) async fn find_here(&self, text: String) -> Result<TaskId> {
        Ok(self.tasks().await?.find(&text).await?)
    }

    /// Whether a task has exactly that name or id. This makes no directory.
    pub(crate) async fn has_task_here(&self, text: String) -> Result<bool> {
        if self.shared.state.as_ref().is_some_and(|state| !state.dir.join("tasks").exists()) {
            return Ok(false);
        }
        let Ok(id) = self.find_here(text.clone()).await else { return Ok(false) };
        Ok(self.show_here(id, false).await.is_ok_and(|task| {
            text.parse() == Ok(id) || task.name.is_some_and(|name| name.as_str() == text)
        }))
    }

    /// One of this machine's tasks, as our caller names it.
    pub(crate) fn own(&self, id: TaskId) -> TaskRef {
        TaskRef::of(self.called.as_ref(), id)
    }
}
