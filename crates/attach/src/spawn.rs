//! Recording a new task.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use exeunt_detached::report;
use exeunt_sys::digest::sha256_of_parts;
use exeunt_sys::time::Timestamp;

use crate::control::check_text;
use crate::executor::hook;
use crate::limits::{DEPTH, LABEL_BYTES, LABELS};
use crate::name::NameIndex;
use crate::off_thread::OffThread;
use crate::queue::{STANDBY_LOCK, Slots};
use crate::store::task::{CHILDREN, DETACHED};
use crate::store::{Dir, Spec, Store, Task, Transaction};
use crate::{
    Budget, ConversationId, Error, MessageId, Milestone, Name, Plan, Schedule, TaskId, Tasks, time,
};

/// The most tries of a spawn. Another process may abort its staged task while it is suspended.
const ATTEMPTS: usize = 8;

/// A task to be recorded by [`Tasks::spawn`].
#[derive(Debug, Clone)]
#[must_use]
pub struct Spawn {
    pub(crate) prompt: Option<String>,
    pub(crate) plan: Plan,
    pub(crate) workspace: PathBuf,
    pub(crate) key: Option<String>,
    pub(crate) detached: bool,
    pub(crate) continues: Option<TaskId>,
    pub(crate) allowed: Option<Duration>,
    pub(crate) name: Option<Name>,
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) schedule: Schedule,
    pub(crate) in_background: bool,
    pub(crate) retry_of: Option<TaskId>,
    /// What its inbox begins with.
    pub(crate) messages: Vec<String>,
}

impl Spawn {
    /// A task whose first turn answers `prompt`, and whose turns run in `workspace`.
    pub fn new(prompt: impl Into<String>, plan: Plan, workspace: impl Into<PathBuf>) -> Self {
        Self { prompt: Some(prompt.into()), ..Self::without_prompt(plan, workspace) }
    }

    /// A task whose first turn has an empty input, as for a command that reads none.
    pub fn without_prompt(plan: Plan, workspace: impl Into<PathBuf>) -> Self {
        Self {
            prompt: None,
            plan,
            workspace: workspace.into(),
            key: None,
            detached: false,
            continues: None,
            allowed: None,
            name: None,
            labels: BTreeMap::new(),
            schedule: Schedule::default(),
            in_background: false,
            retry_of: None,
            messages: Vec::new(),
        }
    }

    /// A copy of that task, for the background.
    pub(crate) fn like(task: &Task) -> Self {
        let spec = task.spec.clone();
        Self {
            prompt: Some(spec.prompt).filter(|prompt| !prompt.is_empty()),
            continues: spec.continues,
            allowed: spec.allowed,
            name: spec.name,
            labels: spec.labels,
            schedule: spec.schedule,
            retry_of: Some(task.id),
            ..Self::without_prompt(spec.plan, spec.workspace)
        }
    }

    /// Names it. From now on [`Tasks::find`] takes the name to mean this task.
    pub fn name(self, name: Name) -> Self {
        Self { name: Some(name), ..self }
    }

    /// Adds a label.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    /// Has it wait for a slot in that [group](Tasks::set_group). A higher priority goes first.
    pub fn in_group(mut self, group: Name, priority: i32) -> Self {
        (self.schedule.group, self.schedule.priority) = (Some(group), priority);
        self
    }

    /// Has it wait until those tasks have succeeded. If one does not, it fails without running.
    pub fn needs(mut self, tasks: impl IntoIterator<Item = TaskId>) -> Self {
        self.schedule.needs.extend(tasks);
        self.schedule.needs.sort_unstable();
        self.schedule.needs.dedup();
        self
    }

    /// Allows so many more attempts at turns that fail, each after a pause that doubles from 1 s to 60 s.
    pub fn retries(mut self, retries: u32) -> Self {
        self.schedule.retries = retries;
        self
    }

