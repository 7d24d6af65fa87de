//! A turn's tokens and cost, from an agent's reports, some of which count the whole session.

use agent_client_protocol_schema::v1::UsageUpdate;
use exeunt_attach::Cost;
use serde::{Deserialize, Serialize};

/// What the agent last reported for its session. It is stored with the conversation.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Totals {
    cost: f64,
    tokens: u64,
    /// Its `totalTokens` has been seen to count one turn.
    tokens_per_turn: bool,
}

#[derive(Debug, Default)]
pub(super) struct Meter {
    pub totals: Totals,
    /// The tokens of the turn's prompts that have been answered.
    answered: Option<u64>,
    /// The largest context of the running prompt. Each call of the model reads all of that.
    context: Option<u64>,
    cost: f64,
}

impl Meter {
    pub(super) fn after(totals: Totals) -> Self {
        Self { totals, ..Self::default() }
    }

    /// The least that the turn has used, if the agent has reported anything.
    pub(super) fn tokens(&self) -> Option<u64> {
        [self.answered, self.context].into_iter().flatten().reduce(u64::saturating_add)
    }

    /// Gives the turn's cost, if that has grown.
    pub(super) fn update(&mut self, usage: &UsageUpdate) -> Option<Cost> {
        self.context = self.context.max(Some(usage.used));
        let cost = usage.cost.as_ref().filter(|cost| cost.amount >= 0.0)?;
        // A total that falls has started again from zero, as Claude Code's does in a fork.
        let before = if cost.amount < self.totals.cost { 0.0 } else { self.totals.cost };
        self.totals.cost = cost.amount;
        self.cost += cost.amount - before;
        Cost::new(self.cost, &cost.currency).filter(|_| cost.amount > before)
    }

    /// Counts a prompt that has been answered, with that `totalTokens`.
    ///
    /// The protocol has it count the session, and most agents count the turn. Unless the preset says
    /// which, it counts the session for as long as its growth could be what the prompt used.
    pub(super) fn end_prompt(&mut self, total: Option<u64>, is_per_turn: Option<bool>) {
        let own = total.map(|total| {
            let growth = total.checked_sub(self.totals.tokens);
            self.totals.tokens = total;
            self.totals.tokens_per_turn |= growth.is_none();
            let is_too_little = growth < self.context;
            match is_per_turn.unwrap_or(self.totals.tokens_per_turn || is_too_little) {
                true => total,
                false => growth.unwrap_or(total),
            }
        });
        self.context = self.context.max(own);
        (self.answered, self.context) = (self.tokens(), None);
    }
}
