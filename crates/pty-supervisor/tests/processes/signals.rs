//! Where a signal goes, and what one that fails says.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::mpsc;
use std::time::Duration;

use exeunt_pty_supervisor::*;
use rustix::process::{Pid, WaitOptions, waitpid};
use serde_json::json;

use crate::fixture::*;

/// A shell whose foreground job has a group of its own, and that job.
async fn job_control() -> (Run, ProcessId) {
    let script = r#"set -m; sh -c 'echo $$; exec sleep 600'; echo "job: $?"; read never"#;
    let mut run = Run::start(bash_on_pty(script));
    let job = run.announced().await;
    until_running(job, "sleep").await;
    (run, job)
}

/// A process that has outlived its terminal.
async fn hung_up() -> Run {
    let mut run = Run::start(sh_on_pty("trap '' HUP; echo; exec sleep 600"));
    run.line().await;
    run.process.close_output(Stream::Terminal);
    run
}

fn refusal(control: &Control, errno: Errno) -> SignalError {
    control.fail_kill(0, errno);
    let error = control.signal(Signal::TERM).unwrap_err();
    let json = serde_json::to_string(&error).unwrap();
    assert_eq!(serde_json::from_str::<SignalError>(&json).unwrap(), error);
    error
}

#[tokio::test]
async fn a_signal_reaches_the_foreground_job_and_not_its_shell() {
    let (mut run, job) = job_control().await;
    let sent = run.control.signal(Signal::TERM).unwrap();
    assert_eq!((sent.source, sent.target), (TargetSource::ForegroundGroup, Target::Group(job.pid)));
    while run.line().await != "job: 143" {}
    assert_eq!(run.control.look(), LeaderState::Live);
}

#[tokio::test]
async fn on_pipes_a_signal_reaches_the_spawn_group_or_else_the_leader_alone() {
    for grouping in [Grouping::OwnSession, Grouping::OwnGroup, Grouping::CallersGroup] {
        let mut run = Run::start(sh("sleep 600 & echo $!; wait").pipes(Stdin::Null, grouping));
        let sleeper = Leftover(run.announced().await);
        let sent = run.control.signal(Signal::KILL).unwrap();
        assert_killed_by(&run.exit().await, Signal::KILL);
        if grouping == Grouping::CallersGroup {
            assert_eq!(sent.target, Target::Process(run.process.pid()));
            assert_untouched(sleeper.0);
        } else {
            assert_eq!(sent.source, TargetSource::SpawnGroup);
            until(|| is_gone(sleeper.0)).await;
        }
    }
}

#[tokio::test]
async fn a_failure_on_a_group_gives_all_five_facts() {
    let (run, ProcessId { pid: job, .. }) = job_control().await;
    let leader = run.process.pid();
    assert_ne!(job, leader);
    let error = refusal(&run.control, Errno::PERM);
    let message = format!(
        "cannot send SIGTERM to -{job} (the terminal's foreground group): Operation not permitted \
         (EPERM); leader {leader} (group {leader} at spawn, {leader} before the kill) is live"
    );
    assert_eq!(error.to_string(), message);
    let facts = json!({
        "signal": {"number": 15, "name": "SIGTERM"},
        "source": {"kind": "foreground_group"},
        "target": {"kind": "group", "value": -i64::from(job)},
        "leader": leader,
        "spawn_group": leader,
        "leader_group": leader,
        "errno": {"number": 1, "name": "EPERM"},
        "leader_state": {"state": "live"},
    });
    assert_eq!(serde_json::to_value(&error).unwrap(), facts);
}

#[tokio::test]
async fn a_failure_on_the_leader_says_why_it_fell_back() {
    let run = hung_up().await;
    let (error, leader) = (refusal(&run.control, Errno::PERM), run.process.pid());
    let message = format!(
        "cannot send SIGTERM to {leader} (the leader, because reaching the terminal failed with \
         EBADF): Operation not permitted (EPERM); leader {leader} (group {leader} at spawn, \
         {leader} before the kill) is live"
    );
    assert_eq!(error.to_string(), message);
    let lookup_errno = json!({"number": 9, "name": "EBADF"});
    let facts = json!({
        "signal": {"number": 15, "name": "SIGTERM"},
        "source": {"kind": "leader_fallback", "stage": "terminal", "errno": lookup_errno},
        "target": {"kind": "process", "value": leader},
        "leader": leader,
        "spawn_group": leader,
        "leader_group": leader,
        "errno": {"number": 1, "name": "EPERM"},
        "leader_state": {"state": "live"},
    });
    assert_eq!(serde_json::to_value(&error).unwrap(), facts);
}

#[test]
fn every_standard_signal_has_its_constant() {
    macro_rules! named {
        ($($name:ident)+) => { [$((Signal::$name, concat!("SIG", stringify!($name)))),+] };
    }
    let constants = named!(
        HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM CHLD CONT STOP TSTP TTIN
        TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS
    );
    assert_eq!(constants.map(|(signal, _)| signal.name()), constants.map(|(_, name)| name));
    // Linux never sends `SIGSTKFLT`, and some of its ports lack it.
    let mut others =
        (1..32).filter(|&it| constants.iter().all(|(signal, _)| signal.number() != it));
    assert_eq!(
        (others.next().map(Signal::name_of), others.next()),
        (Some("SIGSTKFLT".into()), None)
    );
}

