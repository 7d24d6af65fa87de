//! A program that never ran is an error with its errno, and never an exit.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

use exeunt_pty_supervisor::*;
use rustix::process::{Resource as Limit, Rlimit, getrlimit, setrlimit};

use crate::fixture::*;

/// The same on a PTY as on pipes, and the same after a trip through JSON.
fn failure_of(spec: Spec) -> LaunchError {
    let error = spec.spawn(&runner()).unwrap_err();
    let on_pty = spec.pty(Size::default(), Mode::Raw).spawn(&runner()).unwrap_err();
    assert_eq!(error, on_pty);
    let json = serde_json::to_string(&error).unwrap();
    assert_eq!(serde_json::from_str::<LaunchError>(&json).unwrap(), error);
    error
}

/// Another process writes it. A fork of ours could hold it open, and its exec would be refused.
async fn file(directory: &Path, content: &str, mode: &str) -> PathBuf {
    let path = directory.join("tool");
    let write = sh(r#"printf %s "$1" >"$0"; chmod "$2" "$0""#);
    output_of(write.args([path.to_str().unwrap(), content, mode])).await;
    path
}

#[tokio::test]
async fn a_missing_program_names_the_path_that_was_searched() {
    let error = failure_of(Spec::new("no-such-tool").env("PATH", "/nowhere:/usr/bin"));
    let message = r#"cannot find "no-such-tool" in PATH "/nowhere:/usr/bin": No such file or directory (ENOENT)"#;
    assert_eq!(error.to_string(), message);
    assert!(matches!(
        failure_of(Spec::new("/no/such")),
        LaunchError::NotFound { searched: None, .. }
    ));
}

#[tokio::test]
async fn a_check_refuses_what_a_start_would_not_find() {
    for spec in [Spec::new("no-such-tool"), Spec::new("sh").cwd("/no/such"), Spec::new("/")] {
        assert_eq!(spec.check(), Err(failure_of(spec)));
    }
    assert_eq!(Spec::new("sh").check(), Ok(()));
}

#[tokio::test]
async fn a_hostile_name_stays_text_and_can_be_serialized() {
    let error = Spec::new(OsStr::from_bytes(b"a\x1b[2J\n\xff")).spawn(&runner()).unwrap_err();
    assert!(!error.to_string().contains(char::is_control), "{error}");
    assert_eq!(serde_json::to_value(&error).unwrap()["program"], "a\x1b[2J\n\u{fffd}");
}

#[tokio::test]
async fn what_the_kernel_will_not_run_is_not_executable() {
    let directory = tempfile::tempdir().unwrap();
    for (mode, errno) in [("644", libc::EACCES), ("755", libc::ENOEXEC)] {
        let path = file(directory.path(), "echo no first line", mode).await;
        let expected = LaunchError::NotExecutable { path: path.clone(), errno: Errno::new(errno) };
        assert_eq!(failure_of(Spec::new(path)), expected);
        assert_eq!(failure_of(Spec::new("tool").env("PATH", directory.path())), expected);
    }
    assert_eq!(failure_of(Spec::new(directory.path())).errno(), Errno::ACCES);
}

#[tokio::test]
async fn a_missing_interpreter_is_no_exit_127() {
    let directory = tempfile::tempdir().unwrap();
    let path = file(directory.path(), "#!/no/such/interpreter -x\n", "755").await;
    let (interpreter, errno) = (Some("/no/such/interpreter".into()), Errno::NOENT);
    assert_eq!(
        failure_of(Spec::new(&path)),
        LaunchError::MissingInterpreter { path, interpreter, errno }
    );
    assert_eq!(Run::start(sh("exit 127")).exit().await.status.code(), Some(127));
}

#[tokio::test]
async fn a_relative_program_counts_from_the_directory_and_a_missing_one_is_blamed() {
    let directory = tempfile::tempdir().unwrap();
    file(directory.path(), "#!/bin/sh\nls\n", "755").await;
    assert_eq!(output_of(Spec::new("./tool").cwd(directory.path())).await, "tool\n");
    for (name, errno) in [("missing", libc::ENOENT), ("tool", libc::ENOTDIR)] {
        let (path, errno) = (directory.path().join(name), Errno::new(errno));
        let error = failure_of(Spec::new("./tool").cwd(&path));
        assert_eq!(error, LaunchError::WorkingDirectory { path, errno });
    }
}

#[tokio::test]
async fn a_spec_that_makes_no_sense_is_refused() {
    assert_eq!(failure_of(sh("a\0b")), Misuse::NulByte.into());
    assert_eq!(failure_of(sh(":").env("A=B", "C")), Misuse::VariableName.into());
    assert_eq!(failure_of(sh(&"x".repeat(1 << 22))).errno().name(), "E2BIG");
}

#[test]
fn a_child_that_cannot_be_set_up_says_why_with_or_without_a_gate() {
    on_own_thread(async || {
        forbid(&[libc::SYS_setsid], libc::EPERM);
        let expected = LaunchError::Unavailable { resource: Resource::Process, errno: Errno::PERM };
        // Without a gate, its report races the byte that lets it exec.
        for _ in 0..25 {
            assert_eq!(failure_of(sh(":")), expected);
        }
        let gated = sh(":").spawn_gated(&runner(), |_| Err("the gate was reached"));
        assert_eq!(gated.unwrap_err(), GateError::Launch(expected));
    });
}

#[test]
fn a_spawn_outside_a_runtime_is_an_error() {
    assert_eq!(failure_of(sh(":")), Misuse::NoRuntime.into());
}

#[tokio::test]
async fn a_caller_that_discards_exits_is_refused_unless_it_adopts() {
    let name = "launching::a_caller_that_discards_exits_is_refused_unless_it_adopts";
    if is_alone() {
        // Perl would undo it at its exec.
        #[allow(unsafe_code)]
        // SAFETY: ignoring a signal runs no code.
        unsafe {
            libc::signal(libc::SIGCHLD, libc::SIG_IGN)
        };
    }
    if alone(name, "") {
        assert_eq!(failure_of(sh(":")), Misuse::ExitsDiscarded.into());
        assert_eq!(Run::start(sh("exit 3").adopt_orphans()).exit().await.status.code(), Some(3));
    }
}

#[tokio::test]
async fn running_out_of_descriptors_at_any_step_leaves_nothing_behind() {
    if !alone("launching::running_out_of_descriptors_at_any_step_leaves_nothing_behind", "") {
        return;
    }
    let open = || fs::read_dir("/proc/self/fd").unwrap().count();
    let (before, usual) = (open(), getrlimit(Limit::Nofile));
    for spec in [sh(":"), sh_on_pty(":")] {
        for limit in before as u64 - 1.. {
            setrlimit(Limit::Nofile, Rlimit { current: Some(limit), ..usual }).unwrap();
            let spawned = spec.spawn(&runner());
            setrlimit(Limit::Nofile, usual).unwrap();
            let (resource, errno) = (Resource::Descriptors, Errno::new(libc::EMFILE));
            match spawned {
                Ok(process) => {
                    process.reap().await.unwrap();
                    break;
                }
                Err(error) => assert_eq!(error, LaunchError::Unavailable { resource, errno }),
            }
            assert_eq!(open(), before);
            assert_eq!(fs::read_to_string("/proc/thread-self/children").unwrap(), "");
        }
    }
}

#[tokio::test]
async fn the_program_runs_only_once_the_gate_has_opened() {
    let directory = tempfile::tempdir().unwrap();
    let spec = sh("cat record").cwd(directory.path());
    let record = |pid: u32| {
        assert_eq!(fs::read_link(format!("/proc/{pid}/exe"))?, std::env::current_exe()?);
        fs::write(directory.path().join("record"), pid.to_string())
    };
    let mut run = Run::of(spec.spawn_gated(&runner(), record).unwrap());
    run.exit().await;
    assert_eq!(run.text(), run.process.pid().to_string());
}

#[tokio::test]
async fn a_gate_that_refuses_runs_nothing_and_leaves_no_zombie() {
    let directory = tempfile::tempdir().unwrap();
    let refused = sh(": >ran").cwd(directory.path()).spawn_gated(&runner(), |pid| Err(id_of(pid)));
    let Err(GateError::Refused(child)) = refused else { panic!("{refused:?}") };
    assert!(is_reaped(child));
    assert!(!directory.path().join("ran").exists());
}

#[tokio::test]
async fn a_child_whose_parent_dies_at_the_gate_runs_nothing() {
    if is_alone() {
        let die = |pid| {
            fs::write("child", serde_json::to_string(&id_of(pid)).unwrap()).unwrap();
            rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL)
        };
        sh(": >ran").spawn_gated(&runner(), die).unwrap();
    }
    let directory = tempfile::tempdir().unwrap();
    let mut parent = again("launching::a_child_whose_parent_dies_at_the_gate_runs_nothing", "");
    assert_eq!(parent.current_dir(&directory).output().unwrap().status.signal(), Some(9));
    let child = serde_json::from_slice(&fs::read(directory.path().join("child")).unwrap()).unwrap();
    until(|| is_gone(child)).await;
    assert!(!directory.path().join("ran").exists());
}

#[tokio::test]
async fn a_process_can_die_with_the_thread_that_spawned_it() {
    let (runtime, spec) = (tokio::runtime::Handle::current(), sh("read never").die_with_thread());
    let spawn = || {
        let _context = runtime.enter();
        Run::start(spec)
    };
    let mut run = std::thread::scope(|scope| scope.spawn(spawn).join().unwrap());
    assert_killed_by(&run.exit().await, Signal::KILL);
}
