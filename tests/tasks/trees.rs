//! Tasks that are spawned from inside a turn.

use serde_json::json;

use super::*;

#[test]
fn a_parent_runs_its_children_side_by_side_and_unseen_but_not_a_detached_one() {
    let home = Home::new();
    // Neither child can finish unless the other runs too.
    let script = r#"child='echo "$EXEUNT_PARENT_TASK_ID" >> parents; echo unseen
            until [ $(wc -l < parents) = 2 ]; do sleep 0.02; done'
        for how in --key=a --key=b --detached; do exeunt task spawn $how x -- sh -c "$child"; done"#;
    let id = home.spawn(&["x"], script);
    let waited = home.task(&["wait", &id]).passes();
    assert!(!waited.stderr.contains("unseen"));
    assert_eq!(home.lines("parents"), [&*id, &*id]);

    let children: Vec<_> = waited.text().lines().map(|child| home.show(child)).collect();
    let states: Vec<_> = children.iter().map(|child| child["state"].clone()).collect();
    assert_eq!(states, ["succeeded", "succeeded", "resumable"]);
    assert_eq!(home.show(&id)["children"], Value::from_iter(waited.text().lines()));
}

#[test]
fn children_settle_before_a_cancelled_parent_and_late_spawns_are_refused() {
    let home = Home::new();
    let script = "while exeunt task spawn x -- sleep 600 >> spawned 2> refusal; do sleep 0.05; done
        sleep 600";
    let id = home.spawn(&["x"], script);
    let executor = home.begin_task(&["wait", &id]);
    wait_until("some children", || home.lines("spawned").len() >= 3);
    let running = home.executing(&home.lines("spawned")[0], "> x");

    // The executor is killed between the cancel and its acting on that.
    executor.process().suspend();
    assert_eq!(home.task(&["cancel", "--json", &id]).passes().json()["cancel_requested"], true);
    executor.process().kill();
    wait_until("a spawn to be refused", || !home.lines("refusal").is_empty());
    assert!(home.lines("refusal")[0].contains("takes no more messages or children"));

    let parent = home.outcome(&id, 1);
    let all = home.task(&["ls", "--json"]).passes().json_lines();
    assert_eq!(all.len(), home.lines("spawned").len() + 1);
    for task in all {
        assert_eq!(task["state"], "cancelled");
        assert!(task["finished_at"].as_str() <= parent["finished_at"].as_str());
    }
    running.finish().code(1);
    home.assert_tidy();
}

#[test]
fn a_task_may_not_wait_upward_or_cancel_outside_its_subtree() {
    let home = Home::new();
    let other = home.spawn(&["x"], "true");
    let child = format!(
        r#"for request in "wait $EXEUNT_TASK_ID" "wait $EXEUNT_PARENT_TASK_ID" \
            "cancel $EXEUNT_PARENT_TASK_ID" "cancel {other}"; do exeunt task --json $request; done; true"#
    );
    let id = home.spawn(&[&child], r#"exeunt task wait "$(exeunt task spawn - -- sh)""#);
    let refusals = home.task(&["wait", &id]).passes().json_lines();
    let codes: Vec<_> = refusals.iter().map(|line| line["error"]["code"].clone()).collect();
    assert_eq!(codes, ["would_deadlock", "would_deadlock", "outside_subtree", "outside_subtree"]);
    assert_eq!(home.show(&other)["state"], "resumable");
}

#[test]
fn an_unreadable_child_holds_its_parent_up_until_it_is_removed() {
    let home = Home::new();
    let script = r#"child=$(exeunt task spawn x -- true); echo "$child" > child
        echo rubbish > "$EXEUNT_HOME/tasks/all/$child/task""#;
    let id = home.spawn(&["x"], script);
    let held = home.task(&["wait", &id]).code(1);
    let child = home.lines("child").remove(0);
    held.says(&format!("exeunt task rm --force {child}"));

    let listed = home.task(&["ls", "--json"]).code(3).json_lines();
    assert_eq!((&listed[0]["id"], &listed[1]["error"]["id"]), (&json!(id), &json!(child)));
    home.task(&["rm", &child]).code(1).says("--force");
    home.task(&["rm", "--force", &child]).passes();
    assert_eq!(home.outcome(&id, 0)["turns"], 1);
}
