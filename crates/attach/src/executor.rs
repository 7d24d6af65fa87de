//! What runs a task's turns.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use exeunt_detached::{BoxError, Failure, guarded};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Assignment, Budget, Error, Note, Plan, StoppedBy, TaskId, Turn, TurnRecord, limits};

/// A way to run turns. Only [`open`](Self::open) must be written.
///
/// One attach calls `open` before its first turn; then [`Session::run`] and, if the turn left a
/// note, [`release`](Self::release) for each turn; then [`Session::close`]; and, once the task will
/// run no more turns, [`clean_up`](Self::clean_up). The process may die anywhere in that, and a wait
/// that is dropped drops whichever of those futures it was in, and the session.
#[async_trait]
pub trait Executor: Send + Sync + 'static {
    /// Rejects, at the spawn, a plan that it cannot run, as for a missing program or an unknown option.
    ///
    /// By default any option is refused.
    async fn check(&self, plan: &Plan, _workspace: &Path) -> Result<(), BoxError> {
        match plan.options.keys().next() {
            Some(option) => Err(format!("it has no option {option:?}").into()),
            None => Ok(()),
        }
    }

    /// Whether its turns report that, through [`Event::ToolCall`](crate::Event::ToolCall) or
    /// [`Turn::report_tokens`]. A budget that it cannot measure is refused at the spawn.
    fn measures(&self, _budget: Budget) -> bool {
        false
    }

    /// Whether a refusal by [`check`](Self::check) is only for a file that is missing. A task that has
    /// needs is then spawned all the same, since they may make it.
    fn is_missing_file(&self, _refusal: &Failure) -> bool {
        false
    }

    /// Whether a turn goes on when [`Session::run`] is dropped, for the next attach to adopt.
    ///
    /// If not, a wait that has a timeout leaves the turns to a [`Background`](crate::Background), and
    /// a turn is run at most [`TURN_ATTEMPTS`](limits::TURN_ATTEMPTS) times. If so, it is for the
    /// executor to limit how often it starts one again.
    fn turns_outlive_attach(&self) -> bool {
        false
    }

    /// How long a turn has to return once it is told to stop. Then it is dropped, with its session.
    fn stop_grace(&self) -> Duration {
        limits::STOP_GRACE
    }

    /// Gets ready to run this task's turns, and applies its options.
    ///
    /// The conversation's lock is held. If the first turn is told to stop meanwhile, this is dropped.
    async fn open(&self, task: &Assignment) -> Result<Box<dyn Session>, Fault>;

    /// Returns the result of a turn that left a [note](Turn::note), has no answer, and has been
    /// [told to stop](Turn::stop). Ends it if it still runs, and starts nothing.
    ///
    /// This is how a turn that ended while nobody was attached counts after the deadline; see
    /// [`Answer::in_time`]. There may have been no `open`. With `None`, whatever the turn had
    /// said is lost, and its reply is flagged as truncated.
    async fn recover(&self, _turn: &Turn) -> Result<Option<Answer>, Fault> {
        Ok(None)
    }

    /// Waits for the result of a turn that an earlier executor left running, and starts nothing.
    ///
    /// It is how a task's slot in its group is freed by a process that must not start its turns. There
    /// may have been no `open`. `None` says that nothing of the turn runs, and that it has no result. So
    /// an executor whose [turns outlive it](Self::turns_outlive_attach) must write this.
    async fn adopt(&self, _turn: &Turn) -> Result<Option<Answer>, Fault> {
        Ok(None)
    }

    /// Ends and frees whatever a [turn's note](Turn::note) names. The turn will never run again: it
    /// is committed, or the task's outcome is saved. It may have been a dead executor's, and so may
    /// still be running. The [task's note](Assignment::note) comes last, once its children are done.
    ///
    /// This is called until it has once succeeded, and after a crash perhaps once more. An error
    /// leaves the task resumable.
    async fn release(&self, _task: &Assignment, _note: &Note) -> Result<(), BoxError> {
        Ok(())
    }

    /// Ends whatever a dead executor left running for this conversation, as the task begins to settle.
    ///
    /// There may have been no `open`. This is skipped if another holds the conversation's lock, since
    /// what runs is then theirs. An error leaves the task resumable.
    async fn clean_up(&self, _task: &Assignment) -> Result<(), BoxError> {
        Ok(())
    }

    /// Ends and frees whatever it may keep for a task that is being removed by force, and whose notes
    /// could not be released. The plan may be unreadable, so this is asked of every executor.
    ///
    /// An error leaves the task in place.
    async fn purge(&self, _task: TaskId) -> Result<(), BoxError> {
        Ok(())
    }

    /// Prepares a fork, or says why the conversation cannot branch there.
    ///
    /// By default that is allowed unless the conversation has a note, which a copy could not share.
    async fn branch(&self, branch: &mut Branch) -> Result<(), BoxError> {
        match branch.source_note {
            Some(_) => Err("this executor cannot copy the state of a conversation".into()),
            None => Ok(()),
        }
    }
}

