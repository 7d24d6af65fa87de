//! Trees that are known only by their ids.

use exeunt_pty_supervisor::*;

use crate::fixture::*;

#[tokio::test]
async fn a_tree_is_listed_signalled_and_stopped_by_its_leaders_id() {
    let script = "trap '' TERM; trap 'echo resumed' CONT; setsid sleep 600 & echo $!; while :; do read x; done";
    for (spec, source) in
        [(sh(script), TargetSource::SpawnGroup), (sh_on_pty(script), TargetSource::ForegroundGroup)]
    {
        let mut run = Run::start(spec);
        let (leader, sleeper) = (run.process.id(), run.announced().await);
        until_running(sleeper, "sleep").await;
        until_state(leader, 'S').await;
        let tree = Tree::new(leader);
        assert_eq!(
            (tree.look(), tree.members(|_| false)),
            (LeaderState::Live, Ok(vec![leader, sleeper]))
        );
        assert_eq!(tree.signal(Signal::CONT).unwrap().source, source);
        assert_eq!(run.line().await, "resumed");

        let report = within_deadline(tree.stop(short_grace(), &runner()).unwrap().wait()).await;
        assert!(report.is_complete() && is_gone(sleeper));
        assert_eq!((tree.look(), tree.members(|_| false)), (LeaderState::Gone, Ok(vec![])));
    }
}

#[tokio::test]
async fn survivors_can_be_ended_after_the_reap() {
    let mut run = Run::start(sh("sleep 600 & sleep 600 &"));
    run.exit().await;
    let (leader, survivors) = (run.process.id(), run.process.survivors(|_| false).unwrap());
    run.process.reap().await.unwrap();
    assert_eq!(survivors.len(), 2);

    // With no known member left in the session, its id may have been reused.
    let report =
        within_deadline(Tree::new(leader).stop(short_grace(), &runner()).unwrap().wait()).await;
    assert_eq!(report.unverified, Some(Errno::CHILD));
    survivors.iter().copied().for_each(assert_untouched);

    let tree = Tree::new(leader).with([survivors[0]]);
    let report = within_deadline(tree.stop(long_grace(), &runner()).unwrap().wait()).await;
    assert!(report.is_complete() && report.leader_had_ended);
    assert!(survivors.into_iter().all(is_gone));
}

#[tokio::test]
async fn a_recycled_pid_is_left_alone() {
    let mut decoy = Run::start(sh("sleep 600 & echo $!; read never"));
    let its_child = decoy.announced().await;
    let earlier = |id: ProcessId| ProcessId { start: id.start - 1, ..id };
    let tree = Tree::new(earlier(decoy.process.id())).with([earlier(its_child)]);
    assert_eq!(tree.signal(Signal::KILL).unwrap_err().leader_state, LeaderState::Gone);
    assert!(
        within_deadline(tree.stop(short_grace(), &runner()).unwrap().wait()).await.is_complete()
    );
    [decoy.process.id(), its_child].into_iter().for_each(assert_untouched);
}

#[tokio::test]
async fn a_refusal_explains_itself_and_starts_no_stop() {
    let run = Run::start(Spec::new("cat").pipes(Stdin::Piped, Grouping::OwnGroup));
    let tree = Tree::new(run.process.id());
    tree.fail_kill(0, Errno::PERM);
    let error = tree.stop(short_grace(), &runner()).unwrap_err();
    assert_eq!((error.errno, error.leader_state), (Errno::PERM, LeaderState::Live));
    assert_eq!((error.spawn_group, error.leader_group), (None, Some(run.process.pid())));
    assert_untouched(run.process.id());
}

#[tokio::test]
async fn a_process_whose_main_thread_has_ended_is_not_gone() {
    let script =
        format!("use threads; threads->create(sub {{ sleep 100 }}); syscall {}, 0", libc::SYS_exit);
    let mut run = Run::start(perl(&script));
    until_state(run.process.id(), 'Z').await;
    assert_eq!(
        (Presence::of(run.process.id()), run.control.look()),
        (Presence::Present, LeaderState::Live)
    );
    assert!(!run.stop(long_grace()).await.1.leader_had_ended);
}
