//! Hearing of the few moments in a task's life that matter to somebody who is not watching it.

use async_trait::async_trait;
use exeunt_detached::ignore;

use crate::executor::caught;
use crate::store::Task;
use crate::{Name, Outcome, QuestionId, TaskId, Tasks};

/// What has happened to a task.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Milestone {
    /// It was recorded.
    Spawned,
    /// Its first turn is about to begin.
    Started,
    /// It waits for permission.
    Asked {
        /// What to name in the answer.
        question: QuestionId,
        /// What it wants to do.
        title: String,
    },
    /// Its executor gave up with this error, and left it unfinished.
    Stalled(String),
    /// It has this terminal record.
    Finished(Outcome),
}

/// Hears of each [`Milestone`] in the process that brings it about. See [`Tasks::with_observer`].
#[async_trait]
pub trait Observer: Send + Sync + 'static {
    /// Called just after the milestone, and so never if the process dies in between. The task waits for it.
    async fn observe(&self, task: TaskId, name: Option<&Name>, milestone: Milestone);
}

impl Tasks {
    pub(crate) async fn announce(&self, task: &Task, milestone: Milestone) {
        if let Some(observer) = &self.observer {
            let observed = observer.observe(task.id, task.spec.name.as_ref(), milestone);
            ignore(caught(observed).await, "the panic has been logged");
        }
    }
}