/// An executor at work on one task, for one attach.
#[async_trait]
pub trait Session: Send {
    /// Runs one turn. When [`Turn::stopped`] completes, ends it and returns [`Answer::stopped`].
    async fn run(&mut self, turn: &Turn) -> Result<Answer, Fault>;

    /// Ends the session, between turns and while the conversation's lock is still held.
    async fn close(self: Box<Self>) {}
}

/// Runs an executor's code. The only failure is its panic, which has been logged.
pub(crate) async fn caught<T>(call: impl Future<Output = T>) -> Result<T, Failure> {
    guarded("call an executor", async { Ok::<_, Infallible>(call.await) }).await
}

/// Calls one of an executor's hooks, in which a panic counts as an error.
pub(crate) async fn hook(call: impl Future<Output = Result<(), BoxError>>) -> Result<(), Failure> {
    caught(call).await?.map_err(Failure::new)
}

/// The result of a turn.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Answer {
    pub(crate) text: String,
    pub(crate) end: End,
    pub(crate) truncated: bool,
    pub(crate) in_time: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum End {
    Complete,
    AsTold,
    By(StoppedBy),
}

impl Answer {
    /// The turn ran to its end. It is committed even if it had been told to stop.
    pub fn complete(text: impl Into<String>) -> Self {
        Self { text: text.into(), end: End::Complete, truncated: false, in_time: false }
    }

    /// The turn ended because it was [told to](Turn::stopped), with this much said.
    ///
    /// It is committed after an interrupt or a budget, and not after a cancel or the deadline.
    pub fn stopped(text: impl Into<String>) -> Self {
        Self { end: End::AsTold, ..Self::complete(text) }
    }

    /// The turn ended at a limit that the executor itself detected.
    pub fn stopped_by(bound: StoppedBy, text: impl Into<String>) -> Self {
        Self { end: End::By(bound), ..Self::complete(text) }
    }

    /// Says whether the executor has already cut the text. One that is too long is cut anyway.
    #[must_use]
    pub fn truncated(self, truncated: bool) -> Self {
        Self { truncated, ..self }
    }

    /// Says whether the turn is known to have ended by the deadline. Otherwise it ends now.
    #[must_use]
    pub fn in_time(self, in_time: bool) -> Self {
        Self { in_time, ..self }
    }
}

/// Why a turn has no answer. A panic counts as [`Failed`](Self::Failed).
#[derive(Debug)]
pub enum Fault {
    /// The task is at fault, as with a non-zero exit or an option that cannot be honoured. It fails.
    Failed(BoxError),
    /// This process is at fault, as with a program that it cannot launch. The wait gives
    /// [`Error::Lack`], the turn keeps its note, and the task stays resumable.
    Lack(BoxError),
}

impl Fault {
    /// [`Failed`](Self::Failed), from an error or a text.
    pub fn failed(cause: impl Into<BoxError>) -> Self {
        Self::Failed(cause.into())
    }

    /// [`Lack`](Self::Lack), from an error or a text.
    pub fn lack(cause: impl Into<BoxError>) -> Self {
        Self::Lack(cause.into())
    }
}

/// A note that could not be saved or read is no fault of the task.
impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::lack(error)
    }
}

/// A fork that is about to be published.
#[derive(Debug)]
#[non_exhaustive]
pub struct Branch {
    /// The task that is forked.
    pub source: TaskId,
    /// The id that the fork will have.
    pub child: TaskId,
    /// The source's plan.
    pub plan: Plan,
    /// The source's workspace.
    pub workspace: PathBuf,
    /// The turns that the fork keeps, which may be none.
    pub turns: Vec<TurnRecord>,
    /// Whether those are all that the conversation has seen: no later turn is committed or begun.
    pub is_whole: bool,
    pub(crate) source_note: Option<serde_json::Value>,
    pub(crate) note: Option<serde_json::Value>,
}

impl Branch {
    /// The [note](Assignment::conversation_note) of the source's conversation.
    pub fn source_note<T: DeserializeOwned>(&self) -> Result<Option<T>, BoxError> {
        Ok(self.source_note.as_ref().map(T::deserialize).transpose()?)
    }

    /// Gives the new conversation a note. It has none otherwise.
    pub fn set_note(&mut self, note: &impl Serialize) -> Result<(), BoxError> {
        self.note = Some(serde_json::to_value(note)?);
        Ok(())
    }
}
