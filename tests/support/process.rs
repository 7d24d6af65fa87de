//! Commands that are run to their end, and processes that are looked at or signalled.

use std::fs::{self, File};
use std::io::{Read, Seek};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::Once;

use exeunt_pty_supervisor::{Presence, ProcessId};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{schema, wait_for, wait_until};

/// `nohup` and a script's `&` leave signals ignored, and every command of a test would inherit that.
/// A handler that does nothing spares the suite just as well, and is not inherited.
#[expect(unsafe_code, reason = "std cannot set what a signal does")]
pub(super) fn pass_on_no_ignored_signal() {
    extern "C" fn nothing(_: libc::c_int) {}
    static DONE: Once = Once::new();
    DONE.call_once(|| {
        for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT] {
            // SAFETY: The handler does nothing, and the other action is the default.
            unsafe {
                if libc::signal(signal, nothing as *const () as libc::sighandler_t) != libc::SIG_IGN
                {
                    libc::signal(signal, libc::SIG_DFL);
                }
            }
        }
    });
}

pub(crate) trait Finish {
    /// Starts it with both outputs going to files. It is killed if dropped.
    fn begin(&mut self) -> Running;

    #[track_caller]
    fn finish(&mut self) -> Ran {
        self.begin().finish()
    }
}

impl Finish for Command {
    fn begin(&mut self) -> Running {
        let [stdout, stderr] = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
        let child =
            self.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap()).spawn().unwrap();
        Running { child, stdout: stdout.into_file(), stderr: stderr.into_file() }
    }
}

#[derive(Debug)]
pub(crate) struct Running {
    pub child: Child,
    stdout: File,
    stderr: File,
}

impl Running {
    pub(crate) fn process(&self) -> Process {
        Process::of(self.child.id())
    }

    /// What it has written so far.
    pub(crate) fn stdout(&self) -> String {
        String::from_utf8_lossy(&contents(&self.stdout)).into_owned()
    }

    pub(crate) fn stderr(&self) -> String {
        String::from_utf8_lossy(&contents(&self.stderr)).into_owned()
    }

    pub(crate) fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    #[track_caller]
    pub(crate) fn finish(mut self) -> Ran {
        let status = wait_for("a command to end", || self.child.try_wait().unwrap());
        Ran { status, stdout: contents(&self.stdout), stderr: self.stderr() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // A child that has been waited for is not signalled.
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

fn contents(mut file: &File) -> Vec<u8> {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
    bytes
}

#[derive(Debug)]
pub(crate) struct Ran {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Ran {
    /// Requires that exit code.
    #[track_caller]
    pub(crate) fn code(self, expected: i32) -> Self {
        let shown = String::from_utf8_lossy(&self.stdout[..self.stdout.len().min(2000)]);
        let got = (self.status.code(), self.status.signal());
        assert_eq!(got, (Some(expected), None), "stdout: {shown}\nstderr: {}", self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn passes(self) -> Self {
        self.code(0)
    }

    /// Requires that stderr holds those words.
    #[track_caller]
    pub(crate) fn says(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "{words:?} is not in {:?}", self.stderr);
        self
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    /// The only line of stdout.
    #[track_caller]
    pub(crate) fn line(&self) -> String {
        let text = self.text();
        assert_eq!(text.lines().count(), 1, "stdout: {text}\nstderr: {}", self.stderr);
        text.trim_end().to_owned()
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        schema::parsed(&self.line())
    }

    #[track_caller]
    pub(crate) fn json_lines(&self) -> Vec<Value> {
        self.text().lines().map(schema::parsed).collect()
    }
}

/// One very process, which the test started or caused to be started.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Process(pub ProcessId);

impl Process {
    #[track_caller]
    pub(crate) fn of(pid: u32) -> Self {
        Self(ProcessId::of(pid).unwrap().expect("the process is there"))
    }

    /// The process whose pid is that JSON number.
    #[track_caller]
    pub(crate) fn named(pid: &Value) -> Self {
        Self::of(pid.as_u64().unwrap() as u32)
    }

    pub(crate) fn runs(self) -> bool {
        Presence::of(self.0) == Presence::Present
    }

    /// 0 once it has gone.
    pub(crate) fn session(self) -> u32 {
        exeunt_sys::process::probe(self.0.pid).ok().flatten().map_or(0, |it| it.session)
    }

    /// Sends nothing to a later holder of the pid.
    pub(crate) fn signal(self, signal: Signal) {
        if self.runs() {
            let sent = kill_process(Pid::from_raw(self.0.pid as i32).unwrap(), signal);
            assert!(matches!(sent, Ok(()) | Err(rustix::io::Errno::SRCH)), "{sent:?}");
        }
    }

    #[track_caller]
    pub(crate) fn kill(self) {
        self.signal(Signal::KILL);
        self.wait_gone();
    }

    #[track_caller]
    pub(crate) fn suspend(self) {
        self.signal(Signal::STOP);
        self.wait_suspended();
    }

    #[track_caller]
    pub(crate) fn wait_suspended(self) {
        wait_until("a process to be suspended", || self.is_suspended());
    }

    pub(crate) fn is_suspended(self) -> bool {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.pid));
        status.is_ok_and(|status| status.contains("State:\tT"))
    }

    #[track_caller]
    pub(crate) fn wait_gone(self) {
        wait_until("a process to end", || !self.runs());
    }

    /// A line of its `/proc/PID/status`.
    pub(crate) fn field(self, name: &str) -> String {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.pid)).unwrap();
        let value = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        value.unwrap().trim().to_owned()
    }

    /// Its arguments, or none once it has ended.
    pub(crate) fn arguments(self) -> Vec<String> {
        let line = fs::read(format!("/proc/{}/cmdline", self.0.pid)).unwrap_or_default();
        String::from_utf8_lossy(&line).split_terminator('\0').map(str::to_owned).collect()
    }

    /// What each of its descriptors leads to.
    pub(crate) fn descriptors(self) -> Vec<String> {
        let open = fs::read_dir(format!("/proc/{}/fd", self.0.pid)).into_iter().flatten().flatten();
        open.flat_map(|fd| fs::read_link(fd.path())).map(|to| to.display().to_string()).collect()
    }

    pub(crate) fn sockets(self) -> usize {
        self.descriptors().iter().filter(|to| to.starts_with("socket:")).count()
    }
}
