//! A stop ends the whole tree, and nothing else.

use std::time::Duration;

use exeunt_detached::Owner;
use exeunt_pty_supervisor::*;
use tokio::io::AsyncWriteExt;

use crate::fixture::*;

#[tokio::test]
async fn the_status_and_the_stop_are_two_facts() {
    let script = "trap 'echo bye; exit 0' TERM HUP; echo; read never";
    for spec in [sh(script), sh_on_pty(script)] {
        let mut run = Run::start(spec);
        run.line().await;
        until_state(run.process.id(), 'S').await;
        let (exit, report) = run.stop(long_grace()).await;
        assert!(exit.status.success() && run.text().starts_with("bye\n"));
        assert!(report.is_complete() && !report.escalated && !report.leader_had_ended);
    }
}

#[tokio::test]
async fn other_groups_and_sessions_are_ended_even_under_a_suspended_leader() {
    let script = r#"set -m; trap '' HUP TERM; sleep 301 & echo $!
        setsid -w sh -c 'echo $$; exec sleep 302' &
        (sh -c 'echo $$; exec sleep 304' &); sh -c 'echo $$; exec sleep 303'; :"#;
    for suspended in [false, true] {
        let mut run = Run::start(bash_on_pty(script));
        let mut sleepers = Vec::new();
        for _ in 0..4 {
            sleepers.push(run.announced().await);
        }
        if suspended {
            let leader = rustix::process::Pid::from_raw(run.process.pid().cast_signed()).unwrap();
            rustix::process::kill_process(leader, rustix::process::Signal::STOP).unwrap();
        }
        let (exit, report) = run.stop(short_grace()).await;
        assert!(sleepers.into_iter().all(is_gone));
        assert!(report.is_complete() && report.escalated, "{report}");
        assert_killed_by(&exit, Signal::KILL);
    }
}

#[tokio::test]
async fn what_is_suspended_is_resumed_to_hear_the_request() {
    let mut run = Run::start(sh("trap 'exit 9' TERM; kill -STOP $$; read never"));
    until_state(run.process.id(), 'T').await;
    assert_eq!(run.stop(long_grace()).await.0.status.code(), Some(9));
}

#[tokio::test]
async fn an_interactive_shell_is_hung_up() {
    let mut run = Run::start(
        Spec::new("bash")
            .args(["--norc"])
            .env("HISTFILE", "")
            .pty(Size::default(), Mode::Canonical),
    );
    run.process.take_input().unwrap().write_all(b"echo $((6 * 7))\n").await.unwrap();
    while !run.line().await.ends_with("42") {}
    until_state(run.process.id(), 'S').await;
    assert_killed_by(&run.stop(long_grace()).await.0, Signal::HUP);
}

#[tokio::test]
async fn cleaning_up_after_term_is_cut_short_by_nothing() {
    let mut run = Run::start(sh_on_pty("trap 'head -n 1 && exit 5' TERM; echo; read never"));
    run.line().await;
    until_state(run.process.id(), 'S').await;
    run.control.stop(long_grace()).unwrap();
    until(|| run.process.survivors(|_| false).is_ok_and(|helpers| !helpers.is_empty())).await;
    run.process.take_input().unwrap().write_all(b"done\n").await.unwrap();
    assert_eq!(run.exit().await.status.code(), Some(5));
}

#[tokio::test]
async fn what_a_dying_leader_starts_is_asked_in_its_turn() {
    let script = "$SIG{TERM} = sub { $SIG{TERM} = 'DEFAULT'; fork and exit; \
                  sigprocmask(SIG_SETMASK, POSIX::SigSet->new); exec qw(sleep 600) }; \
                  print qq(\\n); select undef, undef, undef, 0.01 while 1";
    let mut run = Run::start(perl(script));
    run.line().await;
    let (_, report) = run.stop(long_grace()).await;
    assert!(report.is_complete() && !report.escalated);
    assert_eq!(run.process.survivors(|_| false), Ok(vec![]));
}

