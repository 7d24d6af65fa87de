//! Recording a new task.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use exeunt_detached::report;

use crate::control::check_text;
use crate::executor::hook;
use crate::limits::{DEPTH, UNFINISHED_TASKS};
use crate::store::task::{CHILDREN, DETACHED, OUTCOME};
use crate::store::{Dir, Spec, Store, digest};
use crate::time::{self, Time};
use crate::{Budget, ConversationId, Error, Plan, TaskId, Tasks};

/// A task to be recorded by [`Tasks::spawn`].
#[derive(Debug, Clone)]
#[must_use]
pub struct Spawn {
    prompt: String,
    plan: Plan,
    workspace: PathBuf,
    key: Option<String>,
    detached: bool,
    continues: Option<TaskId>,
    allowed: Option<Duration>,
}

impl Spawn {
    /// A task whose first turn answers `prompt`, and whose turns run in `workspace`.
    pub fn new(prompt: impl Into<String>, plan: Plan, workspace: impl Into<PathBuf>) -> Self {
        let (prompt, workspace) = (prompt.into(), workspace.into());
        Self { prompt, plan, workspace, key: None, detached: false, continues: None, allowed: None }
    }

    /// Makes the spawn safe to repeat. With the same key, workspace and parent it gives the same task,
    /// until that is removed, or [`Error::KeyConflict`] if anything else differs.
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Takes a child out of its parent's scope: the parent neither runs, awaits nor cancels it.
    pub fn detached(self) -> Self {
        Self { detached: true, ..self }
    }

    /// Goes on with the conversation of a finished task, whose executor the plan must name.
    pub fn continuing(self, task: TaskId) -> Self {
        Self { continues: Some(task), ..self }
    }

    /// Fails the task if it is not done so long after the spawn, or by its parent's deadline.
    pub fn deadline(self, allowed: Duration) -> Self {
        Self { allowed: Some(allowed), ..self }
    }

    fn into_spec(self, store: &Store, id: TaskId, parent: Option<TaskId>) -> Result<Spec, Error> {
        let Self { prompt, plan, workspace, key, detached, continues, allowed } = self;
        let workspace = canonical(&workspace)?;
        let spawned_at = SystemTime::now();
        let mut deadline = allowed.and_then(|allowed| time::after(spawned_at, allowed));

        let mut ancestors = Vec::new();
        if let Some(parent) = parent.map(|parent| store.task(parent)).transpose()? {
            ancestors = [&parent.spec.ancestors[..], &[parent.id]].concat();
            if ancestors.len() >= DEPTH {
                return Err(Error::TooDeep(parent.id));
            }
            deadline = deadline.into_iter().chain(parent.deadline()).min();
        }

        let (mut conversation, mut inherited) = (ConversationId(id), 0);
        if let Some(source) = continues.map(|source| store.task(source)).transpose()? {
            if !source.is_finished()? {
                return Err(Error::Unfinished(source.id));
            } else if source.spec.plan.executor != plan.executor {
                let executor = source.spec.plan.executor.clone();
                return Err(Error::OtherExecutor { task: source.id, executor });
            }
            (conversation, inherited) = (source.conversation.id, source.conversation.len()?);
        }

        let key = key.map(|key| {
            let parent = parent.map(String::from).unwrap_or_default();
            digest(&[workspace.as_os_str().as_encoded_bytes(), parent.as_bytes(), key.as_bytes()])
        });
        Ok(Spec {
            prompt,
            plan,
            workspace,
            ancestors,
            detached,
            conversation,
            inherited,
            continues,
            forked_from: None,
            spawned_at: Time(spawned_at),
            allowed,
            deadline: deadline.map(Time),
            key,
        })
    }
}

impl Tasks {
    /// Records a task, durably, and runs nothing. [`wait`](Self::wait) executes it.
    pub async fn spawn(&self, spawn: Spawn) -> Result<TaskId, Error> {
        check_text(&spawn.prompt)?;
        let (id, parent) = (TaskId::mint()?, self.caller);
        let spec = self.on_store(move |store| spawn.into_spec(store, id, parent)).await?;
        self.check(&spec.plan, &spec.workspace).await?;

        self.on_store(move |store| {
            let admitted =
                store.stage(id, &spec).and_then(|staged| admit(store, id, &spec, &staged));
            if !admitted.as_ref().is_ok_and(|&admitted| admitted == id) {
                report(store.discard_unpublished(id), "clear away a task that was not spawned");
            }
            admitted
        })
        .await
    }

