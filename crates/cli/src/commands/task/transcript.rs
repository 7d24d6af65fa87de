//! A journal as a person reads it, in which nobody's text can move the cursor.

use std::collections::HashMap;
use std::io::{self, Write};
use std::mem;
use std::sync::Arc;

use anstyle::{AnsiColor, Style};
use exeunt_client::TaskWait;
use exeunt_client::attach::{Decision, Entry, Event, ToolState};
use exeunt_detached::{escaped, ignore};
use parking_lot::Mutex;

use super::words;
use crate::words::brief;

const ASIDE: Style = Style::new().dimmed();
const PROMPT: Style = Style::new().bold();

/// The text with its lines and tabs, and every other control made visible.
pub(crate) fn printable(text: &str) -> String {
    let piece = |piece: &str| match piece.strip_suffix(['\n', '\t']) {
        Some(start) => {
            format!("{}{}", escaped(start.trim_end_matches('\r')), &piece[start.len()..])
        }
        None => escaped(piece).to_string(),
    };
    text.split_inclusive(['\n', '\t']).map(piece).collect()
}

#[derive(Debug, Default)]
pub(super) struct Transcript {
    json: bool,
    /// The style of the text that has left its line unfinished.
    open_line: Option<Style>,
    /// The last thing told was a line of our own, which is break enough before more text.
    is_after_line: bool,
    /// The titles of this turn's unfinished tool calls.
    tools: HashMap<String, String>,
    /// The last turn that was told to its end.
    ended_turn: Option<u32>,
}

impl Transcript {
    pub(super) fn new(json: bool) -> Self {
        Self { json, ..Self::default() }
    }

    /// What to print for the entry, with colours.
    pub(super) fn tell(&mut self, entry: &Entry) -> String {
        if self.json {
            return format!("{}\n", entry.json());
        }
        let (style, line) = match &entry.event {
            Event::Text { text } => return self.stream(Style::new(), &printable(text)),
            Event::Thought { text } => return self.stream(ASIDE.italic(), &printable(text)),
            Event::TurnStarted { text, attempt, .. } => {
                self.tools.clear();
                let again = if *attempt > 1 { " (resumed)" } else { "" };
                if text.is_empty() && again.is_empty() {
                    return String::new();
                }
                (Style::new().bold(), format!("> {}{again}", brief(text)))
            }
            Event::TurnEnded { turn, stopped_by, .. } => {
                self.ended_turn = Some(*turn);
                let Some(by) = stopped_by else { return self.end_line().to_owned() };
                (ASIDE, format!("[ended by {}]", words::bound(*by)))
            }
            Event::ToolCall { id, title } => {
                self.tools.insert(id.clone(), title.clone());
                (ASIDE, format!("[tool] {title}"))
            }
            Event::ToolDetails(call) => {
                match self.tools.insert(call.id.clone(), call.title.clone()) {
                    Some(title) if title == call.title => return String::new(),
                    // With no other call running, this plainly goes on from the line above.
                    Some(_) if self.tools.len() == 1 => (ASIDE, format!("       {}", call.title)),
                    _ => (ASIDE, format!("[tool] {}", call.title)),
                }
            }
            Event::ToolEnded { call, .. } => {
                self.tools.remove(&call.id);
                return String::new();
            }
            Event::Plan { steps } => {
                let steps = steps.iter().map(|step| format!("{}\n", escaped(&words::step(step))));
                return format!("{}{ASIDE}{}{ASIDE:#}", self.end_line(), String::from_iter(steps));
            }
            Event::Retrying(retry) => {
                let delay = retry.until.duration_since(entry.at).unwrap_or_default();
                let line =
                    format!("[trying again in {:.0} s: {}]", delay.as_secs_f32(), retry.cause);
                (AnsiColor::Yellow.on_default(), line)
            }
            Event::ToolUpdate { id, state: ToolState::Failed, output } => {
                let title = self.tools.remove(id).unwrap_or_else(|| id.clone());
                let failed = format!("[failed] {title} {}", brief(output));
                (AnsiColor::Red.on_default(), failed.trim_end().to_owned())
            }
            Event::Asked { title, .. } => {
                (AnsiColor::Yellow.on_default(), format!("[asks] {title}"))
            }
            Event::Answered { decision: Decision::Allow, .. } => (ASIDE, "[allowed]".to_owned()),
            Event::Answered { decision: Decision::Deny, .. } => (ASIDE, "[denied]".to_owned()),
            Event::Notice { text } if entry.event.is_warning() => {
                (AnsiColor::Yellow.on_default(), format!("[{text}]"))
            }
            Event::Notice { text } => (ASIDE, format!("[{text}]")),
            Event::JournalFull => (ASIDE, "[the journal is full, and ends here]".to_owned()),
            _ => return String::new(),
        };
        self.is_after_line = true;
        format!("{}{style}{}{style:#}\n", self.end_line(), escaped(&line))
    }

    pub(super) fn end_line(&mut self) -> &'static str {
        if self.open_line.take().is_some() { "\n" } else { "" }
    }

    fn stream(&mut self, style: Style, text: &str) -> String {
        let text = if self.is_after_line { text.trim_start_matches('\n') } else { text };
        if text.is_empty() {
            return String::new();
        }
        self.is_after_line = false;
        let before = mem::replace(&mut self.open_line, (!text.ends_with('\n')).then_some(style));
        let gap = if before.is_some_and(|before| before != style) { "\n" } else { "" };
        format!("{gap}{style}{text}{style:#}")
    }
}

/// The transcript on stderr of a task that we wait for. Clones share it.
#[derive(Debug, Clone)]
pub(super) struct Live(Arc<Mutex<Transcript>>);

impl Live {
    pub(super) fn new(json: bool) -> Self {
        Self(Arc::new(Mutex::new(Transcript::new(json))))
    }

    /// Has `wait` show its warnings, and its turns too if `turns` is set.
    pub(super) fn showing(&self, wait: TaskWait, turns: bool) -> TaskWait {
        let live = self.clone();
        let show = move |entry: &Entry| {
            if !turns && !entry.event.is_warning() {
                return Ok(());
            }
            // The lock is not held for a write, which may block for as long as its reader likes.
            let told = live.0.lock().tell(entry);
            to_stderr(&told)
        };
        TaskWait { show: Some(Arc::new(show)), ..wait }
    }

    /// Adds text that is already [printable].
    pub(super) fn write(&self, text: &str) -> io::Result<()> {
        let told = self.0.lock().stream(Style::new(), text);
        to_stderr(&told)
    }

    pub(super) fn end_line(&self) {
        let told = self.0.lock().end_line();
        ignore(to_stderr(told), "there is nowhere else to say it");
    }

    /// Leaves the line open for the user's answer.
    pub(super) fn prompt(&self, text: &str) -> io::Result<()> {
        let told = self.0.lock().stream(PROMPT, text);
        to_stderr(&told)
    }

    /// Ends the line of a prompt with those words, unless something has been shown since.
    pub(super) fn close_prompt(&self, words: &str) {
        if self.0.lock().open_line.take_if(|style| *style == PROMPT).is_some() {
            ignore(to_stderr(&format!("{words}\n")), "there is nowhere else to say it");
        }
    }

    /// The user's Enter has been echoed.
    pub(super) fn line_was_ended(&self) {
        self.0.lock().end_line();
    }

    pub(super) fn ended_turn(&self) -> Option<u32> {
        self.0.lock().ended_turn
    }
}

fn to_stderr(text: &str) -> io::Result<()> {
    if text.is_empty() { Ok(()) } else { anstream::stderr().write_all(text.as_bytes()) }
}
