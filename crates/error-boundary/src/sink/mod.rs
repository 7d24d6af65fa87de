//! The diagnostics sink: its settings, and the handle that outlives them.

mod file;
mod layer;
mod line;
mod prune;
mod subscriber;

use std::ffi::OsString;
use std::path::{self, PathBuf};
use std::sync::Arc;
use std::{env, io};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::Layer;

use self::file::LogFile;
use self::layer::Outputs;
pub use self::layer::SinkLayer;
use self::subscriber::EventsOnly;

/// Where a program's diagnostics go: a private file from `info` up, and stderr from `warn` up.
///
/// The name gives the file's prefix and two environment variables. For `Sink::new("my-app")`:
///
/// | | |
/// |---|---|
/// | `my-app-<pid>.log` | the file, in the [directory](Self::directory) |
/// | `MY_APP_LOG` | a file to use instead, or `off` for none |
/// | `MY_APP_LOG_LEVEL` | the least severe level to write; stderr shows nothing below `warn` even so |
///
/// Each event is one line of at most 8 KiB, written before the logging call returns. The sink has
/// no thread or buffer, and holds no descriptor between lines. When the file cannot be written it
/// says so once on stderr, keeps trying, and states the number of lines lost once it can.
///
/// ```no_run
/// use exeunt_error_boundary::Sink;
///
/// Sink::new("my-app").directory("/var/lib/my-app/logs").install()?;
/// tracing::info!(port = 8080, "listening");
/// # Ok::<(), exeunt_error_boundary::SinkError>(())
/// ```
#[derive(Debug, Clone)]
#[must_use = "a sink does nothing until it is installed"]
pub struct Sink {
    name: String,
    directory: Option<PathBuf>,
    stderr: bool,
}

impl Sink {
    /// A sink that writes to stderr, and to a file only if the environment names one.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), directory: None, stderr: true }
    }

    /// Gives each process a file in `directory`, with mode 0600, at its first line.
    ///
    /// The directory and its missing parents are made then too, with mode 0700. A file is set
    /// aside as `.log.old` when it reaches 256 KiB, replacing the last one. Of the processes that
    /// have ended, the newest 128 that logged a warning or an error keep their files, and so do the
    /// newest 128 others. That is enforced at every 64th new file, and never on a live process.
    pub fn directory(mut self, directory: impl Into<PathBuf>) -> Self {
        self.directory = Some(directory.into());
        self
    }

    /// Whether warnings and errors also go to stderr. They do by default.
    pub fn stderr(mut self, enabled: bool) -> Self {
        self.stderr = enabled;
        self
    }

    /// Reads the environment and makes the sink this process's `tracing` subscriber.
    ///
    /// That subscriber keeps no spans. To combine the sink with other layers, see
    /// [`into_layer`](Self::into_layer).
    pub fn install(self) -> Result<SinkHandle, SinkError> {
        let (layer, handle) = self.into_layer()?;
        let events = EventsOnly(handle.0.read_level());
        tracing::subscriber::set_global_default(layer.with_subscriber(events))
            .map_err(|_| SinkError::AlreadyInstalled)?;
        Ok(handle)
    }

    /// Reads the environment and gives the sink as a layer, for a subscriber of your own.
    pub fn into_layer(self) -> Result<(SinkLayer, SinkHandle), SinkError> {
        let prefix = self.name.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let level = level_from(format!("{prefix}_LOG_LEVEL"))?;
        let file = match (setting(&format!("{prefix}_LOG")), self.directory) {
            (Some(off), _) if off == "off" => None,
            (Some(path), _) => Some(LogFile::at(make_absolute(path.into()))),
            (None, Some(directory)) => {
                Some(LogFile::in_directory(make_absolute(directory), &self.name))
            }
            (None, None) => None,
        };
        let outputs = Arc::new(Outputs::new(self.name, level, file, self.stderr));
        Ok((SinkLayer(Arc::clone(&outputs)), SinkHandle(outputs)))
    }
}

/// An empty variable counts as unset. Left to `LevelFilter`, it would mean `error`.
fn setting(variable: &str) -> Option<OsString> {
    env::var_os(variable).filter(|value| !value.is_empty())
}

fn level_from(variable: String) -> Result<LevelFilter, SinkError> {
    let Some(level) = setting(&variable) else { return Ok(LevelFilter::INFO) };
    level.to_string_lossy().parse().map_err(|_| SinkError::BadLevel { variable })
}

/// The file is opened anew for each line, and must not move with the working directory.
fn make_absolute(path: PathBuf) -> PathBuf {
    // With no working directory, opening the relative path fails, and the sink reports that.
    path::absolute(&path).unwrap_or(path)
}

/// Controls a sink at run time. Dropping it leaves the sink in place.
#[derive(Debug, Clone)]
pub struct SinkHandle(Arc<Outputs>);

impl SinkHandle {
    /// Keeps the sink off stderr, for as long as a program draws on the terminal.
    ///
    /// Lines logged meanwhile go to the file alone, and are not shown later.
    pub fn mute_stderr(&self, muted: bool) {
        self.0.mute_stderr(muted);
    }

    /// Waits until the file is on disk, and fails if any line never reached it.
    ///
    /// Lines are not buffered, so a process need not call this before it exits.
    pub fn flush(&self) -> Result<(), SinkError> {
        self.0.flush()
    }
}

/// The sink could not be set up or flushed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message says what its fields mean")]
pub enum SinkError {
    /// The level in the environment is not one.
    #[error("{variable} must be one of off, error, warn, info, debug and trace")]
    BadLevel { variable: String },
    /// The process has a global `tracing` subscriber already.
    #[error("a tracing subscriber is already installed")]
    AlreadyInstalled,
    /// The file could not be written.
    #[error("cannot write diagnostics to {}", path.display())]
    Unwritable { path: PathBuf, source: io::Error },
    /// Earlier lines could not be written.
    #[error("{lines} lines of diagnostics never reached {}", path.display())]
    Lost { path: PathBuf, lines: u64 },
}
