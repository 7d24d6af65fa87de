//! An agent's updates as a turn's events, and as its reply.
//!
//! What an agent replays after a crash can lack its last words, so only this is the record.

use std::collections::{BTreeMap, HashSet};

use agent_client_protocol_schema::v1::{
    ContentChunk, PlanEntryStatus, SessionUpdate, ToolCallStatus, ToolCallUpdate,
};
use exeunt_attach::{
    DecidedBy, Decision, Event, Step, StepState, ToolCall, ToolOutcome, ToolState, Turn,
};
use serde::Deserialize;
use serde_json::Value;

use super::call::{self, Call};
use super::meter::{Meter, Totals};
use super::reply::{Reply, text_of};
use crate::presets::Preset;

/// The most bytes of an agent's error text that are kept.
const FAILURE_BYTES: usize = 4096;

/// One turn, which may take several prompts.
pub(super) struct Transcript<'a> {
    turn: &'a Turn,
    pub reply: Reply,
    pub meter: Meter,
    /// The calls that have not ended, by id.
    pub running: BTreeMap<String, Call>,
    /// The ids of those that have.
    ended: HashSet<String>,
    /// How many calls have begun.
    pub calls: u64,
    /// A call was denied, and the agent has neither spoken nor begun another since.
    pub ends_in_denial: bool,
    /// The text that has come since the agent flagged its turn as failed.
    pub failure: Option<String>,
    /// The mode that the agent last said it had changed to.
    pub mode: Option<String>,
}

impl<'a> Transcript<'a> {
    pub(super) fn new(turn: &'a Turn, totals: Totals) -> Self {
        Self {
            turn,
            reply: Reply::default(),
            meter: Meter::after(totals),
            running: BTreeMap::new(),
            ended: HashSet::new(),
            calls: 0,
            ends_in_denial: false,
            failure: None,
            mode: None,
        }
    }

