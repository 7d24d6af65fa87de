//! Prompts and messages that begin with a hyphen, as a list does.

use std::env;

use clap::builder::StyledStr;
use clap::error::{ContextKind, ContextValue, ErrorKind};

fn arguments() -> impl Iterator<Item = String> {
    env::args_os().map(|it| it.to_string_lossy().into_owned()).take_while(|it| it != "--")
}

/// Whether an argument begins with a hyphen and cannot be an option, whose name has no white space.
///
/// Only then may a text begin with one. Otherwise a mistyped option would be sent to the agent.
pub(super) fn has_text_with_hyphen() -> bool {
    let has_space = |name: &str| name.contains(char::is_whitespace);
    arguments().any(|it| it.starts_with('-') && it.split('=').next().is_some_and(has_space))
}

/// The parser advises `--` for a prompt that looks like an option, but what follows that is CMD.
pub(crate) fn correct_advice(refusal: &mut clap::Error) {
    let mut verbs = arguments().skip(1).filter(|it| !it.starts_with('-'));
    let takes_prompt = verbs.next().is_some_and(|verb| verb == "task")
        && verbs.next().is_some_and(|verb| verb == "spawn" || verb == "run");
    if takes_prompt
        && refusal.kind() == ErrorKind::UnknownArgument
        && refusal.get(ContextKind::Suggested).is_some()
    {
        let tip = StyledStr::from("if that is the prompt, give - in its place and pipe it in");
        refusal.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip]));
    }
}
