//! Help, the version, and what is wrong with the arguments.

use std::env;
use std::io::Write;

use clap::builder::StyledStr;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use exeunt_client::{Error, ErrorReport};
use exeunt_detached::{escaped, ignore};

use crate::out::{Out, note};
use crate::status::Status;

/// Prints what the parser has to say, in which none of the user's text can move the cursor.
pub(crate) fn refuse(mut refusal: clap::Error) -> Status {
    if !refusal.use_stderr() {
        ignore(refusal.print(), "a closed output is no error");
        return Status::DONE;
    }
    correct_advice(&mut refusal);
    suggest_our_verb(&mut refusal);
    let is_plain = |argument: &str| escaped(argument).to_string() == argument;
    let message = if env::args_os().all(|it| is_plain(&it.to_string_lossy())) {
        ignore(refusal.print(), "a closed output is no error");
        refusal.render().to_string()
    } else {
        let message = render_escaped(&mut refusal);
        ignore(std::io::stderr().write_all(message.as_bytes()), "a closed output is no error");
        message
    };
    if own_arguments().any(|it| it == "--json") {
        let cause = message.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        Out::new(true).json(&ErrorReport { error: &Error::usage(cause) }).unwrap_or_else(note);
    }
    Status::USAGE
}

/// The message without colours, since those cannot be told from the user's own sequences.
fn render_escaped(refusal: &mut clap::Error) -> String {
    let escape = |text: &str| escaped(text).to_string();
    let escape_tip = |tip: &StyledStr| StyledStr::from(escape(&tip.to_string()));
    let quoted: Vec<(ContextKind, ContextValue)> = refusal
        .context()
        .filter_map(|(kind, value)| match value {
            ContextValue::String(text) => Some((kind, ContextValue::String(escape(text)))),
            ContextValue::StyledStrs(tips) => {
                Some((kind, ContextValue::StyledStrs(tips.iter().map(escape_tip).collect())))
            }
            _ => None,
        })
        .collect();
    for (kind, value) in quoted {
        refusal.insert(kind, value);
    }
    // A value's own parser may quote it too.
    refusal.render().to_string().split_terminator('\n').map(|line| escape(line) + "\n").collect()
}

/// The arguments up to `--`.
fn own_arguments() -> impl Iterator<Item = String> {
    env::args_os().map(|it| it.to_string_lossy().into_owned()).take_while(|it| it != "--")
}

/// Whether an argument begins with a hyphen and cannot be an option, whose name has no white space.
///
/// Only then may a prompt or a message begin with one, as a list does. Otherwise a mistyped option
/// would be sent to the agent.
pub(crate) fn has_text_with_hyphen() -> bool {
    let has_space = |name: &str| name.contains(char::is_whitespace);
    own_arguments().any(|it| it.starts_with('-') && it.split('=').next().is_some_and(has_space))
}

/// Names our verb for one that other tools have.
fn suggest_our_verb(refusal: &mut clap::Error) {
    let Some(ContextValue::String(given)) = refusal.get(ContextKind::InvalidSubcommand) else {
        return;
    };
    let first = own_arguments().skip(1).find(|it| !it.starts_with('-')).unwrap_or_default();
    let ours: &[&str] = match (first.as_str(), given.as_str()) {
        ("list", _) => &["ps", "ls"],
        ("kill", _) => &["stop", "signal"],
        (_, "list") => &["ls"],
        ("task", "kill" | "stop") => &["cancel"],
        _ => return,
    };
    let ours = ours.iter().map(ToString::to_string).collect();
    refusal.insert(ContextKind::SuggestedSubcommand, ContextValue::Strings(ours));
}

/// The parser advises `--` for a prompt that looks like an option, but what follows that is CMD.
fn correct_advice(refusal: &mut clap::Error) {
    let mut verbs = own_arguments().skip(1).filter(|it| !it.starts_with('-'));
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
