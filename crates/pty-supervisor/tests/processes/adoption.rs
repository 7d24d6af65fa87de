//! Being a subreaper: only when asked, and then for every orphan.

use std::fs;

use exeunt_pty_supervisor::*;
use rustix::process::child_subreaper;

use crate::fixture::*;

fn children() -> String {
    let threads = fs::read_dir("/proc/self/task").unwrap();
    threads.flat_map(|thread| fs::read_to_string(thread.unwrap().path().join("children"))).collect()
}

#[tokio::test]
async fn unasked_it_adopts_nothing_and_reaps_no_one_elses_child() {
    let mut other = std::process::Command::new("sh").args(["-c", "exit 8"]).spawn().unwrap();
    let id = id_of(other.id());
    until(|| is_gone(id)).await;
    let mut run = Run::start(sh("read never"));
    assert_eq!(child_subreaper(), Ok(None));
    run.stop(short_grace()).await;
    run.process.reap().await.unwrap();
    assert_eq!(other.wait().unwrap().code(), Some(8));
}

#[tokio::test]
async fn a_daemon_is_named_and_ended() {
    if !alone("adoption::a_daemon_is_named_and_ended", "") {
        return;
    }
    let script = "fork and exit; setsid; $daemon = fork or sleep 100, exit; print qq($daemon\\n)";
    let mut run = Run::start(
        perl(&format!("if (!fork) {{ {script}; exit }} <STDIN>"))
            .pipes(Stdin::Piped, Grouping::OwnSession)
            .adopt_orphans(),
    );
    let daemon = run.announced().await;
    assert_eq!(sh(":").spawn(&runner()).unwrap_err(), Misuse::AlreadyAdopting.into());
    drop(run.process.take_input());
    run.exit().await;
    until(|| run.process.survivors(|_| false) == Ok(vec![daemon])).await;

    assert!(within_deadline(run.control.stop(long_grace()).unwrap().wait()).await.is_complete());
    run.process.reap().await.unwrap();
    assert_eq!((children(), child_subreaper()), (String::new(), Ok(None)));
}

#[tokio::test]
async fn a_loop_of_forks_in_a_session_without_a_head_is_ended() {
    if alone("adoption::a_loop_of_forks_in_a_session_without_a_head_is_ended", "") {
        let script = "$SIG{TERM} = 'IGNORE'; fork and exit; setsid; fork and exit; print qq(\\n); \
                      for (1..3000) { fork and _exit 0 } sleep 100";
        let mut run = Run::start(perl(&format!("fork and sleep 100; {script}")).adopt_orphans());
        run.line().await;
        assert!(run.stop(short_grace()).await.1.is_complete());
        run.process.reap().await.unwrap();
        assert_eq!(children(), "");
    }
}

#[tokio::test]
async fn a_script_does_not_go_on_when_the_stop_kills_its_command() {
    if alone("adoption::a_script_does_not_go_on_when_the_stop_kills_its_command", "") {
        let script = "trap '' TERM; sh -c 'echo; exec sleep 100'; echo went on";
        for _ in 0..10 {
            let mut run = Run::start(sh(script).adopt_orphans());
            run.line().await;
            assert_killed_by(&run.stop(short_grace()).await.0, Signal::KILL);
            assert_eq!(run.text(), "");
            run.process.reap().await.unwrap();
        }
    }
}

#[tokio::test]
async fn orphans_are_reaped_as_they_end() {
    if alone("adoption::orphans_are_reaped_as_they_end", "") {
        let script = "for i in $(seq 200); do (true &); done; echo; read never";
        let mut run = Run::start(sh(script).adopt_orphans());
        run.line().await;
        until(|| children().trim() == run.process.pid().to_string()).await;
        assert_eq!(run.control.look(), LeaderState::Live);
    }
}

#[tokio::test]
async fn no_zombie_and_no_descriptor_is_left_behind() {
    if !alone("adoption::no_zombie_and_no_descriptor_is_left_behind", "") {
        return;
    }
    let open = || fs::read_dir("/proc/self/fd").unwrap().count();
    let before = open();
    let script = "(true &); exit 0";
    for spec in [sh(script), sh_on_pty(script)].iter().cycle().take(200) {
        let mut run = Run::start(spec.clone().adopt_orphans());
        run.exit().await;
        until(|| run.process.survivors(|_| false) == Ok(vec![])).await;
    }
    assert_eq!((children(), open()), (String::new(), before));
}
