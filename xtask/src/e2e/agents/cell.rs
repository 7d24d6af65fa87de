//! What a scenario works with: one agent, the mock model, and `exeunt` as a user runs it.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use anyhow::{Context, Result, ensure};
use exeunt_testbed::{Agent, Model, Request, Testbed, is_alone};
use serde_json::Value;

/// How long a scenario waits for a condition.
const WAIT_TIMEOUT: Duration = Duration::from_secs(90);
const POLL: Duration = Duration::from_millis(100);

/// A command that no agent runs unasked in its asking mode. [`Cell::runs`] counts its runs.
pub(super) const COUNTED: &str = "sh count.sh";

pub(super) struct Cell<'a> {
    pub agent: Agent,
    pub testbed: &'a Testbed<'a>,
    pub model: &'a Model,
    /// Whether the scenario lists this agent among its exceptions.
    pub is_exception: bool,
    /// Each command, and what it printed.
    pub log: File,
}

/// An `exeunt` that has been started.
pub(super) struct Running<'a> {
    child: Child,
    command: String,
    log: &'a File,
}

/// An `exeunt` that has ended.
pub(super) struct Output {
    command: String,
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Cell<'_> {
    pub(super) fn start(&self, args: &[&str]) -> Result<Running<'_>> {
        let command = format!("exeunt {args:?}");
        writeln!(&self.log, "starting {command}")?;
        let mut exeunt = self.testbed.command("exeunt");
        let child = exeunt.args(args).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        Ok(Running { child, command, log: &self.log })
    }

    /// Runs `exeunt` to its end, whatever its status.
    pub(super) fn exeunt(&self, args: &[&str]) -> Result<Output> {
        self.start(args)?.finish()
    }

    /// Starts `exeunt task run --agent AGENT` with more arguments.
    pub(super) fn start_task(&self, args: &[&str]) -> Result<Running<'_>> {
        self.start(&[&["task", "run", "--agent", self.agent.name()], args].concat())
    }

    pub(super) fn run_task(&self, args: &[&str]) -> Result<Output> {
        self.start_task(args)?.finish()
    }

    /// The JSON of the newest task, or null if there is none yet.
    pub(super) fn task(&self) -> Result<Value> {
        let tasks = self.exeunt(&["task", "ls", "--json"])?.success()?.lines()?;
        Ok(tasks.last().cloned().unwrap_or_default())
    }

    pub(super) fn task_id(&self) -> Result<String> {
        Ok(self.task()?["id"].as_str().context("there is no task")?.to_owned())
    }

    /// The events of one type in the journal of the newest task, which must have finished.
    pub(super) fn events(&self, kind: &str) -> Result<Vec<Value>> {
        let mut lines = self.exeunt(&["task", "watch", "--json", &self.task_id()?])?.lines()?;
        lines.retain(|line| line["type"] == kind);
        Ok(lines)
    }

    /// The newest request that the model got for a turn.
    pub(super) fn last_request(&self) -> Result<Request> {
        self.model.requests().pop().context("the model got no request")
    }

    /// Writes a file in the agent's working directory.
    pub(super) fn write(&self, name: &str, text: &str) -> Result<()> {
        Ok(fs::write(self.testbed.path("work").join(name), text)?)
    }

    /// Makes [`COUNTED`] runnable. After it has counted its run, it runs the shell code `then`.
    pub(super) fn write_counted(&self, then: &str) -> Result<()> {
        self.write("count.sh", &format!("echo run >> runs\n{then}\n"))
    }

    pub(super) fn runs(&self) -> Result<usize> {
        match fs::read_to_string(self.testbed.path("work/runs")) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(0),
            runs => Ok(runs?.lines().count()),
        }
    }

    pub(super) fn expect_runs(&self, expected: usize) -> Result<()> {
        let runs = self.runs()?;
        ensure!(runs == expected, "the command ran {runs} times, and should have {expected}");
        Ok(())
    }

    pub(super) fn wait_until(
        &self,
        what: &str,
        mut holds: impl FnMut() -> Result<bool>,
    ) -> Result<()> {
        let began = Instant::now();
        while !holds()? {
            ensure!(began.elapsed() < WAIT_TIMEOUT, "gave up waiting for {what}");
            thread::sleep(POLL);
        }
        Ok(())
    }

    /// Waits until every process that the scenario caused has ended.
    pub(super) fn wait_until_nothing_runs(&self) -> Result<()> {
        self.wait_until("the agent's processes to end", is_alone)
    }

    /// As [`Self::wait_until`], but fails at once if `client` ends first.
    pub(super) fn wait_during<'a>(
        &self,
        mut client: Running<'a>,
        what: &str,
        mut holds: impl FnMut() -> Result<bool>,
    ) -> Result<Running<'a>> {
        self.wait_until(what, || Ok(client.child.try_wait()?.is_some() || holds()?))?;
        ensure!(client.child.try_wait()?.is_none(), "ended before {what}: {}", client.finish()?);
        Ok(client)
    }
}

impl Running<'_> {
    pub(super) fn finish(mut self) -> Result<Output> {
        let ended = self.child.wait_with_output()?;
        let output = Output {
            command: self.command,
            code: ended.status.code(),
            stdout: String::from_utf8(ended.stdout)?,
            stderr: String::from_utf8(ended.stderr)?,
        };
        writeln!(self.log, "{output}")?;
        Ok(output)
    }

    /// Sends SIGKILL, and waits for the exit.
    pub(super) fn kill(mut self) -> Result<()> {
        self.child.kill()?;
        let status = self.child.wait()?;
        Ok(writeln!(self.log, "killed {}: {status}", self.command)?)
    }
}

impl Output {
    pub(super) fn exits_with(self, code: i32) -> Result<Self> {
        ensure!(self.code == Some(code), "expected the status {code} of {self}");
        Ok(self)
    }

    pub(super) fn success(self) -> Result<Self> {
        self.exits_with(0)
    }

    /// Requires success, and nothing but `reply` on stdout.
    pub(super) fn replies(self, reply: &str) -> Result<Self> {
        ensure!(self.stdout.trim_end() == reply, "expected the result {reply:?} of {self}");
        self.success()
    }

    /// The last line of `--json`, which is the task after a wait.
    pub(super) fn last_line(&self) -> Result<Value> {
        self.lines()?.pop().with_context(|| format!("expected a line of {self}"))
    }

    /// The lines of `--json`.
    pub(super) fn lines(&self) -> Result<Vec<Value>> {
        let lines = self.stdout.lines().map(serde_json::from_str).collect::<Result<_, _>>();
        lines.with_context(|| format!("expected JSON of {self}"))
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, which exited with {:?}", self.command, self.code)?;
        for (name, text) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            text.lines().try_for_each(|line| write!(f, "\n  {name}: {line}"))?;
        }
        Ok(())
    }
}

/// Requires `actual` to have each field of `expected`, with the same value.
pub(super) fn expect_fields(actual: &Value, expected: Value) -> Result<()> {
    for (name, value) in expected.as_object().context("expected fields must be an object")? {
        ensure!(actual[name] == *value, "expected {name} to be {value} in {actual}");
    }
    Ok(())
}
