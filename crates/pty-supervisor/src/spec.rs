//! What to run, and how.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use exeunt_detached::Runner;

use crate::handover::SessionTerminal;
use crate::launch::{self, Gate};
use crate::{GateError, LaunchError, Process, WindowSize};

/// A description of a process to start. It can be spawned any number of times.
///
/// By default the process runs on pipes, with an empty standard input, in a session of its own,
/// and with the caller's environment, directory and umask. Whatever the caller's state, it starts
/// with every signal at its default, none blocked, and three open descriptors.
#[derive(Clone)]
#[must_use]
pub struct Spec {
    pub(crate) program: OsString,
    pub(crate) arg0: Option<OsString>,
    pub(crate) arguments: Vec<OsString>,
    pub(crate) inherits_variables: bool,
    /// Changes to the inherited environment. `None` removes the variable.
    pub(crate) variables: BTreeMap<OsString, Option<OsString>>,
    pub(crate) directory: Option<PathBuf>,
    pub(crate) umask: Option<u32>,
    pub(crate) streams: Streams,
    pub(crate) die_with_thread: bool,
    pub(crate) adopt_orphans: bool,
    pub(crate) lead_session: bool,
}

/// A PTY has no [`Grouping`] to set, since only a session of its own can take a terminal.
#[derive(Debug, Clone)]
pub(crate) enum Streams {
    Pty(WindowSize, Mode),
    SessionTerminal(SessionTerminal),
    Pipes(Stdin, Grouping),
}

/// How a terminal treats its input.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Mode {
    /// By the line, with editing. A terminal that starts so also echoes, and acts on Ctrl-C.
    #[default]
    Canonical,
    /// By the byte. A terminal that starts so passes every byte unchanged in both directions.
    Raw,
}

/// The standard input of a process on pipes.
#[derive(Debug, Clone, Default)]
pub enum Stdin {
    /// An end of file at once.
    #[default]
    Null,
    /// A pipe, written through [`Process::take_input`].
    Piped,
    /// An open file. Every process spawned from the spec shares its position.
    File(Arc<File>),
}

impl From<File> for Stdin {
    fn from(file: File) -> Self {
        Self::File(Arc::new(file))
    }
}

/// Where a process on pipes stands among sessions and process groups.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Grouping {
    /// It leads a new session, and has no controlling terminal.
    #[default]
    OwnSession,
    /// It leads a new group in the caller's session.
    OwnGroup,
    /// It stays in the caller's group. Signals then go to it alone, and a descendant is found only
    /// while its chain of parents is intact.
    CallersGroup,
}

