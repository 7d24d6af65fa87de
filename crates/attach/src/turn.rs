//! What an executor is given: the task, the turn, and notes that survive a crash.

use std::ffi::OsString;
use std::future;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use crate::drive::{Attachment, TurnLock};
use crate::off_thread::OffThread;
use crate::store::task::{SCRATCH, TASK_NOTE, TURN_NOTE};
use crate::store::{Conversation, Dir, Task};
use crate::{Budget, Cost, Error, Event, MessageId, Plan, TaskId, Tasks, TurnRecord, Usage};

/// The task that an executor works on. It is cheap to clone, and a clone keeps no lock held.
#[derive(Debug, Clone)]
pub struct Assignment {
    pub(crate) task: Arc<Task>,
    pub(crate) home: PathBuf,
    pub(crate) attachment: Weak<Attachment>,
    pub(crate) turn_lock: Weak<TurnLock>,
}

impl Assignment {
    pub(crate) fn new(
        tasks: &Tasks,
        attachment: &OffThread<Attachment>,
        turn_lock: Option<&OffThread<TurnLock>>,
    ) -> Self {
        Self {
            task: attachment.task.clone(),
            home: tasks.store.home.clone(),
            attachment: attachment.downgrade(),
            turn_lock: turn_lock.map(OffThread::downgrade).unwrap_or_default(),
        }
    }

    /// The task's id.
    pub fn id(&self) -> TaskId {
        self.task.id
    }

    /// Its parent's.
    pub fn parent(&self) -> Option<TaskId> {
        self.task.parent()
    }

    /// Its command, options and budgets.
    pub fn plan(&self) -> &Plan {
        &self.task.spec.plan
    }

    /// The directory that its turns run in.
    pub fn workspace(&self) -> &Path {
        &self.task.spec.workspace
    }

    /// Its deadline, for an executor whose turns must keep it while nobody is attached.
    pub fn deadline(&self) -> Option<SystemTime> {
        self.task.deadline()
    }

    /// A private directory for the executor's own files, which goes when the task is removed.
    pub fn scratch_dir(&self) -> PathBuf {
        self.task.dir.join(SCRATCH)
    }

    /// What a process run for a turn must have in its environment, over this process's own:
    /// `EXEUNT_TASK_ID`, `EXEUNT_PARENT_TASK_ID` (empty if there is none) and `EXEUNT_HOME`.
    pub fn environment(&self) -> [(&'static str, OsString); 3] {
        [
            ("EXEUNT_TASK_ID", self.id().to_string().into()),
            ("EXEUNT_PARENT_TASK_ID", self.parent().map(String::from).unwrap_or_default().into()),
            ("EXEUNT_HOME", self.home.clone().into()),
        ]
    }

    /// Whether it has been cancelled, as one that is being removed by force has.
    pub async fn is_cancelled(&self) -> Result<bool, Error> {
        self.with(|at| at.task.is_cancelled()).await
    }

    /// The task's own note, for what outlasts a turn and must end with the task. It ends in
    /// [`Executor::release`](crate::Executor::release), after the task's children have finished.
    pub fn note(&self) -> Note {
        Note { task: self.clone(), of: Subject::Task }
    }

    /// The note that every task of this conversation shares, such as the id of an agent's session.
    /// It can be used while this attach holds the conversation's lock.
    pub fn conversation_note(&self) -> Note {
        Note { task: self.clone(), of: Subject::Conversation }
    }

    /// Journals an event, and shows it to whoever is looking. This cannot fail the task.
    pub async fn emit(&self, event: Event) {
        if let Ok(attachment) = self.attached() {
            attachment.emit(event).await;
        }
    }

    pub(crate) fn attached(&self) -> Result<OffThread<Attachment>, Error> {
        OffThread::upgrade(&self.attachment).ok_or(Error::Detached(self.id()))
    }

    /// Runs `job` on the blocking pool, and keeps the attach lock held until it ends.
    pub(crate) async fn with<R: Send + 'static>(
        &self,
        job: impl FnOnce(&Attachment) -> Result<R, Error> + Send + 'static,
    ) -> Result<R, Error> {
        self.attached()?.with(job).await
    }
}

/// One durable value that an executor stores for its successor after a crash. It must hold no secret.
#[derive(Debug, Clone)]
pub struct Note {
    task: Assignment,
    of: Subject,
}

#[derive(Debug, Clone, Copy)]
enum Subject {
    Conversation,
    Task,
    Turn(MessageId),
}

impl Note {
    pub(crate) fn of_turn(task: &Assignment, message: MessageId) -> Self {
        Self { task: task.clone(), of: Subject::Turn(message) }
    }

    pub(crate) fn name(message: MessageId) -> String {
        format!("{TURN_NOTE}.{message}")
    }

    /// The message whose turn it belongs to, unless it is a task's or a conversation's.
    pub fn message(&self) -> Option<MessageId> {
        match self.of {
            Subject::Turn(message) => Some(message),
            Subject::Conversation | Subject::Task => None,
        }
    }

