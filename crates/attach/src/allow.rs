//! Patterns that allow a tool call without a question.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{ToolCall, ToolKind};

/// Separates the words of a command, so that a space inside a word is not taken for one between two.
const SEPARATOR: &str = "\0";

/// `kind:NAME`, or a glob over the words of one simple command.
///
/// In a glob, `*` is any text, even across words, and `?` is any one character. A command with a list,
/// a pipe, a substitution or a redirection matches no glob.
///
/// ```
/// use exeunt_attach::{Allow, ToolCall};
///
/// let allow: Allow = "git status*".parse()?;
/// let run = |command: &str| ToolCall::new("id", "title").command(command);
/// assert!(allow.matches(&run("git status --short")));
/// assert!(!allow.matches(&run("git status; rm -r .")));
/// # Ok::<_, exeunt_attach::InvalidAllow>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(with = "String"))]
#[serde(into = "String", try_from = "String")]
pub struct Allow {
    text: String,
    rule: Rule,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Rule {
    Kind(ToolKind),
    /// The words, joined by [`SEPARATOR`].
    Command(String),
}

/// A pattern that could never match.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidAllow {
    /// No kind has that name.
    #[error("the kinds are {}", ToolKind::ALL.map(ToolKind::name).join(", "))]
    Kind,
    /// It is not one simple command.
    #[error(
        "a pattern is `kind:NAME`, or the words of one simple command such as `git status*`, with \
         no list, pipe, substitution, redirection or open quote"
    )]
    Command,
}

impl Allow {
    /// Whether it allows that call.
    pub fn matches(&self, call: &ToolCall) -> bool {
        match &self.rule {
            Rule::Kind(kind) => call.kind == *kind,
            Rule::Command(glob) => {
                let words = call.command.as_deref().and_then(simple_command);
                words.is_some_and(|words| wildmatch::WildMatch::new(glob).matches(&words))
            }
        }
    }
}

/// The command's words, if all the usual shells run it as one program with exactly those arguments.
fn simple_command(command: &str) -> Option<String> {
    let command = command.trim_ascii();
    // Inside single quotes, fish reads `\'` as a quote where other shells end the string.
    if command.contains(SEPARATOR) || command.contains(r"\'") {
        return None;
    }
    let (mut quote, mut characters) = (None, command.chars());
    while let Some(character) = characters.next() {
        match (quote, character) {
            (Some(open), _) if character == open => quote = None,
            (Some('\''), _) => {}
            (_, '\\') if characters.next()? == '\n' => return None,
            (_, '$' | '`') => return None,
            (None, '\'' | '"') => quote = Some(character),
            (None, ';' | '&' | '|' | '<' | '>' | '(' | ')' | '#' | '\n' | '\r') => return None,
            _ => {}
        }
    }
    shlex::split(command).filter(|words| !words.is_empty()).map(|words| words.join(SEPARATOR))
}

impl FromStr for Allow {
    type Err = InvalidAllow;

    fn from_str(text: &str) -> Result<Self, InvalidAllow> {
        let rule = match text.strip_prefix("kind:") {
            Some(name) => Rule::Kind(ToolKind::named(name.trim()).ok_or(InvalidAllow::Kind)?),
            None => Rule::Command(simple_command(text).ok_or(InvalidAllow::Command)?),
        };
        Ok(Self { text: text.to_owned(), rule })
    }
}

exeunt_sys::string_conversions!(Allow);

impl fmt::Display for Allow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(pattern: &str, command: &str) -> bool {
        pattern.parse::<Allow>().unwrap().matches(&ToolCall::new("id", "title").command(command))
    }

    #[test]
    fn a_glob_matches_words_however_they_are_quoted_and_spaced() {
        for command in [
            "git status",
            "git  status --short\n",
            r#"git "status" 'a;b' "c|d" e\>f '$HOME' '`x`'"#,
            "git status HEAD@{1} *.rs",
        ] {
            assert!(allows("git status*", command), "{command}");
        }
        assert!(allows("git commit -m 'two words'", r#"git commit -m "two words""#));
        assert!(allows("cargo ?est * --quiet", "cargo test -p a --quiet"));
    }

    #[test]
    fn a_glob_matches_no_other_program_or_words() {
        for command in
            ["git push", "'git status'", "git 'status' x", "A=1 git status", "xgit status"]
        {
            assert!(!allows("git status", command), "{command}");
        }
        assert!(!"*".parse::<Allow>().unwrap().matches(&ToolCall::new("id", "git status")));
    }

    #[test]
    fn a_list_pipe_substitution_or_redirection_never_matches() {
        for rest in [
            "; rm x",
            " && rm x",
            " || rm x",
            " & rm x",
            "\nrm x",
            "\rrm x",
            " | sh",
            " $(rm x)",
            " `rm x`",
            r#" "$(rm x)""#,
            r#" "`rm x`""#,
            " $HOME",
            " ${x}",
            " <(rm x)",
            " >x",
            " 2>>x",
            " <x",
            " <<E",
            " (rm x)",
            " 'open",
            " \"open",
            " \\",
            " \\\nx",
            " #'\nrm x #'",
            r" 'a\'' ; rm x ; '\'",
            r#" "a\\"; rm x; echo "\""#,
            "\0x",
        ] {
            assert!(!allows("*", &format!("git status{rest}")), "{rest}");
        }
    }

    #[test]
    fn a_pattern_that_could_never_match_is_refused() {
        for pattern in ["", " ", "ls | wc", "ls > x", "Bash(ls:*)", "'open"] {
            assert_eq!(pattern.parse::<Allow>(), Err(InvalidAllow::Command), "{pattern}");
        }
        assert_eq!("kind:write".parse::<Allow>(), Err(InvalidAllow::Kind));
    }
}
