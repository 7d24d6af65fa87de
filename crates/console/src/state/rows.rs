//! The rows of the overview, with whatever needs the user first.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::time::SystemTime;

use exeunt_attach::{ConversationId, State as TaskState, TaskId};
use exeunt_recovery::HostName;

use super::fleet::{Connection, Entry, Fleet, Located, Summary};
use super::forest::{Forest, Task};
use super::page::Tone;
use crate::LOCAL;
use crate::text::headline;

const TASK_LABEL: &str = "task";

/// In the order of the rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Category {
    Blocked,
    Unverifiable,
    Working,
    Idle,
    Failed,
    Done,
    /// It is over, and neither succeeded nor failed.
    Ended,
}

impl Category {
    /// Each has a shape as well as a colour.
    pub(crate) fn look(self) -> (char, Tone) {
        match self {
            Self::Blocked => ('◆', Tone::Urgent),
            Self::Unverifiable => ('?', Tone::Doubt),
            Self::Working => ('●', Tone::Busy),
            Self::Idle => ('○', Tone::Plain),
            Self::Failed => ('✗', Tone::Bad),
            Self::Done => ('✓', Tone::Good),
            Self::Ended => ('■', Tone::Quiet),
        }
    }
}

/// What a row is about. That stays the same however the rows move.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Subject {
    Worker(Located),
    /// A task and those that continue it are one row.
    Conversation(ConversationId),
    Unreadable(TaskId),
    Host(HostName),
    Ledger,
    Tasks,
}

#[derive(Debug, Clone)]
pub(crate) struct Row {
    pub subject: Subject,
    pub category: Category,
    pub words: String,
    /// The tree lines that are drawn before its name.
    pub branches: String,
    pub name: String,
    pub host: String,
    pub kind: &'static str,
    pub is_counted: bool,
    pub since: Option<SystemTime>,
    pub detail: String,
    /// What the filter searches, in lower case.
    pub haystack: String,
}

impl Row {
    fn new(subject: Subject, kind: &'static str, name: &str, host: &str, read: Summary) -> Self {
        let Summary { category, words, why } = read;
        let detail = why.unwrap_or_default();
        let haystack = format!("{name} {host} {kind} {words} {category:?} {detail}").to_lowercase();
        let (name, host, branches) = (name.to_owned(), host.to_owned(), String::new());
        Self {
            subject,
            category,
            words,
            branches,
            name,
            host,
            kind,
            is_counted: true,
            since: None,
            detail,
            haystack,
        }
    }

    fn of_fault(subject: Subject, kind: &'static str, name: &str, words: &str, why: &str) -> Self {
        let (category, why) = (Category::Unverifiable, Some(why.to_owned()));
        let host = if let Subject::Host(_) = subject { name } else { LOCAL };
        Self::new(subject, kind, name, host, Summary { category, words: words.into(), why })
    }

    fn of_worker(fleet: &Fleet, entry: &Entry) -> Self {
        let Located { host, id } = &entry.at;
        let kind = if entry.dispatch.is_some() { "dispatch" } else { "worker" };
        let subject = Subject::Worker(entry.at.clone());
        let mut row =
            Self::new(subject, kind, id.name().as_str(), host.as_str(), fleet.read(entry));
        let labels = entry.run().into_iter().flat_map(|run| &run.notes.labels);
        let labels = String::from_iter(labels.map(|(key, value)| format!(" {key}={value}")));
        row.since = Some(id.incarnation().minted_at().into());
        row.explained(&entry.command().unwrap_or_default(), &format!("{id}{labels}"))
    }

    pub(crate) fn of_conversation(
        forest: &Forest,
        id: ConversationId,
        driven: &BTreeSet<TaskId>,
    ) -> Option<Self> {
        let (name, head) = (forest.title(id)?, forest.head(id)?);
        let reading = read_task(head, driven.contains(&head.id));
        let mut row = Self::new(Subject::Conversation(id), "task", &name, LOCAL, reading);
        let ids = String::from_iter(forest.members(id).map(|task| format!("{} ", task.id)));
        row.since = Some(head.spawned_at);
        Some(row.explained(&head.setup.agent(), &ids))
    }

    /// Under its task, it needs neither that task's id in its name nor a place in the tally.
    fn serving(self, task: TaskId) -> Self {
        let name = self.name.trim_end_matches(&format!("-{task}")).to_owned();
        Self { name, is_counted: false, ..self }
    }

    fn explained(mut self, command: &str, keywords: &str) -> Self {
        self.haystack += &format!(" {command} {keywords}").to_lowercase();
        if self.detail.is_empty() {
            self.detail = command.to_owned();
        }
        self
    }
}