    /// Leaves it to the [`Background`](crate::Background), with this process's environment. If that
    /// fails with [`Error::Lack`], the task exists, and can be [resumed](Tasks::resume).
    pub fn in_background(self) -> Self {
        Self { in_background: true, ..self }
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
        let Self {
            prompt, plan, key, detached, continues, allowed, name, labels, schedule, ..
        } = self.clone();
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
            prompt: prompt.unwrap_or_default(),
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
            name,
            labels,
            schedule,
            retry_of: self.retry_of,
        }
    }

    fn check(&self) -> Result<(), Error> {
        self.prompt.as_deref().map_or(Ok(()), check_text)?;
        if self.labels.len() > LABELS {
            return Err(Error::OverLimit { what: "labels", limit: LABELS });
        } else if self.labels.iter().any(|(key, value)| key.len() + value.len() > LABEL_BYTES) {
            return Err(Error::OverLimit { what: "bytes in a label", limit: LABEL_BYTES });
        }
        self.schedule.check()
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
        for &need in &self.schedule.needs {
            // An ancestor finishes only after its children.
            if let Some(&caller) = self.ancestors.last()
                && !self.detached
                && self.ancestors.contains(&need)
            {
                return Err(Error::WouldDeadlock { caller, task: need });
            } else if !store.has(need)? {
                return Err(Error::NotFound(need));
            }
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
        spawn.check()?;
        if spawn.in_background && self.background.is_none() {
            return Err(Error::NoBackground);
        }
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
        let (in_background, messages) = (spawn.in_background, spawn.messages.clone());
        let earlier = async |id| match in_background {
            true => self.resume(id).await.map(|_| id),
            false => Ok(id),
        };
        let spec = match self.on_store(move |store| spawn.prepare(store, id, parent)).await? {
            Prepared::Retry(id) => return earlier(id).await,
            Prepared::New(spec) => spec,
        };
        match self.check(&spec.plan, &spec.workspace).await {
            Err(Error::Refused { executor, source })
                if !spec.schedule.needs.is_empty()
                    && self.executor(&executor)?.is_missing_file(&source) => {}
            checked => checked?,
        }

        let record = self.on_store(move |store| {
            let mut standby = None;
            let admitted = store.stage(id, &spec).and_then(|staged| {
                for (number, text) in (1..).zip(&messages) {
                    staged.write(&Task::message_name(MessageId(number)), text)?;
                }
                if in_background {
                    standby = Some(OffThread::new(staged.lock_shared(STANDBY_LOCK)?));
                }
                store.transact(|keys| admit(store, keys, id, &spec, &staged))
            });
            if !admitted.as_ref().is_ok_and(|&admitted| admitted == id) {
                let discarded = store.discard_unpublished(id, spec.conversation);
                report(discarded, "clear away a task that was not spawned");
            }
            Ok((admitted?, store.task_with(id, *spec), standby))
        });
        let (admitted, task, standby) = record.await?;
        if admitted != id {
            return earlier(admitted).await;
        }
        self.announce(&task, Milestone::Spawned).await;
        let Some(lock) = standby else { return Ok(id) };
        self.start_standby(&task, lock).await.map(|()| id).map_err(|error| match error {
            Error::Lack { .. } => error,
            // Any other error of a spawn says that there is no task.
            other => Error::lack(id, other),
        })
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
    if let Some(group) = &spec.schedule.group {
        Slots::of(&store.root, group).settings()?;
    }
    match spec.ancestors.last() {
        // A parent saves its outcome in a transaction too, and lists its children only afterwards.
        Some(&parent) => store.with_task(parent, |parent| {
            parent.transact_if_open(|inbox| {
                store.register(id, &spec.workspace)?;
                let name = format!("{id}{}", if spec.detached { DETACHED } else { "" });
                inbox.mark(&parent.dir.sub(CHILDREN), &name)
            })
        })?,
        None => store.register(id, &spec.workspace)?,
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
    store.subscribe(id, &spec.schedule.needs)?;
    if let Some(name) = &spec.name {
        NameIndex::of(store, name).add(store, id)?;
    }
    if let Some(key) = &spec.key {
        keys.write(&store.keys, key, &id)?;
    }
    store.publish(id, staged).map(|()| id)
}

pub(crate) fn canonical(workspace: &Path) -> Result<PathBuf, Error> {
    let resolve = || match fs::canonicalize(workspace)? {
        path if !path.is_dir() => Err(io::ErrorKind::NotADirectory.into()),
        path if path.to_str().is_none() => Err(io::Error::other("its path is not UTF-8")),
        path => Ok(path),
    };
    resolve().map_err(|source| Error::Workspace { path: workspace.to_owned(), source })
}
