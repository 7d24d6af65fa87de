//! Recording a new task.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use exeunt_detached::report;
use exeunt_sys::digest::sha256_of_parts;
use exeunt_sys::time::Timestamp;

use crate::control::check_text;
use crate::executor::hook;
use crate::limits::{DEPTH, UNFINISHED_TASKS};
use crate::store::task::{CHILDREN, DETACHED, OUTCOME};
use crate::store::{Dir, Spec, Store, Transaction};
use crate::{Budget, ConversationId, Error, Plan, TaskId, Tasks, time};

/// The most tries of a spawn. Another process may abort its staged task while it is suspended.
const ATTEMPTS: usize = 8;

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
    /// or [`Error::KeyConflict`] if anything else differs. For [`KEY_RETENTION`](crate::limits::KEY_RETENTION)
    /// after that task's removal it gives [`Error::Removed`].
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

    /// What was asked for. [`Spec::complete`] adds what depends on other tasks.
    pub(crate) fn to_spec(&self, id: TaskId, workspace: PathBuf, parent: Option<TaskId>) -> Spec {
        let Self { prompt, plan, key, detached, continues, allowed, workspace: _ } = self.clone();
        let spawned_at = SystemTime::now();
        let key = key.map(|key| {
            let parent = parent.map(String::from).unwrap_or_default();
            sha256_of_parts(&[
                workspace.as_os_str().as_encoded_bytes(),
                parent.as_bytes(),
                key.as_bytes(),
            ])
        });
        Spec {
            prompt,
            plan,
            workspace,
            ancestors: parent.into_iter().collect(),
            detached,
            conversation: ConversationId(id),
            inherited: 0,
            continues,
            forked_from: None,
            spawned_at: Timestamp::exact(spawned_at),
            allowed,
            deadline: allowed.and_then(|span| time::after(spawned_at, span)).map(Timestamp::exact),
            key,
        }
    }

    /// Looks the key up first, so that a retry gets its task even if the workspace, the program or
    /// the task that it continues has gone since.
    fn prepare(
        &self,
        store: &Store,
        id: TaskId,
        parent: Option<TaskId>,
    ) -> Result<Prepared, Error> {
        let workspace = canonical(&self.workspace);
        let path = match &workspace {
            Ok(path) => path.clone(),
            Err(_) => {
                std::path::absolute(&self.workspace).unwrap_or_default().components().collect()
            }
        };
        let spec = self.to_spec(id, path, parent);
        match store.holder_of_key(&spec, |earlier| store.has(earlier))? {
            Some(earlier) => Ok(Prepared::Retry(earlier)),
            None => {
                workspace.and_then(|_| spec.complete(store)).map(|spec| Prepared::New(spec.into()))
            }
        }
    }
}

enum Prepared {
    Retry(TaskId),
    New(Box<Spec>),
}

impl Spec {
    fn complete(mut self, store: &Store) -> Result<Self, Error> {
        if let Some(&parent) = self.ancestors.last() {
            let parent = store.task(parent)?;
            self.ancestors = [&parent.spec.ancestors[..], &[parent.id]].concat();
            if self.ancestors.len() >= DEPTH {
                return Err(Error::TooDeep(parent.id));
            }
            self.deadline = self.deadline.into_iter().chain(parent.spec.deadline).min();
        }
        if let Some(source) = self.continues {
            let source = store.task(source)?;
            if !source.is_finished()? {
                return Err(Error::Unfinished(source.id));
            } else if source.spec.plan.executor != self.plan.executor {
                let executor = source.spec.plan.executor.clone();
                return Err(Error::OtherExecutor { task: source.id, executor });
            }
            (self.conversation, self.inherited) =
                (source.conversation.id, source.conversation.len()?);
        }
        Ok(self)
    }
}

impl Tasks {
    /// Records a task, durably, and runs nothing. [`wait`](Self::wait) executes it.
    pub async fn spawn(&self, spawn: Spawn) -> Result<TaskId, Error> {
        check_text(&spawn.prompt)?;
        for _ in 1..ATTEMPTS {
            match self.try_spawn(spawn.clone()).await {
                Err(error) if error.is_io(io::ErrorKind::NotFound) => {}
                spawned => return spawned,
            }
        }
        self.try_spawn(spawn).await
    }