    /// The value that was set last, by this executor or an earlier one.
    pub async fn get<T: DeserializeOwned + Send + 'static>(&self) -> Result<Option<T>, Error> {
        self.under_lock(|dir, name| dir.read(name)).await
    }

    /// Replaces the value. It is on disk when this returns.
    pub async fn set(&self, value: &(impl Serialize + Sync)) -> Result<(), Error> {
        let value = serde_json::to_value(value).map_err(Error::internal)?;
        self.under_lock(move |dir, name| dir.write(name, &value)).await
    }

    pub(crate) async fn remove(self) -> Result<(), Error> {
        self.under_lock(|dir, name| dir.remove(name)).await
    }

    async fn under_lock<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Dir, &str) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let task = self.task.task.clone();
        match self.of {
            Subject::Conversation => {
                let turn_lock =
                    OffThread::upgrade(&self.task.turn_lock).ok_or(Error::Detached(task.id))?;
                turn_lock.with(move |_| job(&task.conversation.dir, Conversation::NOTE)).await
            }
            Subject::Task => self.task.with(move |_| job(&task.dir, TASK_NOTE)).await,
            Subject::Turn(id) => self.task.with(move |_| job(&task.dir, &Self::name(id))).await,
        }
    }
}

/// Why a turn is told to stop.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// The task was cancelled.
    Cancel,
    /// Its deadline passed.
    Deadline,
    /// This turn was interrupted.
    Interrupt,
    /// This turn went over a budget.
    Budget(Budget),
}

/// One turn to be run. It is cheap to clone, and a clone keeps no lock held.
#[derive(Debug, Clone)]
pub struct Turn(pub(crate) Arc<Shared>);

#[derive(Debug)]
pub(crate) struct Shared {
    pub task: Assignment,
    pub message: MessageId,
    pub attempt: u32,
    pub input: String,
    pub history: Arc<Vec<TurnRecord>>,
    pub usage: Mutex<Usage>,
    pub stop: watch::Sender<Option<Stop>>,
}

impl Turn {
    /// The task that it belongs to.
    pub fn task(&self) -> &Assignment {
        &self.0.task
    }

    /// The message that it answers.
    pub fn message(&self) -> MessageId {
        self.0.message
    }

    /// That message's text.
    pub fn input(&self) -> &str {
        &self.0.input
    }

    /// Its place in the conversation, from 1.
    pub fn number(&self) -> u32 {
        self.0.history.len() as u32 + 1
    }

    /// 1, or more if earlier executors were lost in this turn. A loss of power may reset it, so only
    /// the [note](Self::note) can say that nothing was started.
    pub fn attempt(&self) -> u32 {
        self.0.attempt
    }

    /// The conversation's committed turns, inherited ones included.
    pub fn history(&self) -> &[TurnRecord] {
        &self.0.history
    }

    /// This turn's own note. Set it before starting what it names, and a later attempt can adopt that
    /// instead of starting it again. It ends in [`Executor::release`](crate::Executor::release).
    pub fn note(&self) -> Note {
        Note::of_turn(self.task(), self.message())
    }

    /// Completes once the turn should stop, with the first reason. Safe to use in `select!`.
    pub async fn stopped(&self) -> Stop {
        let stop = self.0.stop.subscribe().wait_for(Option::is_some).await.map(|stop| *stop);
        match stop {
            Ok(Some(stop)) => stop,
            Ok(None) | Err(_) => future::pending().await,
        }
    }

    /// Why the turn should stop, if it should.
    pub fn stop(&self) -> Option<Stop> {
        *self.0.stop.borrow()
    }

    pub(crate) fn tell_to_stop(&self, why: Stop) {
        self.0.stop.send_if_modified(|stop| stop.is_none() && stop.replace(why).is_none());
    }

    /// Like [`Assignment::emit`], and counts each [`Event::ToolCall`]. The first call past the budget
    /// stops the turn.
    pub async fn emit(&self, event: Event) {
        if let Event::ToolCall { .. } = event {
            self.spend(Budget::Tools, |usage| {
                usage.tool_calls += 1;
                usage.tool_calls
            });
        }
        self.task().emit(event).await;
    }

    /// Says how many tokens this turn has used so far, in all. Going past the budget stops it.
    pub async fn report_tokens(&self, tokens: u64) {
        self.spend(Budget::Tokens, |usage| {
            usage.tokens = tokens;
            tokens
        });
        self.task().emit(Event::Usage(self.usage())).await;
    }

    /// Says what this turn has cost so far, in all.
    pub async fn report_cost(&self, cost: Cost) {
        self.0.usage.lock().cost = Some(cost);
        self.task().emit(Event::Usage(self.usage())).await;
    }

    /// What this turn has reported.
    pub fn usage(&self) -> Usage {
        *self.0.usage.lock()
    }

    fn spend(&self, budget: Budget, count: impl FnOnce(&mut Usage) -> u64) {
        let spent = count(&mut self.0.usage.lock());
        if self.task().plan().budget(budget).is_some_and(|allowed| spent > allowed) {
            self.tell_to_stop(Stop::Budget(budget));
        }
    }
}
