//! What the cluster refuses, delays or takes away.

use std::fs;

use exeunt_testbed::{Cluster, Part};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::{World, pod_of};

const RUN: &str = "echo ran >>/shared/runs";
const LONG: &str = "echo ran >>/shared/runs; echo ready; while :; do sleep 0.1; done";

fn unschedulable(spec: &mut Value) {
    spec["nodeSelector"] = json!({"room": "yes"});
}

fn dispatch_long(world: &World, prelude: &str) -> String {
    let id = world.ok("dispatch --on pool --key k -- sh -c", &[&format!("{prelude}{LONG}")]);
    world.ok("wait --text ready", &[&id]);
    id
}

pub(crate) fn what_the_cluster_refuses_is_one_error_and_leaves_nothing(world: &World) {
    let is_refused = |words: &str| {
        for verb in ["run -d", "dispatch", "task spawn"] {
            let ran = world.run(&format!("{verb} --on pool -- true"), &[]).exits(1).says(words);
            assert_eq!(ran.err.lines().count(), 1, "{ran:?}");
        }
        world.run("doctor", &[]).exits(1).says(words);
        assert_eq!((world.objects(), world.ok("--json ledger ls", &[])), (vec![], String::new()));
    };
    world.template(|spec| spec["nodeSelectr"] = json!({}));
    is_refused(r#"unknown field "spec.nodeSelectr""#);
    fs::write(world.home.join("template.json"), "spec: [").unwrap();
    is_refused("cannot use the template");
    world.template(|_| {});

    world.kubectl("create quota full --hard=pods=0");
    world.kubectl("wait --for=jsonpath={.status.used} quota/full");
    is_refused("exceeded quota: full");
    world.kubectl("delete quota full");
    world.until_json("host ls --check", "/name", json!("pool"));

    world.kubectl(
        r#"patch role exeunt --type=json --patch=[{"op":"remove","path":"/rules/0/verbs/4"}]"#,
    );
    is_refused(r#"cannot patch resource "pods""#);
    world.set("context = 'elsewhere'");
    is_refused("elsewhere");
}

pub(crate) fn a_start_that_waits_says_why_and_outlasts_sweeps(world: &World) {
    world.template(unschedulable);
    let why = "didn't match Pod's node affinity/selector";
    let dispatch = world.begin("dispatch --on pool --name slow --timeout 2s -- sh -c", &[RUN]);
    dispatch.until_says(why);
    let status = world.json("status pool/slow", &[]);
    assert_eq!(
        (&status["reason"], &status["pid"], &status["started_at"]),
        (&json!("pending"), &Value::Null, &Value::Null)
    );
    world.run("ls --on pool", &[]).says(why);
    world.run("--json recover", &[]).exits(3).says(r#""reason":"pending""#).says(why);
    assert_eq!(world.ok("--json prune --on pool", &[]), "");

    let waiter = world.begin("wait pool/slow", &[]);
    world.kubectl("label node localhost room=yes");
    assert_eq!(dispatch.finish().exits(0).out.trim(), status["id"]);
    world.kubectl("label node localhost room-");
    waiter.finish().exits(0);
    // A watch that fails only makes things slow, and so would show nowhere else.
    for log in fs::read_dir(world.home.join("logs")).unwrap() {
        let logged = fs::read_to_string(log.unwrap().path()).unwrap_or_default();
        assert!(!logged.contains("watch a pod"), "{logged}");
    }
    assert_eq!(world.written("runs"), ["ran"]);
}

pub(crate) fn a_start_that_is_given_up_never_runs(world: &World) {
    world.template(|spec| spec["containers"][0]["imagePullPolicy"] = json!("Always"));
    let interrupted = world.begin("run --on pool -- sh -c", &[RUN]);
    interrupted.until_says("ImagePull");
    kill_process(Pid::from_child(&interrupted.child), Signal::INT).unwrap();
    interrupted.finish().exits(125).says("it was given up");
    world.until_empty(0);

    world.template(unschedulable);
    let stopped = world.begin("dispatch --on pool --name stopped -- sh -c", &[RUN]);
    stopped.until_says("Unschedulable");
    assert_eq!(world.json("ledger stop pool/stopped", &[])["state"], "not_started");
    stopped.finish().exits(1);

    world.set("start_timeout = '2s'");
    world.run("dispatch --on pool -- sh -c", &[RUN]).exits(1).says("after 2s, Unschedulable");
    world.until_empty(0);
    assert_eq!((world.ok("recover --json", &[]), world.written("runs")), (String::new(), vec![]));
}

pub(crate) fn a_full_quota_stops_neither_a_retry_nor_a_release(world: &World) {
    // There is room for one pod and its claim, beside the fences and the cluster's own ConfigMap.
    world.kubectl("create quota one --hard=pods=1,configmaps=3");
    world.kubectl("wait --for=jsonpath={.status.used} quota/one");
    world.template(unschedulable);
    let dispatch = || world.begin("dispatch --on pool --key k -- sh -c", &[RUN]);
    let waiting = [(); 2].map(|()| {
        let running = dispatch();
        running.until_says("Unschedulable");
        running
    });
    world.kubectl("label node localhost room=yes");
    let [first, second] = waiting.map(|it| it.finish().exits(0).out);
    world.kubectl("label node localhost room-");
    assert_eq!((&first, &first), (&second, &dispatch().finish().exits(0).out));
    world.until_json("recover", "/outcome", json!("settled"));
    world.until_empty(0);
    assert_eq!(world.written("runs"), ["ran"]);
}

pub(crate) fn a_starter_that_was_suspended_runs_nothing_again(world: &World) {
    world.template(unschedulable);
    let dispatch = || world.begin("dispatch --on pool --key k -- sh -c", &[RUN]);
    let stalled = dispatch();
    stalled.until_says("Unschedulable");
    let claim = world.kubectl("get configmaps --selector=exeunt/kind=worker --output=json");
    let pod = world.kubectl("get pods --output=json");
    kill_process(Pid::from_child(&stalled.child), Signal::STOP).unwrap();
    world.kubectl("label node localhost room=yes");
    let id = dispatch().finish().exits(0).out;
    world.until_json("recover", "/outcome", json!("settled"));
    world.until_empty(0);

    // These are what two more late starters of that id would leave.
    for listed in [claim, pod] {
        let mut object = serde_json::from_str::<Value>(&listed).unwrap()["items"][0].take();
        object["metadata"]["resourceVersion"].take();
        world.cluster.kubectl_with(&["create"], &object.to_string()).unwrap();
    }
    world.kubectl("wait --for=condition=Ready pods --all");
    world.kubectl("label node localhost room-");
    kill_process(Pid::from_child(&stalled.child), Signal::CONT).unwrap();
    assert_eq!(stalled.finish().exits(0).out, id);
    world.until_empty(0);
    assert_eq!(world.written("runs"), ["ran"]);
}

pub(crate) fn an_eviction_is_named_and_keeps_its_receipt(world: &World) {
    let id = dispatch_long(world, "trap 'exit 42' TERM HUP; ");
    world.evict(&pod_of(&id)).unwrap();
    world.run("wait", &[&id]).exits(42);
    world.kubectl(&format!("wait --for=jsonpath={{.status.phase}}=Succeeded pod/{}", pod_of(&id)));
    let settled = world.json("recover", &[]);
    assert_eq!(settled["exit"]["code"], 42);
    assert!(
        settled["ended_by"].as_str().unwrap().starts_with("EvictionByEvictionAPI"),
        "{settled}"
    );
    world.until_empty(0);
    world.run("logs", &[&id]).says("were dropped from its log");

    let shown = world.begin("run --on pool --name shown -- sh -c", &[LONG]);
    shown.until_says("ready");
    world.kubectl("delete pods --all --wait=false");
    shown.finish().exits(143).says("its pod was deleted");
    world.until_empty(0);
}

pub(crate) fn a_killed_container_is_an_exit_and_keeps_its_log(world: &World) {
    let id = dispatch_long(world, "");
    let status = world.kubectl(&format!("get pod {} --output=jsonpath={{.status.containerStatuses[?(@.name==\"work\")].containerID}}", pod_of(&id)));
    let kill = [
        "-n",
        "k8s.io",
        "tasks",
        "kill",
        "--signal=KILL",
        status.trim_start_matches("containerd://"),
    ];
    assert!(std::process::Command::new("ctr").args(kill).status().unwrap().success());
    let ended = world.json("wait", &[&id]);
    assert_eq!(
        (&ended["exit"]["kind"], &ended["ended_by"]),
        (&json!("status_unknown"), &json!("its container ended: Error, code 137"))
    );
    assert_eq!(world.json("stop", &[&id])["survivors_unlisted"], false);
    world.until_empty(0);
    world.run("logs", &[&id]).says("ready").says("is unverifiable");
}

pub(crate) fn a_pod_that_is_gone_is_unverifiable_and_is_not_made_again(world: &World) {
    let id = dispatch_long(world, "trap '' TERM HUP; ");
    let manifest = world.kubectl(&format!("get pod {} --output=json", pod_of(&id)));
    let (waiter, follower) = (world.begin("--json wait", &[&id]), world.begin("logs -f", &[&id]));
    follower.until_says("ready");
    world.erase(&pod_of(&id)).unwrap();
    assert_eq!(waiter.finish().exits(125).lines()[0]["reason"], "host_gone");
    follower.finish().exits(3).says("its pod is gone");

    // Nor does a copy of it count, with all its annotations.
    let mut copy: Value = serde_json::from_str(&manifest).unwrap();
    copy["metadata"]["resourceVersion"].take();
    world.cluster.kubectl_with(&["create"], &copy.to_string()).unwrap();
    world.kubectl(&format!("wait --for=condition=Ready pod/{}", pod_of(&id)));
    assert_eq!(dispatch_again(world), id);
    assert_eq!(world.json("recover", &[])["reason"], "host_gone");
    world.run("rm", &[&id]).exits(3);
    world.ok("ledger abandon", &[&id]);
    world.ok("rm --force", &[&id]);
    world.until_empty(0);
    assert_eq!(world.written("runs"), ["ran"]);
}

fn dispatch_again(world: &World) -> String {
    world.ok("dispatch --on pool --key k -- sh -c", &[&format!("trap '' TERM HUP; {LONG}")])
}

pub(crate) fn a_lost_node_and_a_silent_server_settle_nothing(world: &World) {
    let (cluster, id) = (&world.cluster, dispatch_long(world, ""));
    world.kubectl(&format!("wait --for=condition=Ready pod/{}", pod_of(&id)));
    let waiter = world.begin("wait", &[&id]);
    cluster.kill(Part::Kubelet).unwrap();
    waiter.until_says("its node does not report");
    assert_eq!(world.json("recover", &[])["reason"], "host_unreachable");
    cluster.kill(Part::ApiServer).unwrap();
    assert_eq!(world.json("recover", &[])["reason"], "host_unreachable");
    assert_eq!(world.json("status", &[&id])["verdict"], "unverifiable");

    [Part::ApiServer, Part::Kubelet].into_iter().try_for_each(|it| cluster.launch(it)).unwrap();
    cluster.until_node_is_ready().unwrap();
    world.until_json("recover", "/outcome", json!("adopted"));
    world.ok("signal", &[&id, "KILL"]);
    waiter.finish().exits(137);
}

pub(crate) fn prune_deletes_what_a_crash_left(world: &World) {
    let live = world.ok("run -d --on pool -- sh -c", &[LONG]);
    world.template(unschedulable);
    world.set("start_timeout = '6s'");
    for verb in ["run -d", "task spawn"] {
        world.begin(&format!("{verb} --on pool -- true"), &[]).until_says("Unschedulable");
    }
    world.kubectl("create configmap exeunt-fences-1");
    world.kubectl("label configmap exeunt-fences-1 exeunt/expires=200");
    let pruned = || {
        world.ok("prune --on pool", &[]);
        let left =
            Vec::from_iter(world.objects().into_iter().filter(|it| !it.ends_with(&pod_of(&live))));
        anyhow::ensure!(
            matches!(&left[..], [it] | [it, _] if left.iter().all(|it| it.contains("-fences-")) && !it.ends_with("-1")),
            "{left:?}"
        );
        Ok(())
    };
    Cluster::until("prune to find them", pruned).unwrap();
    assert_eq!(world.json("status", &[&live])["verdict"], "live");
}