    async fn try_spawn(&self, spawn: Spawn) -> Result<TaskId, Error> {
        let (id, parent) = (TaskId::mint()?, self.caller);
        let spec = match self.on_store(move |store| spawn.prepare(store, id, parent)).await? {
            Prepared::Retry(earlier) => return Ok(earlier),
            Prepared::New(spec) => spec,
        };
        self.check(&spec.plan, &spec.workspace).await?;

        self.on_store(move |store| {
            let admitted = store
                .stage(id, &spec)
                .and_then(|staged| store.transact(|keys| admit(store, keys, id, &spec, &staged)));
            if !admitted.as_ref().is_ok_and(|&admitted| admitted == id) {
                let discarded = store.discard_unpublished(id, spec.conversation);
                report(discarded, "clear away a task that was not spawned");
            }
            admitted
        })
        .await
    }

    /// Rejects a plan that its executor cannot run in that workspace, as a spawn would.
    pub async fn check(&self, plan: &Plan, workspace: &Path) -> Result<(), Error> {
        let (name, executor) = (plan.executor.clone(), self.executor(&plan.executor)?);
        let unmeasured =
            |&budget: &Budget| plan.budget(budget).is_some() && !executor.measures(budget);
        if let Some(budget) = [Budget::Tools, Budget::Tokens].into_iter().find(unmeasured) {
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
///
/// Whoever finds such a reference and cannot wait for the task [aborts](Store::has_or_abort) it.
fn admit(
    store: &Store,
    keys: &Transaction,
    id: TaskId,
    spec: &Spec,
    staged: &Dir,
) -> Result<TaskId, Error> {
    if let Some(earlier) = store.holder_of_key(spec, |earlier| store.has_or_abort(earlier))? {
        return Ok(earlier);
    }
    match spec.ancestors.last() {
        // A parent saves its outcome in a transaction too, and lists its children only afterwards.
        Some(&parent) => store.with_task(parent, |parent| {
            parent.transact_if_open(|inbox| {
                register(store, id, &spec.workspace)?;
                let name = format!("{id}{}", if spec.detached { DETACHED } else { "" });
                inbox.mark(&parent.dir.sub(CHILDREN), &name)
            })
        })?,
        None => register(store, id, &spec.workspace)?,
    }

    let conversation = store.conversation(spec.conversation);
    match spec.continues {
        // In this order, so that whoever removes the source afterwards sees that we have joined.
        Some(source) => {
            let joined = conversation.join(id);
            if !store.has(source)? {
                return Err(Error::NotFound(source));
            }
            joined?;
        }
        None => conversation.dir.create().and_then(|()| store.conversations.sync())?,
    }
    if let Some(key) = &spec.key {
        keys.write(&store.keys, key, &id)?;
    }
    store.publish(id, staged).map(|()| id)
}

/// Counts the task against its workspace's limit. Nothing is written after a terminal record, so
/// finished tasks are removed from the index here, once it is full.
fn register(store: &Store, id: TaskId, workspace: &Path) -> Result<(), Error> {
    let workspace_index = store.workspace_index(workspace);
    let mut registered = workspace_index.ids()?;
    registered.retain(|&other| other != id);
    if registered.len() >= UNFINISHED_TASKS {
        let mut unfinished = registered.len();
        for other in registered {
            // An unreadable task still counts, and does not fail this spawn.
            if !store.has_or_abort(other)? || store.dir_of(other).has(OUTCOME).is_ok_and(|has| has)
            {
                workspace_index.remove(&other.to_string())?;
                unfinished -= 1;
            }
        }
        if unfinished >= UNFINISHED_TASKS {
            return Err(Error::TooManyTasks(workspace.to_owned()));
        }
    }
    workspace_index.create()?;
    workspace_index.mark(&id.to_string())
}

pub(crate) fn canonical(workspace: &Path) -> Result<PathBuf, Error> {
    let resolve = || match fs::canonicalize(workspace)? {
        path if !path.is_dir() => Err(io::ErrorKind::NotADirectory.into()),
        path if path.to_str().is_none() => Err(io::Error::other("its path is not UTF-8")),
        path => Ok(path),
    };
    resolve().map_err(|source| Error::Workspace { path: workspace.to_owned(), source })
}
