//! Sending each event to the outputs that want it.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::SystemTime;

use parking_lot::Mutex;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::Context;

use super::file::LogFile;
use super::{SinkError, line};
use crate::describe;

/// The sink as a [`Layer`]. Its level applies to itself only, not to the layers around it.
#[derive(Debug)]
pub struct SinkLayer(pub(super) Arc<Outputs>);

impl<S: Subscriber> Layer<S> for SinkLayer {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        self.0.write(event);
    }
}

#[derive(Debug)]
pub(super) struct Outputs {
    name: String,
    level: LevelFilter,
    file: Option<Mutex<LogFile>>,
    stderr: bool,
    muted: AtomicBool,
    failure_reported: AtomicBool,
}

impl Outputs {
    pub(super) fn new(
        name: String,
        level: LevelFilter,
        file: Option<LogFile>,
        stderr: bool,
    ) -> Self {
        let file = file.map(Mutex::new);
        Self { name, level, file, stderr, muted: false.into(), failure_reported: false.into() }
    }

    /// The least severe level that some output wants.
    fn most_verbose(&self) -> LevelFilter {
        if self.file.is_some() { self.level } else { self.level.min(LevelFilter::WARN) }
    }

    /// The least severe level that is read. Warnings are read even if no output wants them: a logger
    /// may print what nobody read on stderr, and the sink's user has said what goes there.
    pub(super) fn read_level(&self) -> LevelFilter {
        self.most_verbose().max(LevelFilter::WARN)
    }

    pub(super) fn mute_stderr(&self, muted: bool) {
        self.muted.store(muted, Relaxed);
    }

    pub(super) fn flush(&self) -> Result<(), SinkError> {
        self.file.as_ref().map_or(Ok(()), |file| file.lock().sync())
    }

    fn write(&self, event: &Event<'_>) {
        let (level, target) = (*event.metadata().level(), event.metadata().target());
        // Formatting runs the program's code, which may log, so it comes before any lock.
        let body = (level <= self.read_level()).then(|| line::body(event));
        let Some(body) = body.filter(|_| level <= self.most_verbose()) else { return };
        let written = self.file.as_ref().map_or(Ok(()), |file| {
            file.lock().append(level, &line::for_file(SystemTime::now(), level, target, &body))
        });

        if !self.stderr || self.muted.load(Relaxed) {
            return;
        }
        if level <= Level::WARN {
            self.show(level, &body);
        }
        if let Err(error) = written
            && !self.failure_reported.swap(true, Relaxed)
        {
            self.show(Level::WARN, describe(&*error).as_str());
        }
    }

    fn show(&self, level: Level, body: &str) {
        // Unlike `eprintln!`, this does not panic when the reader has gone.
        let shown = io::stderr().write_all(line::for_stderr(&self.name, level, body).as_bytes());
        if let (Err(error), Some(file)) = (shown, &self.file) {
            file.lock().note_stderr_failure(&error);
        }
    }
}
