//! The settings of a pool.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use exeunt_host::{HostError, Limits};
use exeunt_relay::{Attendant, Builder as LinkBuilder};

use super::Pool;
use crate::build::Source;
use crate::{Result, kubectl};

/// Makes a [`Pool`]. See [`Pool::builder`].
#[derive(Clone)]
#[must_use]
pub struct Builder {
    pub(super) name: String,
    pub(super) image: String,
    pub(super) logs: PathBuf,
    pub(super) limits: Limits,
    pub(super) kubectl: OsString,
    pub(super) context: Option<String>,
    pub(super) namespace: Option<String>,
    pub(super) template: Option<PathBuf>,
    pub(super) source: Source,
    pub(super) pod_settings: String,
    pub(super) attendant: Option<Arc<dyn Attendant>>,
    pub(super) patience: Duration,
    pub(super) connect_timeout: Option<Duration>,
    pub(super) reconnect_for: Duration,
    pub(super) start_timeout: Duration,
}

impl Builder {
    /// The default for [`start_timeout`](Self::start_timeout).
    pub const DEFAULT_START_TIMEOUT: Duration = Duration::from_secs(10 * 60);
    /// The longest that it can be. An id is too old to start once the fences of its hour may be gone.
    pub const MAX_START_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

    pub(super) fn new(name: String, image: String, logs: PathBuf) -> Self {
        Self {
            name,
            image,
            logs,
            limits: Limits::default(),
            kubectl: "kubectl".into(),
            context: None,
            namespace: None,
            template: None,
            source: Source::None,
            pod_settings: String::new(),
            attendant: None,
            patience: LinkBuilder::DEFAULT_PATIENCE,
            connect_timeout: None,
            reconnect_for: LinkBuilder::DEFAULT_RECONNECT_FOR,
            start_timeout: Self::DEFAULT_START_TIMEOUT,
        }
    }

    /// Runs this program, and not the `kubectl` on the `PATH`.
    pub fn kubectl(self, program: impl Into<OsString>) -> Self {
        Self { kubectl: program.into(), ..self }
    }

    /// The kubeconfig's context. By default, the one that is current at the first request.
    pub fn context(self, context: impl Into<String>) -> Self {
        Self { context: Some(context.into()), ..self }
    }

    /// The namespace. By default, the context's.
    pub fn namespace(self, namespace: impl Into<String>) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    /// A Pod or a PodTemplate, in YAML or JSON, that each pod is made from. It is read at each start.
    pub fn template(self, file: impl Into<PathBuf>) -> Self {
        Self { template: Some(file.into()), ..self }
    }

    /// The static Linux build of the `exeunt` command that each pod gets.
    pub fn program(self, path: impl Into<PathBuf>) -> Self {
        Self { source: Source::Program(path.into()), ..self }
    }

    /// The same, from a release's tarball.
    pub fn tarball(self, path: impl Into<PathBuf>) -> Self {
        Self { source: Source::Tarball(path.into()), ..self }
    }

    /// The `config.toml` of that command. It is copied with it, and is in none of the cluster's objects.
    pub fn pod_settings(self, toml: impl Into<String>) -> Self {
        Self { pod_settings: toml.into(), ..self }
    }

    /// How much is kept here of the logs of workers whose pods are gone.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Who is told why a start waits, and of lost links.
    pub fn attendant(self, attendant: Arc<dyn Attendant>) -> Self {
        Self { attendant: Some(attendant), ..self }
    }

    /// How long the API server, or a link to a pod, may be silent: from 100 ms to an hour.
    pub fn patience(self, patience: Duration) -> Self {
        Self {
            patience: patience.clamp(Duration::from_millis(100), Duration::from_secs(3600)),
            ..self
        }
    }

    /// How long a link to a pod may take to be made. By default, the patience.
    pub fn connect_timeout(self, limit: Duration) -> Self {
        Self { connect_timeout: Some(limit), ..self }
    }

    /// How long waits, feeds and attachments try again before they fail.
    pub fn reconnect_for(self, limit: Duration) -> Self {
        Self { reconnect_for: limit, ..self }
    }

    /// How long a start waits for its pod to run, before it is given up.
    pub fn start_timeout(self, limit: Duration) -> Self {
        Self { start_timeout: limit, ..self }
    }

    /// The pool. Nothing is run, read or asked until it is used.
    pub fn build(self) -> Result<Pool> {
        self.namespace
            .as_deref()
            .map_or(Ok(()), kubectl::check_namespace)
            .map_err(HostError::Invalid)?;
        if self.image.is_empty() || self.context.as_ref().is_some_and(String::is_empty) {
            return Err(HostError::Invalid(
                "a pool's image and context cannot be empty".to_owned(),
            ));
        }
        if self.start_timeout > Self::MAX_START_TIMEOUT {
            return Err(HostError::OverLimit("a start waits for a day at most".to_owned()));
        }
        Ok(Pool::new(self))
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("name", &self.name).finish_non_exhaustive()
    }
}
