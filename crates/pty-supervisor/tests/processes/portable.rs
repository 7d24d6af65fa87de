//! portable-pty's traits. Each test runs on its own implementation and on ours, and those that
//! expect two results are the rows of the README's table.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::{fs, io};

use exeunt_pty_supervisor::{Errno, LaunchError, LeaderState, ProcessId, Signal, SignalError};
use exeunt_pty_supervisor::{Spec, portable};
use portable_pty::{Child, CommandBuilder, ExitStatus, MasterPty, PtySize, PtySystem};

use crate::fixture::{Leftover, assert_untouched, id_of, is_gone, is_reaped, on_own_thread};
use crate::fixture::{alone, output_of, until, until_running};

const SIZE: PtySize = PtySize { rows: 30, cols: 100, pixel_width: 1000, pixel_height: 600 };

/// What `test` gives on portable-pty, and on ours.
fn on_both<T>(test: impl Fn(&dyn PtySystem) -> T) -> [T; 2] {
    [portable_pty::native_pty_system(), portable::native_pty_system()].map(|system| test(&*system))
}

fn sh(script: &str) -> CommandBuilder {
    CommandBuilder::from_argv(["sh", "-c", script].map(Into::into).into())
}

struct Session {
    child: Box<dyn Child>,
    master: Box<dyn MasterPty + Send>,
    reader: BufReader<Box<dyn Read + Send>>,
}

impl Session {
    fn try_start(system: &dyn PtySystem, command: CommandBuilder) -> anyhow::Result<Self> {
        let pair = system.openpty(SIZE)?;
        let child = pair.slave.spawn_command(command)?;
        let reader = BufReader::new(pair.master.try_clone_reader()?);
        Ok(Self { child, master: pair.master, reader })
    }

    fn start(system: &dyn PtySystem, command: CommandBuilder) -> Self {
        Self::try_start(system, command).unwrap()
    }

    fn id(&self) -> ProcessId {
        id_of(self.child.process_id().unwrap())
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        self.reader.read_line(&mut line).unwrap();
        line.trim().to_owned()
    }

    fn finish(mut self) -> (ExitStatus, String) {
        let mut output = Vec::new();
        self.reader.read_to_end(&mut output).unwrap();
        (self.child.wait().unwrap(), output.escape_ascii().to_string().replace(r"\r\n", "|"))
    }
}

fn assert_both_print(command: &CommandBuilder, expected: &str) {
    assert_eq!(on_both(|system| Session::start(system, command.clone()).finish().1), [expected; 2]);
}

#[test]
fn both_give_the_output_and_then_the_code() {
    on_both(|system| {
        let mut session = Session::start(system, sh("read word; echo got $word; exit 42"));
        assert!(session.child.try_wait().unwrap().is_none());
        let mut writer = session.master.take_writer().unwrap();
        assert!(session.master.take_writer().is_err());
        writer.write_all(b"this\n").unwrap();
        assert_eq!(session.child.wait().unwrap().exit_code(), 42);
        assert_eq!(session.child.try_wait().unwrap().unwrap().exit_code(), 42);
        assert_eq!(session.finish().1, "this|got this|");
    });
}

#[test]
fn both_describe_and_resize_the_terminal() {
    on_both(|system| {
        let mut session = Session::start(system, sh("stty -echo; tty; read go; stty size"));
        let name = session.line();
        let master = &session.master;
        assert_eq!(master.tty_name(), Some(name.into()));
        assert_eq!(master.get_size().unwrap(), SIZE);
        assert_eq!(master.process_group_leader(), Some(session.id().pid.cast_signed()));
        assert_eq!(master.get_termios().unwrap().local_flags.bits() & libc::ECHO, 0);
        let link = fs::read_link(format!("/proc/self/fd/{}", master.as_raw_fd().unwrap()));
        assert!(link.unwrap().ends_with("ptmx"));
        master.resize(PtySize { rows: 7, ..SIZE }).unwrap();
        master.take_writer().unwrap().write_all(b"\n").unwrap();
        assert_eq!(session.finish().1, "7 100|");
    });
}

