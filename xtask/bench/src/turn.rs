//! One tool's turn at a piece of work.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::corpus::{Corpus, END};
use crate::tool::{TMUX_SETTINGS, pueue_settings};
use crate::{Terminal, Tool, family, wait_readable, wait_until};

/// What a worker's script may use. `cue` also ends it if the benchmark is killed, which closes
/// the FIFO's only writer.
const PRELUDE: &str = "exec 3<cue 4>call; call() { echo >&4; }; cue() { read _ <&3 || kill 0; }";
const ON_TERMINAL: &[&str] = &["setsid", "--ctty"];

/// A private directory, and all that is started in it. There is one at a time, and dropping it
/// ends every descendant of this process.
///
/// A worker is a script for `sh`, in which `call` tells the benchmark that it has come so far,
/// `cue` waits for the benchmark, and `$1` is a corpus.
#[derive(Debug)]
pub struct Turn {
    tool: Tool,
    dir: TempDir,
    cues: File,
    calls: File,
}

impl Turn {
    pub fn new(tool: Tool) -> Result<Self> {
        family::adopt_orphans()?;
        // The temporary directory may be in memory, where a sync costs nothing.
        let dir = tempfile::Builder::new().prefix("exeunt-bench").tempdir_in("/var/tmp")?;
        fs::write(dir.path().join("tmux.conf"), TMUX_SETTINGS)?;
        output(Command::new("mkfifo").args(["cue", "call"]).current_dir(&dir))?;
        let open = |name| File::options().read(true).write(true).open(dir.path().join(name));
        let turn = Self { tool, cues: open("cue")?, calls: open("call")?, dir };
        if tool == Tool::Pueue {
            turn.start_pueued()?;
        }
        Ok(turn)
    }

    /// Where its commands run. exeunt's state is in `state` below it.
    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    /// The tool, with those arguments.
    pub fn command(&self, args: &[impl AsRef<OsStr>]) -> Result<Command> {
        self.command_through(&[], args)
    }

    /// Runs the tool to a successful end, and gives what it printed.
    pub fn run(&self, args: &[impl AsRef<OsStr>]) -> Result<Vec<u8>> {
        output(&mut self.command(args)?)
    }

    /// Starts a worker in the background. Names must not be prefixes of each other, for tmux.
    pub fn start(&self, name: &str, script: &str, corpus: Option<&Corpus>) -> Result<()> {
        let start = self.tool.start(name).context("a bare PTY has no background")?;
        output(worker(&mut self.command(&start)?, script, corpus)).map(drop)
    }

    /// Starts a worker, and gives a terminal that shows it. The script begins once it does.
    pub fn view(&mut self, name: &str, script: &str, corpus: Option<&Corpus>) -> Result<Terminal> {
        let script = format!("cue; echo ready; {script}");
        let mut terminal = Terminal::run(match self.tool.attach(name) {
            Some(attach) => {
                self.start(name, &script, corpus)?;
                self.command_through(ON_TERMINAL, &attach)?
            }
            None => {
                let mut bare = self.command_through(ON_TERMINAL, &[""; 0])?;
                worker(&mut bare, &script, corpus);
                bare
            }
        })?;
        // dtach keeps no screen, so it would never show what came before its client.
        family::wait_until_idle()?;
        self.cue()?;
        terminal.read_until("ready")?;
        Ok(terminal)
    }

    /// Attaches to a worker from a new terminal. Dropping that hangs up on the client.
    pub fn attach(&self, name: &str) -> Result<Terminal> {
        let attach = self.tool.attach(name).context("there is nothing to attach to")?;
        Terminal::run(self.command_through(ON_TERMINAL, &attach)?)
    }

