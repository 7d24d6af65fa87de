//! What the console owns of a conversation: its hold on it, and the tasks that it waits for there.
//!
//! The conversation on the screen is active. One that the user leaves is parked while it has work, as
//! is a fork that they did not wait for. Any other is retired, which releases its hold.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use exeunt_attach::{ConversationHold, ConversationId, TaskId, Wait};
use exeunt_client::TaskWait;
use exeunt_detached::{
    BoxError, Cancelled, Failure, Fork, ForkOutcome, Navigation, OwnerPool, Phase, Placement,
    Retire, Retirement, Work,
};
use exeunt_sys::failpoint;
use parking_lot::Mutex;

use super::{Shell, unless_cancelled};
use crate::state::{Task, Tone};

const MAX_PARKED: usize = 256;

pub(super) struct OpenConversation {
    conversation: ConversationId,
    /// Empty until it is first needed, and while somebody else has the conversation.
    hold: Arc<tokio::sync::Mutex<Option<ConversationHold>>>,
    drives: Vec<(TaskId, Work)>,
}

impl OpenConversation {
    pub(super) const LIMIT: Duration = Duration::from_secs(5);

    fn new(conversation: ConversationId, hold: Option<ConversationHold>) -> Self {
        Self { conversation, hold: Arc::new(hold.into()), drives: Vec::new() }
    }
}

impl Retire for OpenConversation {
    /// A wait that is cancelled leaves its task to the background executor, or else resumable.
    fn into_retirement(self) -> Retirement {
        let Self { conversation, hold, drives } = self;
        let cancelled = drives.clone();
        Retirement::new(format!("conversation {conversation}"))
            .phase(Phase::Cancel, Self::LIMIT, async move {
                cancelled.iter().for_each(|(_, drive)| drive.cancel());
                Ok::<_, Infallible>(())
            })
            .phase(Phase::WaitForIdle, Self::LIMIT, async move {
                for (_, drive) in drives {
                    drive.finished().await;
                }
                failpoint::reach_async("retire").await
            })
            .phase(Phase::Dispose, Self::LIMIT, async move {
                if let Some(hold) = hold.lock().await.take() {
                    hold.release().await;
                }
                Ok::<_, Infallible>(())
            })
    }
}

/// The pool knows a conversation by the id of its first task, which for a fork is the child.
type Key = TaskId;

pub(super) struct Conversations {
    /// Every open conversation that is not parked. Its lock also orders the moves to and from the pool.
    active: Mutex<Vec<OpenConversation>>,
    parked: OwnerPool<Key, OpenConversation>,
}

impl Conversations {
    pub(super) fn new() -> Self {
        Self {
            active: Mutex::default(),
            parked: OwnerPool::new("parked conversations", MAX_PARKED),
        }
    }

    /// Parks a fork or makes it active, as `navigation` decides.
    pub(super) fn settle(
        &self,
        fork: Fork<Key, OpenConversation>,
        navigation: Navigation,
    ) -> ForkOutcome<Key> {
        let settled = fork.settle(navigation, &self.parked);
        if let Placement::Yours(open) = settled.handle {
            self.active.lock().push(open);
        }
        settled.outcome
    }

    /// Changes an open conversation. One that is not active is claimed from the pool, or opened.
    fn with<T>(
        &self,
        conversation: ConversationId,
        change: impl FnOnce(&mut OpenConversation) -> T,
    ) -> T {
        let mut active = self.active.lock();
        let found = active.extract_if(.., |open| open.conversation == conversation).next();
        let found = found.or_else(|| self.parked.claim(&conversation.first_task()));
        let mut open = found.unwrap_or_else(|| OpenConversation::new(conversation, None));
        let result = change(&mut open);
        active.push(open);
        result
    }
}

impl Shell {
    pub(super) async fn open_fork(
        &self,
        fork: Option<&Task>,
    ) -> Result<OpenConversation, BoxError> {
        failpoint::reach_async("seat").await?;
        let fork = fork.ok_or("it cannot be read")?;
        let hold = self.services.tasks.try_hold(fork.id).await?;
        Ok(OpenConversation::new(fork.conversation, hold))
    }

    /// Makes the conversation on the screen active, and parks or retires every other active one.
    pub(super) fn park_others(&self) {
        let Conversations { active, parked } = &self.conversations;
        let (mut active, mut idle, mut refusal) = (active.lock(), Vec::new(), None);
        let shown = self.read(|state| state.conversation());
        active.extend(shown.and_then(|shown| parked.claim(&shown.first_task())));
        for open in active.extract_if(.., |open| Some(open.conversation) != shown) {
            match open.drives.is_empty() {
                true => idle.push(open),
                false => {
                    refusal = parked.park(open.conversation.first_task(), open).err().or(refusal)
                }
            }
        }
        drop(active);
        for open in idle {
            let retiring = move |_| retire(open);
            self.runner.run_detached("let go of a conversation", retiring);
        }
        self.update(|state| {
            state.parked = parked.ids();
            if let Some(why) = refusal.filter(|_| !state.is_closing) {
                let words = format!("no longer waiting for the task that you left: {why}");
                state.notify(Tone::Doubt, words);
            }
        });
    }

    pub(super) fn drive(&self, task: TaskId, conversation: ConversationId) {
        self.conversations.with(conversation, |open| {
            let (shell, hold) = (self.clone(), Arc::clone(&open.hold));
            let driving = async move {
                let (tasks, located) = (&shell.services.tasks, shell.locate(task));
                if located.on.is_some() {
                    return match shell
                        .services
                        .client
                        .wait_for_task(&located, TaskWait::default())
                        .await
                    {
                        // It goes on there, and its host's row says why that is out of reach.
                        Err(error) if error.is_in_doubt() => Err(Cancelled.into()),
                        waited => Ok(waited?.into()),
                    };
                }
                let mut hold = hold.lock().await;
                if hold.is_none() {
                    *hold = tasks.try_hold(task).await?;
                }
                let wait = hold.iter().cloned().fold(Wait::new(), Wait::holding);
                drop(hold);
                tasks.wait(task, wait).await?.done();
                shell.task(task).await
            };
            let shell = self.clone();
            let finish = move |ended| {
                shell
                    .conversations
                    .with(conversation, |open| open.drives.retain(|&(id, _)| id != task));
                shell.park_others();
                shell.update(|state| state.wait_ended(task, ended));
            };
            let (result, error) = (finish.clone(), finish.clone());
            // A wait is cancelled only when its conversation is retired, so nothing needs parking.
            let shell = self.clone();
            let handlers = exeunt_detached::Handlers::on_result(move |it| result(Ok(it)))
                .on_error(move |fault| error(Err(fault)))
                .on_cancel(move || shell.update(|state| state.wait_cancelled(task)));
            let drive = |cancel| unless_cancelled(cancel, driving);
            open.drives.push((task, self.runner.run_owned("execute a task", drive, handlers)));
        });
        self.park_others();
    }

    pub(crate) async fn retire_conversations(self) -> Result<(), Failure> {
        let active = std::mem::take(&mut *self.conversations.active.lock());
        let current = futures_util::future::join_all(active.into_iter().map(retire));
        let (current, parked) = tokio::join!(current, self.conversations.parked.shutdown());
        parked.map_err(Failure::new).and(current.into_iter().collect())
    }
}

async fn retire(open: OpenConversation) -> Result<(), Failure> {
    match open.into_retirement().retire().await.failures() {
        [] => Ok(()),
        [(phase, fault), ..] => Err(Failure::new(format!("its {phase} failed: {fault}"))),
    }
}