fn read_task(task: &Task, is_driven: bool) -> Summary {
    let (category, words) = match task.state {
        _ if !task.questions.is_empty() => (Category::Blocked, "asks"),
        TaskState::Resumable if !is_driven => (Category::Idle, "resumable"),
        TaskState::Resumable | TaskState::Running if task.is_ending => {
            (Category::Working, "finishing")
        }
        TaskState::Running if task.retry_cause.is_some() => (Category::Working, "retrying"),
        TaskState::Resumable | TaskState::Running => (Category::Working, "running"),
        TaskState::Succeeded => (Category::Done, "succeeded"),
        TaskState::Failed => (Category::Failed, "failed"),
        TaskState::Cancelled => (Category::Ended, "cancelled"),
    };
    let why = task.questions.first().map(|question| &question.title);
    let why = why.or(task.retry_cause.as_ref()).or(task.error.as_ref());
    Summary { category, words: words.into(), why: why.map(|why| headline(why).to_owned()) }
}

/// Every row. A tree stays together, and stands where its most pressing task would.
pub(super) fn all(fleet: &Fleet, forest: &Forest, driven: &BTreeSet<TaskId>) -> Vec<Row> {
    let mut groups = Vec::from_iter(fault_rows(fleet, forest).into_iter().map(|row| vec![row]));
    let mut below = HashMap::<_, Vec<_>>::new();
    for entry in fleet.entries() {
        let row = Row::of_worker(fleet, entry);
        match served(entry).and_then(|task| forest.task(task)) {
            Some(task) => below.entry(task.conversation).or_default().push(row.serving(task.id)),
            None => groups.push(vec![row]),
        }
    }
    let mut roots = Vec::new();
    for id in forest.conversations() {
        let parent = forest.members(id).next().and_then(|first| forest.task(first.parent?));
        // A conversation's parent is always an older one, so there can be no cycle.
        let parent = parent.map(|parent| parent.conversation).filter(|&parent| parent < id);
        let siblings = parent.map_or(&mut roots, |parent| below.entry(parent).or_default());
        siblings.extend(Row::of_conversation(forest, id, driven));
    }
    groups.extend(roots.into_iter().map(|root| tree(root, &mut below)));

    groups.sort_by_cached_key(|group| {
        let category = group.iter().map(|row| row.category).min();
        let top = group.first();
        (category, top.map(|top| (top.since.map(Reverse), top.haystack.clone())))
    });
    groups.into_iter().flatten().collect()
}

fn tree(root: Row, below: &mut HashMap<ConversationId, Vec<Row>>) -> Vec<Row> {
    let (mut tree, mut stack) = (Vec::new(), vec![(root, String::new())]);
    while let Some((row, indent)) = stack.pop() {
        let mut children = match row.subject {
            Subject::Conversation(id) => below.remove(&id).unwrap_or_default(),
            _ => Vec::new(),
        };
        children.sort_by(|a, b| (b.since, &b.haystack).cmp(&(a.since, &a.haystack)));
        for (place, child) in children.into_iter().enumerate() {
            let (branch, rail) = if place == 0 { ("└ ", "  ") } else { ("├ ", "│ ") };
            stack.push((
                Row { branches: format!("{indent}{branch}"), ..child },
                format!("{indent}{rail}"),
            ));
        }
        tree.push(row);
    }
    tree
}

/// The task that a worker was started for, as its executor has labelled it.
fn served(entry: &Entry) -> Option<TaskId> {
    entry.run()?.notes.labels.get(TASK_LABEL)?.parse().ok()
}

fn fault_rows(fleet: &Fleet, forest: &Forest) -> Vec<Row> {
    let hosts = fleet.connections.iter().filter_map(|(host, connection)| {
        let (words, why) = match connection {
            Connection::Up => return None,
            Connection::Pending if host.as_str() == LOCAL => return None,
            Connection::Pending => ("connecting", ""),
            Connection::Down(why) | Connection::NeedsLogin(why) => ("unreachable", why.as_str()),
        };
        let row = Row::of_fault(Subject::Host(host.clone()), "host", host.as_str(), words, why);
        Some(Row { is_counted: *connection != Connection::Pending, ..row })
    });
    let unreadable =
        |subject, kind, name: &str, why| Row::of_fault(subject, kind, name, "unreadable", why);
    let mut rows = Vec::from_iter(hosts);
    rows.extend(
        fleet.ledger_fault.iter().map(|why| unreadable(Subject::Ledger, "", "the ledger", why)),
    );
    rows.extend(forest.fault.iter().map(|why| unreadable(Subject::Tasks, "", "the tasks", why)));
    for (&id, why) in &forest.unreadable {
        rows.push(unreadable(Subject::Unreadable(id), "task", &id.to_string(), why));
    }
    rows
}
