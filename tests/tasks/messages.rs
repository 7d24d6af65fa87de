//! `send`, `ask`, `wait --message` and `inbox`.

use serde_json::json;

use super::*;

fn inbox(home: &Home, task: &str) -> Vec<Value> {
    let messages = home.task(&["inbox", "--json", task]).passes().json_lines();
    messages.iter().map(|message| message["state"].clone()).collect()
}

#[test]
fn sixteen_askers_each_get_their_own_reply() {
    let home = Home::new();
    let id = home.spawn(&["first"], "echo $(cat) | tee -a runs");
    in_parallel(16, 16, |n| {
        let asked = home.task(&["ask", &id, &format!("question {n}")]).passes();
        assert_eq!((asked.line(), asked.stderr), (format!("question {n}"), String::new()));
    });
    assert_eq!(home.lines("runs").len(), 17);
    assert_eq!(home.outcome(&id, 0)["turns"], 17);
}

#[test]
fn a_wait_for_one_reply_returns_without_the_later_turns() {
    let home = Home::new();
    let id = home.spawn(&["a"], GATED);
    let sent = home.bash(&format!("printf b | exeunt task send {id}")).passes().line();
    assert_eq!(home.task(&["send", "--json", &id, "c"]).passes().json()["id"], "m2");
    home.open("a");
    home.open("b");
    let reply = home.task(&["wait", "--json", &id, "--message", &sent]).passes().json();
    assert_eq!((&reply["result"], &reply["turn"]), (&json!("begun B\n"), &json!(2)));
    assert_eq!(inbox(&home, &id), ["answered", "pending"]);
    assert_eq!(home.lines("runs"), ["a", "b"]);

    let late = home.task(&["ask", "--json", "--timeout", "0s", &id, "d"]).code(124).says("m3");
    assert_eq!((&late.json()["id"], &late.json()["timed_out"]), (&json!("m3"), &json!(true)));
    home.task(&["wait", &id, "--message", "m9"]).code(1).says("no message m9");
}

#[test]
fn a_message_that_gets_no_turn_is_told_so_with_the_outcome() {
    let home = Home::new();
    let id = home.spawn(&["x"], "echo broken >&2; exit 1");
    let reply = home.task(&["ask", "--json", &id, "y"]).code(1).says("m1 is unanswered").json();
    assert_eq!((&reply["id"], &reply["state"]), (&json!("m1"), &json!("unanswered")));
    assert_eq!((&reply["result"], &reply["outcome"]["state"]), (&Value::Null, &json!("failed")));
    assert_eq!(inbox(&home, &id), ["unanswered"]);
}

#[test]
fn a_send_and_an_interrupt_steer_a_task() {
    let home = Home::new();
    let id = home.spawn(&["wrong"], GATED);
    home.task(&["interrupt", &id]).code(1).says("not in the middle of a turn");
    let executor = home.executing(&id, "begun");
    home.open("right");
    home.task(&["send", &id, "right"]).passes();
    home.task(&["interrupt", &id, "--message", "m1"]).code(1);
    assert_eq!(home.task(&["interrupt", "--json", &id]).passes().json()["message"], "m0");

    assert_eq!(executor.finish().passes().line(), "begun RIGHT");
    let turns = home.task(&["turns", "--json", &id]).passes().json_lines();
    let stops: Vec<_> = turns.iter().map(|turn| turn["stopped_by"].clone()).collect();
    assert_eq!(stops, [json!("interrupt"), Value::Null]);
}
