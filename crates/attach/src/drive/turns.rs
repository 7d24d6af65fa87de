//! Running a task's turns, each to its checkpoint.

use std::sync::Arc;
use std::time::SystemTime;

use exeunt_detached::{Failure, ignore, report};
use parking_lot::Mutex;

use super::{Attachment, Drive, Goal, Tenure};
use crate::executor::{End, caught};
use crate::limits::{POLL, RESULT_BYTES, cut};
use crate::pool::OffThread;
use crate::spawn::canonical;
use crate::store::task::{COMPLETION, RUNNING};
use crate::store::{Running, Task};
use crate::turn::Shared;
use crate::watch::Watch;
use crate::{
    Answer, Assignment, Budget, Error, Event, Executor, Fault, MessageId, Note, Outcome, Session,
    Stop, StoppedBy, Turn, TurnRecord, Usage,
};

pub(super) struct Turns<'a> {
    drive: &'a Drive,
    attachment: &'a OffThread<Attachment>,
    tenure: &'a OffThread<Tenure>,
    assignment: &'a Assignment,
    watch: &'a OffThread<Watch>,
    executor: Arc<dyn Executor>,
    session: Option<Box<dyn Session>>,
    history: Arc<Vec<TurnRecord>>,
    /// What this task's committed turns used.
    usage: Usage,
}

/// What comes after a committed turn.
enum Next {
    Turn { running: Running, input: String, stop: Option<Stop> },
    Completion(Outcome),
}

/// What a turn came to.
#[derive(Debug, PartialEq, Eq)]
enum Fate {
    Commit(Option<StoppedBy>),
    Cancelled,
    Late,
}

impl Fate {
    fn of(end: End, told: Option<Stop>) -> Self {
        match (end, told) {
            (End::Complete, _) => Self::Commit(None),
            (End::AsTold | End::By(_), Some(Stop::Cancel)) => Self::Cancelled,
            (End::AsTold | End::By(_), Some(Stop::Deadline))
            | (End::By(StoppedBy::Deadline), _) => Self::Late,
            (End::By(bound), _) => Self::Commit(Some(bound)),
            (End::AsTold, told) => Self::Commit(Some(match told {
                Some(Stop::Interrupt) => StoppedBy::Interrupt,
                Some(Stop::Budget(Budget::Tools)) => StoppedBy::ToolBudget,
                Some(Stop::Budget(Budget::Tokens)) => StoppedBy::TokenBudget,
                Some(Stop::Cancel | Stop::Deadline) | None => StoppedBy::Executor,
            })),
        }
    }
}

impl<'a> Turns<'a> {
    /// Runs turns until the task's outcome is saved, or until the reply that is the goal exists.
    pub(super) async fn run(
        drive: &'a Drive,
        attachment: &'a OffThread<Attachment>,
        tenure: &'a OffThread<Tenure>,
        assignment: &'a Assignment,
        goal: Goal,
        watch: &'a OffThread<Watch>,
    ) -> Result<Option<Outcome>, Error> {
        let executor = drive.tasks.executor(&assignment.plan().executor)?;
        let resume = attachment.with(|at| Ok((at.task.conversation.turns()?, at.task.usage()?)));
        let (history, usage) = resume.await?;
        let (history, session) = (Arc::new(history), None);
        let mut turns = Self {
            drive,
            attachment,
            tenure,
            assignment,
            watch,
            executor,
            session,
            history,
            usage,
        };
        let ended = turns.until(goal).await;
        if let Some(session) = turns.session {
            let closed = tokio::time::timeout(turns.executor.stop_grace(), caught(session.close()));
            if let Some(closed) = report(closed.await, "close an executor's session") {
                ignore(closed, "the panic has been logged");
            }
        }
        ended
    }

    async fn until(&mut self, goal: Goal) -> Result<Option<Outcome>, Error> {
        loop {
            self.drive.release_notes(self.attachment, self.assignment).await?;
            if self.attachment.with(move |at| goal.is_reached(&at.task)).await? {
                return Ok(None);
            }
            let (running, input, stop) = match self.attachment.with(|at| next(&at.task)).await? {
                Next::Turn { running, input, stop } => (running, input, stop),
                Next::Completion(outcome) => return Ok(Some(outcome)),
            };
            if let Some(outcome) = self.take(running, input, stop).await? {
                return self.attachment.with(|at| at.task.save_completion(outcome)).await.map(Some);
            }
        }
    }

