//! Typing into a worker, and waiting for the turn that this starts in an agent's terminal UI.

use std::future::pending;
use std::time::Duration;

use exeunt_detached::report;
use exeunt_host::{Condition, Delivery, Input, Turn, TurnEnd};
use exeunt_screen::ProgramStatus;
use schemars::JsonSchema;
use serde::Serialize;
use tokio::time::{sleep, timeout};

use crate::error::how_to_answer;
use crate::resolve::Located;
use crate::{Client, Exit, Result, Target, WorkerReport};

/// A prompt that has waited this long for its worker warns of that.
const WARNING_AFTER: Duration = Duration::from_secs(5);
/// An agent may report the end of a turn just before it draws it. The screen is read once there
/// has been no output for the first of these times, or after the second.
const QUIET: Duration = Duration::from_millis(150);
const QUIET_TIMEOUT: Duration = Duration::from_secs(1);
/// How long a host gets to give the screen.
const SCREEN_TIMEOUT: Duration = Duration::from_secs(10);

/// From `send` and `keys`.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Delivered {
    /// The worker.
    pub id: Target,
    /// Its response lies past this offset of its log.
    pub offset: u64,
    /// How many bytes were typed.
    pub written: usize,
}

/// From `send --wait` and `keys --wait`.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Prompted {
    /// The worker.
    pub id: Target,
    /// How the turn came out.
    pub outcome: PromptOutcome,
    /// Where the turn begins in the log. It is absent if the time ran out before anything was typed.
    pub offset: Option<u64>,
    /// The status that ended the turn.
    pub status: Option<ProgramStatus>,
    /// How the worker ended, if it did.
    pub exit: Option<Exit>,
    /// The screen afterwards, if it could be read.
    pub screen: Option<String>,
    /// What happened, in words, unless the turn finished.
    #[serde(skip)]
    pub explanation: Option<String>,
}

/// How a turn in a terminal UI came out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "TurnOutcome")]
pub enum PromptOutcome {
    /// The worker is `idle` or `done` again.
    Finished,
    /// Its status is `error`.
    Failed,
    /// It needs an answer.
    Blocked,
    /// It ended first.
    Exited,
    /// The time ran out.
    TimedOut,
    /// It showed no turn.
    Unverifiable,
}

impl Client {
    /// Types text or presses keys, whole and with nobody else's input in between.
    pub async fn send(&self, target: &Target, input: Input) -> Result<Delivered> {
        let worker = self.locate(target).await?;
        let Delivery { offset, written, .. } =
            worker.answer(worker.host.send(&worker.id, input).await)?;
        Ok(Delivered { id: worker.target, offset, written })
    }

    /// As [`send`](Self::send), and then waits for the turn that this starts to end or block.
    ///
    /// An [`Input::prompt`] first waits until the worker is ready, and is never typed into a known dialog.
    pub async fn prompt(
        &self,
        target: &Target,
        input: Input,
        limit: Option<Duration>,
    ) -> Result<Prompted> {
        let worker = self.locate(target).await?;
        let (id, mut turn) = (&worker.target, Turn::new(&*worker.host, &worker.id, limit));
        let is_sent = tokio::select! {
            sent = turn.send(input) => worker.answer(sent)?,
            never = self.explain_delay(&worker) => never,
        };
        let end = if is_sent { worker.answer(turn.wait().await) } else { Ok(None) };
        let end = end.map_err(|it| it.and("the input was typed"))?;
        let (mut status, mut exit) = (None, None);
        if let Some(TurnEnd::Finished(last) | TurnEnd::Failed(last) | TurnEnd::Blocked(last)) = &end
        {
            status = Some(last.clone());
        }
        let (outcome, explanation) = match end {
            Some(TurnEnd::Finished(_)) => (PromptOutcome::Finished, None),
            Some(TurnEnd::Failed(last)) => {
                (PromptOutcome::Failed, Some(format!("the turn of {id} ended with {last}")))
            }
            Some(TurnEnd::Blocked(last)) => {
                (PromptOutcome::Blocked, Some(format!("{id} is {last}; {}", how_to_answer(id))))
            }
            Some(TurnEnd::Exited(ended)) => {
                let ended = WorkerReport::new(id.on.as_ref(), *ended);
                exit = ended.exit();
                (PromptOutcome::Exited, Some(format!("{ended}, before its turn ended")))
            }
            Some(TurnEnd::Unseen) => {
                let time = Condition::TURN_TIMEOUT;
                let why = format!("the input was typed, but for {time:?} {id} showed no turn");
                (PromptOutcome::Unverifiable, Some(why))
            }
            None => {
                let state = match is_sent {
                    true => "its turn goes on",
                    false => "it was not ready, and nothing was typed",
                };
                (PromptOutcome::TimedOut, Some(format!("timed out waiting for {id}; {state}")))
            }
        };
        let screen = last_screen(&worker, status.is_some()).await;
        let offset = turn.delivery().map(|delivery| delivery.offset);
        Ok(Prompted { id: id.clone(), outcome, offset, status, exit, screen, explanation })
    }

    /// Says why nothing has been typed, if that takes long. It never returns.
    async fn explain_delay<T>(&self, worker: &Located) -> T {
        sleep(WARNING_AFTER).await;
        if let Some(now) = report(worker.host.status(&worker.id).await, "ask for a status") {
            let why = match now.run.and_then(|run| run.status) {
                Some(status) => format!("it is {status}"),
                None => "it has no status yet".to_owned(),
            };
            self.warn(format_args!("waiting for {} to be ready; {why}", worker.target));
        }
        pending().await
    }
}

async fn last_screen(Located { host, id, .. }: &Located, may_be_drawing: bool) -> Option<String> {
    if may_be_drawing
        && let Ok(quiet) = timeout(QUIET_TIMEOUT, host.wait_for(id, Condition::idle(QUIET))).await
    {
        report(quiet, "wait for the last frame");
    }
    let screen = report(timeout(SCREEN_TIMEOUT, host.screen(id)).await, "read the screen")?;
    report(screen, "read the screen").map(|screen| screen.text())
}
