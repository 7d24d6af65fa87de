//! Starting scripts, waiting for what they do, and faults that stay inside one test.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, fs};

use exeunt_detached::{Owner, Runner, ignore};
use exeunt_pty_supervisor::supervisor::{News, Notice, Notices};
use exeunt_pty_supervisor::*;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

/// Only a test that has failed waits this long.
const DEADLINE: Duration = Duration::from_secs(60);

/// A grace that no passing test sees the end of.
pub(crate) fn long_grace() -> StopOptions {
    StopOptions::new().grace(10 * DEADLINE)
}

pub(crate) fn short_grace() -> StopOptions {
    StopOptions::new().grace(Duration::from_millis(20))
}

pub(crate) fn runner() -> Runner {
    static OWNER: LazyLock<Owner> = LazyLock::new(|| Owner::new("tests"));
    OWNER.runner()
}

pub(crate) fn sh(script: &str) -> Spec {
    Spec::new("sh").args(["-c", script]).pipes(Stdin::Piped, Grouping::OwnSession)
}

pub(crate) fn sh_on_pty(script: &str) -> Spec {
    sh(script).pty(Size::default(), Mode::Canonical)
}

pub(crate) fn bash_on_pty(script: &str) -> Spec {
    Spec::new("bash").args(["-c", script]).pty(Size::default(), Mode::Canonical)
}

pub(crate) fn perl(script: &str) -> Spec {
    Spec::new("perl").args(["-MPOSIX", "-e", &format!("$| = 1; {script}")])
}

pub(crate) async fn within_deadline<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(DEADLINE, future).await.expect("the deadline has passed")
}

pub(crate) async fn until(mut condition: impl FnMut() -> bool) {
    within_deadline(async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    })
    .await;
}

pub(crate) fn id_of(pid: u32) -> ProcessId {
    ProcessId::of(pid).unwrap().expect("the process is there")
}

pub(crate) fn is_gone(id: ProcessId) -> bool {
    Presence::of(id) == Presence::Gone
}

pub(crate) fn is_reaped(id: ProcessId) -> bool {
    ProcessId::of(id.pid).unwrap() != Some(id)
}

pub(crate) fn status_field(pid: u32, name: &str) -> String {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let value = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    value.unwrap().trim().to_owned()
}

/// Waits until the process runs `program`, and so has done whatever comes before its exec.
pub(crate) async fn until_running(id: ProcessId, program: &str) {
    until(|| status_field(id.pid, "Name") == program).await;
}

/// `S` is asleep, `T` suspended. A shell can miss a trap that comes just before it blocks.
pub(crate) async fn until_state(id: ProcessId, state: char) {
    until(|| status_field(id.pid, "State").starts_with(state)).await;
}

/// Shows that no fatal signal has been sent: one would have ended it, or would be pending.
pub(crate) fn assert_untouched(id: ProcessId) {
    for mask in ["SigPnd", "ShdPnd"] {
        assert_eq!(u64::from_str_radix(&status_field(id.pid, mask), 16), Ok(0));
    }
    assert_eq!(Presence::of(id), Presence::Present);
}

pub(crate) fn assert_killed_by(exit: &Exit, signal: Signal) {
    assert_eq!(exit.status.signal(), Some(signal.number()), "{exit:?}");
}

/// Ends, when dropped, a descendant that a test has left running on purpose.
pub(crate) struct Leftover(pub(crate) ProcessId);

impl Drop for Leftover {
    fn drop(&mut self) {
        ignore(Tree::new(self.0).signal(Signal::KILL), "the test may have ended it");
    }
}

/// A process, and what it has written.
pub(crate) struct Run {
    pub(crate) process: Process,
    pub(crate) control: Control,
    pub(crate) output: Vec<u8>,
    pub(crate) errors: Vec<u8>,
}

impl Run {
    pub(crate) fn start(spec: Spec) -> Self {
        Self::of(spec.spawn(&runner()).unwrap())
    }

    pub(crate) fn of(process: Process) -> Self {
        Self { control: process.control(), process, output: Vec::new(), errors: Vec::new() }
    }

    async fn step(&mut self) -> Option<Exit> {
        let mut buffer = [0; 8192];
        match self.process.next(&mut buffer).await.unwrap().expect("the exit is still to come") {
            Event::Output { stream: Stream::Stderr, len } => self.errors.extend(&buffer[..len]),
            Event::Output { len, .. } => self.output.extend(&buffer[..len]),
            Event::Exited(exit) => return Some(exit),
        }
        None
    }

