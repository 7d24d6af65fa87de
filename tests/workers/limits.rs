//! Nothing piles up: not receipts, logs, processes, descriptors or wake-ups.

use std::fs;

use serde_json::json;

use crate::support::{Home, Process, in_parallel, wait_until};

#[test]
fn past_the_cap_the_oldest_exit_is_evicted_with_an_event() {
    let home = Home::with_settings("receipts = 2");
    let live = home.start(&[], "sleep 600");
    let late = home.start(&[], &home.gate("go"));
    let finish =
        |id: String| home.run(&["wait", &id]).passes().line().split_once(':').unwrap().0.to_owned();
    let (first, second) = (finish(home.start(&[], "true")), finish(home.start(&[], "true")));
    home.open("go");
    finish(late.clone());

    assert_eq!(home.status(&first)["reason"], "no_record");
    home.run(&["logs", &first]).code(3);
    let held: Vec<_> = home
        .run(&["ls", "--json"])
        .passes()
        .json_lines()
        .iter()
        .map(|it| it["id"].clone())
        .collect();
    assert_eq!(held, [live, late, second]);
    let evicted: Vec<_> =
        home.events().into_iter().filter(|event| event["type"] == "evicted").collect();
    assert_eq!((evicted.len(), &evicted[0]["id"]), (1, &json!(first)));
}

#[test]
fn past_their_budget_the_oldest_logs_go_and_their_receipts_stay() {
    let home = Home::with_settings("ended_logs = '1MB'");
    let live = home.start_ready(&["--pipe"], "head -c 2000000 /dev/zero; echo ready; sleep 600");
    let ids = [(); 3].map(|()| {
        let id = home.start(&["--pipe"], "head -c 400000 /dev/zero; exit 3");
        home.run(&["wait", &id]).code(3);
        id
    });
    assert_eq!(home.run(&["logs", &ids[0]]).code(3).says("bytes 0 to 400000").text(), "");
    assert_eq!(home.status(&ids[0])["exit"]["code"], 3);
    assert_eq!(
        [&ids[1], &ids[2], &live].map(|id| home.logs(id).len()),
        [400_000, 400_000, 2_000_006]
    );
}

#[test]
fn ls_filters_by_liveness_and_label() {
    let home = Home::new();
    let live = home.start(&["--label", "a=1", "--label", "b=\x1b[2J"], "sleep 600");
    let done = home.start(&["--label", "a=1"], "true");
    home.run(&["wait", &done]).passes();
    let listed = |options: &[&str]| {
        let lines = home.run(&[&["ls", "--json"], options].concat()).passes().json_lines();
        lines.iter().map(|it| it["id"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(listed(&["--label", "a=1"]), [live.clone(), done]);
    assert_eq!((listed(&["--live"]), listed(&["--label", "a=2"])), (vec![live.clone()], vec![]));
    assert!(!home.run(&["status", &live]).passes().stdout.contains(&0x1b));
}

#[test]
fn a_keeper_reaps_orphans_and_closes_what_its_clients_opened() {
    let home = Home::new();
    let id =
        home.start_ready(&[], "for i in $(seq 200); do (true &); done; echo ready; exec sleep 600");
    let (keeper, leader) = (home.keeper(&id), home.leader(&id));
    let children = format!("/proc/{0}/task/{0}/children", keeper.0.pid);
    wait_until("the orphans to be reaped", || {
        fs::read_to_string(&children).unwrap().trim() == leader.0.pid.to_string()
    });

    let before = keeper.descriptors().len();
    for _ in 0..20 {
        home.run(&["screen", &id]).passes();
        drop(home.blocked_wait(&id));
    }
    wait_until("the descriptors to be closed", || keeper.descriptors().len() <= before);
}

#[test]
fn a_thousand_workers_leave_nothing_behind() {
    let home = Home::new();
    let workers = in_parallel(1000, 50, |at| {
        let id = home.start(
            &[if at % 2 == 0 { "--pty" } else { "--pipe" }],
            &format!("(true &); exit {}", at % 100),
        );
        home.run(&["wait", "--json", &id]).code(at as i32 % 100).json()
    });
    home.wait_until_nothing_runs();
    // A zombie has no environment by which to find it, so each leader is looked for by its pid.
    for worker in &workers {
        let stat = fs::read_to_string(format!("/proc/{}/stat", worker["pid"])).unwrap_or_default();
        assert!(!stat.contains(&format!(") Z {} ", worker["keeper_pid"])), "{stat}");
    }
    assert_eq!(fs::read_dir(home.state().join("live")).unwrap().count(), 0);
    assert_eq!(home.events().iter().filter(|event| event["type"] == "exited").count(), 1000);
    assert!(!home.diagnostics().contains("ERROR"));
}

#[test]
fn an_idle_keeper_and_a_blocked_wait_are_never_woken() {
    let home = Home::new();
    let (kept, orphaned) = (
        home.start(&[], "exec sleep 600"),
        home.start_ready(&[], "trap '' HUP; echo ready; exec sleep 600"),
    );
    let waiters = [home.blocked_wait(&kept), home.blocked_wait(&orphaned)];
    home.kill_keeper_and_holder(&orphaned);
    let sleepers = [home.keeper(&kept), waiters[0].process(), waiters[1].process()];
    let wakings =
        || sleepers.map(|it: Process| it.field("voluntary_ctxt_switches") + &it.field("State"));
    // Anything that polls, at any rate that would be of use, never has such a second.
    wait_until("a second in which none of them runs", || {
        let before = wakings();
        std::thread::sleep(std::time::Duration::from_secs(1));
        wakings() == before && before.iter().all(|it| it.contains("sleeping"))
    });
}
