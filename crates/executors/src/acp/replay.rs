//! Telling the history that `session/load` replays from the reply to the next prompt.
//!
//! The protocol has the replay end before the load's response. Some agents send it afterwards, even
//! once they have the next prompt, and nothing marks its end. So it is matched against our own record.

use std::collections::VecDeque;
use std::time::Duration;

use exeunt_attach::TurnRecord;
use serde_json::Value;

use super::connection::{Connection, Incoming};
use super::error::AgentError;

/// A prompt waits for a late replay until the agent has been quiet for this long.
const QUIET: Duration = Duration::from_millis(300);
/// But it waits no longer than this in all.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// What is still to come of a replay.
#[derive(Debug, Default)]
pub(super) struct Replay {
    /// The input and the reply of each turn that has not begun to be replayed.
    turns: VecDeque<(String, String)>,
    /// The rest of the reply that is being replayed.
    reply: Option<String>,
}

/// What an update is, given the history.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Origin {
    Live,
    Replayed,
    /// It is the user's message of an earlier turn, so all that came before it was replayed too.
    EarlierTurn,
}

impl Replay {
    pub(super) fn of(history: &[TurnRecord]) -> Self {
        let turns = history.iter().map(|turn| (turn.input.clone(), turn.result.clone()));
        Self { turns: turns.collect(), reply: None }
    }

    pub(super) fn expect_none(&mut self) {
        *self = Self::default();
    }

    fn is_over(&self) -> bool {
        self.turns.is_empty() && self.reply.as_ref().is_none_or(|rest| rest.trim().is_empty())
    }

    /// Takes account of an update that came outside any turn.
    pub(super) fn skip(&mut self, update: &Value) {
        self.origin(update, "");
    }

    /// Drops what the agent sends until the replay is over, or the agent is quiet.
    pub(super) async fn wait_out(&mut self, agent: &mut Connection) -> Result<(), AgentError> {
        let give_up = tokio::time::Instant::now() + LONGEST_WAIT;
        while !self.is_over() && tokio::time::Instant::now() < give_up {
            match tokio::time::timeout(QUIET, agent.next()).await.ok().transpose()? {
                Some(Incoming::Update { update, .. }) => self.skip(&update),
                Some(Incoming::Permission { id, .. }) => agent.decline(id),
                Some(Incoming::Response { .. }) => {}
                None => break,
            }
        }
        Ok(())
    }

    /// `prompt` is that of the running turn, which some agents echo.
    pub(super) fn origin(&mut self, update: &Value, prompt: &str) -> Origin {
        if self.is_over() {
            return Origin::Live;
        }
        let text = update["content"]["text"].as_str().unwrap_or_default().trim();
        match (update["sessionUpdate"].as_str(), &mut self.reply) {
            (Some("user_message_chunk"), _) => {
                match self.turns.iter().position(|(input, _)| input.trim() == text) {
                    Some(index) => {
                        self.reply = self.turns.drain(..=index).next_back().map(|it| it.1)
                    }
                    None if text == prompt.trim() => self.expect_none(),
                    None => {}
                }
                Origin::EarlierTurn
            }
            (Some("agent_message_chunk"), Some(rest)) => {
                // Only a piece of the reply that comes next is taken for it.
                let Some(after) = rest.trim_start().strip_prefix(text) else { return Origin::Live };
                *rest = after.to_owned();
                Origin::Replayed
            }
            (Some("tool_call"), Some(_))
                if update["status"] == "completed" || update["status"] == "failed" =>
            {
                Origin::Replayed
            }
            _ => Origin::Live,
        }
    }
}
