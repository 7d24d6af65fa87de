//! Why a call was refused, or could not be carried out.

use std::io;
use std::path::{Path, PathBuf};

use exeunt_detached::{BoxError, Failure};
use exeunt_sys::fs::StorageError;
use rustix::io::Errno;

use crate::limits::{DEPTH, MESSAGE_BYTES, PENDING_MESSAGES, UNFINISHED_TASKS};
use crate::{Budget, MessageId, Name, TaskId};

/// The failure of a call. It is never the failure of a task, which is an [`Outcome`](crate::Outcome):
/// a task that was unfinished is still resumable.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message says what it and its fields mean")]
pub enum Error {
    #[error("there is no task {0}")]
    NotFound(TaskId),
    #[error("no task is called {0:?}, and no task's id begins with that")]
    NoMatch(String),
    #[error("the ids of {tasks} tasks begin with {prefix:?}; give more of the id")]
    Ambiguous { prefix: String, tasks: usize },
    #[error("there is no group {0}")]
    NoGroup(Name),
    #[error("the group {group} still has unfinished tasks: {tasks}")]
    GroupInUse { group: Name, tasks: usize },
    #[error("task {task} is needed by task {by}, which has not finished")]
    Needed { task: TaskId, by: TaskId },
    #[error("task {0} succeeded, so there is nothing to retry")]
    Succeeded(TaskId),
    #[error("task {task} did not run because of task {need}, so retry that one")]
    UnmetNeed { task: TaskId, need: TaskId },
    #[error("a task has at most {limit} {what}")]
    OverLimit { what: &'static str, limit: usize },
    #[error("this program cannot execute a task in the background")]
    NoBackground,
    #[error("task {task} has no message {message}")]
    NoMessage { task: TaskId, message: MessageId },
    #[error("message {message} of task {task} is no longer waiting for its turn")]
    NotQueued { task: TaskId, message: MessageId },
    #[error("task {0} is not waiting for that answer")]
    NoQuestion(TaskId),
    #[error("task {0} has {1} open questions; say which one is meant")]
    SeveralQuestions(TaskId, usize),
    #[error("task {0} is not in the middle of a turn")]
    NoTurn(TaskId),
    #[error("the prompt or message is blank")]
    Blank,
    #[error("the prompt or message has {0} bytes, and the limit is {MESSAGE_BYTES}")]
    TooLong(usize),
    #[error("the inbox of task {0} is full, with {PENDING_MESSAGES} messages waiting")]
    InboxFull(TaskId),
    #[error("task {0} has finished")]
    Finished(TaskId),
    #[error("task {0} is finishing, and takes no more messages or children")]
    Settling(TaskId),
    #[error("task {0} has not finished")]
    Unfinished(TaskId),
    #[error("task {0} is being executed")]
    Attached(TaskId),
    #[error("the workspace {0:?} already has {UNFINISHED_TASKS} unfinished tasks")]
    TooManyTasks(PathBuf),
    #[error("a child of task {0} would make its tree deeper than {DEPTH}")]
    TooDeep(TaskId),
    #[error("cannot use {path:?} as a workspace")]
    Workspace { path: PathBuf, source: io::Error },
    #[error("that key belongs to task {0}, which was spawned with something else")]
    KeyConflict(TaskId),
    #[error(
        "that key belongs to task {0}, which has been removed; to do the work again, use another key"
    )]
    Removed(TaskId),
    #[error("this program has no executor called {0:?}")]
    NoExecutor(String),
    #[error("the conversation of task {task} can be continued only by the {executor} executor")]
    OtherExecutor { task: TaskId, executor: String },
    #[error("the {executor} executor cannot measure {budget}, so it cannot keep a budget of them")]
    Unmeasurable { executor: String, budget: Budget },
    /// The source is the error of [`Executor::check`](crate::Executor::check).
    #[error("the {executor} executor refuses the task")]
    Refused { executor: String, source: Failure },
    #[error("task {caller} cannot wait for task {task}, which is itself or an ancestor")]
    WouldDeadlock { caller: TaskId, task: TaskId },
    #[error("task {caller} cannot stop task {task}, which is outside its own subtree")]
    OutsideSubtree { caller: TaskId, task: TaskId },
    #[error("the conversation of task {task} has {turns} completed turns, too few for that")]
    NoSuchTurn { task: TaskId, turns: u32 },
    /// The source is the error of a [`Fault::Lack`](crate::Fault::Lack).
    #[error("this process cannot execute task {task}, which stays resumable")]
    Lack { task: TaskId, source: Failure },
    #[error(
        "task {parent} cannot finish while its child {child} is unreadable \
         (to remove the child: exeunt task rm --force {child})"
    )]
    UnreadableChild { parent: TaskId, child: TaskId, source: Box<Error> },
    #[error("{path:?} is damaged")]
    Damaged { path: PathBuf, source: BoxError },
    #[error("{path:?} is in format {format}, which is newer than this build can read")]
    NewerFormat { path: PathBuf, format: u32 },
    #[error("cannot {action} {path:?}")]
    Storage { action: &'static str, path: PathBuf, source: io::Error },
    /// The task, or its `message`, exists. Asking again would make a second one.
    #[error("the write to task {task} was made, but may not survive a loss of power")]
    Unconfirmed { task: TaskId, message: Option<MessageId>, source: Box<Error> },
    #[error("this process no longer executes that turn of task {0}")]
    Detached(TaskId),
    /// What the wait of a [`Background`](crate::Background) executor gave. See [`Error::reported`].
    #[error("{message}")]
    Background { code: &'static str, message: String },
    /// A panic, a runtime that is shutting down, or no source of randomness.
    #[error("the call could not be completed")]
    Internal(#[source] Failure),
}

impl From<StorageError> for Error {
    fn from(error: StorageError) -> Self {
        let (action, path, source) = error.into_parts();
        Self::Storage { action, path, source }
    }
}

impl Error {
    /// A stable name for the kind of error, such as `inbox_full`.
    pub fn code(&self) -> &'static str {
        match self {
            Self::NotFound(_) | Self::NoMatch(_) => "no_such_task",
            Self::Ambiguous { .. } => "ambiguous_task",
            Self::NoGroup(_) => "no_such_group",
            Self::GroupInUse { .. } => "group_in_use",
            Self::Needed { .. } => "task_needed",
            Self::Succeeded(_) | Self::UnmetNeed { .. } => "not_retryable",
            Self::OverLimit { .. } => "over_limit",
            Self::NoMessage { .. } => "no_such_message",
            Self::NotQueued { .. } => "not_queued",
            Self::NoQuestion(_) => "no_question",
            Self::SeveralQuestions(..) => "several_questions",
            Self::NoTurn(_) => "no_running_turn",
            Self::Blank => "blank_message",
            Self::TooLong(_) => "message_too_long",
            Self::InboxFull(_) => "inbox_full",
            Self::Finished(_) => "task_finished",
            Self::Settling(_) => "task_settling",
            Self::Unfinished(_) => "task_unfinished",
            Self::Attached(_) => "task_attached",
            Self::TooManyTasks(_) => "too_many_tasks",
            Self::TooDeep(_) => "tree_too_deep",
            Self::Workspace { .. } => "bad_workspace",
            Self::KeyConflict(_) => "key_conflict",
            Self::Removed(_) => "task_removed",
            Self::NoExecutor(_) | Self::NoBackground => "no_executor",
            Self::OtherExecutor { .. } => "other_executor",
            Self::Unmeasurable { .. } => "unmeasurable_budget",
            Self::Refused { .. } => "executor_refused",
            Self::WouldDeadlock { .. } => "would_deadlock",
            Self::OutsideSubtree { .. } => "outside_subtree",
            Self::NoSuchTurn { .. } => "no_such_turn",
            Self::Lack { .. } => "cannot_execute",
            Self::UnreadableChild { .. } => "unreadable_child",
            Self::Damaged { .. } => "damaged",
            Self::NewerFormat { .. } => "newer_format",
            Self::Storage { .. } => "storage",
            Self::Unconfirmed { .. } => "unconfirmed",
            Self::Detached(_) => "detached",
            Self::Background { code, .. } => code,
            Self::Internal(_) => "internal",
        }
    }

    /// The error that a wait in another process gave, from its [code](Self::code) and its
    /// [description](exeunt_detached::describe). `None` unless executing a task can give that code.
    pub fn reported(code: &str, message: impl Into<String>) -> Option<Self> {
        const CODES: [&str; 8] = [
            "cannot_execute",
            "no_executor",
            "no_such_task",
            "unreadable_child",
            "damaged",
            "newer_format",
            "storage",
            "internal",
        ];
        let code = CODES.into_iter().find(|known| *known == code)?;
        Some(Self::Background { code, message: message.into() })
    }

    /// Whether a spawn or a send that gave this error may have taken effect anyway.
    pub fn may_have_landed(&self) -> bool {
        matches!(self.code(), "unconfirmed" | "internal")
    }

    /// Whether the task's own files are at fault. Running out of descriptors or memory does not
    /// count, since that is no reason to remove a task.
    pub(crate) fn is_unreadable(&self) -> bool {
        match self {
            Self::Storage { action: "read", source, .. } => {
                !matches!(Errno::from_io_error(source), Some(Errno::MFILE | Errno::NFILE))
                    && source.kind() != io::ErrorKind::OutOfMemory
            }
            other => matches!(other, Self::Damaged { .. } | Self::NewerFormat { .. }),
        }
    }

    /// Whether a file call failed in that way.
    pub(crate) fn is_io(&self, kind: io::ErrorKind) -> bool {
        matches!(self, Self::Storage { source, .. } if source.kind() == kind)
    }

    /// For `map_err`: says what was being done, as a verb, and to which path.
    pub(crate) fn cannot(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Storage { action, path: path.to_owned(), source }
    }

    pub(crate) fn damaged(path: PathBuf, cause: impl Into<BoxError>) -> Self {
        Self::Damaged { path, source: cause.into() }
    }

    pub(crate) fn internal(cause: impl Into<BoxError>) -> Self {
        Self::Internal(Failure::new(cause))
    }

    pub(crate) fn lack(task: TaskId, cause: impl Into<BoxError>) -> Self {
        Self::Lack { task, source: Failure::new(cause) }
    }
}
