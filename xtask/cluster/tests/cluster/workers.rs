//! Workers and dispatches, through the command.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::process::Stdio;

use serde_json::json;

use crate::support::{World, pod_of};

pub(crate) fn a_foreground_run_passes_everything_on_and_leaves_only_its_log(world: &World) {
    fs::write(world.home.join("input"), "b\na\n").unwrap();
    let mut run =
        world.command("run --on pool --name sorter -- sh -c", &["pwd; sort; echo oh >&2; exit 7"]);
    run.stdin(File::open(world.home.join("input")).unwrap());
    let ran = world.spawn(run).finish().exits(7).says("oh\n");
    assert_eq!(ran.out, "/work\na\nb\n");
    world.until_empty(0);
    world.run("logs pool/sorter", &[]).exits(0).says("a\nb\n").says("oh\n");

    // A retry gets the exit and the output, with no pod.
    for _ in 0..2 {
        let script = "echo ran >>/shared/keyed; echo once; exit 3";
        assert_eq!(world.run("run --on pool --key k -- sh -c", &[script]).exits(3).out, "once\n");
    }
    assert_eq!(world.written("keyed"), ["ran"]);
    world.ok("prune --on pool", &[]);
    world.until_empty(1);
}

pub(crate) fn no_object_has_a_variable_or_a_token_and_any_name_or_label_works(world: &World) {
    let (name, label) = (format!("_My.Job_{}-", "x".repeat(110)), "a b/c!=d é$(HOME)");
    let script = r#"echo "$SECRET"; ls /var/run/secrets; exec sleep 600"#;
    let id = world.ok(
        "run -d --on pool --env SECRET=hunter2 --name",
        &[&name, "--label", label, "--", "sh", "-c", script],
    );
    world.ok(&format!("wait pool/{name} --text"), &["No such file"]);
    assert!(world.ok("screen", &[&id]).starts_with("hunter2\n"));
    assert!(!world.kubectl("get pods,configmaps,events --output=yaml").contains("hunter2"));
    let listed = world.json("ls --on pool --label", &[label]);
    assert_eq!((&listed["id"], &listed["verdict"]), (&json!(id), &json!("live")));
    assert_eq!(world.json("stop", &[&id])["exit"]["kind"], "signal");
    world.ok("rm", &[&id]);
    world.until_empty(0);
}

pub(crate) fn a_dispatch_is_settled_at_once_and_its_log_outlasts_its_pod(world: &World) {
    let script = "until [ -e /shared/go ]; do sleep 0.1; done; seq 3; exit 9";
    let id = world.ok("dispatch --on pool --name job -- sh -c", &[script]);
    let watch = world.begin("recover --watch", &[]);
    watch.until_says("adopted");
    fs::write(world.shared.join("go"), "").unwrap();
    watch.until_says("settled: exited with code 9");
    world.until_empty(0);
    assert_eq!(world.ok("logs --plain", &[&id]), "1\n2\n3");
    assert_eq!(world.ok("screen pool/job", &[]), "1\n2\n3");
    world.run("wait pool/job", &[]).exits(9);
}

pub(crate) fn a_slow_reader_of_a_log_outlasts_the_pod(world: &World) {
    let id = world.ok("dispatch --on pool --pipe -- head -c 40000000 /dev/zero", &[]);
    world.ok("wait", &[&id]);
    let mut reader = world.command("logs", &[&id]).stdout(Stdio::piped()).spawn().unwrap();
    let mut output = reader.stdout.take().unwrap();
    output.read_exact(&mut [0]).unwrap();
    world.ok("recover", &[]);
    world.until_empty(0);
    assert_eq!(io::copy(&mut output, &mut io::sink()).unwrap(), 39_999_999);
    assert!(reader.wait().unwrap().success());
}

pub(crate) fn starts_that_race_for_a_key_or_a_name_give_one_run(world: &World) {
    let race = |option: &str, file: &str| {
        let (line, script) = (
            format!("run -d --on pool {option} -- sh -c"),
            format!("echo ran >>/shared/{file}; echo ready; sleep 600"),
        );
        let all = Vec::from_iter((0..4).map(|_| world.begin(&line, &[&script])));
        let all = Vec::from_iter(all.into_iter().map(|it| it.finish()));
        let started =
            BTreeSet::from_iter(all.iter().filter(|it| it.code == Some(0)).map(|it| it.out.trim()));
        let [id] = Vec::from_iter(started)[..] else { panic!("{all:?}") };
        world.ok("wait --text ready", &[id]);
        assert_eq!(world.written(file), ["ran"]);
        all.iter().filter(|it| it.code == Some(0)).count()
    };
    assert_eq!((race("--key k", "keyed"), race("--name n", "named")), (4, 1));
    assert_eq!(world.objects().len(), 5, "{:?}", world.objects());
}

pub(crate) fn a_blocked_worker_needs_the_user(world: &World) {
    let events = world.begin("events --on pool -f", &[]);
    let script =
        "until [ -e /shared/go ]; do sleep 0.1; done; echo 'Proceed?'; read x; clear; sleep 600";
    let id = world.ok("run -d --on pool --blocked-when Proceed -- sh -c", &[script]);
    events.until_says("started");
    let needed = world.begin("--json wait --needs-me --on pool", &[]);
    fs::write(world.shared.join("go"), "").unwrap();
    assert_eq!(needed.finish().exits(0).lines()[0]["id"], id);
    events.until_says("status blocked");
    world.ok("keys", &[&id, "Enter"]);
    world.kubectl(&format!("wait --for=condition=Ready pod/{}", pod_of(&id)));
    assert_eq!(world.ok("--json ps --on pool --needs-me", &[]), "");
}

pub(crate) fn a_restart_gets_a_new_pod(world: &World) {
    let first = world
        .ok("run -d --on pool --name again -- sh -c", &["echo $EXEUNT_POD_UID >>/shared/pods"]);
    world.ok("wait", &[&first]);
    let second = world.ok("restart pool/again", &[]);
    world.ok("wait", &[&second]);
    assert_eq!(BTreeSet::from_iter(world.written("pods")).len(), 2);
    // The name does not go back to the older run.
    world.ok("rm pool/again", &[]);
    assert_eq!(world.json("status pool/again", &[])["id"], second);
}

/// But for the node's network, which every pod needs here.
pub(crate) fn a_restricted_namespace_takes_our_pods(world: &World) {
    world.kubectl(
        "create quota all --hard=limits.cpu=2,limits.memory=1Gi,requests.cpu=1,requests.memory=1Gi",
    );
    world.kubectl("wait --for=jsonpath={.status.used} quota/all");
    let confine = |spec: &mut serde_json::Value| {
        spec["volumes"].take();
        spec["securityContext"] = json!({"runAsNonRoot": true, "runAsUser": 1234, "seccompProfile": {"type": "RuntimeDefault"}});
        spec["containers"] = json!([{
            "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
            "resources": {"limits": {"cpu": "100m", "memory": "200Mi"}},
        }]);
    };
    world.template(confine);
    let id = world.ok("run -d --on pool -- id -u", &[]);
    world.ok("wait", &[&id]);
    assert_eq!(world.ok("logs --plain", &[&id]), "1234");

    world.kubectl(&format!(
        "label namespace {} pod-security.kubernetes.io/enforce=restricted",
        world.namespace
    ));
    world.run("host ls --check", &[]).exits(3).says("hostNetwork=true");
    world.template(|spec| {
        confine(spec);
        spec["hostNetwork"].take();
    });
    world.ok("host ls --check", &[]);
}
