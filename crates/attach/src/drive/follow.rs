//! Showing the turns of a task that another process executes, from its journal.

use std::sync::Arc;
use std::time::Duration;

use exeunt_detached::{ignore, report};
use tokio::sync::{Mutex, Notify, watch};

use super::{Drain, Goal};
use crate::store::Task;
use crate::store::task::{JOURNAL, LAST_ERROR};
use crate::wait::{Display, show_all};
use crate::{Cursor, Entry, Error, Event, Journal, Question, TaskId, Tasks, Wait};

/// The most entries that are shown in one job.
const BATCH: usize = 256;

/// How long to wait for the event that follows a commit or a question. Its writer may have died.
const EVENT_TIMEOUT: Duration = Duration::from_secs(2);

/// Shows the root task's journal while another process executes it.
pub(super) struct Follower {
    tasks: Tasks,
    id: TaskId,
    goal: Goal,
    /// An attach of this wait's own shows its events here too.
    pub display: Option<Display>,
    state: Mutex<State>,
    /// The number of the last question that was shown, or `u32::MAX` once the display is closed.
    questions_shown: watch::Sender<u32>,
}

struct State {
    /// Absent once the journal has nothing more to show, or there is nowhere to show it.
    display: Option<Display>,
    /// Absent until it is needed, and again once this wait has attached.
    journal: Option<Journal>,
    /// The start of the turn that answers the awaited message has been shown.
    in_last_turn: bool,
}

impl Follower {
    pub(super) fn new(tasks: Tasks, id: TaskId, goal: Goal, wait: &Wait, drain: Drain) -> Self {
        let questions_shown = watch::Sender::new(if wait.display.is_some() { 0 } else { u32::MAX });
        let shown = questions_shown.clone();
        let display = wait.display.clone().map(|show| -> Display {
            Arc::new(move |entry| {
                let result = if drain.is_draining() { Ok(()) } else { show(entry) };
                let number = match (&result, &entry.event) {
                    (Err(_), _) => u32::MAX,
                    (Ok(()), Event::Asked { question: Some(question), .. }) => question.0,
                    (Ok(()), _) => return result,
                };
                shown.send_modify(|shown| *shown = number.max(*shown));
                result
            })
        });
        let state =
            Mutex::new(State { display: display.clone(), journal: None, in_last_turn: false });
        Self { tasks, id, goal, display, state, questions_shown }
    }

    /// Follows the journal while `work` runs, if `id` is the root task.
    pub(super) async fn during<T>(&self, id: TaskId, work: impl Future<Output = T>) -> T {
        if id != self.id {
            return work.await;
        }
        let mut state = self.state.lock().await;
        if state.display.is_some() && state.journal.is_none() {
            state.journal = self.or_close(&mut state, self.open().await);
        }
        let done = Notify::new();
        let work = async {
            let result = work.await;
            done.notify_one();
            result
        };
        // Joined and not selected, because a dropped display job would keep running beside the next
        // one.
        let follow = async { while self.show_next(&mut state, done.notified()).await {} };
        tokio::join!(biased; work, follow).0
    }

    /// Shows what earlier executors wrote, and stops following: this wait now executes the task itself.
    pub(super) async fn catch_up(&self, id: TaskId) {
        if id == self.id {
            let mut state = self.state.lock().await;
            while self.show_written(&mut state, None).await {}
            state.journal = None;
        }
    }

    /// Shows the remaining entries. A turn's end is journalled just after its reply, so that is
    /// awaited.
    pub(super) async fn finish(&self, is_reached: bool) {
        let mut state = self.state.lock().await;
        while self.show_written(&mut state, None).await {}
        while is_reached
            && state.in_last_turn
            && self.show_next(&mut state, tokio::time::sleep(EVENT_TIMEOUT)).await
        {}
    }

    /// Returns once all that led up to the question has been shown.
    pub(super) async fn wait_until_shown(&self, question: &Question) {
        if question.task == self.id {
            let mut shown = self.questions_shown.subscribe();
            let shown = shown.wait_for(|&shown| shown >= question.id.0);
            ignore(tokio::time::timeout(EVENT_TIMEOUT, shown).await, "it is asked all the same");
        }
    }

