//! A tool call: what it does, who let it, and how it ended.

use exeunt_sys::digest::sha256_of_parts;
use serde::{Deserialize, Serialize};

/// The most characters of a command that a question's title holds. Its detail has all of a longer one.
const TITLE_CHARS: usize = 120;

/// What a tool call does, as far as its executor has been told.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ToolCall {
    /// The executor's name for this call.
    pub id: String,
    /// What it does, for a person.
    pub title: String,
    /// What sort of thing it does.
    pub kind: ToolKind,
    /// The shell command that it runs.
    pub command: Option<String>,
    /// Its other arguments, one `name: value` a line.
    pub input: Option<String>,
    /// The files that it reads or changes.
    pub files: Vec<String>,
    /// Its changes to those, as a unified diff.
    pub diff: Option<String>,
    /// Why the agent makes it, in the agent's words. Two calls that differ only in this are the same.
    pub reason: Option<String>,
}

impl ToolCall {
    /// A call of which only the title is known.
    pub fn new(id: impl Into<String>, title: impl Into<String>) -> Self {
        Self { id: id.into(), title: title.into(), ..Self::default() }
    }

    /// Makes it a call that runs that shell command.
    #[must_use]
    pub fn command(self, command: impl Into<String>) -> Self {
        Self { kind: ToolKind::Execute, command: Some(command.into()), ..self }
    }

    /// What it wants to do, as one sentence.
    pub(crate) fn sentence(&self) -> String {
        let verb = match self.kind {
            ToolKind::Read => "Read",
            ToolKind::Edit => "Edit",
            ToolKind::Delete => "Delete",
            _ => "",
        };
        match (&self.command, self.files.as_slice()) {
            (Some(command), _) if fits_a_title(command) => format!("Run `{command}`"),
            (Some(command), _) => {
                let first = command.lines().next().unwrap_or_default();
                format!("Run `{} …`", String::from_iter(first.chars().take(TITLE_CHARS)))
            }
            (None, [file]) if !verb.is_empty() => format!("{verb} {file}"),
            (None, files @ [_, _, ..]) if !verb.is_empty() => {
                format!("{verb} {} files", files.len())
            }
            (None, _) => self.title.clone(),
        }
    }

    /// All that a person needs to decide, and that [the sentence](Self::sentence) lacks.
    pub(crate) fn detail(&self) -> String {
        let command = self.command.clone().filter(|command| !fits_a_title(command));
        let is_named = self.command.is_some() || self.sentence().ends_with(&self.files.concat());
        let files = (self.diff.is_none() && !is_named).then(|| self.files.join("\n"));
        // An edit's input repeats its diff.
        let change = self.diff.clone().filter(|_| self.kind == ToolKind::Edit);
        let rest = match change {
            Some(diff) => [Some(diff), None],
            None => [self.input.clone(), self.diff.clone()],
        };
        let parts = [command, self.reason.clone(), files].into_iter().chain(rest).flatten();
        Vec::from_iter(parts.map(|part| part.trim_end().to_owned())).join("\n")
    }

    /// Equal for two calls that do the same.
    pub(crate) fn digest(&self) -> String {
        let Self { id: _, reason: _, title, kind, command, input, files, diff } = self;
        let title = command.as_ref().unwrap_or(title);
        let fields = serde_json::json!([title, command.is_some(), kind, input, files, diff]);
        sha256_of_parts(&[fields.to_string().as_bytes()])
    }

    /// The fields that have no bound of their own.
    pub(crate) fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        let Self { id, title, command, input, files, diff, reason, kind: _ } = self;
        let optional = [command, input, diff, reason].into_iter().flatten();
        [id, title].into_iter().chain(optional).chain(files)
    }
}

fn fits_a_title(command: &str) -> bool {
    !command.contains('\n') && command.chars().nth(TITLE_CHARS).is_none()
}

/// What sort of thing a tool call does. These are the kinds of the Agent Client Protocol.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ToolKind {
    /// It reads files or data.
    Read,
    /// It changes files.
    Edit,
    /// It removes files.
    Delete,
    /// It moves or renames files.
    Move,
    /// It searches.
    Search,
    /// It runs a command or code.
    Execute,
    /// It reasons or plans.
    Think,
    /// It gets data from elsewhere.
    Fetch,
    /// It changes the agent's mode.
    SwitchMode,
    /// Anything else.
    #[default]
    #[serde(other)]
    Other,
}

impl ToolKind {
    pub(crate) const ALL: [Self; 10] = {
        use ToolKind::*;
        [Read, Edit, Delete, Move, Search, Execute, Think, Fetch, SwitchMode, Other]
    };

    /// The name that it is stored under, such as `switch_mode`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Edit => "edit",
            Self::Delete => "delete",
            Self::Move => "move",
            Self::Search => "search",
            Self::Execute => "execute",
            Self::Think => "think",
            Self::Fetch => "fetch",
            Self::SwitchMode => "switch_mode",
            Self::Other => "other",
        }
    }

    /// The kind that has that [name](Self::name).
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }
}

/// How a tool call ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ToolOutcome {
    /// It succeeded.
    Completed,
    /// It ran, or tried to, and failed.
    Failed,
    /// It asked for permission, and did not get it.
    Denied,
    /// Its turn ended without reporting its result. It may have run.
    #[serde(other)]
    Unfinished,
}

/// Who decided whether a tool call may run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DecidedBy {
    /// The agent did not ask.
    Agent,
    /// The task's [`Approve`](crate::Approve) mode.
    ApproveMode,
    /// One of the task's [`Allow`](crate::Allow) patterns.
    AllowPattern,
    /// Somebody answered its question.
    User,
    /// Somebody allowed the same call earlier in the task, for always.
    EarlierAnswer,
    /// Its turn had been told to stop.
    Stop,
}