    /// Takes the next line off the output.
    pub(crate) async fn line(&mut self) -> String {
        loop {
            if let Some(end) = self.output.iter().position(|&byte| byte == b'\n') {
                let line: Vec<_> = self.output.drain(..=end).collect();
                return String::from_utf8(line).unwrap().trim_end().to_owned();
            }
            assert_eq!(
                within_deadline(self.step()).await,
                None,
                "{}",
                String::from_utf8_lossy(&self.errors)
            );
        }
    }

    /// The process whose pid is the next line.
    pub(crate) async fn announced(&mut self) -> ProcessId {
        id_of(self.line().await.parse().unwrap())
    }

    /// Reads to the exit, and checks that nothing follows it.
    pub(crate) async fn exit(&mut self) -> Exit {
        let exit = within_deadline(async {
            loop {
                if let Some(exit) = self.step().await {
                    break exit;
                }
            }
        })
        .await;
        assert_eq!(self.process.next(&mut [0]).await, Ok(None));
        exit
    }

    pub(crate) async fn stop(&mut self, options: StopOptions) -> (Exit, StopReport) {
        self.control.stop(options).unwrap();
        let exit = self.exit().await;
        let report = exit.stop.clone().expect("the exit carries the report");
        (exit, report)
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.output).replace("\r\n", "\n")
    }
}

/// What a process that succeeds writes.
pub(crate) async fn output_of(spec: Spec) -> String {
    let mut run = Run::start(spec);
    assert!(run.exit().await.status.success(), "{}", String::from_utf8_lossy(&run.errors));
    run.text()
}

pub(crate) async fn next_notice(notices: &mut Notices) -> Notice {
    within_deadline(notices.next()).await.expect("the notices have not ended")
}

/// Skips notices until `pick` finds what it wants.
pub(crate) async fn find_news<T>(notices: &mut Notices, pick: impl Fn(News) -> Option<T>) -> T {
    loop {
        if let Some(found) = pick(next_notice(notices).await.news) {
            return found;
        }
    }
}

/// The process whose pid is the next output.
pub(crate) async fn announced(notices: &mut Notices) -> ProcessId {
    let output = |news| if let News::Output { bytes, .. } = news { Some(bytes) } else { None };
    id_of(String::from_utf8(find_news(notices, output).await).unwrap().trim().parse().unwrap())
}

/// Has the kernel fail these calls for this thread and for what it starts from now on.
pub(crate) fn forbid(calls: &[i64], errno: i32) {
    let rules: BTreeMap<_, _> = calls.iter().map(|&call| (call, Vec::new())).collect();
    let (refuse, machine) = (SeccompAction::Errno(errno.cast_unsigned()), env::consts::ARCH);
    let filter =
        SeccompFilter::new(rules, SeccompAction::Allow, refuse, machine.try_into().unwrap());
    seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
}

/// Runs `body` on a thread and a runtime of its own, so that what it forbids ends with it.
pub(crate) fn on_own_thread<T: Send>(body: impl AsyncFnOnce() -> T + Send) -> T {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    std::thread::scope(|scope| scope.spawn(|| runtime().block_on(body())).join().unwrap())
}

const ALONE: &str = "EXEUNT_TEST_ALONE";

/// For a test that changes or measures its whole process. It runs the test `name` again in a new
/// one, after the Perl in `set_up`, and is true only in there.
pub(crate) fn alone(name: &str, set_up: &str) -> bool {
    if is_alone() {
        return true;
    }
    let done = again(name, set_up).output().unwrap();
    let said = String::from_utf8_lossy(&done.stdout) + String::from_utf8_lossy(&done.stderr);
    assert!(done.status.success() && said.contains(" 1 passed"), "{said}");
    false
}

pub(crate) fn is_alone() -> bool {
    env::var_os(ALONE).is_some()
}

pub(crate) fn again(name: &str, set_up: &str) -> Command {
    let mut command = Command::new("perl");
    command.args(["-MPOSIX", "-e", &format!("{set_up}; exec @ARGV")]).env(ALONE, "1");
    command.arg(env::current_exe().unwrap()).args([name, "--exact", "--nocapture"]);
    command
}
