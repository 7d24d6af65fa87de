//! Starting a worker, and attaching to one.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::time::Duration;
use std::{env, path};

use exeunt_detached::ignore;
use exeunt_executors::{PresetError, Ui};
use exeunt_exit_evidence::Name;
use exeunt_host::{Attachment, DEFAULT_GRACE, HostError, Start, StatusRule, View};
use exeunt_screen::{Appearance, Size, State};

use crate::hosts::unless_local;
use crate::rpc::calls::{AddWorktree, RemoveWorktree};
use crate::{Client, Error, ErrorCode, Result, Settings, Target, WorkerReport, WorktreeRequest};

/// How long a host gets to note that an exit was delivered.
const MARK_TIMEOUT: Duration = Duration::from_secs(2);

/// A worker to be started or dispatched.
#[derive(Debug, Clone, Default)]
pub struct Launch {
    /// The program and its arguments, or more arguments for the agent. No shell is involved.
    pub command: Vec<OsString>,
    /// Runs the terminal UI of the agent that has this preset.
    pub agent: Option<String>,
    /// By default it is made from the program's name.
    pub name: Option<Name>,
    /// Makes the start safe to repeat: the same key and request give the same worker.
    pub key: Option<OsString>,
    /// Its host. `None` is this machine.
    pub on: Option<Name>,
    /// Gives it the variables that the user's shell exports at a login.
    pub login: bool,
    /// Its working directory. The default is ours, or the home on another host.
    pub cwd: Option<PathBuf>,
    /// Runs it in a new worktree of the repository that that directory is in.
    pub worktree: Option<WorktreeRequest>,
    /// Variables to set for it.
    pub env: Vec<(OsString, OsString)>,
    /// Keys and values to find it by.
    pub labels: Vec<(String, String)>,
    /// Its terminal or pipes.
    pub io: Io,
    /// The colours and cells that its terminal has until a viewer tells its own.
    pub appearance: Appearance,
    /// How many bytes of its newest output are kept. The default is the setting.
    pub log_limit: Option<u64>,
    /// Stops it once it has run for this long.
    pub max_time: Option<Duration>,
    /// The time between asking and killing at that stop.
    pub grace: Option<Duration>,
    /// How many bytes of memory it may use, with all that it starts.
    pub memory: Option<u64>,
    /// Kills whatever it leaves running at its exit.
    pub kill_rest: bool,
    /// Its status is `blocked` while its title or its screen matches one of these patterns.
    pub blocked_when: Vec<String>,
    /// Removes its receipt and its log at its exit, or for a dispatch once it is settled. Whoever
    /// attaches at the start does that in [`Client::collect`].
    pub remove: bool,
}

/// What a worker has for its input and output.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Io {
    /// A terminal of that size.
    Pty(Size),
    /// Pipes, with an empty input.
    Pipes,
    /// Pipes, with an input that stays open.
    OpenPipes,
    /// Pipes, with that file as its input.
    PipesFrom(PathBuf),
    /// Open pipes, for a caller that would give a terminal if it had one. A key takes the two for the same.
    PipesForPty,
}

impl Default for Io {
    fn default() -> Self {
        Self::Pty(Size::default())
    }
}

/// A worker that has been started.
#[derive(Debug)]
#[non_exhaustive]
pub struct Started {
    /// The worker.
    pub worker: WorkerReport,
    /// Whether the key stood for an earlier start.
    pub retried: bool,
    /// Its output from the first byte, and its input, if a view was given and this call started it.
    pub attachment: Option<Attachment>,
}

