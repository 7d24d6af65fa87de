//! Running a task's turns, each to its checkpoint.

use std::sync::Arc;

use exeunt_detached::{Failure, ignore, report};
use parking_lot::Mutex;

use super::next::Next;
use super::{Execution, Goal, TurnLock};
use crate::executor::{End, caught};
use crate::limits::{POLL, RESULT_BYTES, cut};
use crate::off_thread::OffThread;
use crate::store::Running;
use crate::store::task::RUNNING;
use crate::turn::Shared;
use crate::{
    Answer, Budget, Error, Event, Executor, Fault, MessageId, Milestone, Outcome, Session, Stop,
    StoppedBy, Turn, TurnRecord, Usage,
};

pub(super) struct Turns<'a> {
    execution: &'a Execution<'a>,
    turn_lock: &'a OffThread<TurnLock>,
    executor: Arc<dyn Executor>,
    session: Option<Box<dyn Session>>,
    history: Arc<Vec<TurnRecord>>,
    /// What this task's committed turns used.
    usage: Usage,
}

/// What came of one attempt at a turn.
enum Taken {
    /// It was committed, or is to be retried.
    Again,
    /// It was to be adopted, and nothing of it runs.
    Left,
    Ended(Outcome),
}

impl<'a> Turns<'a> {
    /// Runs turns until the task's outcome is saved, the reply that is the goal exists, or the wait is over.
    pub(super) async fn run(
        execution: &'a Execution<'a>,
        turn_lock: &'a OffThread<TurnLock>,
    ) -> Result<Option<Outcome>, Error> {
        let Execution { drive, assignment, .. } = *execution;
        let executor = drive.tasks.executor(&assignment.plan().executor)?;
        let _drain_guard = (!executor.turns_outlive_attach()).then(|| drive.drain.delay());
        let resume = assignment.with(|at| Ok((at.task.conversation.turns()?, at.task.usage()?)));
        let (history, usage) = resume.await?;
        let history = Arc::new(history);
        let mut turns = Self { execution, turn_lock, executor, session: None, history, usage };
        let ended = turns.until_goal().await;
        turns.close_session().await;
        ended
    }

    async fn close_session(&mut self) {
        if let Some(session) = self.session.take() {
            let closed = tokio::time::timeout(self.executor.stop_grace(), caught(session.close()));
            if let Some(closed) = report(closed.await, "close an executor's session") {
                ignore(closed, "the panic has been logged");
            }
        }
    }

    async fn until_goal(&mut self) -> Result<Option<Outcome>, Error> {
        let Execution { drive, assignment, goal, .. } = *self.execution;
        loop {
            drive.tasks.release_turn_notes(assignment).await?;
            if drive.drain.is_draining()
                || assignment.with(move |at| goal.is_reached(&at.task)).await?
            {
                return Ok(None);
            }
            let repeats = !self.executor.turns_outlive_attach();
            let failed = self.execution.release_failed_attempt().await?;
            if goal == Goal::Adoption {
                if assignment.with(move |at| at.task.must_start_turn(!repeats)).await? {
                    return Ok(None);
                }
            } else if let Some(failures) = failed {
                self.execution.pause_before_retry(failures).await?;
            }
            let next = assignment.with(move |at| at.task.next(repeats));
            let (running, input, stop) = match next.await? {
                Next::Turn { running, input, stop } => (running, input, stop),
                Next::Completion(outcome) => return Ok(Some(outcome)),
            };
            match self.take(running, input, stop).await? {
                Taken::Again => {}
                Taken::Left => return Ok(None),
                Taken::Ended(outcome) => {
                    return assignment.with(|at| at.task.save_completion(outcome)).await.map(Some);
                }
            }
        }
    }

