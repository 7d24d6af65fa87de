//! The lines that this crate writes, and where they go when no subscriber takes them.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;
use std::io::{self, Write};

use exeunt_error_boundary::{Failure, capture_panics, catch, describe, escaped};
use tracing::{Level, Span};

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
    pub(crate) span: Option<&'a Span>,
}

/// The span in which work was started. It is boxed, since most work has none and should stay small.
#[derive(Clone)]
pub(crate) struct StartSpan(Option<Box<Span>>);

impl StartSpan {
    pub(crate) fn current() -> Self {
        Self(Some(Span::current()).filter(|span| !span.is_disabled()).map(Box::new))
    }
}

impl<'a> Subject<'a> {
    pub(crate) fn new(label: &'a str) -> Self {
        Self { label, owner: None, context: None, span: None }
    }

    pub(crate) fn of(self, owner: &'a str) -> Self {
        Self { owner: Some(owner), ..self }
    }

    pub(crate) fn within(self, span: &'a StartSpan) -> Self {
        Self { span: span.0.as_deref(), ..self }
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

    /// Logs the label followed by `rest`. A warning or an error that no subscriber takes is printed.
    pub(crate) fn log(self, level: Level, rest: fmt::Arguments<'_>) {
        let is_taken = catch(|| self.dispatch(level, rest)).unwrap_or(false);
        if !is_taken && level <= Level::WARN {
            self.print(level, rest);
        }
    }

    /// Returns whether a subscriber read the message. Asking `tracing` whether the event is enabled
    /// would miss a layer that drops it later, and a registry that has no layer.
    fn dispatch(self, level: Level, rest: fmt::Arguments<'_>) -> bool {
        let (label, owner, context) = (escaped(self.label), self.owner, self.context);
        let rest = Observed { text: rest, is_read: Cell::new(false) };
        let _entered = self.span.map(Span::enter);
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
        rest.is_read.get()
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

/// Text that notes whether it has been formatted.
struct Observed<'a> {
    text: fmt::Arguments<'a>,
    is_read: Cell<bool>,
}

impl fmt::Display for Observed<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.is_read.set(true);
        self.text.fmt(f)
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
