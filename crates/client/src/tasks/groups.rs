//! The verbs on groups.

use exeunt_attach::{Error as TaskError, Group, Name, State};
use exeunt_exit_evidence::Name as HostName;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::rpc::calls::{ChangeGroup, ListGroups};
use crate::{Client, Error, Result, TaskFilter, TaskReport};

/// From every verb of `group`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct GroupReport {
    /// Its name and its limit.
    #[serde(flatten)]
    pub group: Group,
    /// How many of its tasks have begun and not finished.
    pub running: usize,
    /// How many wait.
    pub queued: usize,
}

/// What to do to a group.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GroupChange {
    /// Make it, or change its limit to this.
    Parallel(u32),
    /// Start no more of its tasks.
    Pause,
    /// End that.
    Resume,
    /// Remove it, unless it has unfinished tasks.
    Remove,
}

impl GroupReport {
    fn new(group: Group, unfinished: &[TaskReport]) -> Self {
        let members = unfinished.iter().filter(|task| task.group.as_ref() == Some(&group.name));
        let queued = members.clone().filter(|task| task.state == State::Queued).count();
        Self { running: members.count() - queued, queued, group }
    }
}

impl Client {
    /// A host's groups, by name.
    pub async fn groups(&self, on: Option<&HostName>) -> Result<Vec<GroupReport>> {
        self.call(on, ListGroups {}).await
    }

    /// Changes one of a host's groups. No task that runs is affected.
    pub async fn change_group(
        &self,
        on: Option<&HostName>,
        name: Name,
        change: GroupChange,
    ) -> Result<GroupReport> {
        self.call(on, ChangeGroup { name, change }).await
    }

    pub(crate) async fn groups_here(&self) -> Result<Vec<GroupReport>> {
        let (groups, unfinished) = (self.tasks().await?.groups().await?, self.unfinished().await?);
        Ok(groups.into_iter().map(|group| GroupReport::new(group, &unfinished)).collect())
    }

    pub(crate) async fn change_group_here(
        &self,
        name: Name,
        change: GroupChange,
    ) -> Result<GroupReport> {
        let tasks = self.tasks().await?;
        let group = match change {
            GroupChange::Parallel(0) => {
                return Err(Error::usage("a group runs at least one task; `group pause` stops it"));
            }
            GroupChange::Parallel(limit) => tasks.set_group(name, limit).await?,
            GroupChange::Pause => tasks.pause_group(name, true).await?,
            GroupChange::Resume => tasks.pause_group(name, false).await?,
            GroupChange::Remove => {
                let group = tasks.group(name.clone()).await?;
                tasks.remove_group(name).await.map(|()| group).map_err(|error| match error {
                    TaskError::GroupInUse { .. } => Error::from(error).and("cancel them first"),
                    other => other.into(),
                })?
            }
        };
        Ok(GroupReport::new(group, &self.unfinished().await?))
    }

    async fn unfinished(&self) -> Result<Vec<TaskReport>> {
        Ok(self.list_here(TaskFilter { unfinished: true, ..TaskFilter::default() }).await?.tasks)
    }
}
