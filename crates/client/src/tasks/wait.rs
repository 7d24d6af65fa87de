//! Waiting for tasks and replies, here or on another machine.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{future, io};

use async_trait::async_trait;
use exeunt_attach::{
    Approver, Decision, Entry, MessageId, MessageState, Question, Reply, State, TaskId, Wait,
    Waited,
};
use exeunt_detached::{blocking, ignore, report};
use exeunt_executors::InWorker;
use futures_util::StreamExt;
use futures_util::future::{AbortHandle, abortable};
use futures_util::stream::FuturesUnordered;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::about;
use crate::rpc::calls::{WaitForReply, WaitForTask};
use crate::rpc::{Call, Note};
use crate::{Client, ErrorCode, MessageReport, Result, TaskRef, TaskReport, TimedOut};

/// How long past a timeout another machine may take to say so.
const LAST_REPLY_TIMEOUT: Duration = Duration::from_secs(5);

type Show = Arc<dyn Fn(&Entry) -> io::Result<()> + Send + Sync>;

/// How to wait. By default: for ever, having the task executed, and showing nothing. See [`Wait`].
#[derive(Clone, Default, derive_more::Debug)]
#[debug("TaskWait {{ timeout: {timeout:?}, .. }}")]
pub struct TaskWait {
    /// Gives up after this long. A turn that is running goes on.
    pub timeout: Option<Duration>,
    /// Only watches.
    pub passive: bool,
    /// Is shown each event of the task. It may block.
    pub show: Option<Show>,
    /// Is asked the questions of the task and its descendants.
    pub approver: Option<Arc<dyn Approver>>,
}

/// A [`TaskWait`], as another machine is told of it.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Watching {
    timeout: Option<Duration>,
    passive: bool,
    entries: bool,
    questions: bool,
}

impl TaskWait {
    fn to_wait(&self) -> Wait {
        let mut wait = Wait::new().timeout(self.timeout.unwrap_or(Duration::MAX));
        if let Some(show) = self.show.clone() {
            wait = wait.show(move |entry| show(entry));
        }
        if let Some(approver) = self.approver.clone() {
            wait = wait.approver(approver);
        }
        if self.passive { wait.passive() } else { wait }
    }

    fn watching(&self) -> Watching {
        let (entries, questions) = (self.show.is_some(), self.approver.is_some());
        Watching { timeout: self.timeout, passive: self.passive, entries, questions }
    }
}

impl Client {
    /// Has a task executed, unless it already is, and waits for its end or for the wait's timeout.
    ///
    /// On another host it is executed in the background, and the wait outlasts any number of lost links.
    pub async fn wait_for_task(&self, task: &TaskRef, wait: TaskWait) -> Result<TaskReport> {
        if task.on.is_none() {
            return self.wait_here(task.id, wait.to_wait()).await;
        }
        let call = WaitForTask { id: task.id, watching: wait.watching() };
        if let Some(waited) = self.wait_remotely(task, call, &wait).await {
            return waited;
        }
        let mut now = self.task(task).await?;
        now.timed_out = (!now.is_finished()).then(|| TimedOut::new(now.state == State::Running));
        Ok(now)
    }

    /// As [`wait_for_task`](Self::wait_for_task), but only until that message has its reply.
    pub async fn wait_for_reply(
        &self,
        task: &TaskRef,
        message: MessageId,
        wait: TaskWait,
    ) -> Result<MessageReport> {
        if task.on.is_none() {
            return self.reply_here(task.id, message, wait.to_wait()).await;
        }
        let call = WaitForReply { id: task.id, message, watching: wait.watching() };
        if let Some(waited) = self.wait_remotely(task, call, &wait).await {
            return waited;
        }
        let timed_out = Some(TimedOut::new(self.task(task).await?.state == State::Running));
        Ok(MessageReport {
            timed_out,
            ..MessageReport::new(task.clone(), message, MessageState::Pending)
        })
    }

