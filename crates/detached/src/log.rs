//! The lines that this crate writes, and where they go when nobody is subscribed.

use std::borrow::Cow;
use std::fmt;
use std::io::{self, Write};

use exeunt_error_boundary::{Failure, capture_panics, catch, describe, escaped};
use tracing::subscriber::NoSubscriber;
use tracing::{Level, dispatcher};

const TARGET: &str = "exeunt_detached";

/// What a piece of work is called in listings and log lines: a `&'static str` or a `String`.
///
/// Say what the work is for, and keep what it handles (prompts, tokens, output) out of it.
pub type Label = Cow<'static, str>;

/// What a line is about. It never includes the work's input or result.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub(crate) label: &'a str,
    pub(crate) owner: Option<&'a str>,
    pub(crate) context: Option<&'a str>,
}

impl<'a> Subject<'a> {
    pub(crate) fn new(label: &'a str) -> Self {
        Self { label, owner: None, context: None }
    }

    pub(crate) fn of(self, owner: &'a str) -> Self {
        Self { owner: Some(owner), ..self }
    }

    pub(crate) fn failed(self, failure: &Failure) {
        self.log(Level::ERROR, format_args!(" failed: {}", describe(failure)));
    }

    pub(crate) fn cancelled(self, cause: &Failure) {
        self.log(Level::DEBUG, format_args!(" was cancelled: {}", describe(cause)));
    }

    pub(crate) fn handler_failed(self, handler: &str, failure: &Failure) {
        self.log(Level::ERROR, format_args!(" handler failed: {handler}: {}", describe(failure)));
    }

    /// Runs the caller's destructors. A panic in one is logged, and changes no outcome.
    pub(crate) fn clean_up(self, destructors: impl FnOnce()) {
        if let Err(panic) = catch(destructors) {
            self.log(Level::ERROR, format_args!(" clean-up failed: {}", describe(&panic)));
        }
    }

    /// Logs the label followed by `rest`.
    pub(crate) fn log(self, level: Level, rest: fmt::Arguments<'_>) {
        let has_subscriber = catch(|| self.dispatch(level, rest)).unwrap_or(false);
        if !has_subscriber && level <= Level::WARN {
            self.print(level, rest);
        }
    }

    /// Returns whether there is a subscriber.
    fn dispatch(self, level: Level, rest: fmt::Arguments<'_>) -> bool {
        let (label, owner, context) = (escaped(self.label), self.owner, self.context);
        // An event's level is part of its static call site.
        macro_rules! event_at {
            ($level:expr) => {
                tracing::event!(target: TARGET, $level, owner, context, "{label}{rest}")
            };
        }
        match level {
            Level::ERROR => event_at!(Level::ERROR),
            Level::WARN => event_at!(Level::WARN),
            Level::INFO => event_at!(Level::INFO),
            _ => event_at!(Level::DEBUG),
        }
        !dispatcher::get_default(|current| current.is::<NoSubscriber>())
    }

    fn print(self, level: Level, rest: fmt::Arguments<'_>) {
        let mut line = format!("{level} {}{rest}", escaped(self.label));
        for (name, value) in [("owner", self.owner), ("context", self.context)] {
            line.extend(value.map(|value| format!(" {name}={value:?}")));
        }
        line.push('\n');
        match io::stderr().write_all(line.as_bytes()) {
            // With no subscriber and no stderr there is nobody left to tell, and the work goes on.
            Ok(()) | Err(_) => {}
        }
    }
}

/// Makes every panic in the process one diagnostic, with its location. Call it first in `main`.
///
/// Without this, the standard hook prints a panic on stderr as it happens, and this crate then logs
/// it again with its label. With it there is only the labelled line. A panic outside this crate's
/// care is logged at ERROR too, so a process whose stderr leads nowhere still records it. Setting
/// `RUST_BACKTRACE` brings the standard output back as well.
pub fn install_panic_hook() {
    capture_panics(|panic| {
        Subject::new("unguarded code").log(Level::ERROR, format_args!(" {panic}"));
    });
}