    /// Opens the journal at the start of the running turn, or else at its end.
    async fn open(&self) -> Result<Journal, Error> {
        let look = self.tasks.on_task(self.id, |task| {
            // In this order, so that all which a new executor writes comes after that length.
            Ok((Cursor(task.dir.0.len_of(JOURNAL)?), task.is_attached()?))
        });
        let (end, is_attached) = look.await?;
        let mut turn_start = None;
        if is_attached {
            let mut journal = self.tasks.journal(self.id, Cursor::default()).await?;
            let mut start = journal.cursor();
            while start < end
                && let Some(entry) = journal.try_next().await?
            {
                match entry.event {
                    Event::TurnStarted { .. } => turn_start = Some(start),
                    Event::TurnEnded { .. } | Event::Attached { .. } => turn_start = None,
                    Event::JournalFull => turn_start = turn_start.or(Some(start)),
                    _ => {}
                }
                start = journal.cursor();
            }
            turn_start = turn_start.or(Some(start));
        }
        self.tasks.journal(self.id, turn_start.unwrap_or(end)).await
    }

    /// Waits for entries and shows them, unless `stop` comes first. Returns whether more may follow.
    async fn show_next(&self, state: &mut State, stop: impl Future<Output = ()>) -> bool {
        let Some(journal) = &mut state.journal else { return false };
        let next = tokio::select! {
            biased;
            () = stop => return false,
            next = journal.next() => next,
        };
        match self.or_close(state, next).flatten() {
            Some(entry) => self.show_written(state, Some(entry)).await,
            None => false,
        }
    }

    /// Shows a batch of what has been written. Returns whether there was any.
    async fn show_written(&self, state: &mut State, first: Option<Entry>) -> bool {
        let batch = self.read(state, first).await;
        let (Some(batch), Some(show)) = (self.or_close(state, batch), state.display.clone()) else {
            return false;
        };
        let Some(is_last) = batch.last().map(|last| self.is_last(last)) else { return false };
        for entry in &batch {
            if let Event::TurnStarted { message, .. } = entry.event {
                state.in_last_turn = self.goal == Goal::Reply(message);
            }
        }
        let is_open = show_all(show, batch).await && !is_last;
        if !is_open {
            self.close(state);
        }
        is_open
    }

    async fn read(&self, state: &mut State, mut first: Option<Entry>) -> Result<Vec<Entry>, Error> {
        let mut batch = Vec::new();
        let Some(journal) = &mut state.journal else { return Ok(batch) };
        while batch.len() < BATCH && !batch.last().is_some_and(|last| self.is_last(last)) {
            let entry = match first.take() {
                Some(entry) => Some(entry),
                None => journal.try_next().await?,
            };
            let Some(entry) = entry else { break };
            if !self.is_executors_error(&entry).await? {
                batch.push(entry);
            }
        }
        Ok(batch)
    }

    fn is_last(&self, entry: &Entry) -> bool {
        match entry.event {
            Event::TurnEnded { message, .. } => self.goal == Goal::Reply(message),
            _ => entry.event == Event::JournalFull,
        }
    }

    /// Whether the entry is the executor's error, which the wait returns and so must not also show.
    async fn is_executors_error(&self, entry: &Entry) -> Result<bool, Error> {
        let Event::Notice { text } = &entry.event else { return Ok(false) };
        let read = |task: &Arc<Task>| Ok(task.read_unsynced::<String>(LAST_ERROR));
        Ok(self.tasks.on_task(self.id, read).await?.as_ref() == Some(text))
    }

    fn or_close<T>(&self, state: &mut State, read: Result<T, Error>) -> Option<T> {
        let read = match read {
            Err(Error::NotFound(_)) => None,
            read => report(read, "follow a task's journal"),
        };
        if read.is_none() {
            self.close(state);
        }
        read
    }

    fn close(&self, state: &mut State) {
        *state = State { display: None, journal: None, in_last_turn: false };
        self.questions_shown.send_replace(u32::MAX);
    }
}
