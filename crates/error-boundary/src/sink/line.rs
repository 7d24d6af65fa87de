//! How an event reads in the file and on stderr.

use std::error::Error;
use std::time::{SystemTime, UNIX_EPOCH};
use std::{fmt, process};

use tracing::field::{Field, Visit};
use tracing::{Event, Level};

use crate::describe;
use crate::text::append;

/// The most bytes for an event's message, and for all its other fields. With the heading and the
/// placeholders, a line stays under 8 KiB.
const MESSAGE_BYTES: usize = 5 * 1024;
const FIELDS_BYTES: usize = 2 * 1024;
const HEADING_BYTES: usize = 256;

/// The message of `event`, then its other fields as `name=value`, all escaped.
pub(super) fn body(event: &Event<'_>) -> String {
    let mut parts = Parts::default();
    event.record(&mut parts);
    parts.message + &parts.fields
}

pub(super) fn for_file(now: SystemTime, level: Level, target: &str, body: &str) -> String {
    // humantime panics on a time before 1970.
    let time = humantime::format_rfc3339_millis(now.max(UNIX_EPOCH));
    headed(format_args!("{time} {level:>5} {} {target}", process::id()), body)
}

pub(super) fn for_stderr(name: &str, level: Level, body: &str) -> String {
    let severity = if level == Level::ERROR { "error" } else { "warning" };
    headed(format_args!("{name}: {severity}"), body)
}

fn headed(heading: fmt::Arguments<'_>, body: &str) -> String {
    let mut line = String::new();
    append(&mut line, HEADING_BYTES, heading);
    line.extend([": ", body.trim_start(), "\n"]);
    line
}

#[derive(Default)]
struct Parts {
    message: String,
    fields: String,
}

impl Visit for Parts {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        if field.name() == "message" && self.message.is_empty() {
            append(&mut self.message, MESSAGE_BYTES, format_args!("{value:?}"));
        } else if let Some(room) = FIELDS_BYTES.checked_sub(self.fields.len()) {
            append(&mut self.fields, room, format_args!(" {field}={value:?}"));
        }
    }

    fn record_error(&mut self, field: &Field, error: &(dyn Error + 'static)) {
        self.record_debug(field, &describe(error).as_str());
    }
}
