//! Dispatches on another machine, through a real `sshd`.

use std::fs;

use super::{dispatch, on_both, recover, server, sharing, show};
use crate::support::{Finish, Home, Sshd, wait_until};

const ON_BOX: &[&str] = &["--on", "box", "--name", "w"];

#[test]
fn an_exit_behind_a_dropped_link_is_deferred_then_settled_then_consumed() {
    on_both(|home| {
        let Some(mut sshd) = Sshd::start() else { return };
        sshd.admit(home, "box", &[]);
        // 255 is also how ssh says that a link has failed.
        let id = dispatch(home, ON_BOX, &format!("echo out; {}; exit 255", sshd.far.gate("go")));
        assert_eq!(recover(home, 0), ["w adopted running"]);

        sshd.refuse();
        sshd.far.open("go");
        sshd.far.wait_until_nothing_runs();
        assert_eq!(recover(home, 3), ["w deferred host_unreachable"]);
        assert_eq!(show(home, &id)["state"], "running");
        assert_eq!(sshd.far.status("w")["pinned"], true);

        sshd.listen();
        assert_eq!(recover(home, 0), ["w settled exited"]);
        assert_eq!(sshd.far.status("w")["reason"], "no_record");
        assert_eq!(home.logs(&id), "out\r\n");

        sshd.refuse();
        assert_eq!(home.run(&["wait", "--json", &id]).code(255).json()["exit"]["code"], 255);
        assert!(recover(home, 0).is_empty());
    });
}

#[test]
fn a_watch_defers_when_its_link_is_cut_and_settles_when_that_is_back() {
    let Some(mut sshd) = Sshd::start() else { return };
    let home = sshd.client();
    dispatch(&home, ON_BOX, &format!("{}; exit 7", sshd.far.gate("go")));
    dispatch(&home, &["--name", "near"], &home.gate("go"));
    let watch = home.command(&["recover", "--watch"]).begin();
    let hear = |words: &str| wait_until(words, || watch.stdout().contains(words));
    wait_until("both adoptions", || watch.stdout().matches("adopted").count() == 2);

    sshd.refuse();
    sshd.relays().into_iter().for_each(|relay| relay.kill());
    sshd.far.open("go");
    hear("deferred: its host did not answer");
    home.open("go");
    hear("settled: exited with code 0");

    sshd.listen();
    hear("settled: exited with code 7");
    assert_eq!(sshd.far.status("w")["reason"], "no_record");
}

#[test]
fn a_host_that_is_forgotten_or_replaced_settles_nothing() {
    let Some(sshd) = Sshd::start() else { return };
    let home = sshd.client();
    let id = dispatch(&home, ON_BOX, "exit 7");
    home.run(&["wait", &id]).code(7);

    let kept = sshd.far.dir().join("kept");
    wait_until("the keeper to leave", || {
        fs::read_dir(sshd.far.state().join("live")).unwrap().next().is_none()
    });
    fs::rename(sshd.far.state(), &kept).unwrap();
    assert_eq!(recover(&home, 3), ["w deferred host_changed"]);
    home.run(&["host", "rm", "box"]).code(0);
    assert_eq!(recover(&home, 3), ["w deferred no_route"]);

    wait_until("the relays to leave", || sshd.relays().is_empty());
    fs::rename(sshd.far.state(), sshd.far.dir().join("impostor")).unwrap();
    fs::rename(kept, sshd.far.state()).unwrap();
    sshd.admit(&home, "renamed", &[]);
    assert_eq!(recover(&home, 0), ["w settled exited"]);
}

#[test]
fn a_coordinator_settles_what_another_machine_calls_local() {
    let (Some(server), Some(sshd)) = (server(), Sshd::start()) else { return };
    let (home, far) = (sharing(&server), &sshd.far);
    let mut there = far.command(&["dispatch", "--name", "w", "--", "sh", "-c"]);
    there.arg(format!("{}; exit 7", far.gate("go"))).env("EXEUNT_LEDGER", server.url());
    let id = there.finish().code(0).line();
    assert_eq!(recover(&home, 3), ["w deferred host_changed"]);

    sshd.admit(&home, "box", &[]);
    let next = show(&home, &id)["next"].as_str().unwrap().to_owned();
    far.open("go");
    home.bash(&next).code(7);
    assert_eq!(recover(&home, 0), ["w settled exited"]);
}

#[test]
fn a_start_that_is_lost_on_the_way_prints_its_id_and_is_disproved_later() {
    let (home, far) = (Home::new(), Home::new());
    // The first link breaks within the start, and `exeunt` is missing there until it is mended.
    let link = format!(
        "export EXEUNT_HOME={:?}; test -e mended && exec exeunt relay
         mkdir used || exit 127; dd bs=1 count=20000 2>/dev/null | exeunt relay",
        far.state()
    );
    home.run(&["host", "add", "box", "--", "sh", "-c", &link]).code(0);
    let padding = "x".repeat(30_000);
    let order = [&["dispatch", "--key", "k"], ON_BOX, &["sh", "-c", "exit 7", &padding]].concat();

    let lost = home.run(&order).code(3).says("`exeunt recover` will find out").line();
    assert_eq!(show(&home, &lost)["state"], "starting");
    assert_eq!(recover(&home, 3), ["w deferred host_unreachable"]);
    home.open("mended");
    assert_eq!(recover(&home, 0), ["w settled not_started"]);

    let id = home.run(&order).code(0).line();
    assert_ne!(id, lost);
    home.run(&["wait", &id]).code(7);
}
