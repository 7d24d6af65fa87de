//! The host on this machine: a state directory, and the keepers that are found through it.

mod alert;
mod attach;
mod conditions;
mod dial;
mod events;
#[cfg_attr(not(feature = "emulator"), path = "no_history.rs")]
mod history;
mod logs;
mod nesting;
mod rejoin;
mod screen;
mod search;
mod start;
mod stop;
mod transfer;
mod uplink;
mod watch;

use std::ffi::OsString;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use exeunt_detached::blocking;
use exeunt_exit_evidence::{ExitSource, Name, Reason, Seal, Verdict, WorkerId};
use exeunt_pty_supervisor::{Sent, Signal};
use exeunt_screen::{Checkpoint, Size, Snapshot};
use exeunt_sys::standby::Standby;
use futures_util::{StreamExt, stream};

pub use self::start::Keepers;
use self::watch::Watch;
use crate::backend::OsText;
use crate::home::Home;
use crate::log::terminal;
use crate::protocol::{Reply, Request};
use crate::{
    Attachment, Awaited, Condition, Cursor, Delivery, Event, Feed, Host, HostError, HostId, Input,
    Limits, LogQuery, Piece, Resize, Start, Started, Stream, View, Worker,
};

/// How many keepers a listing asks at once, where the records alone give no verdict.
const ASKED_AT_ONCE: usize = 64;

/// The [`Host`] on this machine. It holds nothing that matters, and clones are cheap.
///
/// Its methods need a Tokio runtime with IO and timers.
#[derive(Debug, Clone)]
pub struct LocalHost {
    home: Home,
    keepers: Keepers,
    alert: Arc<[OsText]>,
}

impl LocalHost {
    /// Opens the state directory `dir`, making it if need be. Any number of processes may share one.
    pub fn open(
        dir: impl AsRef<Path>,
        keepers: Keepers,
        limits: Limits,
    ) -> Result<Self, HostError> {
        Ok(Self { home: Home::open(dir.as_ref(), limits)?, keepers, alert: Arc::default() })
    }

    /// Its state directory.
    pub fn dir(&self) -> &Path {
        self.home.path()
    }

    /// The same host, whose new workers get their keepers from elsewhere.
    pub fn with_keepers(&self, keepers: Keepers) -> Self {
        Self { keepers, ..self.clone() }
    }

    /// Has a keeper hold the request and this process's environment, in memory, and start the worker
    /// once it is woken. The standby's paths are relative to the state directory.
    ///
    /// The worker has no record until then, and gets a new incarnation. If it was the queue's lock that
    /// woke the keeper, the locked file is the worker's standard input.
    pub async fn start_on_standby(&self, start: Start, standby: Standby) -> Result<(), HostError> {
        if let Keepers::InProcess(_) = self.keepers {
            return Err(HostError::Unsupported("a standby needs a process of its own".to_owned()));
        }
        start::unattended(self, start, Some(standby)).await
    }

    /// The request that started a worker, with an empty value for each of its variables.
    ///
    /// It goes with the log. A worker that is pinned, or removed at its exit, has none.
    pub async fn stored_start(&self, id: &WorkerId) -> Result<Option<Start>, HostError> {
        self.on_disk(id, Home::stored_start).await
    }

    /// The `PATH` that a start with [`login`](Start::login()) gets, if that differs from this process's.
    pub async fn login_path(&self) -> Result<Option<OsString>, HostError> {
        let mut exported = start::login::environment().await?.into_iter();
        Ok(exported.find(|(name, _)| name.0 == "PATH").map(|(_, path)| path.0))
    }

    /// How many receipts count against [`Limits::receipts`].
    pub async fn receipts_held(&self) -> Result<usize, HostError> {
        let home = self.home.clone();
        run_blocking(move || home.store().receipts_held()).await
    }

    async fn on_disk<T: Send + 'static, E: Into<HostError> + Send + 'static>(
        &self,
        id: &WorkerId,
        job: impl FnOnce(&Home, &WorkerId) -> Result<T, E> + Send + 'static,
    ) -> Result<T, HostError> {
        let (home, id) = (self.home.clone(), id.clone());
        run_blocking(move || job(&home, &id)).await
    }

    async fn read_worker(&self, id: &WorkerId) -> Result<Worker, HostError> {
        self.on_disk(id, |home, id| Ok::<_, HostError>(home.read_worker(id))).await
    }
}