    /// The error says why the update is not understood.
    pub(super) async fn record(
        &mut self,
        update: &Value,
        preset: &Preset,
    ) -> Result<(), serde_json::Error> {
        if let Some(flag) = &preset.failure
            && let Some(value) = update.pointer(&flag.pointer)
        {
            self.failure = (*value == flag.value).then(|| self.failure.take().unwrap_or_default());
        }
        // Read as an update, a new call may lack any field.
        if update["sessionUpdate"] == "tool_call" {
            let call = ToolCallUpdate::deserialize(update)?;
            // An id that has ended and comes again is another call.
            self.ended.remove(&*call.tool_call_id.0);
            self.tool(&call, preset).await;
            return Ok(());
        }
        match SessionUpdate::deserialize(update)? {
            SessionUpdate::AgentMessageChunk(chunk) => self.say(chunk).await,
            SessionUpdate::AgentThoughtChunk(chunk) => {
                self.turn.emit(Event::Thought { text: text_of(&chunk.content) }).await;
            }
            SessionUpdate::ToolCallUpdate(call) => self.tool(&call, preset).await,
            SessionUpdate::Plan(plan) => {
                let steps = plan.entries.into_iter().map(|entry| {
                    let state = match entry.status {
                        PlanEntryStatus::Completed => StepState::Completed,
                        PlanEntryStatus::InProgress => StepState::InProgress,
                        _ => StepState::Pending,
                    };
                    Step { text: entry.content, state }
                });
                self.turn.emit(Event::Plan { steps: steps.collect() }).await;
            }
            SessionUpdate::UsageUpdate(usage) => {
                if let Some(cost) = self.meter.update(&usage) {
                    self.turn.report_cost(cost).await;
                }
                self.report_tokens().await;
            }
            SessionUpdate::CurrentModeUpdate(mode) => {
                self.mode = Some(mode.current_mode_id.to_string())
            }
            SessionUpdate::Notice(notice) => {
                let more = notice.description.map(|more| format!(": {more}")).unwrap_or_default();
                self.notice(notice.title + &more).await;
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) async fn report_tokens(&self) {
        if let Some(tokens) = self.meter.tokens().filter(|it| *it > self.turn.usage().tokens) {
            self.turn.report_tokens(tokens).await;
        }
    }

    pub(super) async fn notice(&self, text: String) {
        self.turn.emit(Event::Notice { text }).await;
    }

    async fn say(&mut self, ContentChunk { content, message_id, .. }: ContentChunk) {
        let text = text_of(&content);
        if let Some(failure) = &mut self.failure {
            failure.push_str(&text[..text.floor_char_boundary(FAILURE_BYTES - failure.len())]);
            return;
        }
        self.ends_in_denial &= text.trim().is_empty();
        let text = self.reply.push(text, message_id);
        self.turn.emit(Event::Text { text }).await;
    }

    /// Records a call that needs permission. It counts as begun from now on.
    pub(super) async fn asks(&mut self, mut call: ToolCallUpdate, preset: &Preset) {
        self.ended.remove(&*call.tool_call_id.0);
        call.fields.status = None;
        self.tool(&call, preset).await;
    }

    pub(super) fn awaits_tool(&self) -> bool {
        self.running.values().any(|call| !call.is_denied())
    }

    pub(super) fn decided(&mut self, id: &str, decision: Decision, by: DecidedBy) {
        self.ends_in_denial |= decision == Decision::Deny;
        if let Some(call) = self.running.get_mut(id) {
            call.decision = Some((decision, by));
        }
    }

    async fn tool(&mut self, update: &ToolCallUpdate, preset: &Preset) {
        let (id, fields) = (update.tool_call_id.to_string(), &update.fields);
        if self.ended.contains(&id) {
            return;
        }
        let state = match fields.status {
            Some(ToolCallStatus::Completed) => ToolState::Completed,
            Some(ToolCallStatus::Failed) => ToolState::Failed,
            Some(_) | None => ToolState::Running,
        };
        let has_run =
            state != ToolState::Running || fields.status == Some(ToolCallStatus::InProgress);
        let is_new = !self.running.contains_key(&id);
        let mut call = self.running.remove(&id).unwrap_or_else(|| Call::new(&id));
        let before = summary(&call.known);
        call.update(fields, has_run, preset.title_is_command == Some(true));

        let now = summary(&call.known);
        if is_new {
            (self.calls, self.ends_in_denial) = (self.calls + 1, false);
            self.reply.end_message();
            self.turn.emit(Event::ToolCall { id: id.clone(), title: now.title.clone() }).await;
        }
        if state == ToolState::Running && now != before {
            self.turn.emit(Event::ToolDetails(now)).await;
        }
        let output = call::output(update).filter(|_| has_run).unwrap_or_default();
        if state != ToolState::Running || !output.is_empty() {
            self.turn.emit(Event::ToolUpdate { id: id.clone(), state, output }).await;
        }
        match state {
            ToolState::Running => drop(self.running.insert(id, call)),
            ToolState::Completed => self.end(call, ToolOutcome::Completed).await,
            ToolState::Failed => self.end(call, ToolOutcome::Failed).await,
        }
    }

    /// Records the calls that the agent has left without an outcome.
    pub(super) async fn end_calls(&mut self) {
        for call in std::mem::take(&mut self.running).into_values() {
            self.end(call, ToolOutcome::Unfinished).await;
        }
    }

    async fn end(&mut self, call: Call, reported: ToolOutcome) {
        // If a denied call is said to have completed, that is what an audit must show.
        let is_denied = call.is_denied() && reported != ToolOutcome::Completed;
        let outcome = if is_denied { ToolOutcome::Denied } else { reported };
        let decided_by = call.decision.map_or(DecidedBy::Agent, |(_, by)| by);
        self.ended.insert(call.known.id.clone());
        self.turn.emit(Event::ToolEnded { call: call.known, outcome, decided_by }).await;
    }
}

/// The call without the fields that may be large.
fn summary(call: &ToolCall) -> ToolCall {
    let mut summary = ToolCall::new(&call.id, &call.title);
    (summary.kind, summary.command) = (call.kind, call.command.clone());
    summary.files.clone_from(&call.files);
    summary
}
