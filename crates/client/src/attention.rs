//! What needs the user, and the command that deals with it.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use derive_more::Display;
use exeunt_attach::{State, TaskId};
use exeunt_executors::AcpExecutor;
use exeunt_exit_evidence::Name;
use exeunt_screen::State as Reported;
use exeunt_sys::Backoff;
use futures_util::TryStreamExt;
use futures_util::future::select_all;
use schemars::JsonSchema;
use serde::Serialize;
use tokio::time::sleep;

use crate::{
    Client, Delegate, Result, Scope, Target, TaskRef, TaskReport, TaskTarget, Until, WaitOptions,
    Work, WorkFilter, WorkerReport,
};

/// The pauses between looks after an event. No event says that a task's standby was killed.
const LOOK_AGAIN: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(5));

/// Why a piece of work needs the user.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Attention {
    /// The kind of need.
    pub reason: Need,
    /// The question, the error, or what the worker says.
    pub detail: String,
    /// The command that deals with it.
    pub command: String,
}

/// The kinds of [`Attention`], the most pressing first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema, Display)]
#[display(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Need {
    /// A task asks for permission.
    Question,
    /// A worker says that it is blocked.
    Blocked,
    /// A task's agent needs a login.
    Login,
    /// A task's executor gave up for another cause that the user can put right.
    Stalled,
    /// A task has lost the process that was to execute it.
    Lost,
    /// A worker has rung the bell or sent a notification, and nobody has attached since.
    Notification,
    /// A task failed, and has been neither retried, continued nor replaced under its name.
    Failed,
}

/// What the tasks of one host say about each other.
#[derive(Debug, Default)]
pub struct Succession {
    superseded: HashSet<TaskId>,
    newest: HashMap<String, TaskId>,
}

impl Succession {
    /// `tasks` are all of one host's, oldest first.
    pub fn of<'a>(tasks: impl IntoIterator<Item = &'a TaskReport>) -> Self {
        let mut all = Self::default();
        for task in tasks {
            let replaced =
                task.name.as_ref().and_then(|name| all.newest.insert(name.to_string(), task.id.id));
            all.superseded.extend(task.retry_of.into_iter().chain(task.continues).chain(replaced));
        }
        all
    }

    /// The shortest lasting way to name a task: its name while it has that, or else its id.
    fn target(&self, on: Option<&Name>, id: TaskId) -> TaskTarget {
        let name =
            self.newest.iter().find(|(_, newest)| **newest == id).map(|(name, _)| name.clone());
        TaskTarget { on: on.cloned(), task: name.unwrap_or(id.to_string()) }
    }

    /// Why that task needs the user, if it does.
    pub fn attention(&self, task: &TaskReport) -> Option<Attention> {
        let target = |id| self.target(task.id.on.as_ref(), id);
        let resume = || format!("exeunt task resume {}", target(task.id.id));
        let (reason, detail, command) = match (&task.questions[..], &task.last_error) {
            ([question, more @ ..], _) => {
                let which = if more.is_empty() {
                    String::new()
                } else {
                    format!(" --question {}", question.id)
                };
                let command = format!("exeunt task answer {} allow{which}", target(task.id.id));
                (Need::Question, question.title.clone(), command)
            }
            (_, Some(error)) if error.contains(AcpExecutor::NEEDS_LOGIN) => {
                (Need::Login, error.clone(), resume())
            }
            (_, Some(error)) => (Need::Stalled, error.clone(), resume()),
            _ if task.lost => {
                (Need::Lost, "the process that was to execute it is gone".to_owned(), resume())
            }
            _ if task.state == State::Failed && !self.superseded.contains(&task.id.id) => {
                let command =
                    format!("exeunt task retry {}", target(task.unmet_need.unwrap_or(task.id.id)));
                (Need::Failed, task.error.clone().unwrap_or_default(), command)
            }
            _ => return None,
        };
        Some(Attention { reason, detail, command })
    }
}

