//! One tool call, put together from the updates that describe it.

use std::time::{Duration, Instant};

use agent_client_protocol_schema::v1::{
    Diff, ToolCallContent, ToolCallUpdate, ToolCallUpdateFields,
};
use exeunt_attach::{DecidedBy, Decision, ToolCall, ToolKind};
use serde_json::{Value, json};
use similar::DiffableStr;
use similar::algorithms::{Capture, Compact, Replace, myers};
use similar::udiff::UnifiedHunkHeader;

use super::reply::text_of;

/// After this long, a diff is made correct but not minimal.
const DIFF_TIMEOUT: Duration = Duration::from_millis(200);
/// How many unchanged lines a diff shows around each change.
const CONTEXT_LINES: usize = 3;

/// Arguments of a shell call that only say why it is made.
const REASONS: [&str; 2] = ["description", "justification"];

#[derive(Debug)]
pub(super) struct Call {
    pub known: ToolCall,
    /// The answer that it got, if it asked.
    pub decision: Option<(Decision, DecidedBy)>,
    input: Option<Value>,
    /// The text that it showed before it ran.
    shown: String,
}

impl Call {
    pub(super) fn new(id: &str) -> Self {
        Self { known: ToolCall::new(id, id), decision: None, input: None, shown: String::new() }
    }

    pub(super) fn is_denied(&self) -> bool {
        matches!(self.decision, Some((Decision::Deny, _)))
    }

    /// Whether the agent has said that it has an input, and not yet what that is.
    pub(super) fn awaits_input(&self) -> bool {
        self.input == Some(json!({})) && self.known.diff.is_none()
    }

    /// `has_run` says that the content is the call's output, and no longer a preview.
    pub(super) fn update(
        &mut self,
        fields: &ToolCallUpdateFields,
        has_run: bool,
        title_is_command: bool,
    ) {
        let call = &mut self.known;
        if let Some(title) = fields.title.as_ref().filter(|title| !title.is_empty()) {
            call.title.clone_from(title);
        }
        if let Some(kind) = fields.kind {
            call.kind = json!(kind).as_str().and_then(ToolKind::named).unwrap_or_default();
        }
        match (&mut self.input, &fields.raw_input) {
            // A request for permission may repeat only some of the arguments.
            (Some(Value::Object(known)), Some(Value::Object(more))) => known.extend(more.clone()),
            (known, Some(input)) => *known = Some(input.clone()),
            (_, None) => {}
        }
        let content = fields.content.as_deref().unwrap_or_default();
        let diffs = Vec::from_iter(content.iter().filter_map(|it| match it {
            ToolCallContent::Diff(diff) => Some(diff),
            _ => None,
        }));
        if !diffs.is_empty() {
            call.diff = Some(diffs.iter().map(|diff| unified(diff)).collect());
        }
        let located = fields.locations.iter().flatten().map(|location| &location.path);
        call.files.extend(
            located.chain(diffs.iter().map(|it| &it.path)).map(|it| it.display().to_string()),
        );
        call.files.sort();
        call.files.dedup();
        if !has_run && self.decision.is_none() && !content.is_empty() {
            self.shown = text(content);
        }
        self.describe_input(title_is_command);
    }

    fn describe_input(&mut self, title_is_command: bool) {
        let call = &mut self.known;
        let is_shell = call.kind == ToolKind::Execute;
        let mut input = self.input.clone().unwrap_or_default();
        call.command = match &input["command"] {
            _ if !is_shell => None,
            Value::Null if title_is_command && input.is_null() => Some(call.title.clone()),
            command => shell_command(command),
        };
        let shown = Some(self.shown.clone()).filter(|shown| !shown.is_empty());
        call.reason = None;
        if let (Some(_), Some(arguments)) = (&call.command, input.as_object_mut()) {
            arguments.shift_remove("command");
            let reasons = REASONS.map(|name| arguments.shift_remove(name));
            call.reason = reasons.into_iter().flatten().next().as_ref().map(plain);
        }
        call.input = match &input {
            Value::Null => shown,
            Value::Object(arguments) if arguments.is_empty() => {
                shown.filter(|_| call.command.is_none())
            }
            Value::Object(arguments) => {
                let lines =
                    arguments.iter().map(|(name, value)| format!("{name}: {}", plain(value)));
                Some(Vec::from_iter(lines).join("\n"))
            }
            other => Some(plain(other)),
        };
    }
}

/// A command is a line for a shell, or a list of words that may hand such a line to one.
fn shell_command(command: &Value) -> Option<String> {
    let Value::Array(words) = command else { return command.as_str().map(str::to_owned) };
    let words: Vec<&str> = words.iter().map(Value::as_str).collect::<Option<_>>()?;
    let is_shell = |program: &str| {
        let name = program.strip_prefix("/usr/bin/").or(program.strip_prefix("/bin/"));
        matches!(name.unwrap_or(program), "sh" | "bash" | "zsh")
    };
    match words[..] {
        [program, "-c" | "-lc", line] if is_shell(program) => Some(line.to_owned()),
        _ => shlex::try_join(words).ok(),
    }
}

/// A value for a person. Lines after the first are indented, so that none passes for another argument.
fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.trim_end_matches('\n').replace('\n', "\n  "),
        other => other.to_string(),
    }
}

/// This calls one algorithm directly. `similar::TextDiff` would compile all of them, several times.
fn unified(diff: &Diff) -> String {
    let old = diff.old_text.as_deref().unwrap_or_default().tokenize_lines();
    let (new, deadline) = (diff.new_text.tokenize_lines(), Some(Instant::now() + DIFF_TIMEOUT));
    let mut edits = Compact::new(Replace::new(Capture::new()), &old, &new);
    let Ok(()) = myers::diff_deadline(&mut edits, &old, 0..old.len(), &new, 0..new.len(), deadline);

    let mut text = String::new();
    for hunk in edits.into_inner().into_inner().into_grouped_ops(CONTEXT_LINES) {
        text += &format!("{}\n", UnifiedHunkHeader::new(&hunk));
        for change in hunk.iter().flat_map(|edit| edit.iter_changes(&old, &new)) {
            let end = if change.value().ends_with_newline() { "" } else { "\n" };
            text += &format!("{}{}{end}", change.tag(), change.value());
        }
    }
    if text.is_empty() { text } else { format!("--- {0}\n+++ {0}\n{text}", diff.path.display()) }
}

/// What the call has put out, from whichever field the agent uses for that.
pub(super) fn output(update: &ToolCallUpdate) -> Option<String> {
    let content = update.fields.content.as_deref().map(text).filter(|text| !text.is_empty());
    let terminal = update.meta.as_ref().and_then(|meta| meta.get("terminal_output_delta"));
    let raw = terminal.map(|delta| &delta["data"]).or(update.fields.raw_output.as_ref());
    content.or_else(|| Some(raw?.as_str()?.to_owned()))
}

/// The text among a call's content.
fn text(content: &[ToolCallContent]) -> String {
    let texts = content.iter().filter_map(|content| match content {
        ToolCallContent::Content(block) => Some(text_of(&block.content)),
        _ => None,
    });
    Vec::from_iter(texts).join("\n")
}
