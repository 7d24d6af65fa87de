//! The request to start a worker, and its reply.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;
use std::{fmt, iter};

use exeunt_exit_evidence::{Incarnation, Name, WorkerId};
use exeunt_screen::{Appearance, Size};
use serde::{Deserialize, Serialize};

use crate::os_text::OsText;
use crate::rules::Rules;
use crate::{Attachment, HostError, StatusRule, View, Worker};

/// The default time that a stop waits before it kills.
pub const DEFAULT_GRACE: Duration = exeunt_pty_supervisor::StopOptions::DEFAULT_GRACE;

/// A request to start a worker.
///
/// By default it runs on an 80x24 terminal, with the environment, directory and umask of the
/// process that the host lives in.
#[derive(Clone, Serialize, Deserialize)]
#[must_use]
#[non_exhaustive]
pub struct Start {
    /// The worker's id.
    pub id: WorkerId,
    /// Whether the caller chose the name. A generated one is no part of the request.
    named: bool,
    /// The program.
    pub program: OsText,
    /// Its arguments.
    pub args: Vec<OsText>,
    /// The variables to set. A later one wins.
    pub env: Vec<(OsText, OsText)>,
    /// The working directory.
    pub cwd: Option<OsText>,
    /// A terminal or pipes.
    pub io: Io,
    /// The labels.
    pub labels: BTreeMap<String, String>,
    /// The idempotency key.
    pub key: Option<OsText>,
    /// Whether the receipt is safe from eviction.
    pub pinned: bool,
    /// How many bytes of output are kept.
    pub log_limit: u64,
    /// How long it may run.
    pub max_time: Option<Duration>,
    /// The grace of the stop at `max_time`.
    pub grace: Duration,
    /// Whether what it leaves running is killed.
    pub kill_rest: bool,
    /// Whether its receipt and log are removed at the exit.
    pub remove_at_exit: bool,
    /// How to attach from the first byte.
    pub view: Option<View>,
    /// Whether it gets a login shell's variables.
    #[serde(default)]
    pub login: bool,
    /// How many of the first variables came from that shell. The host fills this in.
    #[serde(default)]
    pub inherited: usize,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pipes_asked_for: bool,
    /// How many bytes of standard output to keep beside the log.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub capture_stdout: Option<u64>,
    /// The rules that infer its status.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub status_rules: Vec<StatusRule>,
    /// The colours and cells that its terminal has until a viewer tells its own.
    #[serde(default, skip_serializing_if = "Appearance::is_unknown")]
    pub appearance: Appearance,
    /// How many bytes of memory it may use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<u64>,
}

/// What a worker's standard streams are.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Io {
    /// A terminal of this size.
    Pty(Size),
    /// Pipes for its output, and this input.
    Pipes(Stdin),
}

/// The standard input of a worker on pipes.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stdin {
    /// Nothing.
    Empty,
    /// A pipe that stays open until somebody closes it.
    Open,
    /// A file on the host.
    File(OsText),
}

impl Start {
    /// The default for [`log_limit`](Self::log_limit()).
    pub const DEFAULT_LOG_LIMIT: u64 = 64 << 20;
    /// The lowest limit on [`memory`](Self::memory()). No program could start with less.
    pub const MIN_MEMORY: u64 = 1 << 20;
    /// The most labels on one worker.
    pub const MAX_LABELS: usize = 32;
    /// The most bytes in one label's key and value together.
    pub const MAX_LABEL_LEN: usize = 1024;

    /// Runs `program`, under a freshly minted id whose name is made from the program's.
    pub fn new(program: impl AsRef<OsStr>) -> Result<Self, HostError> {
        let incarnation = Incarnation::mint().map_err(HostError::cannot("mint an incarnation"))?;
        let name = generated_name(program.as_ref(), incarnation);
        Ok(Self {
            id: WorkerId::new(name.parse().map_err(HostError::cannot("make a name"))?, incarnation),
            named: false,
            program: OsText::new(program),
            args: Vec::new(),
            env: Vec::new(),
            cwd: None,
            io: Io::Pty(Size::default()),
            labels: BTreeMap::new(),
            key: None,
            pinned: false,
            log_limit: Self::DEFAULT_LOG_LIMIT,
            max_time: None,
            grace: DEFAULT_GRACE,
            kill_rest: false,
            remove_at_exit: false,
            view: None,
            login: false,
            inherited: 0,
            pipes_asked_for: false,
            capture_stdout: None,
            status_rules: Vec::new(),
            appearance: Appearance::default(),
            memory: None,
        })
    }

    /// The id that the worker will have, unless its [key](Self::key()) stands for an earlier one.
    pub fn id(&self) -> &WorkerId {
        &self.id
    }

