//! What dropping a handle does.

use exeunt_detached::Owner;
use exeunt_pty_supervisor::supervisor::Restart;
use exeunt_pty_supervisor::*;

use crate::fixture::*;

const STUBBORN: &str = "trap '' TERM HUP; setsid sleep 600 & echo $!; wait";

#[tokio::test]
async fn a_running_process_is_killed_with_its_tree_and_reaped_though_its_runtime_is_gone() {
    let (leader, sleeper) = on_own_thread(async || {
        let mut run = Run::start(sh_on_pty(STUBBORN));
        (run.process.id(), run.announced().await)
    });
    until(|| is_reaped(leader) && is_gone(sleeper)).await;
}

#[tokio::test]
async fn an_exited_process_is_reaped_and_what_it_left_runs_on() {
    let mut run = Run::start(sh("sleep 600 & echo $!"));
    let sleeper = Leftover(run.announced().await);
    run.exit().await;
    drop(run.process);
    assert!(is_reaped(run.control.id()));
    assert_untouched(sleeper.0);
}

#[tokio::test]
async fn a_supervisor_that_is_dropped_or_cancelled_kills_and_restarts_nothing() {
    for cancel in [false, true] {
        let owner = Owner::new("services");
        let (supervisor, mut notices) = Supervisor::new(owner.runner());
        let child = supervisor.start(sh(STUBBORN), Restart::ALWAYS).unwrap();
        let (leader, sleeper) = (child.control().unwrap().id(), announced(&mut notices).await);
        if cancel {
            owner.cancel();
            until(|| is_reaped(leader)).await;
        }
        drop(supervisor);
        while let Some(notice) = within_deadline(notices.next()).await {
            assert_eq!(notice.generation, 0);
        }
        until(|| is_reaped(leader) && is_gone(sleeper)).await;
    }
}
