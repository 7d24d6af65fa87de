//! A private state directory, and the command pointed at it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use exeunt_pty_supervisor::ProcessId;
use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

use super::process::pass_on_no_ignored_signal;
use super::{Finish, Process, Ran, Running, program, skip, wait_for, wait_until};

pub(crate) const BIN: &str = env!("CARGO_BIN_EXE_exeunt");

/// Every process that descends from a test inherits this, with that test's own directory in it.
pub(super) const MARK: &str = "EXEUNT_TEST_DIR";

/// Commands run in a scratch directory, with the state in `state` below it. Dropping this ends
/// whatever they left running.
#[derive(Debug)]
pub(crate) struct Home(TempDir);

impl Home {
    pub(crate) fn new() -> Self {
        pass_on_no_ignored_signal();
        Self(tempfile::Builder::new().prefix("exeunt").tempdir().unwrap())
    }

    pub(crate) fn with_settings(settings: &str) -> Self {
        let home = Self::new();
        fs::create_dir(home.state()).unwrap();
        fs::write(home.state().join("config.toml"), settings).unwrap();
        home
    }

    pub(crate) fn dir(&self) -> &Path {
        self.0.path()
    }

    pub(crate) fn state(&self) -> PathBuf {
        self.dir().join("state")
    }

    /// Any program, with `exeunt` and the scratch directory's `bin` on its `PATH`, and nothing of the
    /// user's own in its environment.
    pub(crate) fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let inherited = env::var_os("PATH").unwrap();
        let path = [self.dir().join("bin"), Path::new(BIN).parent().unwrap().to_owned()]
            .into_iter()
            .chain(env::split_paths(&inherited));
        let mut command = Command::new(program);
        command.env_clear().env("PATH", env::join_paths(path).unwrap()).env("HOME", self.dir());
        command.env("EXEUNT_HOME", self.state()).env(MARK, self.dir()).env("LANG", "C.UTF-8");
        command.current_dir(self.dir()).stdin(Stdio::null());
        command
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(BIN);
        command.args(args);
        command
    }

    /// `exeunt` as a user who is not root, but whose children may become root. Only root can do this.
    pub(crate) fn as_other_user(&self) -> Option<Command> {
        const NOBODY: u32 = 65534;
        if !rustix::process::geteuid().is_root() {
            return skip("it takes root to be two users");
        }
        let mut command = self.program(program("setpriv")?);
        std::os::unix::fs::chown(self.dir(), Some(NOBODY), None).unwrap();
        // The build directory may be closed to that user.
        self.bash(&format!("test -e exeunt || cp '{BIN}' exeunt")).passes();
        command.arg(format!("--reuid={NOBODY}")).args([
            "--inh-caps=+setuid",
            "--ambient-caps=+setuid",
            "./exeunt",
        ]);
        Some(command)
    }

    /// Whether this user may have namespaces of its own.
    pub(crate) fn can_unshare(&self) -> Option<()> {
        let tried =
            self.program(program("unshare")?).args(["-Urmpf", "--mount-proc", "true"]).finish();
        tried
            .status
            .success()
            .then_some(())
            .or_else(|| skip(&format!("unshare fails: {}", tried.stderr)))
    }

    /// Runs `exeunt` to its end.
    #[track_caller]
    pub(crate) fn run(&self, args: &[&str]) -> Ran {
        self.command(args).finish()
    }

    /// Runs a bash script to its end.
    #[track_caller]
    pub(crate) fn bash(&self, script: &str) -> Ran {
        self.program("bash").args(["-c", script]).finish()
    }

    /// Starts `sh -c SCRIPT` detached, and gives its id.
    #[track_caller]
    pub(crate) fn start(&self, options: &[&str], script: &str) -> String {
        self.run(&[&["run", "-d"], options, &["--", "sh", "-c", script]].concat()).passes().line()
    }

    /// As [`start`](Self::start), and waits until the script has written `ready`.
    #[track_caller]
    pub(crate) fn start_ready(&self, options: &[&str], script: &str) -> String {
        let id = self.start(options, script);
        self.wait_text(&id, "ready");
        id
    }

    #[track_caller]
    pub(crate) fn wait_text(&self, worker: &str, pattern: &str) {
        self.run(&["wait", worker, "--text", pattern, "--timeout", "80s"]).passes();
    }

    #[track_caller]
    pub(crate) fn status(&self, worker: &str) -> Value {
        self.run(&["status", "--json", worker]).json()
    }

    #[track_caller]
    pub(crate) fn wait(&self, worker: &str) -> Value {
        self.run(&["wait", "--json", worker]).json()
    }

    /// Starts a `wait`, and returns once the worker's keeper has taken its call.
    #[track_caller]
    pub(crate) fn blocked_wait(&self, worker: &str) -> Running {
        self.blocked(worker, &mut self.command(&["wait", "--json", worker]))
    }

    /// As [`blocked_wait`](Self::blocked_wait), for any command that stays connected.
    #[track_caller]
    pub(crate) fn blocked(&self, worker: &str, command: &mut Command) -> Running {
        let keeper = self.keeper(worker);
        let idle = self.idle_sockets(keeper);
        let waiter = command.begin();
        wait_until("the waiter to connect", || keeper.sockets() > idle);
        waiter
    }

    /// Waits until the keeper has closed every connection, and counts the sockets that remain.
    fn idle_sockets(&self, keeper: Process) -> usize {
        let live = self.state().join("live").display().to_string();
        wait_until("the keeper to be idle", || {
            let (sockets, open) =
                (fs::read_to_string("/proc/net/unix").unwrap(), keeper.descriptors());
            let rows = sockets
                .lines()
                .filter(|row| row.contains(&live))
                .map(|row| Vec::from_iter(row.split_whitespace()));
            rows.filter(|row| open.contains(&format!("socket:[{}]", row[6]))).count() == 1
        });
        keeper.sockets()
    }

    #[track_caller]
    pub(crate) fn logs(&self, worker: &str) -> String {
        self.run(&["logs", worker]).passes().text()
    }

    #[track_caller]
    pub(crate) fn events(&self) -> Vec<Value> {
        self.run(&["events", "--json"]).passes().json_lines()
    }

    #[track_caller]
    pub(crate) fn keeper(&self, worker: &str) -> Process {
        Process::named(&self.status(worker)["keeper_pid"])
    }

    /// The holder that goes with that keeper, once there is one.
    #[track_caller]
    pub(crate) fn holder_of(&self, keeper: Process) -> Process {
        wait_for("a holder", || self.in_session(keeper.session(), "exeunt-holder"))
    }

    /// A running process of that name.
    pub(crate) fn in_session(&self, session: u32, name: &str) -> Option<Process> {
        let is_named = |it: &Process| {
            fs::read_to_string(format!("/proc/{}/comm", it.0.pid)).is_ok_and(|it| it.trim() == name)
        };
        self.processes().into_iter().find(|it| is_named(it) && it.runs() && it.session() == session)
    }

    /// Kills both, so that neither replaces the other.
    #[track_caller]
    pub(crate) fn kill_with_holder(&self, keeper: Process) {
        let holder = self.holder_of(keeper);
        holder.suspend();
        keeper.kill();
        holder.kill();
    }

    #[track_caller]
    pub(crate) fn kill_keeper_and_holder(&self, worker: &str) {
        self.kill_with_holder(self.keeper(worker));
    }

    #[track_caller]
    pub(crate) fn leader(&self, worker: &str) -> Process {
        Process::named(&self.status(worker)["pid"])
    }

    /// Shell text that blocks until [`open`](Self::open) is called with that name.
    pub(crate) fn gate(&self, name: &str) -> String {
        format!("until [ -e '{}' ]; do sleep 0.02; done", self.dir().join(name).display())
    }

    pub(crate) fn open(&self, gate: &str) {
        fs::write(self.dir().join(gate), "").unwrap();
    }

    /// Where a worker's record is stored.
    pub(crate) fn record(&self, id: &str) -> PathBuf {
        self.state().join("evidence/records").join(id.split_once('@').unwrap().1)
    }

    /// What the sinks of all our processes have written.
    pub(crate) fn diagnostics(&self) -> String {
        let files = fs::read_dir(self.state().join("logs")).unwrap();
        files.flat_map(|file| fs::read_to_string(file?.path())).collect()
    }

    /// Every running process that descends from this test's commands.
    pub(crate) fn processes(&self) -> Vec<Process> {
        let mark = format!("{MARK}={}", self.dir().display());
        let pids = fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids = pids.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok());
        let marked = |process: &ProcessId| {
            let environment =
                fs::read(format!("/proc/{}/environ", process.pid)).unwrap_or_default();
            environment.split(|&byte| byte == 0).any(|variable| variable == mark.as_bytes())
        };
        pids.flat_map(ProcessId::of).flatten().filter(marked).map(Process).collect()
    }

    #[track_caller]
    pub(crate) fn wait_until_nothing_runs(&self) {
        wait_until("all of the test's processes to end", || self.processes().is_empty());
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        wait_until("the test's processes to be ended", || {
            let left = self.processes();
            left.iter().for_each(|process| process.signal(Signal::KILL));
            left.is_empty()
        });
    }
}