    /// Refuses a plan that its executor could not honour in that workspace, as a spawn would.
    pub async fn check(&self, plan: &Plan, workspace: &Path) -> Result<(), Error> {
        let (name, executor) = (plan.executor.clone(), self.executor(&plan.executor)?);
        let unmeasured =
            |&budget: &Budget| plan.budget(budget).is_some() && !executor.measures(budget);
        if let Some(budget) = Budget::ALL.into_iter().find(unmeasured) {
            return Err(Error::Unmeasurable { executor: name, budget });
        }
        if let Err(source) = hook(executor.check(plan, workspace)).await {
            return Err(Error::Refused { executor: name, source });
        }
        Ok(())
    }
}

/// Publishes the task, or gives the one that has its key.
///
/// Whatever refers to the task is written first, and means nothing until the task exists. So a crash
/// leaves a whole task that its parent knows of, or none.
fn admit(store: &Store, id: TaskId, spec: &Spec, staged: &Dir) -> Result<TaskId, Error> {
    let _store_lock = store.lock()?;
    if let Some(earlier) = holder_of_key(store, spec)? {
        return Ok(earlier);
    }
    // A parent saves its outcome under this lock, and lists its children only afterwards.
    let parent = spec.ancestors.last().map(|&parent| store.task(parent)).transpose()?;
    let _inbox_lock = parent.as_ref().map(|parent| parent.lock_open_inbox()).transpose()?;
    enrol(store, id, &spec.workspace)?;

    let conversation = store.conversation(spec.conversation);
    match spec.continues {
        Some(source) if !store.has(source)? => return Err(Error::NotFound(source)),
        Some(_) => conversation.join(id)?,
        None => conversation.dir.create().and_then(|()| store.conversations.sync())?,
    }
    if let Some(parent) = &parent {
        let children = parent.dir.sub(CHILDREN);
        children.mark(&format!("{id}{}", if spec.detached { DETACHED } else { "" }))?;
        children.sync()?;
    }
    if let Some(key) = &spec.key {
        store.keys.write(key, &id)?;
    }
    store.publish(id, staged).map(|()| id)
}

fn holder_of_key(store: &Store, spec: &Spec) -> Result<Option<TaskId>, Error> {
    let Some(key) = &spec.key else { return Ok(None) };
    let earlier = match store.keys.read(key)? {
        Some(id) if store.has(id)? => store.task(id)?,
        Some(_) | None => return Ok(None),
    };
    fn request(spec: &Spec) -> impl PartialEq {
        (&spec.prompt, &spec.plan, spec.detached, spec.continues, spec.allowed)
    }
    if request(&earlier.spec) == request(spec) {
        Ok(Some(earlier.id))
    } else {
        Err(Error::KeyConflict(earlier.id))
    }
}

/// Counts the task against its workspace's limit. Nothing is written after a terminal record, so
/// finished tasks are struck off here, when their places are needed.
fn enrol(store: &Store, id: TaskId, workspace: &Path) -> Result<(), Error> {
    let roll = store.roll(workspace);
    let enrolled = roll.ids()?;
    if enrolled.len() >= UNFINISHED_TASKS {
        let mut unfinished = enrolled.len();
        for other in enrolled {
            // One that cannot be looked into keeps its place, and harms no other.
            if !store.has(other)? || store.dir_of(other).has(OUTCOME).is_ok_and(|has| has) {
                roll.remove(&other.to_string())?;
                unfinished -= 1;
            }
        }
        if unfinished >= UNFINISHED_TASKS {
            return Err(Error::TooManyTasks(workspace.to_owned()));
        }
    }
    roll.create()?;
    roll.mark(&id.to_string())
}

pub(crate) fn canonical(workspace: &Path) -> Result<PathBuf, Error> {
    let resolve = || match fs::canonicalize(workspace)? {
        path if !path.is_dir() => Err(io::ErrorKind::NotADirectory.into()),
        path if path.to_str().is_none() => Err(io::Error::other("its path is not UTF-8")),
        path => Ok(path),
    };
    resolve().map_err(|source| Error::Workspace { path: workspace.to_owned(), source })
}
