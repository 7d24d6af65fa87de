//! Rules that infer a program's status from its terminal.

use exeunt_screen::{ProgramStatus, State};
use regex_lite::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use crate::HostError;

/// The most bytes in a pattern or a message.
const MAX_LEN: usize = 1024;
/// The most bytes that a compiled pattern may take. The time of a search grows with this.
const MAX_COMPILED: usize = 64 << 10;
/// Only this many bytes at the end of a screen's text are searched.
const MAX_SEARCHED: usize = 32 << 10;

/// Gives a worker a status while each of its patterns matches.
///
/// Patterns are in the syntax of the `regex-lite` crate, and `^` and `$` match at each line. The
/// tables of the full `regex` crate would cost memory in every keeper, with rules or without.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct StatusRule {
    /// The state that a match means.
    pub state: State,
    /// A pattern that the window's title must match.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// A pattern that the screen's text must match.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub screen: Option<String>,
    /// Limits `screen` to this many lines, counted up from the last that has text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_lines: Option<usize>,
    /// A pattern that the text from the start of the cursor's line to the end of the screen must match.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from_cursor: Option<String>,
    /// The status's message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

impl StatusRule {
    /// The most rules for one worker.
    pub const MAX: usize = 32;

    /// The worker is in that state while its title matches.
    pub fn title(state: State, pattern: impl Into<String>) -> Self {
        Self { title: Some(pattern.into()), ..Self::new(state) }
    }

    /// The worker is in that state while its screen matches.
    pub fn screen(state: State, pattern: impl Into<String>) -> Self {
        Self { screen: Some(pattern.into()), ..Self::new(state) }
    }

    fn new(state: State) -> Self {
        let (title, screen, last_lines, from_cursor, message) = Default::default();
        Self { state, title, screen, last_lines, from_cursor, message }
    }

    /// Says what is wrong with it, if a start would refuse it.
    pub fn check(&self) -> Result<(), HostError> {
        Compiled::new(self).map(drop)
    }
}

/// What rules are matched against.
#[derive(Debug)]
pub struct ScreenText {
    /// The window's title.
    pub title: String,
    /// The screen, with wrapped rows joined.
    pub text: String,
    /// The line of that text which holds the cursor.
    pub cursor_line: usize,
    /// The program is in the middle of a synchronized update.
    pub is_drawing: bool,
}

/// Rules that are ready to be matched. The first that matches decides.
#[derive(Debug)]
pub struct Rules(Vec<Compiled>);

#[derive(Debug)]
struct Compiled {
    status: ProgramStatus,
    title: Option<Regex>,
    screen: Option<Regex>,
    last_lines: Option<usize>,
    from_cursor: Option<Regex>,
}

impl Rules {
    /// `None` if there are no rules.
    pub fn compile(rules: &[StatusRule]) -> Result<Option<Self>, HostError> {
        if rules.len() > StatusRule::MAX {
            let limit = format!("a worker has at most {} status rules", StatusRule::MAX);
            return Err(HostError::OverLimit(limit));
        }
        let compiled: Vec<_> = rules.iter().map(Compiled::new).collect::<Result<_, _>>()?;
        Ok((!compiled.is_empty()).then_some(Self(compiled)))
    }

    /// Whether any rule gives that state.
    pub fn can_infer(&self, state: State) -> bool {
        self.0.iter().any(|rule| rule.status.state == state)
    }

    /// The status of the first rule that matches.
    pub fn infer(&self, frame: &ScreenText) -> Option<&ProgramStatus> {
        self.0.iter().find(|rule| rule.matches(frame)).map(|rule| &rule.status)
    }
}

impl Compiled {
    fn new(rule: &StatusRule) -> Result<Self, HostError> {
        let fault = match rule {
            StatusRule { state: State::Clear, .. } => Some("cannot have the state `clear`"),
            StatusRule { title: None, screen: None, from_cursor: None, .. } => {
                Some("needs `title`, `screen` or `from_cursor`")
            }
            StatusRule { screen: None, last_lines: Some(_), .. } => {
                Some("with `last_lines` needs a `screen`")
            }
            StatusRule { last_lines: Some(0), .. } => Some("cannot have `last_lines = 0`"),
            _ => None,
        };
        if let Some(fault) = fault {
            return Err(HostError::Invalid(format!("a status rule {fault}")));
        }
        let mut texts =
            [&rule.title, &rule.screen, &rule.from_cursor, &rule.message].into_iter().flatten();
        if texts.any(|text| text.len() > MAX_LEN) {
            let limit = format!("a status rule's pattern or message has at most {MAX_LEN} bytes");
            return Err(HostError::OverLimit(limit));
        }
        let mut status = ProgramStatus::from(rule.state);
        (status.message, status.inferred) = (rule.message.clone(), true);
        Ok(Self {
            status,
            title: rule.title.as_deref().map(regex).transpose()?,
            screen: rule.screen.as_deref().map(regex).transpose()?,
            last_lines: rule.last_lines,
            from_cursor: rule.from_cursor.as_deref().map(regex).transpose()?,
        })
    }

    fn matches(&self, frame: &ScreenText) -> bool {
        // The text has the blanks before the cursor, though that may be parked on an empty row.
        let used = frame.text.trim_end_matches([' ', '\n']).len();
        let text =
            &frame.text[..frame.text[used..].find('\n').map_or(frame.text.len(), |end| used + end)];
        let last_lines = || {
            let above = self.last_lines.and_then(|count| text.rmatch_indices('\n').nth(count - 1));
            above.map_or(text, |(newline, _)| &text[newline + 1..])
        };
        let from_cursor = || text.splitn(frame.cursor_line + 1, '\n').nth(frame.cursor_line);
        self.title.as_ref().is_none_or(|it| search(it, &frame.title))
            && self.from_cursor.as_ref().is_none_or(|it| search(it, from_cursor().unwrap_or("")))
            && self.screen.as_ref().is_none_or(|it| search(it, last_lines()))
    }
}

fn search(pattern: &Regex, text: &str) -> bool {
    pattern.is_match_at(text, text.ceil_char_boundary(text.len().saturating_sub(MAX_SEARCHED)))
}

fn regex(pattern: &str) -> Result<Regex, HostError> {
    let bad = |why: &str| HostError::Invalid(format!("bad pattern {pattern:?}: {why}"));
    // It would always match, and is most often a shell variable that was not set.
    if pattern.is_empty() {
        return Err(bad("it is empty"));
    }
    let built = RegexBuilder::new(pattern).multi_line(true).size_limit(MAX_COMPILED).build();
    built.map_err(|error| bad(&error.to_string()))
}