    /// Runs the tool, whose output must end with `end`, and gives its peak resident set in bytes.
    pub fn peak_memory(&self, args: &[&str], end: &str) -> Result<f64> {
        let ran = self.command_through(&["time", "--format=%M"], args)?.output()?;
        let report = String::from_utf8(ran.stderr)?;
        ensure!(ran.stdout.trim_ascii_end().ends_with(end.as_bytes()), "{args:?}: {report}");
        Ok(report.lines().last().context("time printed nothing")?.parse::<f64>()? * 1024.0)
    }

    /// Runs the tool itself on a terminal of that size.
    pub fn on_terminal(&self, args: &[&str], columns: u16, rows: u16) -> Result<Terminal> {
        Terminal::sized(self.command_through(ON_TERMINAL, args)?, columns, rows)
    }

    /// Lets one worker past its `cue`.
    pub fn cue(&mut self) -> Result<()> {
        Ok(self.cues.write_all(b"\n")?)
    }

    /// Waits for one worker's `call`.
    pub fn wait_for_call(&mut self) -> Result<()> {
        wait_readable(&self.calls, "a worker's call")?;
        Ok(self.calls.read_exact(&mut [0])?)
    }

    /// Waits until a worker's screen has `text`, if the tool keeps a screen.
    pub fn wait_for_screen(&self, name: &str, text: &str) -> Result<()> {
        let Some(screen) = self.tool.screen(name) else { return Ok(()) };
        let has_text = || Ok(String::from_utf8(self.run(&screen)?)?.contains(text));
        wait_until(&format!("{text} on the screen"), has_text)
    }

    /// Checks that whatever the tool keeps of a worker's output has all of `corpus`.
    pub fn check(&self, name: &str, corpus: &Corpus) -> Result<()> {
        self.wait_for_screen(name, END)?;
        if self.tool == Tool::Exeunt {
            // Its status is 3 where earlier copies of the corpus have passed the log's limit.
            let log = self.command(&["logs", name])?.output()?.stdout;
            ensure!(log.ends_with(corpus.delivered()), "the log of {name} is not its output");
        }
        Ok(())
    }

    /// The daemon comes to be our child, and so ends with the turn.
    fn start_pueued(&self) -> Result<()> {
        fs::write(self.path().join("pueue.yml"), pueue_settings(self.path()))?;
        let mut daemon = self.isolated(Command::new("pueued"));
        daemon.args(["--config", "pueue.yml", "--daemonize"]).stdout(Stdio::null());
        ensure!(daemon.status().context("cannot run pueued")?.success(), "pueued did not start");
        wait_until("pueued to answer", || Ok(self.command(&["status"])?.output()?.status.success()))
    }

    fn command_through(&self, wrapper: &[&str], args: &[impl AsRef<OsStr>]) -> Result<Command> {
        let program = self.tool.program()?;
        let mut words = wrapper.iter().map(OsStr::new).chain(program.iter().map(AsRef::as_ref));
        let mut command = Command::new(words.next().context("no program")?);
        command.args(words).args(args);
        Ok(self.isolated(command))
    }

    fn isolated(&self, mut command: Command) -> Command {
        command.current_dir(&self.dir);
        // Nothing leads to the user's own state, and cargo's library path slows no start.
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("HOME", self.dir.path()).env("EXEUNT_HOME", self.dir.path().join("state"));
        command.env("TERM", "xterm-256color").env("LANG", "C.UTF-8");
        command
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if let Err(error) = family::end() {
            eprintln!("cannot end the processes of {}: {error:#}", self.tool);
        }
    }
}

fn worker<'a>(command: &'a mut Command, script: &str, corpus: Option<&Corpus>) -> &'a mut Command {
    let corpus = corpus.map_or(Path::new("/dev/null"), Corpus::path);
    command.args(["sh", "-c", &format!("{PRELUDE}; {script}"), "sh"]).arg(corpus)
}

fn output(command: &mut Command) -> Result<Vec<u8>> {
    let ran = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let complaint = String::from_utf8_lossy(&ran.stderr);
    ensure!(ran.status.success(), "{command:?} ended with {}: {complaint}", ran.status);
    Ok(ran.stdout)
}
