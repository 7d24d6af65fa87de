//! A conversation as a person reads it, made from its journals and its committed turns.

use std::collections::HashMap;

use exeunt_attach::{
    ConversationId, DecidedBy, Decision, Event, State as TaskState, Step, StoppedBy, ToolCall,
    ToolOutcome, ToolState, Usage,
};
use exeunt_client::TurnReport;

use super::{Page, Task, Tone, markdown};
use crate::text::{checkbox, count, excerpt, headline};

/// How many lines are shown of what the user wrote, of what a tool put out, and of its diff.
const MESSAGE_LINES: usize = 12;
const TOOL_LINES: usize = 3;
const DIFF_LINES: usize = 12;

const RUNNING: char = '●';

#[derive(Default)]
pub(crate) struct Transcript {
    pub of: Option<ConversationId>,
    pub page: Page,
    /// The number of the last committed turn that is shown.
    pub turns: u32,
    /// What the turn that is not yet committed has used.
    pub usage: Usage,
    /// Whether replies are Markdown, as an agent's are.
    pub is_markdown: bool,
    /// The first line and the text of the reply that is coming. It is rendered once it pauses.
    unrendered: Option<(usize, String)>,
    has_reply: bool,
    /// The kind of text that the last line is in the middle of.
    streaming: Option<Tone>,
    /// The line of each of this turn's tool calls that may still change.
    tools: HashMap<String, usize>,
    /// The plan as it was last shown.
    plan: Vec<Step>,
}

impl Transcript {
    pub(crate) fn new(of: ConversationId) -> Self {
        Self { of: Some(of), ..Self::default() }
    }

    /// The turn that this event ends, if its reply was never streamed and so must be looked up.
    pub(crate) fn lacks_reply(&self, event: &Event) -> Option<u32> {
        match event {
            Event::TurnEnded { turn, .. } if !self.has_reply => Some(*turn),
            _ => None,
        }
    }

    pub(crate) fn apply(&mut self, event: Event) {
        match event {
            Event::TurnStarted { text, attempt: 1, .. } => self.begin_turn(&text),
            Event::TurnStarted { text, .. } => {
                self.note('↻', Tone::Doubt, "that turn was not committed, and is taken up again");
                self.begin_turn(&text);
            }
            Event::Text { text } => {
                self.has_reply = true;
                self.stream(Tone::Plain, &text);
            }
            Event::Thought { text } => self.stream(Tone::Quiet, &text),
            Event::ToolCall { id, title } => {
                let line = self.note(RUNNING, Tone::Busy, headline(&title));
                self.usage.tool_calls += 1;
                self.tools.insert(id, line);
            }
            Event::ToolUpdate { id, state, output } => self.update_tool(&id, state, &output),
            Event::ToolDetails(call) => self.retitle(&call, ""),
            Event::ToolEnded { call, outcome, decided_by } => {
                self.end_tool(&call, outcome, decided_by)
            }
            Event::Plan { steps } => self.update_plan(steps),
            Event::Retrying(retry) => {
                let words = format!("waiting to retry: {}", headline(&retry.cause));
                self.note('↻', Tone::Doubt, &words);
            }
            Event::Usage(usage) => self.usage = usage,
            Event::Asked { title, .. } => {
                self.note('◆', Tone::Quiet, &format!("asked: {}", headline(&title)));
            }
            Event::Answered { decision, .. } => {
                self.usage.denials += u64::from(decision == Decision::Deny);
                let words = if decision == Decision::Allow { "allowed" } else { "denied" };
                self.note(' ', Tone::Quiet, words);
            }
            Event::Notice { text } => drop(self.note('!', Tone::Doubt, &text)),
            Event::TurnEnded { turn, stopped_by, .. } => self.end_turn(turn, stopped_by),
            Event::JournalFull => {
                let words = "the journal is full; replies follow when the task ends";
                self.note('…', Tone::Doubt, words);
            }
            _ => {}
        }
    }

    /// Shows a turn whose events are not to be had.
    pub(crate) fn recall(&mut self, turn: &TurnReport) {
        self.begin_turn(&turn.input);
        self.stream(Tone::Plain, &turn.result);
        self.usage = turn.usage;
        self.end_turn(turn.turn, turn.stopped_by);
    }

    pub(crate) fn conclude(&mut self, task: &Task) {
        self.forget_turn();
        match (task.state, &task.error) {
            (_, Some(error)) => self.note('✗', Tone::Bad, error),
            (TaskState::Cancelled, None) => self.note('■', Tone::Quiet, "cancelled"),
            (_, None) if task.forked_from.is_some() => self.note('└', Tone::Quiet, "forked here"),
            (_, None) => return,
        };
    }

    pub(crate) fn note(&mut self, mark: char, tone: Tone, text: &str) -> usize {
        self.end_stream();
        self.page.push(mark, tone, text)
    }

    fn begin_turn(&mut self, message: &str) {
        self.forget_turn();
        self.page.space();
        if !message.is_empty() {
            self.page.push('›', Tone::Strong, &excerpt(message, MESSAGE_LINES));
        }
    }