/// Runs a job that blocks on the disk.
async fn run_blocking<T: Send + 'static, E: Into<HostError> + Send + 'static>(
    job: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, HostError> {
    blocking("state directory", job).await?.map_err(Into::into)
}

#[async_trait]
impl ExitSource for LocalHost {
    type Error = HostError;

    async fn inspect(&self, id: &WorkerId) -> Result<Verdict, HostError> {
        Ok(self.status(id).await?.verdict)
    }

    async fn seal(&self, id: &WorkerId) -> Result<Seal, HostError> {
        match self.on_disk(id, |home, id| home.store().seal(id)).await? {
            // Ask the keeper, or a worker that is just ending would be reported as unverifiable.
            Seal::Started(verdict) if dial::keeper_may_know(&verdict) => {
                Ok(Seal::Started(self.inspect(id).await?))
            }
            sealed => Ok(sealed),
        }
    }

    async fn consume(&self, id: &WorkerId) -> Result<bool, HostError> {
        self.on_disk(id, Home::consume).await
    }
}

#[async_trait]
impl Host for LocalHost {
    async fn identity(&self) -> Result<HostId, HostError> {
        let home = self.home.clone();
        run_blocking(move || home.identity()).await
    }

    async fn start(&self, start: Start) -> Result<Started, HostError> {
        start::start(self, start).await
    }

    async fn resolve(&self, name: &Name) -> Result<Option<WorkerId>, HostError> {
        let (home, name) = (self.home.clone(), name.clone());
        run_blocking(move || home.store().resolve(&name)).await
    }

    async fn status(&self, id: &WorkerId) -> Result<Worker, HostError> {
        Ok(self.confirm_with_keeper(self.read_worker(id).await?).await)
    }

    async fn list(&self) -> Result<Vec<Worker>, HostError> {
        let home = self.home.clone();
        let listed = stream::iter(run_blocking(move || home.list()).await?);
        let mut workers: Vec<_> =
            listed.map(|it| self.confirm_with_keeper(it)).buffered(ASKED_AT_ONCE).collect().await;
        workers.retain(|worker| worker.verdict != Verdict::Unverifiable(Reason::NoRecord));
        Ok(workers)
    }

    async fn wait(&self, id: &WorkerId) -> Result<Worker, HostError> {
        Watch::exit(self, id).await
    }

    async fn wait_for(&self, id: &WorkerId, condition: Condition) -> Result<Awaited, HostError> {
        conditions::wait_for(self, id, condition).await
    }

    async fn log(&self, id: &WorkerId, query: LogQuery) -> Result<Feed<Piece>, HostError> {
        logs::read(self, id, query).await
    }

    async fn captured_stdout(&self, id: &WorkerId) -> Result<Option<Vec<u8>>, HostError> {
        self.on_disk(id, |home, id| crate::log::Capture::read(&home.worker_dir(id))).await
    }

    async fn stop(&self, id: &WorkerId, grace: Duration) -> Result<Worker, HostError> {
        stop::stop(self, id, grace).await
    }

    async fn signal(&self, id: &WorkerId, signal: Signal) -> Result<Sent, HostError> {
        stop::signal(self, id, signal).await
    }

    async fn remove(&self, id: &WorkerId, force: bool) -> Result<bool, HostError> {
        // This also asks the keeper, which may show a worker live that the disk cannot verify.
        if let Verdict::Live { .. } = self.status(id).await?.verdict {
            return Err(HostError::Live(id.clone()));
        }
        self.on_disk(id, move |home, id| home.remove(id, force)).await
    }

    async fn mark_delivered(&self, id: &WorkerId) -> Result<(), HostError> {
        self.on_disk(id, Home::mark_delivered).await
    }

    async fn attach(&self, id: &WorkerId, view: View) -> Result<Attachment, HostError> {
        attach::attach(self, id, view).await
    }

    async fn screen(&self, id: &WorkerId) -> Result<Snapshot, HostError> {
        screen::read(self, id).await
    }

    async fn sizes(&self, id: &WorkerId, offsets: Range<u64>) -> Result<Vec<Resize>, HostError> {
        self.on_disk(id, move |home, id| terminal::sizes(&home.worker_dir(id), &offsets)).await
    }

    async fn checkpoint(
        &self,
        id: &WorkerId,
        offset: u64,
    ) -> Result<Option<Checkpoint>, HostError> {
        self.on_disk(id, move |home, id| terminal::checkpoint(&home.worker_dir(id), offset)).await
    }

    async fn resize(&self, id: &WorkerId, size: Size) -> Result<(), HostError> {
        self.call_until_done(id, &Request::Resize(size)).await.map(drop)
    }

    async fn send(&self, id: &WorkerId, mut input: Input) -> Result<Delivery, HostError> {
        let text = std::mem::take(&mut input.text);
        if text.len() > Input::MAX_LEN {
            let limit = format!("one input holds at most {} MiB", Input::MAX_LEN >> 20);
            return Err(HostError::OverLimit(limit));
        }
        let request = if input.is_prompt { Request::Prompt } else { Request::Send };
        match self.call(id, &request(input, text.len()), &text).await?.reply().await? {
            Reply::Delivered(delivery) => Ok(delivery),
            other => Err(dial::reply_error(other)),
        }
    }

    async fn send_tty(&self, id: &WorkerId, keys: Vec<u8>) -> Result<(), HostError> {
        self.call(id, &Request::SendTty(keys), &[]).await?.done().await.map(drop)
    }

    async fn close_output(&self, id: &WorkerId, stream: Stream) -> Result<(), HostError> {
        self.call_until_done(id, &Request::CloseOutput(stream)).await.map(drop)
    }

    async fn events(&self, after: Option<Cursor>, follow: bool) -> Result<Feed<Event>, HostError> {
        events::read(&self.home, after, follow).await
    }
}