    /// Names the worker. The start is refused while a live worker has that name.
    pub fn name(self, name: Name) -> Self {
        Self { id: WorkerId::new(name, self.id.incarnation()), named: true, ..self }
    }

    /// Uses an id that the caller minted. A host starts each at most once.
    pub fn with_id(self, id: WorkerId) -> Self {
        Self { id, named: true, ..self }
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(OsText::new));
        self
    }

    /// Sets a variable. Its value is stored nowhere.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.env.push((OsText::new(name), OsText::new(value)));
        self
    }

    /// Sets the working directory.
    pub fn cwd(self, dir: impl AsRef<Path>) -> Self {
        Self { cwd: Some(OsText::new(dir.as_ref())), ..self }
    }

    /// Gives it the variables, `PATH` among them, that the user's shell start-up files export.
    ///
    /// The host runs `$SHELL` once as an interactive login shell to learn them. The command does not
    /// pass through that shell, and variables [set here](Self::env) win.
    pub fn login(self, login: bool) -> Self {
        Self { login, ..self }
    }

    /// Starts it in `home`, or resolves its relative and `~` paths against that.
    pub fn at_home(mut self, home: &Path) -> Self {
        let resolve = |path: &OsText| {
            let path = Path::new(path);
            OsText::new(home.join(path.strip_prefix("~").unwrap_or(path)))
        };
        self.cwd = Some(self.cwd.as_ref().map_or_else(|| OsText::new(home), resolve));
        if let Io::Pipes(Stdin::File(file)) = &mut self.io {
            *file = resolve(file);
        }
        self
    }

    /// Runs it on a terminal of that size.
    pub fn pty(self, size: Size) -> Self {
        Self { io: Io::Pty(size), ..self }
    }

    /// Gives its terminal those colours and cells, until a viewer tells its own.
    pub fn appearance(self, appearance: Appearance) -> Self {
        Self { appearance, ..self }
    }

    /// Runs it on pipes, with an empty standard input.
    pub fn pipes(self) -> Self {
        Self { io: Io::Pipes(Stdin::Empty), ..self }
    }

    /// Runs it on pipes, with a standard input that stays open until somebody closes it.
    pub fn pipes_with_input(self) -> Self {
        Self { io: Io::Pipes(Stdin::Open), ..self }
    }

    /// Runs it on pipes, with a file on the host as its standard input.
    pub fn pipes_from(self, file: impl AsRef<Path>) -> Self {
        Self { io: Io::Pipes(Stdin::File(OsText::new(file.as_ref()))), ..self }
    }

    /// Adds a label, which is kept with the record.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    /// Makes the start safe to retry, for as long as its record is held and at least seven days more.
    ///
    /// A later start with this key gets the first one's worker. It is refused if its
    /// [request](Self::request) differs.
    pub fn key(self, key: impl AsRef<OsStr>) -> Self {
        Self { key: Some(OsText::new(key)), ..self }
    }

    /// Says that the user chose the pipes of an [attached](Self::attached) start.
    ///
    /// Otherwise they are only a fallback for a caller without a terminal, and a retry under the same
    /// [key](Self::key()) may use one.
    pub fn pipes_asked_for(self, pipes_asked_for: bool) -> Self {
        Self { pipes_asked_for, ..self }
    }

    /// Keeps the receipt and the log from eviction until the receipt is consumed.
    pub fn pinned(self, pinned: bool) -> Self {
        Self { pinned, ..self }
    }

    /// Keeps only the newest `bytes` of output.
    pub fn log_limit(self, bytes: u64) -> Self {
        Self { log_limit: bytes, ..self }
    }

    /// Also keeps the first `limit` bytes of standard output apart, where later output cannot push
    /// them out. Read them with [`Host::captured_stdout`](crate::Host::captured_stdout).
    pub fn capture_stdout(self, limit: u64) -> Self {
        Self { capture_stdout: Some(limit), ..self }
    }

    /// Adds rules by which its status is inferred from its terminal. The first that matches decides.
    pub fn status_rules(mut self, rules: impl IntoIterator<Item = StatusRule>) -> Self {
        self.status_rules.extend(rules);
        self
    }

    /// Has the keeper stop the worker after `limit`, with that `grace`.
    pub fn max_time(self, limit: Duration, grace: Duration) -> Self {
        Self { max_time: Some(limit), grace, ..self }
    }

    /// Limits the memory of the worker and all that it starts. A host that cannot do that refuses the start.
    pub fn memory(self, bytes: u64) -> Self {
        Self { memory: Some(bytes), ..self }
    }

    /// Kills whatever the worker leaves running, once its output has ended or 2 s have passed.
    pub fn kill_rest(self, kill_rest: bool) -> Self {
        Self { kill_rest, ..self }
    }

    /// Removes the receipt and the log at the exit. Only those who are waiting by then learn of it.
    pub fn remove_at_exit(self, remove_at_exit: bool) -> Self {
        Self { remove_at_exit, ..self }
    }

    /// Attaches from the first byte, to a terminal or to pipes. See [`Started::attachment`].
    pub fn attached(self, view: View) -> Self {
        Self { view: Some(view), ..self }
    }

    /// The program and its arguments.
    pub fn command(&self) -> impl Iterator<Item = &OsStr> {
        iter::once(&self.program).chain(&self.args).map(OsText::as_ref)
    }

    /// Says what is wrong with it, if every host would refuse it.
    pub fn check(&self) -> Result<(), HostError> {
        if Rules::compile(&self.status_rules)?.is_some() && matches!(self.io, Io::Pipes(_)) {
            return Err(HostError::Invalid("status rules need a terminal".to_owned()));
        }
        let is_long =
            |(key, value): (&String, &String)| key.len() + value.len() > Self::MAX_LABEL_LEN;
        if self.labels.len() > Self::MAX_LABELS || self.labels.iter().any(is_long) {
            let (count, each) = (Self::MAX_LABELS, Self::MAX_LABEL_LEN);
            let limit =
                format!("a worker has at most {count} labels, of at most {each} bytes each");
            return Err(HostError::OverLimit(limit));
        }
        if self.log_limit == 0 {
            return Err(HostError::Invalid("a log's limit must be at least one byte".to_owned()));
        }
        if self.memory.is_some_and(|limit| limit < Self::MIN_MEMORY) {
            return Err(HostError::Invalid("a memory limit must be at least 1 MiB".to_owned()));
        }
        // An unset variable in a script must not make all of its starts one start.
        if self.key.as_ref().is_some_and(|key| key.0.is_empty()) {
            return Err(HostError::Invalid("a key cannot be empty".to_owned()));
        }
        Ok(())
    }

    /// The bytes whose digest is stored with a key: the command, the directory, the variables, the
    /// name, the labels, the choice of terminal, and the input's file.
    pub fn request(&self, cwd: Option<&Path>) -> Result<Vec<u8>, HostError> {
        let (terminal, input) = match &self.io {
            Io::Pty(_) => (true, None),
            Io::Pipes(Stdin::Open) => (self.view.is_some() && !self.pipes_asked_for, None),
            Io::Pipes(Stdin::Empty) => (false, None),
            Io::Pipes(Stdin::File(file)) => (false, Some(file)),
        };
        encode_request(&(self.work(cwd), terminal, input))
    }

    /// The request of a key that was stored by 0.1.0, which left out the terminal and the input.
    pub fn former_request(&self, cwd: &Path) -> Result<Vec<u8>, HostError> {
        encode_request(&self.work(Some(cwd)))
    }

    fn work(&self, cwd: Option<&Path>) -> impl Serialize {
        let given = self.env.iter().skip(self.inherited);
        let env: BTreeMap<_, _> = given.map(|(name, value)| (name, value)).collect();
        let name = self.named.then(|| self.id.name());
        let context = (cwd.map(OsText::new), Vec::from_iter(env));
        (&self.program, &self.args, context, name, &self.labels)
    }
}