impl Launch {
    /// That program with those arguments, on a terminal of this machine.
    pub fn new(command: impl IntoIterator<Item: Into<OsString>>) -> Self {
        Self { command: command.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// Puts it on that host.
    #[must_use]
    pub fn on(self, host: Name) -> Self {
        Self { on: Some(host), ..self }
    }

    /// The request to its host, without the key or the removal, which differ for a dispatch.
    pub(crate) fn request(&self, settings: &Settings) -> Result<Start> {
        let ui = self.agent.as_ref().map(|name| settings.agents.ui(name)).transpose()?;
        let Ui { command, status: rules, .. } = ui.unwrap_or_default();
        let own = command.iter().flatten().map(OsStr::new);
        let mut words = own.chain(self.command.iter().map(OsString::as_os_str));
        let program = words.next().ok_or_else(|| Error::usage("no command"))?;
        let mut start = Start::new(program)?.args(words);
        start = match &self.io {
            Io::Pty(size) => start.pty(*size).appearance(self.appearance),
            Io::Pipes => start.pipes(),
            Io::OpenPipes | Io::PipesForPty => start.pipes_with_input(),
            Io::PipesFrom(file) => start.pipes_from(file),
        };
        if let Some(name) = &self.name {
            start = start.name(name.clone());
        }
        if let Some(dir) = &self.cwd {
            start = start.cwd(dir);
        }
        for (name, value) in &self.env {
            start = start.env(name, value);
        }
        for (key, value) in &self.labels {
            start = start.label(key, value);
        }
        if let Some(limit) = self.log_limit.or(settings.log_limit.map(|size| size.as_u64())) {
            start = start.log_limit(limit);
        }
        if let Some(limit) = self.max_time {
            start = start.max_time(limit, self.grace.unwrap_or(DEFAULT_GRACE));
        }
        if let Some(limit) = self.memory {
            start = start.memory(limit);
        }
        for pattern in &self.blocked_when {
            let rules = [StatusRule::title, StatusRule::screen];
            start = start.status_rules(rules.map(|rule| rule(State::Blocked, pattern)));
        }
        if let (Some(name), Some(rules)) = (&self.agent, rules) {
            rules.iter().try_for_each(StatusRule::check).map_err(|error| {
                Error::new(ErrorCode::BadSettings, format!("agents.{name}.ui.status: {error}"))
            })?;
            start = start.status_rules(rules);
        }
        Ok(start.kill_rest(self.kill_rest).login(self.login))
    }

    /// Adds how to install the agent to the error of a start that did not find it.
    pub(crate) fn with_install_hint(&self, settings: &Settings, error: Error) -> Error {
        let ui = self.agent.as_ref().and_then(|name| settings.agents.ui(name).ok());
        match ui.and_then(|ui| ui.install).filter(|_| error.code() == ErrorCode::NotFound) {
            Some(install) => error.and(format_args!("install it with `{install}`")),
            None => error,
        }
    }
}

impl From<PresetError> for Error {
    fn from(error: PresetError) -> Self {
        Self::usage(error.to_string())
    }
}

impl Client {
    /// Starts a worker, and with a `view` attaches to it before its first byte.
    ///
    /// After any error but [`StartUnknown`](ErrorCode::StartUnknown), which has the id to ask about,
    /// nothing ran.
    pub async fn start(&self, launch: &Launch, view: Option<View>) -> Result<Started> {
        let (launch, new_worktree) = self.in_its_worktree(launch).await?;
        let started = self.start_in_place(&launch, view).await;
        self.unless_unused(launch.on.as_ref(), new_worktree, started).await
    }

    /// Makes the worktree that a launch asks for. Gives the launch with its directory there, and that
    /// directory again if the worktree is new.
    pub(crate) async fn in_its_worktree(
        &self,
        launch: &Launch,
    ) -> Result<(Launch, Option<PathBuf>)> {
        let mut launch = launch.clone();
        let Some(request) = launch.worktree.take() else { return Ok((launch, None)) };
        launch.request(self.settings()).map(drop)?;
        let key = launch.key.as_ref().map(|key| key.to_string_lossy().into_owned());
        let add = AddWorktree { cwd: launch.cwd.take(), request, key };
        let (dir, is_new) = self.call(launch.on.as_ref(), add).await?;
        Ok((Launch { cwd: Some(dir.clone()), ..launch }, is_new.then_some(dir)))
    }

    /// Removes a new worktree if what it was made for is known not to exist.
    pub(crate) async fn unless_unused<T>(
        &self,
        on: Option<&Name>,
        worktree: Option<PathBuf>,
        made: Result<T>,
    ) -> Result<T> {
        match (made, worktree) {
            (Err(error), Some(dir)) if !error.is_in_doubt() => {
                match self.call(on, RemoveWorktree { dir, force: true }).await {
                    Ok(()) => Err(error),
                    Err(stuck) => Err(error.and(format_args!("its worktree is left: {stuck}"))),
                }
            }
            (made, _) => made,
        }
    }

    async fn start_in_place(&self, launch: &Launch, view: Option<View>) -> Result<Started> {
        let on = unless_local(launch.on.as_ref());
        let (host, mut start) = (self.hosts().get(on)?, launch.request(self.settings())?);
        if let Some(key) = &launch.key {
            start = start.key(key).pipes_asked_for(view.is_some() && launch.io == Io::OpenPipes);
        }
        start = match view {
            Some(view) => start.attached(view),
            None => start.remove_at_exit(launch.remove),
        };
        let started = host.start(start).await.map_err(|error| {
            let is_in_doubt = matches!(error, HostError::StartUnknown { .. });
            let error = Error::of_host(on, error).in_doubt(is_in_doubt);
            launch.with_install_hint(self.settings(), error)
        })?;
        let worker = WorkerReport::new(on, started.worker);
        if !started.retried && worker.has(|run| run.notes.in_process) {
            self.shared.in_process.lock().push(worker.target.clone());
        }
        Ok(Started { worker, retried: started.retried, attachment: started.attachment })
    }

    /// Makes the link that a start will need. Unlike the start, this is safe to give up.
    pub async fn prepare(&self, launch: &Launch) -> Result<()> {
        self.hosts().get(launch.on.as_ref())?;
        launch.request(self.settings()).map(drop)?;
        self.log_in(launch.on.as_ref()).await.map_err(|error| error.in_doubt(false))
    }

    /// Says that whoever attached at the start has been given the worker's output and its exit.
    ///
    /// Its host then removes it if `launch` says so. Otherwise it need keep the receipt only while that
    /// is among the newest of its kind.
    pub async fn collect(
        &self,
        launch: &Launch,
        ended: &WorkerReport,
        retried: bool,
    ) -> Result<()> {
        let worker = self.locate(&ended.target).await?;
        if launch.remove && ended.exit().is_some() {
            worker.answer(worker.host.remove(&worker.id, false).await)?;
        } else if !retried && ended.left_nothing() && !ended.has(|run| run.notes.output_open) {
            let kept = "the receipt is only kept for longer";
            let mark = worker.host.mark_delivered(&worker.id);
            // On a pool this deletes the pod, which holds its share of a node until then.
            if self.hosts().pool(worker.target.on.as_ref()).is_some() {
                return worker
                    .answer(mark.await)
                    .map_err(|it| it.and("its pod stays until `exeunt rm`"));
            }
            let marked = tokio::time::timeout(MARK_TIMEOUT, mark);
            ignore(marked.await.map(|marked| ignore(marked, kept)), kept);
        }
        Ok(())
    }

    /// Joins a worker's terminal, and gives it this process's ssh agent meanwhile.
    pub async fn attach(&self, target: &Target, mut view: View) -> Result<Attachment> {
        // An empty path has no absolute form.
        if let Some(Ok(socket)) = env::var_os("SSH_AUTH_SOCK").map(path::absolute) {
            view = view.ssh_agent(socket);
        }
        let worker = self.locate(target).await?;
        worker.answer(worker.host.attach(&worker.id, view).await)
    }
}
