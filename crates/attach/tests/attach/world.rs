//! A private state directory, and short ways to act on it and look at it.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use exeunt_attach::{
    Cursor, Entry, Error, MessageId, MessageState, Outcome, Plan, Reply, Spawn, State, TaskId,
    Tasks, TurnRecord, Wait,
};
use tempfile::TempDir;

use crate::script::{NAME, Script};

/// How long anything may take on a machine that is very busy.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) struct World {
    tasks: Tasks,
    pub dir: TempDir,
}

impl Deref for World {
    type Target = Tasks;

    fn deref(&self) -> &Tasks {
        &self.tasks
    }
}

pub(crate) async fn open(dir: &Path) -> Tasks {
    Tasks::open(dir.join("home")).await.unwrap().with_executor(NAME, Script(dir.to_owned()))
}

impl World {
    /// A killed process loses no write, synced or not, so memory serves as well as a disk.
    pub(crate) async fn new() -> Self {
        let dir = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        Self { tasks: open(dir.path()).await, dir }
    }

    pub(crate) fn task(&self, prompt: &str) -> Spawn {
        Spawn::new(prompt, Plan::new(NAME), self.dir.path())
    }

    pub(crate) fn planned(&self, prompt: &str, edit: impl FnOnce(&mut Plan)) -> Spawn {
        let mut plan = Plan::new(NAME);
        edit(&mut plan);
        Spawn::new(prompt, plan, self.dir.path())
    }

    /// Spawns a task with the first text as its prompt, and sends it the rest.
    pub(crate) async fn start(&self, texts: &[&str]) -> TaskId {
        let id = self.spawn(self.task(texts[0])).await.unwrap();
        for &text in &texts[1..] {
            self.send(id, text).await.unwrap();
        }
        id
    }

    pub(crate) fn within(&self, caller: TaskId) -> Tasks {
        self.tasks.clone().inside(caller)
    }

    pub(crate) async fn child(&self, parent: TaskId, prompt: &str) -> TaskId {
        self.within(parent).spawn(self.task(prompt)).await.unwrap()
    }

    pub(crate) async fn finish(&self, id: TaskId) -> Outcome {
        self.finish_with(id, Wait::new()).await
    }

    pub(crate) async fn finish_with(&self, id: TaskId, wait: Wait) -> Outcome {
        self.wait(id, wait.timeout(TIMEOUT)).await.unwrap().done().expect("it never finished")
    }

    /// Executes the task, and does something else meanwhile.
    pub(crate) async fn finish_while(
        &self,
        id: TaskId,
        other: impl Future<Output = ()>,
    ) -> Outcome {
        tokio::join!(self.finish(id), other).0
    }

    pub(crate) async fn result(&self, id: TaskId) -> String {
        let outcome = self.finish(id).await;
        outcome.result.clone().unwrap_or_else(|| panic!("no result: {outcome:?}"))
    }

    /// The code of the error that a wait for the task gives.
    pub(crate) async fn wait_error(&self, id: TaskId) -> &'static str {
        code(self.wait(id, Wait::new().timeout(TIMEOUT)).await)
    }

    pub(crate) async fn reply_to(&self, id: TaskId, message: MessageId) -> Reply {
        let reply = self.reply(id, message, Wait::new().timeout(TIMEOUT));
        reply.await.unwrap().done().expect("no reply came")
    }

    pub(crate) async fn turn(&self, id: TaskId, message: MessageId) -> TurnRecord {
        match self.reply_to(id, message).await {
            Reply::Answered(turn) => turn,
            other => panic!("{other:?}"),
        }
    }

    pub(crate) async fn state(&self, id: TaskId) -> State {
        self.status(id).await.unwrap().state
    }

    /// Each sent message's reply, or else its state.
    pub(crate) async fn message_states(&self, id: TaskId) -> Vec<String> {
        let state_of = |state| match state {
            MessageState::Answered(turn) => turn.result,
            other => format!("{other:?}"),
        };
        self.inbox(id).await.unwrap().into_iter().map(|message| state_of(message.state)).collect()
    }

    /// What is in the journal now.
    pub(crate) async fn entries(&self, id: TaskId) -> Vec<Entry> {
        let mut journal = self.journal(id, Cursor::default()).await.unwrap();
        let mut entries = Vec::new();
        while let Some(entry) = journal.try_next().await.unwrap() {
            entries.push(entry);
        }
        entries
    }

    pub(crate) fn open_gate(&self, gate: &str) {
        fs::write(self.dir.path().join(format!("gate-{gate}")), "").unwrap();
    }

    /// Waits until a turn has come to the gate.
    pub(crate) async fn at(&self, gate: &str) {
        until(async || self.traced("at").iter().any(|at| at == gate)).await;
    }

    /// The rest of each line of the trace that starts with that word.
    pub(crate) fn traced(&self, word: &str) -> Vec<String> {
        let trace = fs::read_to_string(self.dir.path().join("trace")).unwrap_or_default();
        trace.lines().filter_map(|line| Some(line.strip_prefix(word)?.trim().to_owned())).collect()
    }

    /// The messages that the executor was asked, such as `m0 m1 m1`.
    pub(crate) fn asked(&self, id: TaskId) -> String {
        self.traced(&format!("run {id}")).join(" ")
    }

    pub(crate) fn home(&self) -> PathBuf {
        self.dir.path().join("home")
    }

    pub(crate) fn dir_of(&self, id: TaskId) -> PathBuf {
        self.home().join(format!("tasks/all/{id}"))
    }

    pub(crate) fn edit(&self, id: TaskId, name: &str, from: &str, to: &str) {
        let path = self.dir_of(id).join(name);
        let text = fs::read_to_string(&path).unwrap();
        assert!(text.contains(from), "{text}");
        fs::write(path, without_checksum(&text).replace(from, to)).unwrap();
    }
}

/// The record as release 0.1.0 wrote it, so that an edit is not taken for damage.
pub(crate) fn without_checksum(record: &str) -> String {
    record.rsplit_once(r#","checksum":"#).map_or(record.into(), |(rest, _)| format!("{rest}}}\n"))
}

pub(crate) type Files = BTreeMap<PathBuf, (Vec<u8>, SystemTime)>;

pub(crate) fn files(dir: &Path) -> Files {
    let mut found = Files::new();
    for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.extend(files(&path));
        } else {
            let state = (fs::read(&path).unwrap(), path.metadata().unwrap().modified().unwrap());
            found.insert(path, state);
        }
    }
    found
}

pub(crate) async fn until(mut holds: impl AsyncFnMut() -> bool) {
    let began = Instant::now();
    while !holds().await {
        assert!(began.elapsed() < TIMEOUT, "it never happened");
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}

#[track_caller]
pub(crate) fn code<T: std::fmt::Debug>(result: Result<T, Error>) -> &'static str {
    result.unwrap_err().code()
}

pub(crate) fn m(number: u32) -> MessageId {
    format!("m{number}").parse().unwrap()
}