/// Every process of the tree holds the input pipe, so it breaks only when all have gone.
async fn check_nothing_escapes(script: &str) {
    let script = format!("$SIG{{TERM}} = 'IGNORE'; alarm 100; print qq(\\n); {script}");
    let mut run = Run::start(perl(&script).pipes(Stdin::Piped, Grouping::OwnSession));
    run.line().await;
    let (_, report) = run.stop(short_grace()).await;
    assert!(report.is_complete(), "{report}");
    // Another test's child may hold the pipe too, between its fork and its exec.
    let mut input = run.process.take_input().unwrap();
    within_deadline(async {
        while input.write(b"x").await.is_ok() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    })
    .await;
}

#[tokio::test]
async fn children_that_leave_the_session_as_fast_as_they_are_born_are_ended() {
    check_nothing_escapes("for (1..400) { fork or setsid, sleep 100, exit } sleep 100").await;
}

#[tokio::test]
async fn a_process_that_forks_and_exits_in_a_loop_is_ended() {
    check_nothing_escapes("for (1..3000) { fork and _exit 0 } sleep 100").await;
}

#[tokio::test]
async fn asking_twice_does_not_move_the_deadline() {
    let mut run = Run::start(sh("trap '' TERM; echo; read never"));
    run.line().await;
    let first = run.control.stop(short_grace()).unwrap();
    let second = run.control.stop(long_grace()).unwrap();
    let report = within_deadline(second.wait()).await;
    assert_eq!(first.try_report(), Some(report.clone()));
    run.process.reap().await.unwrap();
    assert_eq!(run.control.stop(long_grace()).unwrap().try_report(), Some(report));
}

#[tokio::test]
async fn the_exit_is_held_back_while_the_stop_runs() {
    let script = "exec 3<&0; (trap '' TERM; echo; read go <&3; echo late) & wait";
    let mut run = Run::start(sh(script));
    run.line().await;
    run.control.stop(long_grace()).unwrap();
    until(|| run.control.look() != LeaderState::Live).await;
    let mut input = run.process.take_input().unwrap();
    let (exit, written) = tokio::join!(biased; run.exit(), input.write_all(b"\n"));
    written.unwrap();
    assert!(exit.stop.unwrap().is_complete());
    assert_eq!(run.text(), "late\n");
}

#[tokio::test]
async fn a_refused_first_signal_starts_no_grace_and_leaves_no_trace() {
    let mut run = Run::start(sh("sleep 600 & echo $!; read go; exit 6"));
    let sleeper = Leftover(run.announced().await);
    for errno in [Errno::PERM, Errno::SRCH] {
        run.control.fail_kill(0, errno);
        let error = run.control.stop(StopOptions::new().grace(Duration::ZERO)).unwrap_err();
        let facts = (error.source, error.errno, error.leader_state);
        assert_eq!(facts, (TargetSource::Leader, errno, LeaderState::Live));
    }
    drop(run.process.take_input());
    let exit = run.exit().await;
    assert_eq!((exit.status.code(), exit.stop), (Some(6), None));
    assert_untouched(sleeper.0);
}

#[tokio::test]
async fn whichever_later_kill_fails_it_is_recorded_and_the_tree_still_ends() {
    // In order: TERM to the leader and the sleeper, STOP to both, and so on to the KILLs.
    for after in 1..=5 {
        let mut run = Run::start(sh("trap '' TERM; setsid sleep 600 & echo $!; exec sleep 600"));
        let sleeper = run.announced().await;
        run.control.fail_kill(after, Errno::PERM);
        let (_, report) = run.stop(short_grace()).await;
        assert!(report.is_complete() && is_gone(sleeper), "{report}");
        assert!(report.refusals.iter().any(|refusal| refusal.errno == Errno::PERM), "{report:?}");
    }
}

#[tokio::test]
async fn a_failed_kill_is_tried_again() {
    // With no group of its own, nothing but a KILL to its pid can end it.
    let spec = sh("trap '' TERM; kill -STOP $$; exec sleep 600")
        .pipes(Stdin::Null, Grouping::CallersGroup);
    // How many signals come before the KILL depends on how soon it is seen to be suspended.
    for after in (2..8).cycle() {
        let run = Run::start(spec.clone());
        until_state(run.process.id(), 'T').await;
        run.control.fail_kill(after, Errno::PERM);
        let report = within_deadline(run.control.stop(short_grace()).unwrap().wait()).await;
        assert!(report.is_complete(), "{report}");
        if report.refusals.iter().any(|refusal| refusal.signal == Signal::KILL) {
            break;
        }
    }
}

