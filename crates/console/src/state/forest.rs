//! What is known of this machine's tasks.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::SystemTime;

use exeunt_attach::{
    ConversationId, MessageId, Question, State as TaskState, Status, TaskId, Usage,
};

use super::chat::Setup;
use crate::text::headline;

/// As much of a task's status as is ever shown or acted on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Task {
    pub id: TaskId,
    pub conversation: ConversationId,
    pub parent: Option<TaskId>,
    pub state: TaskState,
    pub title: String,
    pub setup: Setup,
    pub continues: Option<TaskId>,
    pub forked_from: Option<TaskId>,
    pub spawned_at: SystemTime,
    pub inherited: u32,
    pub turns: u32,
    pub usage: Usage,
    /// The messages in its inbox that have no reply, one in flight included.
    pub pending: u32,
    /// Those of them whose turn has not begun.
    pub waiting: u32,
    pub questions: Vec<Question>,
    /// The fault that its turn waits out before it tries again.
    pub retry_cause: Option<String>,
    /// It is cancelled or settling, and will run no more turns.
    pub is_ending: bool,
    pub error: Option<String>,
}

impl From<Status> for Task {
    fn from(status: Status) -> Self {
        let is_begun = status.in_flight.is_some_and(|message| message != MessageId::PROMPT);
        Self {
            id: status.id,
            conversation: status.conversation,
            parent: status.parent,
            state: status.state,
            title: headline(&status.prompt).to_owned(),
            setup: Setup { plan: status.plan, workspace: status.workspace },
            continues: status.continues,
            forked_from: status.forked_from,
            spawned_at: status.spawned_at,
            inherited: status.inherited_turns,
            turns: status.turns,
            usage: status.usage,
            pending: status.pending_messages,
            waiting: status.pending_messages.saturating_sub(is_begun.into()),
            questions: status.questions,
            retry_cause: status.retry.map(|retry| retry.cause),
            is_ending: status.settling || status.cancel_requested,
            error: status.outcome.and_then(|outcome| outcome.error),
        }
    }
}

impl Task {
    fn sort_key(&self) -> SortKey {
        (self.inherited, self.spawned_at)
    }

    pub(crate) fn is_finished(&self) -> bool {
        !matches!(self.state, TaskState::Resumable | TaskState::Running)
    }
}

/// Orders the tasks of a conversation. The clock only breaks ties, since it may have been set back.
type SortKey = (u32, SystemTime);

#[derive(Default)]
pub(crate) struct Forest {
    pub unreadable: BTreeMap<TaskId, String>,
    /// Why the tasks cannot be followed.
    pub fault: Option<String>,
    tasks: HashMap<TaskId, Task>,
    members: HashMap<ConversationId, BTreeSet<(SortKey, TaskId)>>,
    asking: BTreeSet<TaskId>,
}

impl Forest {
    pub(crate) fn task(&self, id: TaskId) -> Option<&Task> {
        self.tasks.get(&id)
    }

    pub(crate) fn conversations(&self) -> impl Iterator<Item = ConversationId> {
        self.members.keys().copied()
    }

    /// The tasks of a conversation, oldest first.
    pub(crate) fn members(&self, of: ConversationId) -> impl DoubleEndedIterator<Item = &Task> {
        self.members.get(&of).into_iter().flatten().filter_map(|(_, id)| self.tasks.get(id))
    }

    /// A conversation is known by its first message. A fork's own prompt may be one that it left out.
    pub(crate) fn title(&self, of: ConversationId) -> Option<String> {
        let source = |task: &&Task| {
            let source = self.task(task.forked_from?)?.conversation;
            self.members(source).next()
        };
        let first = self.members(of).next()?;
        // Damaged records could name each other as their sources.
        let origin = std::iter::successors(Some(first), source).take(self.members.len()).last()?;
        Some(format!("{}{}", if first.forked_from.is_some() { "fork: " } else { "" }, origin.title))
    }

    /// The task that a message to this conversation goes to.
    pub(crate) fn head(&self, of: ConversationId) -> Option<&Task> {
        let running = self.members(of).find(|task| task.state == TaskState::Running);
        let last = self.members(of).next_back()?;
        // A task without turns ties with the one that continues it.
        let tied = || self.members(of).rev().take_while(|task| task.inherited == last.inherited);
        running
            .or_else(|| tied().find(|task| tied().all(|next| next.continues != Some(task.id))))
            .or(Some(last))
    }

    /// What the conversation's tasks and their descendants are waiting to be told.
    pub(crate) fn questions(&self, of: ConversationId) -> impl Iterator<Item = &Question> {
        let is_below = move |task: &&Task| {
            let ancestors = std::iter::successors(Some(*task), |task| self.task(task.parent?));
            ancestors.take(exeunt_attach::limits::DEPTH).any(|task| task.conversation == of)
        };
        let asking = self.asking.iter().filter_map(|&id| self.task(id));
        asking.filter(is_below).flat_map(|task| &task.questions)
    }

    /// Statuses can arrive out of order, so a finished task is never updated.
    pub(crate) fn seen(&mut self, task: Task) {
        if self.task(task.id).is_some_and(Task::is_finished) {
            return;
        }
        match task.questions.is_empty() {
            true => self.asking.remove(&task.id),
            false => self.asking.insert(task.id),
        };
        self.unreadable.remove(&task.id);
        self.members.entry(task.conversation).or_default().insert((task.sort_key(), task.id));
        self.tasks.insert(task.id, task);
    }

    /// Adds a status that was read outside the feed of changes. The feed may have given a newer one.
    pub(crate) fn seen_directly(&mut self, task: Task) {
        if task.is_finished() || self.task(task.id).is_none() {
            self.seen(task);
        }
    }

    pub(crate) fn removed(&mut self, id: TaskId) {
        self.unreadable.remove(&id);
        self.asking.remove(&id);
        let Some(task) = self.tasks.remove(&id) else { return };
        let members = self.members.entry(task.conversation).or_default();
        members.remove(&(task.sort_key(), id));
        if members.is_empty() {
            self.members.remove(&task.conversation);
        }
    }
}
