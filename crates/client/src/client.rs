//! The client, and how to open one.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{env, fmt};

use exeunt_attach::Tasks;
use exeunt_detached::{Owner, Runner};
use exeunt_exit_evidence::Name;
use exeunt_host::{DEFAULT_GRACE, Host, Keepers, LocalHost};
use exeunt_relay::Attendant;
use parking_lot::Mutex;
use tokio::sync::{OnceCell, mpsc};

use crate::ledger::LazyLedger;
use crate::remotes::{LinkMode, Links};
use crate::rpc::Note;
use crate::{Error, ErrorCode, Hosts, Result, Settings, Target, settings};

/// Workers, dispatches and tasks, on this machine and on the hosts in the settings.
///
/// Clones are cheap, and share their links and their ledger. No link is made, and neither the ledger
/// nor the tasks are opened, until a method needs them. Dropping a method's future affects no worker.
#[derive(Clone, derive_more::Debug)]
#[debug("Client {{ hosts: {:?}, .. }}", self.hosts())]
pub struct Client {
    pub(crate) links: Arc<Links>,
    pub(crate) ledger: Arc<LazyLedger>,
    pub(crate) shared: Arc<Shared>,
    pub(crate) on_warning: Option<Warn>,
    /// Where the call that is being made or served sends its notes.
    pub(crate) notes: Option<mpsc::Sender<Note>>,
    /// In a relay, what its client calls this machine.
    pub(crate) called: Option<Name>,
}

pub(crate) struct Shared {
    /// Set if it serves a client on another machine, whose directory and task it does not share.
    pub relay_dir: OnceLock<Option<PathBuf>>,
    /// Owns the calls that go on when that client has left.
    pub calls: Owner,
    pub settings: Settings,
    /// Absent in a client that was [put together](Client::new) from its parts.
    pub state: Option<State>,
    pub attendant: Option<Arc<dyn Attendant>>,
    pub tasks: OnceCell<Tasks>,
    pub task_executor: Option<PathBuf>,
    /// The workers whose keepers are threads of this process.
    pub in_process: Mutex<Vec<Target>>,
}

impl Default for Shared {
    fn default() -> Self {
        let (relay_dir, settings, state, attendant, tasks, task_executor, in_process) =
            Default::default();
        let calls = Owner::new("calls");
        Self { relay_dir, calls, settings, state, attendant, tasks, task_executor, in_process }
    }
}

/// The state directory, and the host that it holds.
pub(crate) struct State {
    pub dir: PathBuf,
    pub host: LocalHost,
}

type Warn = Arc<dyn Fn(&str) + Send + Sync>;

/// How to open a [`Client`]. By default it finds its state and its settings as the command does.
#[derive(Default, derive_more::Debug)]
#[debug("Builder {{ state_dir: {state_dir:?}, .. }}")]
#[must_use]
pub struct Builder {
    state_dir: Option<PathBuf>,
    settings: Option<Settings>,
    degraded: Option<Runner>,
    hosts: Vec<(Name, Arc<dyn Host>)>,
    attendant: Option<Arc<dyn Attendant>>,
    task_executor: Option<PathBuf>,
}

impl Builder {
    /// Keeps workers, tasks and the default ledger in that directory.
    pub fn state_dir(self, dir: impl Into<PathBuf>) -> Self {
        Self { state_dir: Some(dir.into()), ..self }
    }

    /// Uses these settings, and does not read the user's.
    pub fn settings(self, settings: Settings) -> Self {
        Self { settings: Some(settings), ..self }
    }

    /// Turns degraded mode on: if no keeper can be started, a thread that `runner` owns keeps the worker.
    ///
    /// Such a worker is marked `in_process`, and ends at [`Client::close`] or with this process.
    pub fn degraded(self, runner: Runner) -> Self {
        Self { degraded: Some(runner), ..self }
    }

    /// Adds a host to those of the settings.
    pub fn host(mut self, name: Name, host: Arc<dyn Host>) -> Self {
        self.hosts.push((name, host));
        self
    }

    /// Says who hears of lost links, and lends ssh a terminal for its prompts. By default nobody does.
    pub fn attendant(self, attendant: Arc<dyn Attendant>) -> Self {
        Self { attendant: Some(attendant), ..self }
    }

    /// Has that `exeunt` command execute queued tasks and agents' turns in the background, so that they
    /// outlive this program, and run `notify`. By default turns run in whichever process waits for them.
    pub fn task_executor(self, exeunt: impl Into<PathBuf>) -> Self {
        Self { task_executor: Some(exeunt.into()), ..self }
    }

