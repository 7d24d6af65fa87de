//! Names, labels, and the one table of all work.

use super::*;

#[test]
fn a_name_means_its_newest_task_and_writing_to_it_continues_the_conversation() {
    let home = Home::new();
    let first = home.spawn(&["--name", "shout", "hello"], "tr a-z A-Z");
    assert_eq!(home.outcome("shout", 0)["id"], first);
    assert_eq!(home.task(&["ask", "shout", "again"]).passes().line(), "AGAIN");
    let second = home.outcome("shout", 0);
    assert_eq!(
        (&second["continues"], &second["inherited_turns"]),
        (&first.clone().into(), &1.into())
    );
    home.task(&["send", &first, "too late"]).code(1);
}

#[test]
fn the_start_of_an_id_must_fit_one_task() {
    let home = Home::new();
    let [a, b] = ["a", "b"].map(|prompt| home.spawn(&[prompt], "cat"));
    assert_eq!(home.show(&a[..25])["id"], a);
    let common = a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count();
    home.task(&["cancel", &a[..common]]).code(1).says("2 tasks");
    assert_eq!(home.show(&a)["cancel_requested"], false);
}

#[test]
fn verbs_take_several_targets_or_a_label() {
    let home = Home::new();
    for (name, label) in [("a", "job=x"), ("b", "job=x"), ("c", "job=y")] {
        home.spawn(&["--name", name, "--label", label], "true");
        home.start(&["--name", &format!("w{name}"), "--label", label], "sleep 600");
    }
    home.task(&["wait", "--label", "job=x"]).passes();
    home.task(&["rm", "--label", "job=x"]).passes();
    assert_eq!(home.task(&["ls", "--json"]).passes().json()["name"], "c");
    home.run(&["stop", "--label", "job=x"]).passes();
    home.run(&["rm", "wa", "wb"]).passes();
    assert_eq!(home.run(&["ls", "--json"]).passes().json()["name"], "wc");
}

#[test]
fn the_wrong_verb_names_the_right_one() {
    let home = Home::new();
    home.spawn(&["--name", "job"], "true");
    home.run(&["stop", "job"]).code(2).says("exeunt task cancel job");
    home.run(&["logs", "job"]).code(2).says("exeunt task logs job");
    home.run(&["list"]).code(2).says("ps");
    home.run(&["kill", "job"]).code(2).says("stop");
}

#[test]
fn ps_has_one_row_for_each_piece_of_work_and_prune_removes_what_has_ended() {
    let home = Home::new();
    home.spawn(&["--name", "bad", "--background"], "false");
    home.outcome("bad", 1);
    home.spawn(&["--name", "busy", "--background"], "touch begun; sleep 600");
    home.start(&["--name", "server"], "sleep 600");
    home.run(&["dispatch", "--name", "review", "--", "sleep", "600"]).passes();
    wait_until("the turn", || home.dir().join("begun").exists());
    let rows = || {
        let rows = home.run(&["ps", "--json"]).passes().json_lines();
        Vec::from_iter(
            rows.iter().map(|it| format!("{} {}", it["kind"], it["name"]).replace('"', "")),
        )
    };
    let mut listed = rows();
    assert_eq!(listed.remove(0), "task bad");
    listed.sort();
    assert_eq!(listed, ["dispatch review", "task busy", "worker server"]);

    home.run(&["stop", "server"]).passes();
    home.run(&["prune"]).passes();
    let mut left = rows();
    left.sort();
    assert_eq!(left, ["dispatch review", "task busy"]);
}
