//! An agent's updates as a turn's events, and as its reply.
//!
//! What an agent replays after a crash can lack its last words, so only this is the record.

use std::collections::{HashMap, HashSet};

use agent_client_protocol::v1::schema::{
    ContentBlock, ContentChunk, MessageId, SessionUpdate, ToolCallContent, ToolCallId,
    ToolCallStatus, ToolCallUpdate,
};
use exeunt_attach::limits::RESULT_BYTES;
use exeunt_attach::{Answer, Event, ToolState, Turn};

pub(super) struct Transcript<'a> {
    turn: &'a Turn,
    /// It stops growing once it is past what a result can hold, and is then cut by the task.
    text: String,
    message: Option<MessageId>,
    /// The titles of the tool calls that have not ended.
    running: HashMap<ToolCallId, String>,
    seen: HashSet<ToolCallId>,
    tokens: Option<u64>,
}

impl<'a> Transcript<'a> {
    pub(super) fn new(turn: &'a Turn) -> Self {
        let (running, seen) = Default::default();
        Self { turn, text: String::new(), message: None, running, seen, tokens: None }
    }

    pub(super) async fn hear(&mut self, update: SessionUpdate) {
        match update {
            SessionUpdate::AgentMessageChunk(chunk) => self.say(chunk).await,
            SessionUpdate::AgentThoughtChunk(chunk) => {
                self.turn.emit(Event::Thought { text: text_of(&chunk.content) }).await;
            }
            SessionUpdate::ToolCall(call) => {
                // An id that has ended and comes again is another call.
                self.seen.remove(&call.tool_call_id);
                self.tool(&call.into()).await;
            }
            SessionUpdate::ToolCallUpdate(update) => self.tool(&update).await,
            // Each call of the model reads the whole context, so the turn has used at least that.
            SessionUpdate::UsageUpdate(usage) => self.used(usage.used).await,
            SessionUpdate::Notice(notice) => {
                let more = notice.description.map(|more| format!(": {more}")).unwrap_or_default();
                self.notice(notice.title + &more).await;
            }
            _ => {}
        }
    }

    /// Gives the title of a call that needs permission, which counts as begun from now on.
    pub(super) async fn asks(&mut self, call: &ToolCallUpdate) -> String {
        self.begin(call).await;
        let known = self.running.get(&call.tool_call_id);
        call.fields.title.as_ref().or(known).cloned().unwrap_or(call.tool_call_id.to_string())
    }

    pub(super) async fn used(&mut self, tokens: u64) {
        if self.tokens < Some(tokens) {
            self.tokens = Some(tokens);
            self.turn.report_tokens(tokens).await;
        }
    }

    pub(super) async fn notice(&self, text: String) {
        self.turn.emit(Event::Notice { text }).await;
    }

    pub(super) fn has_usage(&self) -> bool {
        self.tokens.is_some()
    }

    pub(super) fn awaits_tool(&self) -> bool {
        !self.running.is_empty()
    }

    pub(super) fn answer(self, ending: impl FnOnce(String) -> Answer) -> Answer {
        ending(self.text)
    }

    async fn say(&mut self, ContentChunk { content, message_id, .. }: ContentChunk) {
        let mut text = text_of(&content);
        let is_next_message =
            self.message.is_some() && message_id.is_some() && self.message != message_id;
        if is_next_message && !self.text.ends_with('\n') {
            text.insert_str(0, "\n\n");
        }
        self.message = message_id.or(self.message.take());
        if self.text.len() <= RESULT_BYTES {
            self.text.push_str(&text);
        }
        self.turn.emit(Event::Text { text }).await;
    }

    async fn begin(&mut self, ToolCallUpdate { tool_call_id: id, fields, .. }: &ToolCallUpdate) {
        if self.seen.insert(id.clone()) && !self.running.contains_key(id) {
            let title = fields.title.clone().unwrap_or(id.to_string());
            self.running.insert(id.clone(), title.clone());
            self.turn.emit(Event::ToolCall { id: id.to_string(), title }).await;
        }
    }

    async fn tool(&mut self, update: &ToolCallUpdate) {
        self.begin(update).await;
        let ToolCallUpdate { tool_call_id: id, fields, .. } = update;
        let state = match fields.status {
            Some(ToolCallStatus::Completed) => ToolState::Completed,
            Some(ToolCallStatus::Failed) => ToolState::Failed,
            Some(_) | None => ToolState::Running,
        };
        let output = fields.content.as_deref().map(shown).unwrap_or_default();
        let is_news = match (state, self.running.contains_key(id)) {
            (ToolState::Running, is_running) => is_running && !output.is_empty(),
            (ToolState::Completed | ToolState::Failed, _) => self.running.remove(id).is_some(),
        };
        if is_news {
            self.turn.emit(Event::ToolUpdate { id: id.to_string(), state, output }).await;
        }
    }
}

/// What a tool call has to show, for a person.
pub(super) fn shown(content: &[ToolCallContent]) -> String {
    let part = |content: &ToolCallContent| match content {
        ToolCallContent::Content(block) => Some(text_of(&block.content)),
        ToolCallContent::Diff(diff) => {
            let marked = |mark, text: &str| -> String {
                text.lines().map(|line| format!("\n{mark}{line}")).collect()
            };
            let old = marked('-', diff.old_text.as_deref().unwrap_or_default());
            Some(format!("{}{old}{}", diff.path.display(), marked('+', &diff.new_text)))
        }
        _ => None,
    };
    Vec::from_iter(content.iter().filter_map(part)).join("\n")
}

/// What is not text is named, so that a reply does not lose it in silence.
fn text_of(block: &ContentBlock) -> String {
    match block {
        ContentBlock::Text(text) => text.text.clone(),
        ContentBlock::ResourceLink(link) => link.uri.clone(),
        ContentBlock::Image(_) => "[an image]".to_owned(),
        ContentBlock::Audio(_) => "[audio]".to_owned(),
        _ => "[an attachment]".to_owned(),
    }
}