/// Stored digests depend on this encoding.
fn encode_request(request: &impl Serialize) -> Result<Vec<u8>, HostError> {
    serde_json::to_vec(request).map_err(HostError::cannot("encode the request"))
}

/// Leaves out the variables, whose values are often secrets.
impl fmt::Debug for Start {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let command = Vec::from_iter(self.command());
        f.debug_struct("Start")
            .field("id", &self.id)
            .field("command", &command)
            .finish_non_exhaustive()
    }
}

/// A name made of the program's file name and the random end of the incarnation.
fn generated_name(program: &OsStr, incarnation: Incarnation) -> String {
    let file = Path::new(program).file_name().unwrap_or_default().to_string_lossy();
    let allowed = file.chars().filter(|&c| c.is_ascii_alphanumeric() || "._-".contains(c));
    let stem: String = allowed.skip_while(|&c| ".-".contains(c)).take(32).collect();
    let incarnation = incarnation.to_string();
    let tag = &incarnation[incarnation.len() - 6..];
    format!("{}-{tag}", if stem.is_empty() { "worker" } else { &stem })
}

/// A start that happened.
#[derive(Debug)]
#[non_exhaustive]
pub struct Started {
    /// The worker.
    pub worker: Worker,
    /// Whether the key stood for an earlier start, so that this call ran nothing.
    pub retried: bool,
    /// Present if [asked for](Start::attached), unless that was an earlier start or its keeper died.
    pub attachment: Option<Attachment>,
}

impl Started {
    /// For implementers of [`Host`](crate::Host).
    pub fn new(worker: Worker, retried: bool, attachment: Option<Attachment>) -> Self {
        Self { worker, retried, attachment }
    }
}
