//! The rows of the overview, with whatever needs the user first.

use std::collections::{BTreeSet, HashMap};
use std::time::SystemTime;

use exeunt_attach::{ConversationId, State as TaskState, TaskId, Usage};
use exeunt_client::{Need, is_helper};
use exeunt_recovery::HostName;

use super::fleet::{Connection, Entry, Fleet, Located, Summary, unverifiable};
use super::forest::{Forest, Task};
use super::page::Tone;
use super::projects;
use crate::LOCAL;
use crate::text::{headline, project_of};

/// In the order of the rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Category {
    Blocked,
    Unverifiable,
    Working,
    Queued,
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
            Self::Queued => ('…', Tone::Quiet),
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
    /// The heading of a project, on which the cursor does not rest.
    Project,
    /// Stands for the folded rows of that project.
    Fold(String),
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
    pub needs_user: bool,
    /// It is over, and does not need the user.
    pub is_finished: bool,
    /// A row about a host or a fault has none.
    pub project: Option<String>,
    /// The project with whose finished rows it is folded away.
    pub fold: Option<String>,
    pub cost: String,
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
            needs_user: category == Category::Blocked,
            is_finished: false,
            project: None,
            fold: None,
            cost: String::new(),
            since: None,
            detail,
            haystack,
        }
    }

    pub(super) fn divider(subject: Subject, name: &str) -> Self {
        let blank = Summary { category: Category::Ended, words: String::new(), why: None };
        Self {
            is_counted: false,
            haystack: String::new(),
            ..Self::new(subject, "", name, "", blank)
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
        let dir = entry
            .run()
            .map(|run| &*run.notes.cwd)
            .or(entry.dispatch.as_ref().and_then(|it| it.directory()));
        (row.project, row.is_finished) = (dir.map(|dir| project_of(dir.as_ref())), entry.is_over());
        row.explained(&entry.command().unwrap_or_default(), &format!("{id}{labels}"))
    }

    pub(crate) fn of_conversation(
        forest: &Forest,
        id: ConversationId,
        driven: &BTreeSet<TaskId>,
    ) -> Option<Self> {
        let (title, head) = (forest.title(id)?, forest.head(id)?);
        let reading = read_task(head, driven.contains(&head.id));
        let (name, host) = (
            head.name.as_ref().unwrap_or(&title),
            head.setup.on.as_ref().map_or(LOCAL, |on| on.as_str()),
        );
        let mut row = Self::new(Subject::Conversation(id), "task", name, host, reading);
        let ids = String::from_iter(forest.members(id).map(|task| format!("{} ", task.id)));
        let usage = forest.members(id).fold(Usage::default(), |sum, task| sum + task.usage);
        row.cost = usage.cost.map(|cost| cost.to_string()).unwrap_or_default();
        (row.since, row.project) = (Some(head.spawned_at), Some(project_of(&head.setup.workspace)));
        row.needs_user |= head.state == TaskState::Failed;
        row.is_finished = head.is_finished() && !row.needs_user;
        let what = if head.name.is_some() { title } else { head.setup.agent() };
        Some(row.explained(&what, &format!("{ids} {}", head.keywords)))
    }

    fn explained(mut self, command: &str, keywords: &str) -> Self {
        let project = self.project.as_deref().unwrap_or_default();
        self.haystack += &format!(" {command} {keywords} {project}").to_lowercase();
        if self.detail.is_empty() {
            self.detail = command.to_owned();
        }
        self
    }
}

fn read_task(task: &Task, is_driven: bool) -> Summary {
    if let Some((need, why)) = task.stalled.as_ref().filter(|_| !is_driven) {
        let words = if *need == Need::Login { "needs login".to_owned() } else { need.to_string() };
        return Summary { category: Category::Blocked, words, why: Some(headline(why).to_owned()) };
    }
    let (category, words) = match task.state {
        _ if !task.questions.is_empty() => (Category::Blocked, "asks"),
        TaskState::Queued => (Category::Queued, "queued"),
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
    let why = why.or((task.state == TaskState::Queued).then_some(&task.waits_for));
    Summary { category, words: words.into(), why: why.map(|why| headline(why).to_owned()) }
}

/// Every row: one for each piece of work. The workers that serve a task have none.
pub(super) fn all(fleet: &Fleet, forest: &Forest, driven: &BTreeSet<TaskId>) -> Vec<Row> {
    let mut groups = Vec::from_iter(fault_rows(fleet, forest).into_iter().map(|row| vec![row]));
    let mut below = HashMap::<_, Vec<_>>::new();
    let is_own_work =
        |entry: &&Entry| entry.run().is_none_or(|run| !is_helper(entry.at.id.name(), run));
    groups.extend(
        fleet.entries().filter(is_own_work).map(|entry| vec![Row::of_worker(fleet, entry)]),
    );
    let mut newest_of_name = HashMap::new();
    for task in forest.all().filter(|task| task.name.is_some()) {
        let newest = newest_of_name.entry((&task.setup.on, &task.name)).or_insert(task.id);
        *newest = task.id.max(*newest);
    }
    let retried = BTreeSet::from_iter(forest.all().filter_map(|task| task.retry_of));
    let mut roots = Vec::new();
    for id in forest.conversations() {
        let parent = forest.members(id).next().and_then(|first| forest.task(first.parent?));
        // A conversation's parent is always an older one, so there can be no cycle.
        let parent = parent.map(|parent| parent.conversation).filter(|&parent| parent < id);
        let siblings = parent.map_or(&mut roots, |parent| below.entry(parent).or_default());
        let Some((mut row, head)) = Row::of_conversation(forest, id, driven).zip(forest.head(id))
        else {
            continue;
        };
        let is_replaced =
            newest_of_name.get(&(&head.setup.on, &head.name)).is_some_and(|&it| it != head.id);
        if head.is_finished() && (is_replaced || retried.contains(&head.id)) {
            (row.needs_user, row.is_finished) = (false, true);
        }
        // What was last heard from a host says nothing of a task that had not finished then.
        if let Some(Connection::Down(why) | Connection::NeedsLogin(why)) =
            fleet.connections.get(&HostName::new(&row.host))
            && head.setup.on.is_some()
            && !head.is_finished()
        {
            let Summary { category, words, .. } = unverifiable(why);
            row = Row { category, words, detail: why.clone(), needs_user: false, ..row };
        }
        siblings.push(row);
    }
    groups.extend(roots.into_iter().map(|root| tree(root, &mut below)));
    projects::arrange(groups)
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