#[tokio::test]
async fn the_leaders_group_is_measured_and_not_remembered() {
    let spec =
        perl("setpgid(0, 0); print qq(\\n); sleep 600").pipes(Stdin::Null, Grouping::CallersGroup);
    let mut run = Run::start(spec);
    run.line().await;
    let error = refusal(&run.control, Errno::PERM);
    assert_eq!(error.spawn_group, status_field(std::process::id(), "NSpgid").parse().ok());
    assert_eq!(error.leader_group, Some(run.process.pid()));
}

#[tokio::test]
async fn a_foreground_group_that_has_vanished_says_nothing_of_the_leader() {
    let script = "$SIG{TTOU} = 'IGNORE'; $job = fork or sleep 600; setpgid($job, $job); \
                  tcsetpgrp(0, $job); kill KILL => $job; wait; print qq($job\\n); sleep 600";
    let mut run = Run::start(perl(script).pty(Size::default(), Mode::Raw));
    let job = run.line().await.parse().unwrap();
    let error = run.control.signal(Signal::TERM).unwrap_err();
    let facts = (error.target, error.errno, error.leader_state);
    assert_eq!(facts, (Target::Group(job), Errno::SRCH, LeaderState::Live));
}

#[tokio::test]
async fn every_errno_on_every_target_is_an_error_that_changes_nothing() {
    let piped = |grouping| Run::start(Spec::new("cat").pipes(Stdin::Piped, grouping));
    let (job, _) = job_control().await;
    for mut run in [job, hung_up().await, piped(Grouping::OwnGroup), piped(Grouping::CallersGroup)]
    {
        for errno in (1..=libc::EHWPOISON).map(Errno::new) {
            let error = refusal(&run.control, errno);
            assert_eq!((error.errno, error.leader_state), (errno, LeaderState::Live));
            assert!(!error.to_string().contains('\n'));
        }
        assert_untouched(run.process.id());
        // The injected failure is used up, so this kill is real, and no stop has begun.
        until(|| {
            run.control.signal(Signal::KILL).is_ok() && run.control.look() != LeaderState::Live
        })
        .await;
        assert_eq!(run.exit().await.stop, None);
    }
}

#[tokio::test]
async fn a_failure_against_an_exited_child_leaves_its_status_to_be_reported_once() {
    let mut run = Run::start(sh_on_pty("echo last words; exit 42"));
    until(|| is_gone(run.control.id())).await;
    for errno in [Errno::PERM, Errno::SRCH] {
        let error = refusal(&run.control, errno);
        assert_eq!(error.leader_state, LeaderState::Exited(ExitStatus::from_raw(42 << 8)));
        let lookup = LookupStage::ForegroundGroup;
        assert!(
            matches!(error.source, TargetSource::LeaderFallback { stage, .. } if stage == lookup)
        );
        assert!(error.to_string().ends_with("is exited(exit status: 42)"));
        assert!(!is_reaped(run.control.id()));
    }
    assert_eq!(run.exit().await.status.code(), Some(42));
    assert_eq!(run.text(), "last words\n");
}

#[tokio::test]
async fn a_leader_that_others_have_reaped_is_unobservable_and_gets_no_made_up_exit() {
    let mut run = Run::start(sh("exit 3"));
    waitpid(Pid::from_raw(run.process.pid().cast_signed()), WaitOptions::empty()).unwrap();
    let error = run.control.signal(Signal::TERM).unwrap_err();
    assert_eq!(error.leader_state, LeaderState::Unobservable(Errno::CHILD));
    assert_eq!(error.source, TargetSource::Reaped);
    assert!(error.to_string().ends_with("is unobservable(ECHILD)"));
    assert_eq!(run.process.next(&mut [0]).await, Err(ProcessError::Unobservable(Errno::CHILD)));
    assert_eq!(run.process.next(&mut [0]).await, Ok(None));
}

#[tokio::test]
async fn a_reaped_process_is_sent_nothing() {
    let mut run = Run::start(sh("sleep 600 & echo $!"));
    let in_its_group = Leftover(run.announced().await);
    let status = run.process.reap().await.unwrap();
    let errors = [
        run.control.signal(Signal::KILL).unwrap_err(),
        run.control.stop(short_grace()).unwrap_err(),
    ];
    for error in errors {
        assert_eq!(
            (error.source, error.leader_state),
            (TargetSource::Reaped, LeaderState::Exited(status))
        );
    }
    assert_untouched(in_its_group.0);
}

/// A kill that reached the kernel after the reap would fail there, with the leader as its source.
#[test]
fn ten_thousand_races_of_exit_against_signal_never_signal_a_reaped_pid() {
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| race(2_500));
        }
    });
}

fn race(rounds: usize) {
    let (controls, contenders) = mpsc::sync_channel::<Control>(1);
    std::thread::scope(|scope| {
        scope.spawn(move || {
            for control in contenders {
                let refusal = loop {
                    let mut burst = (0..16).map(|_| control.signal(Signal::CONT));
                    match burst.find_map(Result::err) {
                        // Spinning would starve the two that it races.
                        None => std::thread::sleep(Duration::from_micros(100)),
                        Some(refusal) => break refusal,
                    }
                };
                assert_eq!(refusal.source, TargetSource::Reaped, "{refusal}");
                assert_eq!(refusal.leader_state, LeaderState::Exited(ExitStatus::default()));
            }
        });
        on_own_thread(async move || {
            let spec = Spec::new("/bin/true").pipes(Stdin::Null, Grouping::CallersGroup);
            // Cargo's library path would have the loader search a dozen directories each time.
            let spec = spec.env_remove("LD_LIBRARY_PATH");
            for _ in 0..rounds {
                let process = spec.spawn(&runner()).unwrap();
                controls.send(process.control()).unwrap();
                process.reap().await.unwrap();
            }
        });
    });
}