#[test]
fn both_read_a_command_alike() {
    let home = tempfile::tempdir().unwrap();
    let mut command = sh("echo $0 $PWD $A ${TERM-none} ${SHELL:+shell}; umask");
    let path = command.get_env("PATH").unwrap().to_owned();
    command.env_clear();
    for (name, value) in [("PATH", &*path), ("HOME", home.path().as_ref()), ("A", "1".as_ref())] {
        command.env(name, value);
    }
    command.umask(Some(0o027));
    assert_both_print(&command, &format!("sh {} 1 none shell|0027|", home.path().display()));
    command.cwd("/usr");
    command.umask(Some(0));
    assert_both_print(&command, "sh /usr 1 none shell|0000|");
}

#[test]
fn both_pass_on_an_inherited_variable_that_is_not_utf8() {
    if alone(
        "portable::both_pass_on_an_inherited_variable_that_is_not_utf8",
        r"$ENV{ODD} = chr 255",
    ) {
        assert_both_print(&sh("printf %s $ODD"), r"\xff");
    }
}

#[test]
fn both_start_a_login_shell_by_default() {
    let mut command = CommandBuilder::new_default_prog();
    command.env("SHELL", "/bin/cat");
    on_both(|system| {
        let mut session = Session::start(system, command.clone());
        let mut writer = session.master.take_writer().unwrap();
        writer.write_all(b"up\n").unwrap();
        assert_eq!([session.line(), session.line()], ["up"; 2]);
        assert_eq!(fs::read(format!("/proc/{}/cmdline", session.id().pid)).unwrap(), b"-cat\0");
        drop(writer);
        assert!(session.finish().0.success());
    });
}

#[test]
fn both_can_leave_a_process_without_a_controlling_terminal() {
    let mut command = sh("cut -d ' ' -f 8 /proc/$$/stat");
    command.set_controlling_tty(false);
    assert_both_print(&command, "-1|");
}

#[test]
fn both_hang_up_when_the_master_is_dropped() {
    on_both(|system| {
        let mut session = Session::start(system, sh("echo; exec sleep 600"));
        session.line();
        let Session { mut child, master, reader } = session;
        drop((master, reader));
        assert!(child.wait().unwrap().signal().is_some());
    });
}

#[test]
fn both_let_another_thread_end_a_wait() {
    on_both(|system| {
        let mut session = Session::start(system, sh("echo; exec sleep 600"));
        session.line();
        let mut killer = session.child.clone_killer();
        std::thread::scope(|scope| {
            let waiter = scope.spawn(|| session.child.wait().unwrap());
            killer.kill().unwrap();
            assert!(waiter.join().unwrap().signal().is_some());
        });
    });
}

#[test]
fn a_program_that_cannot_be_loaded_is_an_error_only_in_ours() {
    let dir = tempfile::tempdir().unwrap();
    let [theirs, ours] = on_both(|system| {
        // Another test's fork could hold a file that this process wrote, and make it busy.
        let write = r"printf '#!/no/such/shell\n' >script; echo 'exit 3' >plain";
        let mut command = sh(write);
        command.cwd(dir.path());
        assert!(Session::start(system, command).finish().0.success());
        ["script", "plain"].map(|name| {
            let path = dir.path().join(name);
            fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
            let mut command = CommandBuilder::new(path);
            // An abort may leave a core file there.
            command.cwd(dir.path());
            Session::try_start(system, command).map(|session| session.finish().0)
        })
    });
    let [script, plain] = theirs.map(Result::unwrap);
    assert_eq!((script.signal(), plain.exit_code()), (Some("Aborted"), 3));
    let [script, plain] = ours.map(|started| started.unwrap_err().downcast().unwrap());
    assert!(matches!(script, LaunchError::MissingInterpreter { .. }), "{script}");
    assert_eq!(plain.errno(), Errno::new(libc::ENOEXEC));
}

#[test]
fn a_missing_program_or_directory_is_a_typed_error_only_in_ours() {
    let mut lost = sh("pwd");
    lost.env("HOME", "/usr");
    lost.cwd("/no/such/directory");
    let start = |system: &dyn PtySystem, command: &CommandBuilder| {
        let output = Session::try_start(system, command.clone()).map(|session| session.finish().1);
        output.map_err(|error| error.downcast_ref().map(LaunchError::errno))
    };
    let refused = Err(Some(Errno::NOENT));
    assert_eq!(on_both(|system| start(system, &lost)), [Ok("/usr|".into()), refused.clone()]);
    let missing = CommandBuilder::new("no-such-program");
    assert_eq!(on_both(|system| start(system, &missing)), [Err(None), refused]);
}