    /// Waits for all of them at once, and calls `each` with a task's index and its result as that comes.
    /// With `any`, it returns after the first that has finished.
    pub async fn wait_for_tasks(
        &self,
        tasks: &[TaskRef],
        wait: &TaskWait,
        any: bool,
        mut each: impl FnMut(usize, Result<TaskReport>),
    ) -> Result<()> {
        let give_up = wait.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        // A turn that waits lends its slot until all of this is over.
        let loan = self.tasks().await?.lend_slot().await?;
        let one =
            |(index, task)| async move { (index, self.wait_for_task(task, wait.clone()).await) };
        let mut waits = FuturesUnordered::from_iter(tasks.iter().enumerate().map(one));
        while let Some((index, waited)) = waits.next().await {
            let is_enough = any && waited.as_ref().is_ok_and(TaskReport::is_finished);
            each(index, waited);
            if is_enough {
                break;
            }
        }
        drop(waits);
        Ok(loan.reclaim(self.tasks().await?, give_up).await?)
    }

    /// If this process is a task's background executor, executes that far and returns true.
    pub async fn execute_if_asked(
        &self,
        task: &TaskRef,
        message: Option<MessageId>,
    ) -> Result<bool> {
        if !InWorker::is_this_process() {
            return Ok(false);
        }
        let (tasks, wait) = (self.tasks().await?, Wait::new().in_background());
        let executed = match message {
            Some(message) => tasks.reply(task.id, message, wait).await.map(drop),
            None => tasks.wait(task.id, wait).await.map(drop),
        };
        executed.map(|()| true).map_err(about(task.id))
    }

    async fn wait_here(&self, id: TaskId, wait: Wait) -> Result<TaskReport> {
        let waited = self.tasks().await?.wait(id, wait).await.map_err(about(id))?;
        let mut task = self.show_here(id, false).await?;
        if let (Waited::TimedOut { attached }, false) = (waited, task.is_finished()) {
            task.timed_out = Some(TimedOut::new(attached));
        }
        Ok(task)
    }

    async fn reply_here(
        &self,
        id: TaskId,
        message: MessageId,
        wait: Wait,
    ) -> Result<MessageReport> {
        let report = |state| MessageReport::new(self.own(id), message, state);
        Ok(match self.tasks().await?.reply(id, message, wait).await.map_err(about(id))? {
            Waited::Done(Reply::Answered(turn)) => report(MessageState::Answered(turn.into())),
            Waited::Done(Reply::Unanswered { outcome, .. }) => {
                MessageReport { outcome: Some(outcome), ..report(MessageState::Unanswered) }
            }
            Waited::Done(Reply::Withdrawn) => report(MessageState::Withdrawn),
            Waited::TimedOut { attached } => MessageReport {
                timed_out: Some(TimedOut::new(attached)),
                ..report(MessageState::Pending)
            },
        })
    }

    pub(crate) async fn served_wait(&self, id: TaskId, watching: Watching) -> Result<TaskReport> {
        // This process ends with its link, and the task must not.
        if !watching.passive && self.show_here(id, false).await?.state == State::Resumable {
            self.tasks().await?.resume(id).await.map_err(about(id))?;
        }
        self.wait_here(id, self.noting(watching)).await
    }

    pub(crate) async fn served_reply(
        &self,
        id: TaskId,
        message: MessageId,
        watching: Watching,
    ) -> Result<MessageReport> {
        self.reply_here(id, message, self.noting(watching)).await
    }

    /// A wait that sends what it would show or ask as notes.
    fn noting(&self, Watching { timeout, passive, entries, questions }: Watching) -> Wait {
        let show = self.notes.clone().filter(|_| entries).map(|notes| -> Show {
            Arc::new(move |entry| {
                let sent = notes.blocking_send(Note::Entry { line: entry.json().to_owned() });
                sent.map_err(|_| io::ErrorKind::BrokenPipe.into())
            })
        });
        let approver = self.notes.clone().filter(|_| questions).map(|it| Arc::new(Asker(it)) as _);
        TaskWait { timeout, passive, show, approver }.to_wait()
    }

