use exeunt_host::Start;
use serde_json::{Value, json};

use super::*;
use crate::claim::{Kind, Record};
use crate::inside;

const ID: &str = "job@01k5zzzzzzzzzzzzzzzzzzzzzz";
const OTHER: &str = "job@01k6zzzzzzzzzzzzzzzzzzzzzz";
const BORN: &str = "2030-01-01T00:00:00Z";

fn after(seconds: u64) -> Timestamp {
    Timestamp::from_millis(BORN.parse::<Timestamp>().unwrap().as_millis() + seconds * 1000)
}

fn run() -> Run {
    Run::requested(&Start::new("make").unwrap().label("team", "red"))
}

/// It goes through its stored form.
fn claim(id: &str, state: State, version: u64) -> Claim {
    let (run, wait) = (Some(run()), Duration::from_secs(600));
    let record = Record { run, wait, ..Record::new(id.parse().unwrap(), state) };
    let mut object = record.manifest(Kind::Worker).unwrap();
    object["metadata"]["creationTimestamp"] = BORN.into();
    object["metadata"]["resourceVersion"] = version.to_string().into();
    Claim::read(serde_json::from_value(object).unwrap()).unwrap()
}

fn live() -> Worker {
    Standing::Live(run().into()).into_worker(&ID.parse().unwrap(), None)
}

fn exited(id: &str, code: u8) -> Worker {
    let id: WorkerId = id.parse().unwrap();
    let mut receipt = json!(Receipt::reported(id.incarnation(), Ending::Code(code), after(9)));
    receipt["stop_requested"] = true.into();
    let mut worker = live();
    (worker.id, worker.verdict) = (id, Verdict::Exited(serde_json::from_value(receipt).unwrap()));
    worker
}

fn reporting(report: Report) -> Value {
    json!({"terminated": {"exitCode": 0, "reason": "Completed", "message": json!(report).to_string()}})
}

fn terminated(reason: &str, code: i32) -> Value {
    json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": null, "finishedAt": null}})
}

const WORK: &str = "/status/containerStatuses/1/state";
const WORK_BEFORE: &str = "/status/containerStatuses/1/lastState";
const REPORTER: &str = "/status/containerStatuses/0/state";
const PHASE: &str = "/status/phase";
const CONDITIONS: &str = "/status/conditions";
const STARTED: &str = "/metadata/annotations/exeunt~1started";

/// A pod whose worker runs, with each change made at its JSON pointer.
fn pod(changes: &[(&str, Value)]) -> Pod {
    let running =
        |name| json!({"name": name, "state": {"running": {"startedAt": BORN}}, "lastState": {}});
    let annotations = json!({annotation::CONTAINER: "work", annotation::STARTED: json!(live()).to_string(), annotation::EXITED: ""});
    let mut pod = json!({
        "metadata": {"uid": "ours", "annotations": annotations, "deletionTimestamp": null},
        "status": {
            "phase": "Running", "reason": "", "message": "",
            "conditions": [{"type": "Ready", "status": "True"}, {"type": "ContainersReady", "status": "True"}],
            "containerStatuses": [running("exeunt-exit"), running("work")],
        },
    });
    for (pointer, value) in changes {
        *pod.pointer_mut(pointer).unwrap() = value.clone();
    }
    serde_json::from_value(pod).unwrap()
}

fn evicted() -> (&'static str, Value) {
    let words = json!({"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI", "message": "evicting"});
    (CONDITIONS, json!([words]))
}

fn marked_by_node_controller(reason: &str) -> (&'static str, Value) {
    let ready = json!({"type": "Ready", "status": "False", "reason": reason});
    (CONDITIONS, json!([ready, {"type": "ContainersReady", "status": "True"}]))
}