    /// Runs one turn and commits it, or gives the outcome that ends the task instead.
    async fn take(
        &mut self,
        running: Running,
        input: String,
        stop: Option<Stop>,
    ) -> Result<Taken, Error> {
        let (Running { message, attempt, .. }, assignment) = (running, self.execution.assignment);
        let turn = Turn(Arc::new(Shared {
            task: assignment.clone(),
            message,
            attempt,
            input: input.clone(),
            history: self.history.clone(),
            usage: Mutex::default(),
            stop: tokio::sync::watch::Sender::new(stop),
        }));
        let number = turn.number();
        turn.emit(Event::TurnStarted { turn: number, message, attempt, text: input.clone() }).await;
        if (message, attempt) == (MessageId::PROMPT, 1) {
            self.execution.drive.tasks.announce(&assignment.task, Milestone::Started).await;
        }
        // A turn that was told to stop while nobody was attached is not asked again.
        let answer = match stop {
            Some(_) => self.recover(&turn).await?,
            None => match self.supervise(&turn).await? {
                // A stop can look like a failure to the executor. Drop the session, and recover the
                // turn.
                Err(Fault::Failed(cause)) if turn.stop().is_some() => {
                    let text = format!("the turn failed as it stopped: {}", Failure::new(cause));
                    assignment.emit(Event::Notice { text }).await;
                    self.session = None;
                    self.recover(&turn).await?
                }
                Err(fault) => Err(fault),
                Ok(Some(answer)) => Ok(answer),
                Ok(None) => return Ok(Taken::Left),
            },
        };

        let (usage, told) = (turn.usage(), turn.stop());
        // The executor may have kept a clone of the turn. Stopping it denies any later request.
        turn.tell_to_stop(Stop::Interrupt);
        drop(turn);
        let task_usage = self.usage + usage;
        let Answer { text: mut result, end, truncated, in_time } = match answer {
            Ok(answer) => answer,
            Err(Fault::Lack(cause)) => {
                // The executor was not lost, so this attempt does not count against the limit.
                let running = Running { runs: running.runs.saturating_sub(1), ..running };
                let uncount =
                    assignment.with(move |at| at.task.dir.write_unsynced(RUNNING, &running));
                report(uncount.await, "record that an attempt does not count");
                return Err(Error::lack(assignment.id(), cause));
            }
            Err(Fault::Failed(cause)) => {
                let cause = Failure::new(cause);
                if told.is_some()
                    || !self.execution.schedule_retry(running, &cause, task_usage).await?
                {
                    return Ok(Taken::Ended(Outcome::failed(&cause, task_usage)));
                }
                self.usage = task_usage;
                self.close_session().await;
                return Ok(Taken::Again);
            }
        };
        let stopped_by = match (end, told) {
            (End::Complete, _) => None,
            (_, Some(Stop::Cancel)) => return Ok(Taken::Ended(Outcome::cancelled(task_usage))),
            (_, Some(Stop::Deadline)) | (End::By(StoppedBy::Deadline), _) => {
                return Ok(Taken::Ended(Outcome::late(task_usage)));
            }
            (End::By(bound), _) => Some(bound),
            (End::AsTold, Some(Stop::Interrupt)) => Some(StoppedBy::Interrupt),
            (End::AsTold, Some(Stop::Budget(Budget::Tools))) => Some(StoppedBy::ToolBudget),
            (End::AsTold, Some(Stop::Budget(Budget::Tokens))) => Some(StoppedBy::TokenBudget),
            (End::AsTold, None) => Some(StoppedBy::Executor),
        };

        let truncated = cut(&mut result, RESULT_BYTES) || truncated;
        let (task, at) = (assignment.id(), crate::time::now());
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
            late: !in_time && assignment.task.is_late(),
        };
        let turn_lock = self.turn_lock.clone();
        let commit = assignment.with(move |at| {
            let _turn_lock_guard = turn_lock;
            at.task.conversation.commit(&record).map(|()| record)
        });
        let record = commit.await?;
        Arc::make_mut(&mut self.history).push(record);
        self.usage = task_usage;
        assignment.emit(Event::TurnEnded { turn: number, message, stopped_by }).await;
        Ok(Taken::Again)
    }

    /// Asks the executor for the result of a turn that was told to stop, if it left a note.
    async fn recover(&mut self, turn: &Turn) -> Result<Result<Answer, Fault>, Error> {
        let message = turn.message();
        let mut recovered = Ok(None);
        if turn.task().with(move |at| at.task.has_note(message)).await? {
            let asked = caught(self.executor.recover(turn)).await;
            recovered = asked.unwrap_or_else(|panic| Err(Fault::failed(panic)));
        }
        Ok(recovered.map(|answer| answer.unwrap_or_else(|| Answer::stopped("").truncated(true))))
    }

    /// Has the executor run or adopt the turn, and tells it when to stop.
    async fn supervise(&mut self, turn: &Turn) -> Result<Result<Option<Answer>, Fault>, Error> {
        let Self { execution, executor, session, .. } = self;
        let message = turn.message();
        let stop_requested = async {
            // Stops were checked as the turn began, and a short turn should not pay for a file watch.
            tokio::time::sleep(POLL).await;
            loop {
                match turn.task().with(move |at| at.task.stop_for(message)).await? {
                    Some(stop) => return Ok::<_, Error>(stop),
                    None => execution.watch.changed().await,
                }
            }
        };
        let grace_expired = async {
            tokio::select! {
                stop = stop_requested => turn.tell_to_stop(stop?),
                _ = turn.stopped() => {}
            }
            tokio::time::sleep(executor.stop_grace()).await;
            Ok::<_, Error>(())
        };
        // The session is put back only by a turn that returns.
        let work = async {
            if execution.goal == Goal::Adoption {
                return executor.adopt(turn).await;
            }
            let mut open = match session.take() {
                Some(open) => open,
                None => tokio::select! {
                    biased;
                    _ = turn.stopped() => return Ok(Some(Answer::stopped(""))),
                    open = executor.open(turn.task()) => open?,
                },
            };
            let answer = open.run(turn).await;
            *session = Some(open);
            answer.map(Some)
        };
        tokio::select! {
            biased;
            answer = caught(work) => Ok(answer.unwrap_or_else(|panic| Err(Fault::failed(panic)))),
            ended = grace_expired => ended.map(|()| Err(Fault::failed("it did not stop when told to"))),
        }
    }
}
