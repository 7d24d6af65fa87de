//! What dropping a handle does.

use exeunt_detached::Owner;
use exeunt_pty_supervisor::supervisor::{News, Notice, Notices, Restart, StartError};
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

/// Every notice that is left. This needs no runtime that has run the children.
fn notices_to_the_end(mut notices: Notices) -> Vec<Notice> {
    on_own_thread(async move || {
        let mut all = Vec::new();
        while let Some(notice) = within_deadline(notices.next()).await {
            all.push(notice);
        }
        all
    })
}

#[test]
fn each_child_has_one_exit_however_it_ends() {
    for ending in ["cancel", "abort", "drop the owner", "drop the runtime"] {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let mut owner = Some(Owner::new("services"));
        let (supervisor, notices) = Supervisor::new(owner.as_ref().unwrap().runner());
        let start = |spec| supervisor.start(spec, Restart::ALWAYS).unwrap();
        let children = runtime.block_on(async {
            // Nobody reads the notices, so the flood fills their queue.
            let flood = start(Spec::new("yes"));
            let talker = start(sh("printf 'last words'; exec sleep 600"));
            until_running(talker.control().unwrap().id(), "sleep").await;
            let stopping = start(sh("trap '' TERM; exec sleep 600"));
            until_running(stopping.control().unwrap().id(), "sleep").await;
            stopping.control().unwrap().stop(long_grace()).unwrap();
            // The task of this one has not been polled.
            [flood, talker, stopping, start(sh("exec sleep 600"))]
        });
        let leaders = children.each_ref().map(|child| child.control().unwrap().id());
        match ending {
            "cancel" => owner.as_ref().unwrap().cancel(),
            "abort" => owner.as_ref().unwrap().abort(),
            "drop the owner" => owner = None,
            _ => {}
        }
        if ending == "drop the runtime" {
            drop((runtime, supervisor));
        } else {
            runtime.block_on(async {
                assert_eq!(
                    supervisor.start(sh(":"), Restart::NEVER).err(),
                    Some(StartError::OwnerGone)
                );
                until(|| leaders.into_iter().all(is_reaped)).await;
            });
            // The notices must end while the supervisor lives.
            std::mem::forget(supervisor);
        }

        let all = notices_to_the_end(notices);
        for (child, leader) in children.iter().zip(leaders) {
            let news = all.iter().filter(|it| it.child == child.id()).map(|it| &it.news);
            let news = Vec::from_iter(news.filter(|news| !matches!(news, News::Output { .. })));
            let [News::Started(_), News::Exited(exit)] = news[..] else {
                panic!("{ending}: {news:?}")
            };
            assert_killed_by(exit, Signal::KILL);
            assert!(exit.stop.as_ref().unwrap().is_complete() && is_reaped(leader), "{ending}");
        }
        let mut said = all.iter().filter(|it| it.child == children[1].id()).map(|it| &it.news);
        assert!(matches!(said.nth(1), Some(News::Output { bytes, .. }) if bytes == b"last words"));
        drop(owner);
    }
}

#[tokio::test]
async fn a_cancelled_owner_can_be_joined_before_the_notices_are_read() {
    let owner = Owner::new("services");
    let (supervisor, mut notices) = Supervisor::new(owner.runner());
    let flood = supervisor.start(Spec::new("yes"), Restart::ALWAYS).unwrap().control().unwrap();
    until_running(flood.id(), "yes").await;
    until_state(flood.id(), 'S').await;
    owner.cancel();
    owner.join(std::time::Duration::from_secs(60)).await.unwrap();
    assert!(is_reaped(flood.id()));
    find_news(&mut notices, |news| matches!(news, News::Exited(_)).then_some(())).await;
    assert_eq!(within_deadline(notices.next()).await, None);
}

#[tokio::test]
async fn a_wait_for_notices_ends_when_the_owner_of_an_idle_supervisor_goes() {
    let owner = Owner::new("services");
    let (_supervisor, mut notices) = Supervisor::new(owner.runner());
    let (last, ()) = tokio::join!(within_deadline(notices.next()), async { drop(owner) });
    assert_eq!(last, None);
}