fn waiting(reason: &str, message: &str) -> [(&'static str, Value); 2] {
    [(PHASE, "Pending".into()), (WORK, json!({"waiting": {"reason": reason, "message": message}}))]
}

fn in_words(state: State, pod: Option<Pod>) -> String {
    match standing(&claim(ID, state, 1), pod.as_ref()) {
        Standing::Live(_) => "Live".to_owned(),
        Standing::Ended(worker) => {
            let Verdict::Exited(receipt) = worker.verdict else { panic!("{worker:?}") };
            assert_eq!(worker.run.unwrap().notes.command, ["make"]);
            format!("{:?} {}", receipt.exit().ending(), receipt.cause().unwrap_or("by itself"))
        }
        other => format!("{other:?}"),
    }
}

#[track_caller]
fn check(changes: &[(&str, Value)], expected: &str) {
    assert_eq!(in_words(State::Granted("ours".into()), Some(pod(changes))), expected);
}

#[test]
fn a_worker_is_live_only_while_its_start_is_noted_and_its_containers_are_ready() {
    check(&[], "Live");
    check(&[(STARTED, "".into())], "InPod");
    check(&[(CONDITIONS, json!([{"type": "ContainersReady", "status": "False"}]))], "InPod");
}

#[test]
fn a_receipt_is_the_exit_whatever_became_of_the_pod_since() {
    let receipt = reporting(inside::exited(exited(ID, 7), false));
    check(&[(REPORTER, receipt.clone())], "Code(7) by itself");
    check(&[(WORK, receipt.clone())], "Code(7) by itself");
    check(
        &[(REPORTER, receipt.clone()), (WORK, terminated("OOMKilled", 137))],
        "Code(7) by itself",
    );
    check(&[(REPORTER, receipt.clone()), evicted()], "Code(7) by itself");
    check(&[(REPORTER, receipt), marked_by_node_controller("")], "Code(7) by itself");
    let noted = json!(exited(ID, 8)).to_string();
    check(&[("/metadata/annotations/exeunt~1exited", noted.into())], "Code(8) by itself");
}

#[test]
fn a_receipt_of_another_run_or_any_other_message_is_no_exit() {
    let not_ready = (CONDITIONS, json!([]));
    let other = reporting(inside::exited(exited(OTHER, 7), false));
    for end in [other, terminated("Error", 1), reporting(Report::NeverStarted(ID.parse().unwrap()))]
    {
        check(&[(REPORTER, end), not_ready.clone()], "InPod");
    }
    check(
        &[("/metadata/annotations/exeunt~1exited", json!(exited(OTHER, 8)).to_string().into())],
        "Live",
    );
}

#[test]
fn an_eviction_or_a_deletion_that_stopped_the_worker_is_named() {
    let receipt = (WORK, reporting(inside::exited(exited(ID, 42), true)));
    check(&[receipt.clone(), evicted()], "Code(42) EvictionByEvictionAPI: evicting");
    check(
        &[receipt.clone(), ("/metadata/deletionTimestamp", BORN.into())],
        "Code(42) its pod was deleted",
    );
    let pressure =
        [("/status/reason", "Evicted".into()), ("/status/message", "low on memory. ".into())];
    check(&[&[receipt, evicted()][..], &pressure].concat(), "Code(42) Evicted: low on memory.");
}

#[test]
fn a_containers_code_is_never_taken_for_the_workers() {
    check(
        &[(WORK, terminated("OOMKilled", 137))],
        "Signal(9) its container ended: OOMKilled, code 137",
    );
    check(
        &[(WORK, terminated("Completed", 0))],
        "StatusUnknown its container ended: Completed, code 0",
    );
    check(
        &[(WORK, terminated("Error", 137)), evicted()],
        "StatusUnknown EvictionByEvictionAPI: evicting; its container ended: Error, code 137",
    );
    check(
        &[(WORK, terminated("ContainerStatusUnknown", 137))],
        r#"Gone("its container ended: ContainerStatusUnknown, code 137")"#,
    );
}

#[test]
fn a_restarted_container_does_not_bring_its_worker_back() {
    check(
        &[(WORK_BEFORE, terminated("Error", 1))],
        "StatusUnknown its container ended: Error, code 1",
    );
}

#[test]
fn an_unconfirmed_start_needs_the_pods_word() {
    let unnoted = (STARTED, json!(""));
    check(
        &[unnoted.clone(), (WORK, terminated("Error", 137))],
        r#"Gone("its container ended: Error, code 137")"#,
    );
    check(
        &[unnoted.clone(), (WORK, reporting(Report::NeverStarted(ID.parse().unwrap())))],
        "NeverStarted",
    );
    check(&[unnoted, (WORK, reporting(inside::exited(exited(ID, 3), false)))], "Code(3) by itself");
}

#[test]
fn another_pod_of_that_name_proves_nothing() {
    let gone = r#"Gone("its pod, exeunt-01k5zzzzzzzzzzzzzzzzzzzzzz, is gone")"#;
    assert_eq!(in_words(State::Granted("ours".into()), None), gone);
    let another = ("/metadata/uid", json!("theirs"));
    check(std::slice::from_ref(&another), gone);
    check(&[another, (WORK, terminated("OOMKilled", 137))], gone);
}

#[test]
fn a_lost_node_is_neither_a_life_nor_an_exit() {
    let silent = r#"Silent("its node does not report")"#;
    check(&[marked_by_node_controller("")], silent);
    check(&[marked_by_node_controller("NodeNotReady")], silent);
    check(&[(PHASE, "Unknown".into())], silent);
    check(&[marked_by_node_controller("ReadinessGatesNotReady")], "Live");
    // The garbage collector fails the pods of a node that has been deleted.
    check(&[(PHASE, "Failed".into())], r#"Gone("its node never said how it ended")"#);
}

#[test]
fn a_run_that_is_not_granted_has_not_started_and_says_why() {
    let pending = |changes: &[(&str, Value)]| in_words(State::Claimed, Some(pod(changes)));
    let unscheduled = json!([{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/3 nodes"}]);
    let unscheduled = [(CONDITIONS, unscheduled), ("/status/containerStatuses", json!([]))];
    assert_eq!(pending(&unscheduled), r#"Pending("Unschedulable: 0/3 nodes")"#);
    assert_eq!(
        pending(&waiting("ErrImagePull", "no such tag")),
        r#"Pending("ErrImagePull: no such tag")"#
    );
    assert!(pending(&[(WORK, terminated("OOMKilled", 137))]).starts_with("Pending"));
    for closed in [State::Sealed, State::Released] {
        assert_eq!(in_words(closed, Some(pod(&[]))), "Unknown");
    }
}

#[test]
fn a_start_waits_only_for_what_can_come() {
    let has_failed =
        |changes: &[(&str, Value)]| matches!(progress(&pod(changes)), Progress::Failed(_));
    assert_eq!(progress(&pod(&[])), Progress::Running);
    assert!(
        !has_failed(&waiting("ImagePullBackOff", ""))
            && has_failed(&waiting("InvalidImageName", ""))
    );
    assert!(has_failed(&[(WORK, terminated("StartError", 128))]));
    assert!(has_failed(&[("/metadata/deletionTimestamp", BORN.into())]));
}

#[test]
fn a_sweep_leaves_a_start_alone_for_as_long_as_its_starter_would_wait() {
    let (claim, pulling) = (claim(ID, State::Claimed, 1), pod(&waiting("ContainerCreating", "")));
    for (pod, limit) in [(None, 60), (Some(pulling), 600), (Some(pod(&[])), 600)] {
        let at = |seconds| is_awaited(&claim, pod.as_ref(), after(seconds));
        assert_eq!((at(limit - 1), at(limit)), (true, false));
    }
    assert!(!is_awaited(&claim, Some(&pod(&[(PHASE, "Failed".into())])), after(0)));
}

#[test]
fn of_two_rival_claims_exactly_one_goes_on() {
    let (first, second) = (claim(OTHER, State::Claimed, 9), claim(ID, State::Claimed, 10));
    assert_eq!((yields(&first, &second), yields(&second, &first)), (false, true));
    assert!(yields(&second, &claim(OTHER, State::Granted("pod".into()), 11)));
    assert!(!yields(&second, &claim(OTHER, State::Sealed, 8)) && !yields(&second, &second));
}

#[test]
fn a_claim_that_was_edited_or_is_newer_is_unreadable() {
    let stored = Record::new(ID.parse().unwrap(), State::Sealed).manifest(Kind::Worker).unwrap();
    let text = stored["data"]["claim"].as_str().unwrap();
    for (edited, reason) in [
        (text.replace("sealed", "claimed"), Reason::Damaged),
        (r#"{"format":9}"#.to_owned(), Reason::NewerFormat),
    ] {
        let mut object = stored.clone();
        object["data"]["claim"] = edited.into();
        let claim = Claim::read(serde_json::from_value(object).unwrap()).unwrap();
        assert_eq!(standing(&claim, None), Standing::Unreadable(reason));
    }
}

#[test]
fn the_largest_receipt_fits_a_termination_message() {
    let mut worker = json!(exited(&format!("{}@01k5zzzzzzzzzzzzzzzzzzzzzz", "n".repeat(128)), 1));
    let process = json!({"pid": u32::MAX, "start": u64::MAX});
    worker["verdict"]["exited"]["survivors"] = vec![process.clone(); 4096].into();
    worker["survivors"] = vec![json!({"process": process, "error": null}); 4096].into();
    let long = "x".repeat(5000);
    worker["run"]["notes"] = json!({"command": [long], "cwd": long, "labels": {"a": long}});
    let report = inside::exited(serde_json::from_value(worker).unwrap(), true);
    assert!(json!(report).to_string().len() < 2048);
}
