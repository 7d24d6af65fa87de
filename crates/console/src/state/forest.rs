//! What is known of the tasks on every host.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::SystemTime;

use exeunt_attach::{ConversationId, MessageId, Question, State as TaskState, TaskId, Usage};
use exeunt_client::{Need, Succession, TaskRef, TaskReport};
use exeunt_host::evidence::Name;

use super::chat::Setup;
use crate::text::{count, headline, quoted};

/// As much of a task's status as is ever shown or acted on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Task {
    pub id: TaskId,
    pub conversation: ConversationId,
    pub parent: Option<TaskId>,
    pub state: TaskState,
    pub name: Option<String>,
    pub title: String,
    /// Its labels and its group, for the filter.
    pub keywords: String,
    pub is_agent: bool,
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
    /// What it is queued for.
    pub waits_for: String,
    /// Why it cannot go on until the user resumes it.
    pub stalled: Option<(Need, String)>,
    pub retry_of: Option<TaskId>,
}

impl From<TaskReport> for Task {
    fn from(task: TaskReport) -> Self {
        let is_begun = task.in_flight.is_some_and(|message| message != MessageId::PROMPT);
        let stalled = Succession::default().attention(&task).map(|it| (it.reason, it.detail));
        let labels = task.labels.iter().map(|(key, value)| format!("{key}={value} "));
        let waits_for = match (task.waits_for.len(), &task.group) {
            (0, Some(group)) => format!("waits for a slot in {group}"),
            (needs, _) => format!("waits for {}", count(needs, "task")),
        };
        Self {
            id: task.id.id,
            conversation: task.conversation,
            parent: task.parent,
            state: task.state,
            name: task.name.as_ref().map(ToString::to_string),
            title: if task.prompt.is_empty() {
                quoted(&task.plan.command)
            } else {
                headline(&task.prompt).to_owned()
            },
            keywords: labels.chain(task.group.as_ref().map(ToString::to_string)).collect(),
            is_agent: task.agent().is_some(),
            setup: Setup {
                plan: task.plan,
                workspace: task.workspace,
                on: task.id.on,
                first: None,
            },
            continues: task.continues,
            forked_from: task.forked_from,
            spawned_at: task.spawned_at.into(),
            inherited: task.inherited_turns,
            turns: task.turns,
            usage: task.usage,
            pending: task.pending_messages,
            waiting: task.pending_messages.saturating_sub(is_begun.into()),
            questions: task.questions,
            retry_cause: task.retry.map(|retry| retry.cause),
            is_ending: task.settling || task.cancel_requested,
            error: task.error,
            waits_for,
            stalled: stalled.filter(|(need, _)| !matches!(need, Need::Question | Need::Failed)),
            retry_of: task.retry_of,
        }
    }
}

impl Task {
    fn sort_key(&self) -> SortKey {
        (self.inherited, self.spawned_at)
    }

    pub(crate) fn is_finished(&self) -> bool {
        !matches!(self.state, TaskState::Queued | TaskState::Resumable | TaskState::Running)
    }
}

/// Orders the tasks of a conversation. The clock only breaks ties, since it may have been set back.
type SortKey = (u32, SystemTime);

#[derive(Default)]
pub(crate) struct Forest {
    pub unreadable: BTreeMap<TaskId, String>,
    /// Why the tasks cannot be followed.
    pub fault: Option<String>,
    /// The task that the console was opened for, which may not have been read yet.
    pub opening: Option<TaskRef>,
    tasks: HashMap<TaskId, Task>,
    members: HashMap<ConversationId, BTreeSet<(SortKey, TaskId)>>,
    asking: BTreeSet<TaskId>,
}

impl Forest {
    pub(crate) fn task(&self, id: TaskId) -> Option<&Task> {
        self.tasks.get(&id)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Task> {
        self.tasks.values()
    }

    /// The task with its host.
    pub(crate) fn locate(&self, id: TaskId) -> TaskRef {
        let known = self.task(id).map(|task| TaskRef::of(task.setup.on.as_ref(), id));
        known.or(self.opening.clone().filter(|it| it.id == id)).unwrap_or(id.into())
    }

    /// Forgets the tasks of a host that are not among all those that it has just listed.
    pub(crate) fn keep_only(&mut self, on: Option<&Name>, listed: &BTreeSet<TaskId>) {
        let gone =
            self.all().filter(|task| task.setup.on.as_ref() == on && !listed.contains(&task.id));
        Vec::from_iter(gone.map(|task| task.id)).into_iter().for_each(|id| self.removed(id));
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