#[test]
fn a_signal_has_its_name_and_number_only_in_ours() {
    let [theirs, ours] = on_both(|system| {
        let mut session = Session::start(system, sh("kill -KILL $$"));
        let status = session.child.wait().unwrap();
        let raw = session.child.downcast_ref::<portable::Child>().map(|it| it.status().unwrap());
        (status.signal().unwrap().to_owned(), raw.flatten().map(|status| status.to_string()))
    });
    assert_eq!(theirs, ("Killed".into(), None));
    assert_eq!(ours, ("SIGKILL".into(), Some("signal: 9 (SIGKILL)".into())));
}

#[test]
fn a_kill_ends_the_whole_tree_only_in_ours() {
    let ended = on_both(|system| {
        let mut session = Session::start(system, sh("setsid sleep 600 & echo $!; wait"));
        let daemon = Leftover(id_of(session.line().parse().unwrap()));
        on_own_thread(async || until_running(daemon.0, "sleep").await);
        session.child.kill().unwrap();
        (is_gone(daemon.0), session.child.wait().unwrap().signal().map(str::to_owned))
    });
    assert_eq!(ended, [(false, Some("Hangup".into())), (true, Some("SIGTERM".into()))]);
}

fn refusal(error: io::Error) -> SignalError {
    error.downcast().unwrap()
}

/// portable-pty's would signal whichever process has the pid by then, so it is not tried.
#[test]
fn our_kill_gives_the_facts_of_a_failure_and_sends_nothing_after_the_reap() {
    let mut session = Session::start(&portable::NativePtySystem::default(), sh("exec sleep 600"));
    let id = session.id();
    session.child.downcast_ref::<portable::Child>().unwrap().fail_kill(0, Errno::PERM);
    let error = session.child.kill().unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::PermissionDenied);
    let SignalError { signal, leader, errno, leader_state, .. } = refusal(error);
    assert_eq!((signal, leader), (Signal::TERM, id.pid));
    assert_eq!((errno, leader_state), (Errno::PERM, LeaderState::Live));
    assert_untouched(id);

    session.child.kill().unwrap();
    session.child.wait().unwrap();
    let late = refusal(session.child.clone_killer().kill().unwrap_err());
    assert_eq!(late.source, exeunt_pty_supervisor::TargetSource::Reaped);
}

#[test]
fn a_dropped_writer_adds_no_newline_only_in_ours() {
    let counts = on_both(|system| {
        ["whole\n", "half"].map(|typed| {
            let mut session = Session::start(system, sh("stty -echo; echo; wc -c"));
            session.line();
            session.master.take_writer().unwrap().write_all(typed.as_bytes()).unwrap();
            session.finish().1
        })
    });
    assert_eq!(counts, [["7|", "5|"], ["6|", "4|"]]);
}

#[test]
fn a_dropped_child_runs_on_in_both_and_is_reaped_only_in_ours() {
    let [theirs, ours] = on_both(|system| {
        let session = Session::start(system, sh("stty -echo; echo; read go; echo still here"));
        let id = session.id();
        let Session { child, master, reader } = session;
        drop(child);
        let mut lines = reader.lines().map(Result::unwrap);
        lines.next();
        master.take_writer().unwrap().write_all(b"\n").unwrap();
        assert_eq!(Vec::from_iter(lines), ["still here"]);
        id
    });
    on_own_thread(async || until(|| is_gone(theirs) && is_reaped(ours)).await);
    assert!(!is_reaped(theirs));
}

#[test]
fn a_variable_that_cannot_be_read_is_refused_and_not_left_out() {
    let mut command = sh("printf %s $ODD");
    command.env("ODD", OsStr::from_bytes(b"\xff"));
    let [theirs, ours] = on_both(|system| Session::try_start(system, command.clone()));
    assert_eq!(theirs.unwrap().finish().1, r"\xff");
    let error = ours.err().unwrap().downcast::<portable::UnreadableCommand>();
    assert_eq!(error.unwrap(), portable::UnreadableCommand::Variable);
}

#[tokio::test]
async fn a_spec_takes_a_command_builder_and_a_pty_size() {
    let spec = Spec::try_from(sh("stty size")).unwrap();
    assert_eq!(output_of(spec.pty(SIZE, Default::default())).await, "30 100\n");
}
