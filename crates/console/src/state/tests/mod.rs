//! The state under keys and news, with no terminal, host or task behind it.

mod conversations;
mod frames;
mod workers;
mod writes;

use std::time::{Duration, UNIX_EPOCH};

use exeunt_attach::{Plan, State as TaskState, Usage};
use exeunt_host::Worker;
use exeunt_host::evidence::{Reason, Verdict, WorkerId};
use serde_json::json;

use super::*;

/// A state, and the work that it has asked for and nobody has looked at.
struct Rig {
    state: State,
    effects: Vec<Effect>,
}

impl Rig {
    fn new() -> Self {
        Self { state: State::new(["local", "box"].map(HostName::new)), effects: Vec::new() }
    }

    /// In the conversation of task 1.
    fn in_chat(task_state: TaskState) -> Self {
        let mut rig = Self::new();
        rig.update(|state| state.open(task(1, task_state)));
        rig.effects.clear();
        rig
    }

    fn update<T>(&mut self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state);
        self.effects.extend(self.state.settle());
        result
    }

    fn press(&mut self, keys: impl IntoIterator<Item = Key>) {
        keys.into_iter().for_each(|key| self.update(|state| state.press(key)));
    }

    /// `\r` is Enter.
    fn type_in(&mut self, text: &str) {
        self.press(text.chars().map(|c| if c == '\r' { Key::Enter } else { Key::Char(c) }));
    }

    fn see(&mut self, task: Task) {
        self.update(|state| state.change_forest(|forest| forest.seen(task)));
    }

    fn list(&mut self, host: &str, workers: &[&Worker]) -> Vec<WorkerId> {
        let workers = workers.iter().map(|&worker| worker.clone()).collect();
        self.update(|state| state.change_fleet(|fleet| fleet.listed(&HostName::new(host), workers)))
    }

    /// The write that was asked for since the last look, if any was.
    #[track_caller]
    fn write(&mut self) -> Option<OperationId> {
        let write = |effect| if let Effect::Write(id) = effect { Some(id) } else { None };
        let mut writes = Vec::from_iter(self.effects.drain(..).filter_map(write));
        assert!(writes.len() <= 1);
        writes.pop()
    }

    #[track_caller]
    fn request(&mut self) -> (Operation, Request) {
        match self.effects.pop() {
            Some(Effect::Request(operation, request)) => (operation, request),
            other => panic!("{other:?} is no request"),
        }
    }

    /// Does what the shell does with a write, and gives the text that it delivered.
    fn land(&mut self, id: OperationId, into: Task) -> Result<String, &'static str> {
        let outgoing = self.state.outgoing(id);
        let outcome = outgoing.clone().map_or_else(
            |why| WriteOutcome::Refused(why.into()),
            |_| WriteOutcome::Delivered(into.into()),
        );
        self.update(|state| state.wrote(id, outcome));
        outgoing.map(|outgoing| outgoing.text)
    }

    fn refuse(&mut self, id: OperationId) {
        self.update(|state| state.wrote(id, WriteOutcome::Refused("no".into())));
    }

    fn draft(&self) -> &str {
        self.state.draft.text()
    }

    fn queue(&self) -> Vec<&str> {
        self.state.outbox.queue.iter().map(|queued| queued.text.as_str()).collect()
    }

    fn notice(&self) -> &str {
        self.state.notices.back().map_or("", |(_, words)| words)
    }

    fn rows(&self) -> Vec<String> {
        let Overview { rows, shown, .. } = &self.state.overview;
        let rows = shown.iter().map(|&row| &rows[row]);
        rows.map(|row| format!("{}{} {}", row.branches, row.name, row.words)).collect()
    }
}

fn id(number: u64) -> TaskId {
    format!("{number:026}").parse().unwrap()
}

/// A task that begins a conversation.
fn task(number: u64, state: TaskState) -> Task {
    Task {
        id: id(number),
        conversation: serde_json::from_value(json!(id(number))).unwrap(),
        parent: None,
        state,
        title: format!("t{number}"),
        setup: Setup { plan: Plan::new("agent"), workspace: "/work".into(), on: None, first: None },
        name: None,
        keywords: String::new(),
        is_agent: true,
        waits_for: String::new(),
        stalled: None,
        retry_of: None,
        continues: None,
        forked_from: None,
        spawned_at: UNIX_EPOCH + Duration::from_secs(number),
        inherited: 0,
        turns: 0,
        usage: Usage::default(),
        pending: 0,
        waiting: 0,
        questions: Vec::new(),
        retry_cause: None,
        is_ending: false,
        error: None,
    }
}

/// A task that continues task 1.
fn sequel(number: u64, state: TaskState) -> Task {
    Task { conversation: task(1, state).conversation, ..task(number, state) }
}

fn asking(number: u64, question: &str) -> Task {
    let question = json!({
        "id": question, "task": id(number), "message": "m0", "title": "rm -r 日本", "detail": "",
    });
    Task {
        questions: vec![serde_json::from_value(question).unwrap()],
        ..task(number, TaskState::Running)
    }
}

fn live(name: &str) -> Worker {
    let id =
        WorkerId::new(name.parse().unwrap(), exeunt_host::evidence::Incarnation::mint().unwrap());
    let mut worker = Worker::unverifiable(id, Reason::NoRecord);
    worker.verdict = Verdict::Live { orphaned: false };
    worker
}

fn exited(worker: &Worker, code: i32) -> Worker {
    use std::os::unix::process::ExitStatusExt;

    use exeunt_host::evidence::{ObservedExit, Timestamp};

    let exit = ObservedExit::waited(worker.id.incarnation(), ExitStatusExt::from_raw(code << 8));
    let receipt = json!({
        "exit": exit, "seen_at": Timestamp::now(), "stop_requested": false,
        "survivors": [], "survivors_omitted": 0,
    });
    let mut worker = worker.clone();
    worker.verdict = Verdict::Exited(serde_json::from_value(receipt).unwrap());
    worker
}