impl WorkerReport {
    /// Why it needs the user, if it does.
    pub fn attention(&self) -> Option<Attention> {
        let run = self.run.as_ref().filter(|_| self.is_live())?;
        let (reason, detail) = match run.status.as_ref().filter(|it| it.state == Reported::Blocked)
        {
            Some(status) => (Need::Blocked, status.message.clone().unwrap_or_default()),
            None => (Need::Notification, run.notes.notification.as_ref()?.to_string()),
        };
        let command =
            format!("exeunt attach {}", Target { incarnation: None, ..self.target.clone() });
        Some(Attention { reason, detail, command })
    }
}

impl Client {
    /// Returns what needs the user on the first host that has any, which may be at once.
    ///
    /// Of several hosts, one that does not answer is a [warning](Self::on_warning), and is tried again.
    pub async fn wait_until_needed(
        &self,
        scope: &Scope,
        labels: &[(String, String)],
    ) -> Result<Vec<Work>> {
        let on_one = |on: Option<Name>| {
            Box::pin(async move {
                loop {
                    match self.wait_until_needed_on(on.as_ref(), labels).await {
                        Err(error) if *scope == Scope::AllHosts => self.warn(error),
                        needed => return needed,
                    }
                    sleep(LOOK_AGAIN.delay(u32::MAX)).await;
                }
            })
        };
        select_all(self.hosts_in(scope).into_iter().map(on_one)).await.0
    }

    /// Waits until a worker has ended, is unverifiable, or says that it is blocked.
    pub async fn until_ended_or_blocked(&self, worker: &Target) -> Result<()> {
        let has_terminal = self.status(worker).await?.has(|run| run.notes.pty);
        let until = if has_terminal {
            Until::Status(vec![exeunt_screen::State::Blocked])
        } else {
            Until::Exit
        };
        self.wait(worker, &WaitOptions { until, ..WaitOptions::default() }).await.map(drop)
    }

    /// Waits until a task has finished, or has a question. If it is the delegate's own and nothing executes it, it
    /// is resumed in the background.
    pub async fn until_finished_or_asking(&self, task: &TaskRef, of: &Delegate) -> Result<()> {
        let mut pauses = LOOK_AGAIN;
        let mut journal = self.journal(task).await?;
        loop {
            // The journal is only a signal to look again, so the look comes after all that it has.
            while journal.try_next().await?.is_some() {}
            let now = self.task(task).await?;
            if now.is_finished() || !now.questions.is_empty() {
                return Ok(());
            }
            let news = async {
                // Its last entry comes just before its record is final.
                if journal.next().await?.is_none() {
                    sleep(Duration::from_millis(20)).await;
                }
                Result::<()>::Ok(())
            };
            tokio::select! {
                news = news => news?,
                // An executor that dies writes nothing.
                () = sleep(pauses.next_delay()) => if of.has_started(&now) && (now.lost || now.state == exeunt_attach::State::Resumable) {
                    self.resume_task(task).await?;
                },
            }
        }
    }

    async fn wait_until_needed_on(
        &self,
        on: Option<&Name>,
        labels: &[(String, String)],
    ) -> Result<Vec<Work>> {
        let (scope, labels) = (Scope::On(on.cloned()), labels.to_vec());
        let filter = WorkFilter { needs_me: true, labels, ..WorkFilter::default() };
        let (mut events, mut pauses) = (self.events_of(on, None, true, true).await?, LOOK_AGAIN);
        loop {
            match self.list_work(&scope, &filter).await {
                Ok(listing) if !listing.rows.is_empty() => return Ok(listing.rows),
                // The feed makes the link again, or else fails.
                Err(error) if on.is_none() || error.reason().is_none() => return Err(error),
                Ok(_) | Err(_) => {}
            }
            let news = async {
                while events
                    .try_next()
                    .await?
                    .is_some_and(|event| !event.happened.is_worth_telling())
                {}
                Result::<()>::Ok(())
            };
            tokio::select! {
                news = news => news.map(|()| pauses.reset())?,
                () = sleep(pauses.next_delay()) => {}
            }
        }
    }
}
