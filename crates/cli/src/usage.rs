//! Help, the version, and what is wrong with the arguments.

use std::env;
use std::io::Write;

use clap::builder::StyledStr;
use clap::error::{ContextKind, ContextValue};
use exeunt_client::{Error, ErrorReport};
use exeunt_detached::{escaped, ignore};

use crate::commands::task::hyphens;
use crate::out::{Out, note};
use crate::status::Status;

/// Prints what the parser has to say, in which none of the user's text can move the cursor.
pub(crate) fn refuse(mut refusal: clap::Error) -> Status {
    if !refusal.use_stderr() {
        ignore(refusal.print(), "a closed output is no error");
        return Status::DONE;
    }
    hyphens::correct_advice(&mut refusal);
    let arguments = Vec::from_iter(env::args_os().map(|it| it.to_string_lossy().into_owned()));
    let is_plain = |argument: &String| escaped(argument).to_string() == *argument;
    let message = if arguments.iter().all(is_plain) {
        ignore(refusal.print(), "a closed output is no error");
        refusal.render().to_string()
    } else {
        let message = render_escaped(&mut refusal);
        ignore(std::io::stderr().write_all(message.as_bytes()), "a closed output is no error");
        message
    };
    if arguments.iter().take_while(|argument| *argument != "--").any(|it| it == "--json") {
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