    /// `None` if the time ran out with no word from the host, whose timer begins anew with each link.
    async fn wait_remotely<C: Call>(
        &self,
        task: &TaskRef,
        call: C,
        wait: &TaskWait,
    ) -> Option<Result<C::Reply>> {
        let limit = wait.timeout.map_or(Duration::MAX, |it| it.saturating_add(LAST_REPLY_TIMEOUT));
        let (client, notes) = self.with_notes();
        let call =
            async move { tokio::time::timeout(limit, client.call(task.on.as_ref(), call)).await };
        tokio::join!(call, self.take_notes(task, notes, wait)).0.ok()
    }

    async fn take_notes(&self, task: &TaskRef, mut notes: mpsc::Receiver<Note>, wait: &TaskWait) {
        let (mut shown, mut show) = (Shown::default(), wait.show.clone());
        let (mut asked, mut asking) = (HashMap::<_, AbortHandle>::new(), FuturesUnordered::new());
        loop {
            let note = tokio::select! {
                note = notes.recv() => note,
                Some(_) = asking.next() => continue,
            };
            match (note, &show, &wait.approver) {
                (None, ..) => return,
                (Some(Note::Entry { line }), Some(display), _) => {
                    let entry = Entry::parse(line.as_bytes()).filter(|entry| shown.is_new(entry));
                    let Some((entry, display)) = entry.zip(Some(display.clone())) else { continue };
                    let works = report(
                        blocking("show an event", move || display(&entry)).await,
                        "show an event",
                    );
                    show.take_if(|_| !matches!(works, Some(Ok(()))));
                }
                (Some(Note::Asked(question)), _, Some(approver)) => {
                    asked.entry((question.task, question.id)).or_insert_with(|| {
                        let (ask, handle) =
                            abortable(self.relay_answer(task, &**approver, question));
                        asking.push(ask);
                        handle
                    });
                }
                (Some(Note::NoLongerAsked(question)), ..) => {
                    asked.remove(&(question.task, question.id)).inspect(|ask| ask.abort());
                }
                (Some(Note::Resent), ..) => {
                    shown.is_replaying = true;
                    asked.drain().for_each(|(_, ask)| ask.abort());
                }
                (Some(_), ..) => {}
            }
        }
    }

    async fn relay_answer(&self, task: &TaskRef, approver: &dyn Approver, question: Question) {
        let Some(response) = approver.respond(&question).await else { return };
        match self.answer(&task.sibling(question.task), Some(question.id), response).await {
            // The first answer stands.
            Err(error) if error.code() != ErrorCode::NoQuestion => self.warn(error),
            Ok(_) | Err(_) => {}
        }
    }
}

/// The newest entries that were shown. After a lost link, the running turn comes again from its start.
#[derive(Default)]
struct Shown {
    at: Option<SystemTime>,
    /// How many entries had that time, and how many of them have come again.
    count: (usize, usize),
    is_replaying: bool,
}

impl Shown {
    fn is_new(&mut self, entry: &Entry) -> bool {
        let (at, (count, repeated)) = (Some(entry.at), &mut self.count);
        if self.is_replaying && (at < self.at || at == self.at && repeated < count) {
            *repeated += usize::from(at == self.at);
            return false;
        }
        let count = if at == self.at { *count + 1 } else { 1 };
        *self = Self { at, count: (count, 0), is_replaying: false };
        true
    }
}

/// Passes questions on to the caller, whose answers come as calls of their own.
struct Asker(mpsc::Sender<Note>);

#[async_trait]
impl Approver for Asker {
    async fn ask(&self, question: &Question) -> Option<Decision> {
        struct Open<'a>(&'a Asker, &'a Question);

        impl Drop for Open<'_> {
            fn drop(&mut self) {
                let told = self.0.0.try_send(Note::NoLongerAsked(self.1.clone()));
                ignore(told, "a late answer is refused");
            }
        }

        let _open_guard = Open(self, question);
        self.0.send(Note::Asked(question.clone())).await.ok()?;
        future::pending().await
    }
}