    /// Reads the settings, and makes the state directory if there is none. New workers are kept by
    /// `exeunt-keeper` if that is beside this program, and otherwise by this program.
    pub fn open(self) -> Result<Client> {
        let dir = self.state_dir.map_or_else(settings::state_dir, Ok)?;
        let settings = self.settings.map_or_else(Settings::load, Ok)?;
        let keepers = keeper_program().map_or(Keepers::ThisProgram, Keepers::Program);
        let mut host = LocalHost::open(&dir, keepers, settings.limits())?;
        if let (Some(exeunt), [_, ..]) = (&self.task_executor, &*settings.notify) {
            let words =
                ["notify", "--"].into_iter().chain(settings.notify.iter().map(String::as_str));
            host =
                host.with_alert([exeunt.as_os_str()].into_iter().chain(words.map(AsRef::as_ref)));
        }
        let mut given_hosts = match self.degraded {
            Some(runner) => Hosts::degradable(host.clone(), runner),
            None => Hosts::new(Arc::new(host.clone())),
        };
        for (name, host) in self.hosts {
            given_hosts = given_hosts.with(name, host)?;
        }
        let shared = Shared {
            settings,
            state: Some(State { dir, host }),
            attendant: self.attendant,
            task_executor: self.task_executor,
            ..Shared::default()
        };
        Client::of(given_hosts, shared).with_new_links(LinkMode::Reconnecting)
    }
}

impl Client {
    /// See [`Builder`].
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// A client of hosts and tasks that you have opened yourself. It has no settings, no ledger and no
    /// state directory.
    pub fn new(hosts: Hosts, tasks: Tasks) -> Self {
        Self::of(hosts, Shared { tasks: tasks.into(), ..Shared::default() })
    }

    fn of(hosts: Hosts, shared: Shared) -> Self {
        let (links, shared) = (Links::of(hosts).into(), shared.into());
        Self { links, ledger: Arc::default(), shared, on_warning: None, notes: None, called: None }
    }

    /// The settings that it was opened with.
    pub fn settings(&self) -> &Settings {
        &self.shared.settings
    }

    /// Every host, for requests that no method here makes.
    pub fn hosts(&self) -> &Hosts {
        &self.links.hosts
    }

    /// Calls `warn` with what a person should hear while a method goes on, such as why a wait takes
    /// long. By default that is logged at WARN.
    #[must_use]
    pub fn on_warning(self, warn: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { on_warning: Some(Arc::new(warn)), ..self }
    }

    /// This client, but giving up on a ledger, or on a host that the ledger asks, after that silence.
    #[must_use]
    pub fn with_ledger_timeout(&self, timeout: Duration) -> Self {
        Self { ledger: LazyLedger::with_timeout(timeout).into(), ..self.clone() }
    }

    /// Stops the workers that [degraded mode](Builder::degraded) keeps, so that their exits are
    /// recorded. No other worker is affected.
    pub async fn close(&self) -> Result<()> {
        let workers = std::mem::take(&mut *self.shared.in_process.lock());
        let stop = |worker| async move {
            let worker = self.locate(worker).await?;
            match worker.status().await? {
                now if now.is_live() => {
                    worker.report(worker.host.stop(&worker.id, DEFAULT_GRACE).await).map(drop)
                }
                _ => Ok(()),
            }
        };
        futures_util::future::join_all(workers.iter().map(stop)).await.into_iter().collect()
    }

    pub(crate) fn state(&self) -> Result<&State> {
        let lacking = || Error::new(ErrorCode::Invalid, "this client has no state directory");
        self.shared.state.as_ref().ok_or_else(lacking)
    }

    pub(crate) fn is_relay(&self) -> bool {
        self.shared.relay_dir.get().is_some()
    }

    /// A path of a request, made absolute. The default, and the start of a relative one, is this
    /// process's directory, or in a relay the one that work starts in.
    pub(crate) fn local_path(&self, path: Option<&Path>) -> Result<PathBuf> {
        let path = path.unwrap_or(Path::new("."));
        let resolved = match self.shared.relay_dir.get().and_then(Option::as_ref) {
            Some(home) => Ok(home.join(path.strip_prefix("~").unwrap_or(path))),
            None => std::path::absolute(path),
        };
        let unusable = |source| exeunt_attach::Error::Workspace { path: path.to_owned(), source };
        Ok(resolved.map_err(unusable)?)
    }

    pub(crate) fn warn(&self, warning: impl fmt::Display) {
        match &self.on_warning {
            Some(warn) => warn(&warning.to_string()),
            None => tracing::warn!("{warning}"),
        }
    }
}

/// Containers often name a home that they do not have.
pub(crate) fn home() -> Option<PathBuf> {
    env::home_dir().filter(|home| home.is_dir())
}

/// The small keeper program, if it is beside this one.
pub(crate) fn keeper_program() -> Option<PathBuf> {
    Some(env::current_exe().ok()?.with_file_name("exeunt-keeper")).filter(|it| Path::is_file(it))
}
