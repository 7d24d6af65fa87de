//! Giving input to an agent's terminal UI, and waiting for the turn that it starts.

use std::time::Duration;

use exeunt_exit_evidence::WorkerId;
use exeunt_screen::{ProgramStatus, State};
use tokio::time::{Instant, sleep, timeout};

use crate::{Awaited, Condition, Delivery, Host, HostError, Input, Match, Worker};

/// The pause before a prompt is offered again to a worker whose status was about to change.
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// The shortest wait, so that one past its deadline still sees what has already happened.
const MIN_WAIT: Duration = Duration::from_millis(500);

/// One input to a worker that has a status, and the work that follows from it.
///
/// ```no_run
/// # use exeunt_host_api::{Host, HostError, Input, Turn, TurnEnd, evidence::WorkerId};
/// # async fn ask(host: &dyn Host, id: &WorkerId) -> Result<(), HostError> {
/// let mut turn = Turn::new(host, id, None);
/// if let Some(TurnEnd::Blocked(status)) = turn.run(Input::prompt("fix the test")).await? {
///     println!("it needs you: {status}");
/// }
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Turn<'a> {
    host: &'a dyn Host,
    id: &'a WorkerId,
    deadline: Option<Instant>,
    delivery: Option<Delivery>,
}

/// How a [`Turn`] came out.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum TurnEnd {
    /// It is over, and the worker is `idle` or `done`.
    Finished(ProgramStatus),
    /// It is over, and the worker's status is `error`.
    Failed(ProgramStatus),
    /// The worker needs an answer.
    Blocked(ProgramStatus),
    /// The worker ended first.
    Exited(Box<Worker>),
    /// For [`Condition::TURN_TIMEOUT`] the worker stayed at rest, or blocked as it was.
    Unseen,
}

impl<'a> Turn<'a> {
    /// A turn whose waits take at most `limit` in all. Typing is never cut short by that.
    pub fn new(host: &'a dyn Host, id: &'a WorkerId, limit: Option<Duration>) -> Self {
        let deadline = limit.and_then(|limit| Instant::now().checked_add(limit));
        Self { host, id, deadline, delivery: None }
    }

    /// Types the input, and waits for its turn to end or block. Gives `None` if the time runs out.
    ///
    /// A [prompt](Input::prompt) first waits for a worker that is starting or busy, and fails as
    /// [`HostError::Blocked`] at a dialog.
    pub async fn run(&mut self, input: Input) -> Result<Option<TurnEnd>, HostError> {
        match self.send(input).await? {
            true => self.wait().await,
            false => Ok(None),
        }
    }

    /// The first half of [`run`](Self::run). Says whether the input was typed in time.
    pub async fn send(&mut self, input: Input) -> Result<bool, HostError> {
        use State::{Blocked, Done, Error, Idle};
        loop {
            // The keeper decides, since only it can check and type in one step.
            match self.host.send(self.id, input.clone()).await {
                Err(HostError::Busy(_)) => {}
                sent => {
                    self.delivery = Some(sent?);
                    return Ok(true);
                }
            }
            match self.wait_for(Condition::status([Idle, Done, Error, Blocked])).await? {
                Some(Awaited::Ended(worker)) => return Err(HostError::Ended(worker.id)),
                Some(Awaited::Matched(_)) if !self.time_left().is_zero() => {
                    sleep(RETRY_PAUSE).await
                }
                Some(Awaited::Matched(_)) | None => return Ok(false),
            }
        }
    }

    /// The second half of [`run`](Self::run).
    pub async fn wait(&self) -> Result<Option<TurnEnd>, HostError> {
        let no_input = || HostError::Invalid("the turn has had no input".to_owned());
        let offset = self.delivery.ok_or_else(no_input)?.offset;
        Ok(self.wait_for(Condition::turn_end(offset)).await?.map(|awaited| match awaited {
            Awaited::Matched(Match { status: Some(status), .. }) => match status.state {
                State::Blocked => TurnEnd::Blocked(status),
                State::Error => TurnEnd::Failed(status),
                _ => TurnEnd::Finished(status),
            },
            Awaited::Matched(Match { status: None, .. }) => TurnEnd::Unseen,
            Awaited::Ended(worker) => TurnEnd::Exited(worker),
        }))
    }

    /// What was typed, once that has happened.
    pub fn delivery(&self) -> Option<Delivery> {
        self.delivery
    }

    async fn wait_for(&self, condition: Condition) -> Result<Option<Awaited>, HostError> {
        let wait = self.host.wait_for(self.id, condition);
        timeout(self.time_left().max(MIN_WAIT), wait).await.map_or(Ok(None), |it| it.map(Some))
    }

    fn time_left(&self) -> Duration {
        self.deadline.map_or(Duration::MAX, |it| it.saturating_duration_since(Instant::now()))
    }
}