    fn end_turn(&mut self, number: u32, stopped_by: Option<StoppedBy>) {
        let bound = stopped_by.map(|bound| match bound {
            StoppedBy::Interrupt => "interrupted".to_owned(),
            StoppedBy::Denial => "ended by a denial".to_owned(),
            bound => format!("stopped by its {}", bound.name().replace('_', " ")),
        });
        let facts = [format!("turn {number}")].into_iter().chain(usage_in_words(self.usage));
        self.note(' ', Tone::Quiet, &Vec::from_iter(facts.chain(bound)).join(" · "));
        self.turns = self.turns.max(number);
        self.forget_turn();
    }

    /// A call whose end was never told is not left looking as if it ran.
    fn forget_turn(&mut self) {
        self.end_stream();
        for (_, number) in self.tools.drain() {
            if let Some(line) = self.page.line_mut(number).filter(|line| line.mark == RUNNING) {
                (line.mark, line.tone) = ('○', Tone::Quiet);
            }
        }
        (self.usage, self.has_reply) = (Usage::default(), false);
    }

    fn update_tool(&mut self, id: &str, state: ToolState, output: &str) {
        let look = match state {
            ToolState::Running => return,
            ToolState::Completed => ('✓', Tone::Good),
            ToolState::Failed => ('✗', Tone::Bad),
        };
        self.mark_tool(id, look);
        if !output.trim().is_empty() {
            self.note(' ', Tone::Quiet, &excerpt(output, TOOL_LINES));
        }
    }

    fn end_tool(&mut self, call: &ToolCall, outcome: ToolOutcome, decided_by: DecidedBy) {
        let (look, verb) = match outcome {
            ToolOutcome::Completed => (('✓', Tone::Good), "allowed"),
            ToolOutcome::Failed => (('✗', Tone::Bad), "allowed"),
            ToolOutcome::Denied => (('✗', Tone::Bad), "denied"),
            _ => (('○', Tone::Quiet), "allowed"),
        };
        let by = match decided_by {
            DecidedBy::ApproveMode => Some("--approve"),
            DecidedBy::AllowPattern => Some("--allow"),
            DecidedBy::User => Some("an answer"),
            DecidedBy::EarlierAnswer => Some("an earlier answer"),
            _ => None,
        };
        self.mark_tool(&call.id, look);
        self.retitle(call, &by.map(|by| format!(" · {verb} by {by}")).unwrap_or_default());
        self.tools.remove(&call.id);
        if let (Some(diff), ToolOutcome::Completed) = (&call.diff, outcome) {
            self.end_stream();
            self.page.push_diff(Tone::Quiet, &excerpt(diff, DIFF_LINES));
        }
    }

    fn mark_tool(&mut self, id: &str, look: (char, Tone)) {
        if let Some(line) = self.tools.get(id).and_then(|&number| self.page.line_mut(number)) {
            (line.mark, line.tone) = look;
        }
    }

    /// Some agents name a call's command only after it has begun.
    fn retitle(&mut self, call: &ToolCall, remark: &str) {
        let title = headline(call.command.as_ref().unwrap_or(&call.title));
        if let Some(&number) = self.tools.get(&call.id) {
            self.page.rewrite(number, &format!("{title}{remark}"));
        }
    }

    /// An agent sends its whole plan for each change, so only the steps that differ are shown.
    fn update_plan(&mut self, steps: Vec<Step>) {
        let earlier = std::mem::take(&mut self.plan);
        for step in steps.iter().filter(|step| !earlier.contains(step)) {
            let line = format!("{} {}", checkbox(step.state), headline(&step.text));
            self.note(' ', Tone::Quiet, &line);
        }
        self.plan = steps;
    }

    fn stream(&mut self, tone: Tone, text: &str) {
        if self.streaming == Some(tone) {
            self.page.append(text);
            self.unrendered.iter_mut().for_each(|(_, reply)| reply.push_str(text));
        } else if !text.is_empty() {
            let line = self.note(' ', tone, text.trim_start_matches('\n'));
            self.unrendered =
                (self.is_markdown && tone == Tone::Plain).then(|| (line, text.to_owned()));
            self.streaming = Some(tone);
        }
    }

    fn end_stream(&mut self) {
        if let Some((_, reply)) =
            self.unrendered.take().filter(|(line, _)| self.page.truncate(*line))
        {
            markdown::render(&mut self.page, &reply);
        }
        if self.streaming.take().is_some() {
            self.page.trim_end();
        }
    }
}

pub(crate) fn usage_in_words(usage: Usage) -> impl Iterator<Item = String> {
    let used =
        [(usage.tokens, "token"), (usage.tool_calls, "tool call"), (usage.denials, "denial")];
    let used = used.into_iter().filter(|&(number, _)| number > 0);
    used.map(|(number, noun)| count(number, noun)).chain(usage.cost.map(|cost| cost.to_string()))
}