    /// Runs one turn and commits it, or gives the outcome that ends the task instead.
    async fn take(
        &mut self,
        Running { message, attempt, .. }: Running,
        input: String,
        stop: Option<Stop>,
    ) -> Result<Option<Outcome>, Error> {
        let turn = Turn(Arc::new(Shared {
            task: self.assignment.clone(),
            message,
            attempt,
            input: input.clone(),
            history: self.history.clone(),
            usage: Mutex::default(),
            stop: tokio::sync::watch::Sender::new(stop),
        }));
        let number = turn.number();
        turn.emit(Event::TurnStarted { turn: number, message, attempt, text: input.clone() }).await;
        // A turn that was interrupted while nobody was attached is not asked again.
        let answer = match stop {
            Some(_) => Ok(Answer::stopped("")),
            None => self.supervise(&turn).await?,
        };

        let (usage, told) = (turn.usage(), turn.stop());
        // Whatever of the turn the executor has kept is to ask for nothing more.
        turn.tell_to_stop(Stop::Interrupt);
        drop(turn);
        let task_usage = self.usage + usage;
        let Answer { text: mut result, end, truncated } = match (answer, told) {
            (Ok(answer), _) => answer,
            (Err(Fault::Lack(cause)), _) => return Err(Error::lack(self.assignment.id(), cause)),
            (Err(Fault::Failed(cause)), None) => {
                return Ok(Some(Outcome::failed(&Failure::new(cause), task_usage)));
            }
            // Being stopped may well look like a failure from inside. The session is not trusted again.
            (Err(Fault::Failed(cause)), Some(_)) => {
                let text = format!("the turn failed as it stopped: {}", Failure::new(cause));
                self.attachment.emit(Event::Notice { text }).await;
                self.session = None;
                Answer::stopped("")
            }
        };
        let stopped_by = match Fate::of(end, told) {
            Fate::Commit(stopped_by) => stopped_by,
            Fate::Cancelled => return Ok(Some(Outcome::cancelled(task_usage))),
            Fate::Late => return Ok(Some(Outcome::late(task_usage))),
        };

        let truncated = cut(&mut result, RESULT_BYTES) || truncated;
        let (task, at) = (self.assignment.id(), SystemTime::now());
        let record = TurnRecord {
            number,
            task,
            message,
            input,
            result,
            stopped_by,
            truncated,
            usage,
            task_usage,
            at,
        };
        let tenure = self.tenure.clone();
        let commit = self.attachment.with(move |at| {
            let _tenure_guard = tenure;
            at.task.conversation.commit(&record).map(|()| record)
        });
        let record = commit.await?;
        Arc::make_mut(&mut self.history).push(record);
        self.usage = task_usage;
        self.attachment.emit(Event::TurnEnded { turn: number, message, stopped_by }).await;
        Ok(None)
    }

    /// Has the executor run the turn, and tells it when to stop.
    async fn supervise(&mut self, turn: &Turn) -> Result<Result<Answer, Fault>, Error> {
        let Self { attachment, watch, executor, session, .. } = self;
        let message = turn.message();
        let lookout = async {
            // A stop was looked for as the turn began, and a short turn is not worth the cost of a watch.
            tokio::time::sleep(POLL).await;
            loop {
                match attachment.with(move |at| at.task.stop_for(message)).await? {
                    Some(stop) => return Ok::<_, Error>(stop),
                    None => watch.changed().await,
                }
            }
        };
        let patience = async {
            tokio::select! {
                stop = lookout => turn.tell_to_stop(stop?),
                _ = turn.stopped() => {}
            }
            tokio::time::sleep(executor.stop_grace()).await;
            Ok::<_, Error>(())
        };
        // The session is put back only by a turn that returns.
        let work = async {
            let mut open = match session.take() {
                Some(open) => open,
                None => tokio::select! {
                    biased;
                    _ = turn.stopped() => return Ok(Answer::stopped("")),
                    open = executor.open(turn.task()) => open?,
                },
            };
            let answer = open.run(turn).await;
            *session = Some(open);
            answer
        };
        tokio::select! {
            biased;
            answer = caught(work) => Ok(answer.unwrap_or_else(|panic| Err(Fault::failed(panic)))),
            ended = patience => ended.map(|()| Err(Fault::failed("it did not stop when told to"))),
        }
    }
}

/// Finds what is to be done, and records it: that a turn is in flight, or the task's outcome.
///
/// A message leaves the queue only by the commit of its turn. So the one that a lost executor had in
/// flight is still at the head, and a committed one is never seen again.
fn next(task: &Task) -> Result<Next, Error> {
    if let Some(outcome) = task.saved_or_doomed()? {
        return Ok(Next::Completion(outcome));
    }
    // Senders hold this too, so a message is either seen here or refused, and either begun or withdrawn.
    let _inbox_lock = task.lock_inbox()?;
    let complete =
        |outcome| task.dir.write(COMPLETION, &outcome).map(|()| Next::Completion(outcome));
    let queue = task.queue()?;
    let message = queue.head();
    let input = match (task.text(message)?, queue.last_answered()) {
        (Some(input), _) => input,
        (None, Some(last)) if task.inbox_ends_before(message)? => {
            return complete(Outcome::succeeded(&task.conversation.turn(task.id, last)?));
        }
        (None, _) => {
            return Err(Error::damaged(
                task.dir.join(&Task::message_name(message)),
                "it is missing",
            ));
        }
    };
    // A turn that left a note may only need adopting, for which it needs no workspace.
    if let Err(lost) = canonical(&task.spec.workspace)
        && !task.dir.has(&Note::name(message))?
    {
        return complete(Outcome::failed(&Failure::new(lost), task.usage()?));
    }
    let attempt = task.in_flight()?.map_or(1, |lost| lost.attempt.saturating_add(1));
    let running = Running { message, attempt, earlier_questions: task.questions_asked()? };
    let stop = task.stop_for(message)?;
    task.dir.write_lightly(RUNNING, &running)?;
    Ok(Next::Turn { running, input, stop })
}

impl Task {
    fn stop_for(&self, message: MessageId) -> Result<Option<Stop>, Error> {
        let interrupted = self.dir.has(&Self::interrupt_name(message))?;
        Ok(self.doom()?.or(interrupted.then_some(Stop::Interrupt)))
    }
}