impl Spec {
    /// Runs `program`. A name without a slash is looked up in the `PATH` that the process will
    /// have, and a relative path counts from the directory that it will have.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self {
            program: program.as_ref().to_owned(),
            arg0: None,
            arguments: Vec::new(),
            inherits_variables: true,
            variables: BTreeMap::new(),
            directory: None,
            umask: None,
            streams: Streams::Pipes(Stdin::Null, Grouping::OwnSession),
            die_with_thread: false,
            adopt_orphans: false,
            lead_session: false,
        }
    }

    /// Sets the name that the process sees itself under. It is the program as given, by default.
    pub fn arg0(mut self, name: impl AsRef<OsStr>) -> Self {
        self.arg0 = Some(name.as_ref().to_owned());
        self
    }

    /// Adds an argument.
    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    /// Adds arguments.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(|argument| argument.as_ref().to_owned()));
        self
    }

    /// Sets a variable over the inherited environment.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.variables.insert(name.as_ref().to_owned(), Some(value.as_ref().to_owned()));
        self
    }

    /// Sets variables over the inherited environment.
    pub fn envs(
        mut self,
        variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> Self {
        for (name, value) in variables {
            self = self.env(name, value);
        }
        self
    }

    /// Leaves out every variable that is inherited, or has been set so far.
    pub fn env_clear(mut self) -> Self {
        self.variables.clear();
        self.inherits_variables = false;
        self
    }

    /// Leaves a variable out of the inherited environment.
    pub fn env_remove(mut self, name: impl AsRef<OsStr>) -> Self {
        self.variables.insert(name.as_ref().to_owned(), None);
        self
    }

    /// Sets the working directory. One that cannot be entered is a [`LaunchError`].
    #[doc(alias = "current_dir")]
    pub fn cwd(mut self, directory: impl AsRef<OsStr>) -> Self {
        self.directory = Some(directory.as_ref().into());
        self
    }

    /// Sets the file mode creation mask.
    pub fn umask(mut self, mask: u32) -> Self {
        self.umask = Some(mask);
        self
    }

    /// Runs it on a new PTY, as the leader of that terminal's session unless the caller
    /// [leads it](Self::lead_session).
    ///
    /// An inherited `TERM` that is unset, `dumb` or unknown to terminfo becomes `xterm-256color`.
    /// One that was set, removed or cleared in this spec is left as given.
    pub fn pty(mut self, size: impl Into<WindowSize>, mode: Mode) -> Self {
        self.streams = Streams::Pty(size.into(), mode);
        self
    }

    /// Runs it with one pipe for its standard output and another for its standard error.
    pub fn pipes(mut self, stdin: impl Into<Stdin>, grouping: Grouping) -> Self {
        self.streams = Streams::Pipes(stdin.into(), grouping);
        self
    }

    /// Has Linux kill the process when the *thread* that spawned it ends. Do not combine this
    /// with a pool that retires its idle threads. On macOS it does nothing.
    pub fn die_with_thread(mut self) -> Self {
        self.die_with_thread = true;
        self
    }

    /// Declares that the calling process exists for this one child.
    ///
    /// While the [`Process`] lives, the caller is a subreaper (on Linux) and handles `SIGCHLD`.
    /// **Every other child that it has counts as a descendant of this one**: it is reaped when it
    /// ends, and a stop ends it. No double fork then escapes. Other spawns are refused meanwhile.
    pub fn adopt_orphans(mut self) -> Self {
        self.adopt_orphans = true;
        self
    }

    /// On a PTY, has the calling process lead the terminal's session as a shell would, with the child
    /// as its foreground job. This implies [`adopt_orphans`](Self::adopt_orphans).
    ///
    /// The child's exit then hangs nobody up until [`Process::end_session`], so a `tee` of its output
    /// can finish. If Ctrl-Z suspends the child's group, or a member suspends itself, it is resumed, unless
    /// there is a [`JobControl`](crate::JobControl). That much holds on pipes too.
    ///
    /// The caller must lead a session that has no terminal, or the start fails. It must ignore
    /// `SIGHUP`, which it gets when the terminal is closed.
    pub fn lead_session(mut self) -> Self {
        self.lead_session = true;
        self.adopt_orphans()
    }

    /// As [`pty`](Self::pty) with [`lead_session`](Self::lead_session), where our parent leads the session.
    ///
    /// At [its end](Process::end_session), that parent has to give the terminal up.
    pub fn session_terminal(mut self, terminal: SessionTerminal) -> Self {
        self.streams = Streams::SessionTerminal(terminal);
        self.lead_session()
    }

    /// Looks for the directory and the program as a start would, and runs nothing.
    ///
    /// # Errors
    /// If either is missing or closed to us. Only a start shows whether the kernel can load it.
    pub fn check(&self) -> Result<(), LaunchError> {
        launch::check(self)
    }

    /// Starts the process. This blocks until its program has been loaded.
    ///
    /// # Errors
    /// If the program did not start. No process or descriptor is then left behind.
    ///
    /// # Panics
    /// In a Tokio runtime that was built without IO.
    pub fn spawn(&self, runner: &Runner) -> Result<Process, LaunchError> {
        launch::hold(self, runner, Gate::Internal)?.release()
    }

    /// Starts the process, but runs its program only once `gate` has returned `Ok`.
    ///
    /// `gate` is given the pid, so that it can put the process on record first. The child already
    /// has its session, directory and descriptors by then. If the caller dies meanwhile, the child
    /// exits without running anything.
    ///
    /// # Errors
    /// If the gate refused or the program did not start; the child has then been reaped. Some
    /// failures, such as a missing interpreter, show only after the gate has been passed.
    ///
    /// # Panics
    /// In a Tokio runtime that was built without IO.
    pub fn spawn_gated<E>(
        &self,
        runner: &Runner,
        gate: impl FnOnce(u32) -> Result<(), E>,
    ) -> Result<Process, GateError<E>> {
        let held = launch::hold(self, runner, Gate::Caller)?;
        gate(held.id().pid).map_err(GateError::Refused)?;
        Ok(held.release()?)
    }
}

/// Shows the names of variables but not their values, which are often secrets.
impl fmt::Debug for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Spec")
            .field("program", &self.program)
            .field("arguments", &self.arguments)
            .field("variables", &self.variables.keys())
            .field("directory", &self.directory)
            .field("streams", &self.streams)
            .finish_non_exhaustive()
    }
}