#[test]
fn what_cannot_be_ended_is_a_survivor_with_its_error() {
    let (sleeper, report) = on_own_thread(async || {
        let mut run = Run::start(sh("setsid sleep 600 & echo $!; wait"));
        let sleeper = Leftover(run.announced().await);
        until_running(sleeper.0, "sleep").await;
        forbid(&[libc::SYS_pidfd_send_signal], libc::EPERM);
        (sleeper, run.stop(short_grace()).await.1)
    });
    let [Survivor { id, presence, error: Some(error), .. }] = &report.survivors[..] else {
        panic!("{report:?}")
    };
    assert_eq!((*id, *presence), (sleeper.0, Presence::Present));
    assert_eq!((error.signal, error.errno), (Signal::KILL, Errno::PERM));
    assert_eq!((error.source, error.target), (TargetSource::Descendant, Target::Process(id.pid)));
    assert!(report.to_string().starts_with(&format!("process {} is still there (cannot", id.pid)));
    let json = serde_json::to_string(&report).unwrap();
    assert_eq!(serde_json::from_str::<StopReport>(&json).unwrap(), report);
}

#[test]
fn a_tree_that_cannot_be_probed_is_not_gone() {
    on_own_thread(async || {
        let mut run = Run::start(sh("read never"));
        forbid(&[libc::SYS_openat], libc::EMFILE);
        let unknown = Presence::Unknown(Errno::new(libc::EMFILE));
        assert_eq!(Presence::of(run.process.id()), unknown);
        let (_, report) = run.stop(short_grace()).await;
        assert_eq!(report.unverified, Some(Errno::new(libc::EMFILE)));
        assert_eq!(report.survivors[0].presence, unknown);
    });
}

#[tokio::test]
async fn a_spared_subtree_and_the_callers_own_group_are_left_alone() {
    let script = "trap '' TERM; sleep 600 & echo $!; (sleep 600 & echo $!; wait) & wait";
    let bystander = Run::start(Spec::new("cat").pipes(Stdin::Piped, Grouping::CallersGroup));
    for grouping in [Grouping::OwnSession, Grouping::OwnGroup, Grouping::CallersGroup] {
        let mut run = Run::start(sh(script).pipes(Stdin::Null, grouping));
        let (doomed, inner) = (run.announced().await, Leftover(run.announced().await));
        let root = id_of(status_field(inner.0.pid, "PPid").parse().unwrap());
        assert_eq!(run.process.survivors(|id| id == root), Ok(vec![doomed]));
        let (_, report) = run.stop(short_grace().spare(move |id| id == root)).await;
        assert!(report.is_complete() && is_gone(doomed));
        [root, inner.0, bystander.process.id()].into_iter().for_each(assert_untouched);
    }
}

#[tokio::test]
async fn what_an_exited_leader_left_is_sent_nothing_until_a_stop() {
    let mut run = Run::start(sh("sleep 600 & echo $!"));
    let sleeper = run.announced().await;
    assert_eq!(run.exit().await.stop, None);
    assert_untouched(sleeper);
    let stopping = run.control.stop(long_grace()).unwrap();
    assert!(stopping.leader_had_ended());
    assert!(within_deadline(stopping.wait()).await.is_complete() && is_gone(sleeper));
}

#[tokio::test]
async fn a_stop_that_is_aborted_says_so_and_can_be_begun_anew() {
    let owner = Owner::new("impatient");
    let mut run = Run::of(sh("trap '' TERM; echo; read never").spawn(&owner.runner()).unwrap());
    run.line().await;
    let stopping = run.control.stop(long_grace()).unwrap();
    owner.list().iter().for_each(|work| work.abort());
    assert_eq!(
        within_deadline(stopping.wait()).await.unverified,
        Some(Errno::new(libc::ECANCELED))
    );
    assert!(run.stop(short_grace()).await.1.is_complete());
}
