//! Deciding what a task does next: a turn, or its outcome.

use exeunt_detached::Failure;

use crate::limits::TURN_ATTEMPTS;
use crate::queue::Needs;
use crate::spawn::canonical;
use crate::store::task::{COMPLETION, RUNNING};
use crate::store::{Running, Task, Transaction};
use crate::{Error, MessageId, Note, Outcome, Stop};

/// What comes after a committed turn.
pub(super) enum Next {
    /// With a `stop`, the turn is not run. The executor only recovers the result of an earlier attempt.
    Turn {
        running: Running,
        input: String,
        stop: Option<Stop>,
    },
    Completion(Outcome),
}

impl Task {
    /// Decides on the next turn or the task's outcome, and records it. `repeats` says whether
    /// another attempt at a turn runs it again, rather than adopts it.
    ///
    /// A message leaves the queue only by the commit of its turn. So the one that a lost executor had
    /// in flight is still at the head, and a committed one is never seen again.
    pub(super) fn next(&self, repeats: bool) -> Result<Next, Error> {
        match self.pending_outcome(true)? {
            Some(outcome) => Ok(Next::Completion(outcome)),
            // In a transaction, so that a concurrent send or withdrawal comes wholly before or after.
            None => self.transact(|inbox| self.begin_next(inbox, repeats)),
        }
    }

    fn begin_next(&self, inbox: &Transaction, repeats: bool) -> Result<Next, Error> {
        let complete = |outcome| {
            inbox.write(&self.dir, COMPLETION, &outcome).map(|()| Next::Completion(outcome))
        };
        let queue = self.queue()?;
        let message = queue.head();
        let input = match (self.text(message)?, queue.last_answered()) {
            (Some(input), _) => input,
            (None, Some(last)) if self.inbox_ends_before(message)? => {
                return complete(Outcome::after(&self.conversation.turn(self.id, last)?));
            }
            (None, _) => {
                let path = self.dir.join(&Self::message_name(message));
                return Err(Error::damaged(path, "it is missing"));
            }
        };
        // A turn that left a note may only need adopting, for which it needs no workspace.
        if let Err(lost) = canonical(&self.spec.workspace)
            && !self.has_note(message)?
        {
            return complete(Outcome::failed(&Failure::new(lost), self.usage()?));
        }

        let stop = self.stop_for(message)?;
        let (attempts, runs) = self.in_flight()?.map_or((0, 0), |lost| (lost.attempt, lost.runs));
        let is_run = repeats && stop.is_none();
        if is_run && runs >= TURN_ATTEMPTS {
            let cause = format!(
                "the turn of message {message} was run {runs} times, and its executor was lost each time"
            );
            return complete(Outcome::failed(&Failure::new(cause), self.usage()?));
        }
        let running = Running {
            message,
            attempt: attempts.saturating_add(1),
            runs: runs.saturating_add(is_run.into()),
            earlier_questions: self.questions_asked()?,
        };
        inbox.write_unsynced(&self.dir, RUNNING, &running)?;
        Ok(Next::Turn { running, input, stop })
    }

    pub(super) fn stop_for(&self, message: MessageId) -> Result<Option<Stop>, Error> {
        Ok(if self.is_cancelled()? {
            Some(Stop::Cancel)
        } else if self.is_late() {
            Some(Stop::Deadline)
        } else {
            self.dir.has(&Self::interrupt_name(message))?.then_some(Stop::Interrupt)
        })
    }

    pub(crate) fn has_note(&self, message: MessageId) -> Result<bool, Error> {
        self.dir.has(&Note::name(message))
    }

    /// Whether it has a turn to run that no earlier executor has left running.
    pub(super) fn must_start_turn(&self, adopts: bool) -> Result<bool, Error> {
        let head = self.queue()?.head();
        Ok(self.may_run_turns()?
            && self.text(head)?.is_some()
            && !(adopts && self.has_note(head)?))
    }

    /// Whether its own turns are known not to have ended by its deadline. For a turn that left a
    /// note only the executor knows, so that gives false.
    pub(super) fn has_missed_deadline(&self) -> Result<bool, Error> {
        if !self.is_late() {
            return Ok(false);
        }
        let head = self.queue()?.head();
        match self.text(head)? {
            // Checked in this order, because a note is released only after its turn's commit.
            Some(_) => Ok(!self.has_note(head)? && !self.is_answered(head)?),
            None => Ok(self.last_turn()?.is_some_and(|last| last.late)),
        }
    }

    /// Whether it may still run turns, and so needs its conversation's lock.
    pub(crate) fn may_run_turns(&self) -> Result<bool, Error> {
        Ok(!(self.dir.has(COMPLETION)?
            || self.is_cancelled()?
            || self.has_missed_deadline()?
            || matches!(self.needs()?, Needs::Unmet(_))))
    }

    /// The pending completion, which is saved first if a cancel, the deadline or a need has decided it.
    ///
    /// A cancel does not need the conversation's lock. With the lock, a turn that left a note is
    /// recovered first.
    pub(super) fn pending_outcome(&self, has_conversation: bool) -> Result<Option<Outcome>, Error> {
        if let Some(saved) = self.completion()? {
            return Ok(Some(saved));
        }
        let outcome = match self.is_cancelled()? {
            true if has_conversation && self.has_note(self.queue()?.head())? => return Ok(None),
            true => Outcome::cancelled(self.usage()?),
            false if self.has_missed_deadline()? => Outcome::late(self.usage()?),
            false => match self.needs()? {
                Needs::Unmet(need) => self.outcome_without(need),
                Needs::Met | Needs::Pending(_) => return Ok(None),
            },
        };
        self.save_completion(outcome).map(Some)
    }

    /// After this the task runs no more turns, and takes no more messages or children.
    pub(super) fn save_completion(&self, outcome: Outcome) -> Result<Outcome, Error> {
        self.transact(|inbox| inbox.write(&self.dir, COMPLETION, &outcome)).map(|()| outcome)
    }
}
