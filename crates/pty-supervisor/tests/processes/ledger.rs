//! What outlives its leader under a supervisor.

use std::time::Duration;

use exeunt_pty_supervisor::supervisor::*;
use exeunt_pty_supervisor::*;

use crate::fixture::*;

async fn exited(notices: &mut Notices) {
    find_news(notices, |news| matches!(news, News::Exited(_)).then_some(())).await;
}

/// A child that has exited, and the sleeper that it left.
async fn leave_one() -> (Supervisor, Notices, Child, Leftover) {
    let (supervisor, mut notices) = Supervisor::new(runner());
    let child = supervisor.start(sh("sleep 600 & echo $!"), Restart::NEVER).unwrap();
    let sleeper = Leftover(announced(&mut notices).await);
    exited(&mut notices).await;
    (supervisor, notices, child, sleeper)
}

fn presences(supervisor: &Supervisor) -> Vec<Presence> {
    supervisor.ledger().iter().map(|remnant| remnant.presence).collect()
}

#[tokio::test]
async fn a_group_that_outlives_its_leader_is_listed_and_left_alone_until_a_stop() {
    let (supervisor, mut notices, child, sleeper) = leave_one().await;
    let other = supervisor.start(sh(":"), Restart::NEVER).unwrap();
    exited(&mut notices).await;
    within_deadline(other.stop(short_grace())).await.unwrap();
    let [remnant] = &supervisor.ledger()[..] else { panic!("{:?}", supervisor.ledger()) };
    assert_eq!((remnant.child, &remnant.members), (child.id(), &vec![sleeper.0]));
    assert_eq!(remnant.presence, Presence::Present);
    assert_untouched(sleeper.0);

    within_deadline(child.stop(long_grace())).await.unwrap();
    assert!(is_gone(sleeper.0));
    assert_eq!(presences(&supervisor), [Presence::Gone]);
}

#[test]
fn a_failed_probe_is_not_gone() {
    let (supervisor, _notices, _, sleeper) = on_own_thread(leave_one);
    on_own_thread(async || {
        forbid(&[libc::SYS_openat], libc::EMFILE);
        assert_eq!(presences(&supervisor), [Presence::Unknown(Errno::new(libc::EMFILE))]);
    });
    assert_eq!(supervisor.ledger()[0].members, [sleeper.0]);
    assert_eq!(presences(&supervisor), [Presence::Present]);
}

#[test]
fn giving_up_is_an_event_and_a_later_shutdown_tries_again() {
    let (supervisor, mut notices, child, sleeper) = on_own_thread(leave_one);
    on_own_thread(async || {
        forbid(&[libc::SYS_pidfd_send_signal], libc::EPERM);
        let error = within_deadline(child.stop(short_grace())).await.unwrap_err();
        let [StopFailure::Incomplete { report, .. }] = error.failures() else { panic!("{error}") };
        assert_eq!(report.survivors[0].id, sleeper.0);
        assert_eq!(next_notice(&mut notices).await.news, News::GaveUp(report.clone()));
    });
    assert_eq!(presences(&supervisor), [Presence::Present]);
    on_own_thread(async || within_deadline(supervisor.shutdown(long_grace())).await.unwrap());
    assert!(is_gone(sleeper.0));
}

#[tokio::test]
async fn a_refused_stop_arms_nothing_and_cancels_no_restart() {
    let (supervisor, mut notices) = Supervisor::new(runner());
    let restart = Restart::ALWAYS.backoff(Duration::ZERO, Duration::ZERO);
    let child = supervisor.start(sh("sleep 600 & echo $!; read go"), restart).unwrap();
    let mut sleepers = vec![Leftover(announced(&mut notices).await)];
    child.close_input().unwrap();
    sleepers.push(Leftover(announced(&mut notices).await));

    child.control().unwrap().fail_kill(0, Errno::PERM);
    let error = within_deadline(child.stop(short_grace())).await.unwrap_err();
    assert!(matches!(error.failures(), [StopFailure::Refused { generation: 1, .. }]), "{error}");
    sleepers.iter().for_each(|sleeper| assert_untouched(sleeper.0));
    child.close_input().unwrap();
    exited(&mut notices).await;

    // The next generation may be between a fork and an exec, and miss the request.
    within_deadline(supervisor.shutdown(short_grace())).await.unwrap();
    assert_eq!(next_notice(&mut notices).await.news, News::Restarting(Duration::ZERO));
    assert!(sleepers.iter().all(|sleeper| is_gone(sleeper.0)));
}

#[tokio::test]
async fn a_full_ledger_says_what_it_forgets() {
    let (supervisor, mut notices, first, sleeper) = leave_one().await;
    for _ in 0..MAX_REMNANTS {
        supervisor.start(sh("sleep 100 &"), Restart::NEVER).unwrap();
        tokio::task::yield_now().await;
    }
    let forgotten =
        find_news(
            &mut notices,
            |news| if let News::Forgotten(old) = news { Some(old) } else { None },
        );
    let forgotten = forgotten.await;
    assert_eq!((forgotten.child, forgotten.members), (first.id(), vec![sleeper.0]));
    assert_eq!(presences(&supervisor), [Presence::Present; MAX_REMNANTS]);
    within_deadline(supervisor.shutdown(long_grace())).await.unwrap();
    assert_eq!(presences(&supervisor), [Presence::Gone; MAX_REMNANTS]);
}
