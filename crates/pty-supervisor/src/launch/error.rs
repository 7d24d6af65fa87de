//! The ways in which a program can fail to start.

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};

use crate::Errno;

/// The program never ran. This is not an exit, and has no status.
///
/// Serialized, the bytes of a path that are not UTF-8 become U+FFFD.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(tag = "kind", rename_all = "snake_case"))]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message says what its fields mean")]
pub enum LaunchError {
    /// There is no such program. `searched` is the `PATH`, if the name has no slash.
    #[error("cannot find {program:?}{}: {errno}", labelled_path(" in PATH", searched.as_deref().map(Path::new)))]
    NotFound {
        #[cfg_attr(feature = "serde", serde(serialize_with = "crate::wire::lossy"))]
        program: PathBuf,
        #[cfg_attr(feature = "serde", serde(with = "crate::wire::lossy_option"))]
        searched: Option<OsString>,
        errno: Errno,
    },
    /// The file exists, but the kernel would not run it. A script without a `#!` line is not
    /// handed to a shell, and ends up here with `ENOEXEC`.
    #[error("cannot execute {path:?}: {errno}")]
    NotExecutable {
        #[cfg_attr(feature = "serde", serde(serialize_with = "crate::wire::lossy"))]
        path: PathBuf,
        errno: Errno,
    },
    /// The file exists, but its `#!` interpreter or its dynamic loader does not.
    #[error("cannot execute {path:?}: its interpreter{} is missing: {errno}", labelled_path("", interpreter.as_deref()))]
    MissingInterpreter {
        #[cfg_attr(feature = "serde", serde(serialize_with = "crate::wire::lossy"))]
        path: PathBuf,
        #[cfg_attr(feature = "serde", serde(with = "crate::wire::lossy_option"))]
        interpreter: Option<PathBuf>,
        errno: Errno,
    },
    /// The working directory cannot be entered.
    #[error("cannot enter the working directory {path:?}: {errno}")]
    WorkingDirectory {
        #[cfg_attr(feature = "serde", serde(serialize_with = "crate::wire::lossy"))]
        path: PathBuf,
        errno: Errno,
    },
    /// The system did not give us something that a process needs.
    #[error("cannot get {resource}: {errno}")]
    Unavailable { resource: Resource, errno: Errno },
    /// The spec makes no sense, or the calling process is in no state to supervise a child.
    #[error("cannot start a process: {reason}")]
    Invalid { reason: Misuse },
}

fn labelled_path(label: &str, path: Option<&Path>) -> String {
    path.map(|path| format!("{label} {path:?}")).unwrap_or_default()
}

impl LaunchError {
    /// The error number. It is `EINVAL` for [`Invalid`](Self::Invalid).
    pub fn errno(&self) -> Errno {
        match self {
            Self::NotFound { errno, .. }
            | Self::NotExecutable { errno, .. }
            | Self::MissingInterpreter { errno, .. }
            | Self::WorkingDirectory { errno, .. }
            | Self::Unavailable { errno, .. } => *errno,
            Self::Invalid { .. } => Errno::new(libc::EINVAL),
        }
    }

    /// The program or directory at fault, if one is.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::NotFound { program: path, .. }
            | Self::NotExecutable { path, .. }
            | Self::MissingInterpreter { path, .. }
            | Self::WorkingDirectory { path, .. } => Some(path),
            Self::Unavailable { .. } | Self::Invalid { .. } => None,
        }
    }
}

/// What is wrong with a spec, or with the process that tried to spawn it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum Misuse {
    /// The kernel takes C strings.
    #[error("an argument, a path or a variable holds a NUL byte")]
    NulByte,
    /// The process would read another variable than the one that was set.
    #[error("a variable's name is empty or holds '='")]
    VariableName,
    /// The streams need a reactor.
    #[error("this thread is not in a Tokio runtime")]
    NoRuntime,
    /// `SIGCHLD` is ignored or has `SA_NOCLDWAIT`.
    #[error("this process ignores SIGCHLD, so the kernel would discard the exit status")]
    ExitsDiscarded,
    /// See [`Spec::adopt_orphans`](crate::Spec::adopt_orphans).
    #[error("this process adopts the orphans of another child, and can have no more children")]
    AlreadyAdopting,
}

impl From<Misuse> for LaunchError {
    fn from(reason: Misuse) -> Self {
        Self::Invalid { reason }
    }
}

/// Something that the system must provide for a process to start.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum Resource {
    /// A PTY.
    Terminal,
    /// Pipes and other file descriptors.
    Descriptors,
    /// A new process, set up as the spec asks.
    Process,
    /// The means to tell the process from others and to see it exit, such as `/proc`.
    Observation,
}

impl Resource {
    pub(crate) fn denied<E: Into<Errno>>(self) -> impl Fn(E) -> LaunchError {
        move |error| {
            let errno = error.into();
            // Whatever was being opened, these two say that it was descriptors that ran out.
            let out_of_descriptors = [libc::EMFILE, libc::ENFILE].contains(&errno.number());
            let resource = if out_of_descriptors { Self::Descriptors } else { self };
            LaunchError::Unavailable { resource, errno }
        }
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Terminal => "a pseudo-terminal",
            Self::Descriptors => "file descriptors",
            Self::Process => "a new process",
            Self::Observation => "a way to observe the new process",
        })
    }
}

/// Why [`Spec::spawn_gated`](crate::Spec::spawn_gated) ran nothing.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum GateError<E> {
    /// The program could not be started.
    #[error(transparent)]
    Launch(#[from] LaunchError),
    /// The gate returned this error.
    #[error(transparent)]
    Refused(E),
}
