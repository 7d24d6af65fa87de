//! Tasks in pods.

use std::path::{Path, PathBuf};
use std::{env, fs};

use exeunt_testbed::Step::{Run, Say};
use exeunt_testbed::{Testbed, private_dir, prompt};
use serde_json::json;

use crate::support::World;

pub(crate) fn a_task_lives_in_its_pod_with_its_children_until_it_is_removed(world: &World) {
    let script =
        "cat >>notes; exeunt task spawn --name child -- echo from the child >&2; cat notes";
    let spawn = || world.ok("task spawn --on pool --name root --key k first -- sh -c", &[script]);
    let root = spawn();
    assert_eq!(spawn(), root);
    world.run("task spawn --on pool --key k other -- cat", &[]).exits(1).says("key");
    assert_eq!(world.ok("task wait -q pool/root", &[]), "first");
    assert_eq!(world.ok("task wait -q pool/child", &[]), "from the child");
    assert_eq!(world.ok("task run -q --continue pool/root more -- sh -c", &["cat notes"]), "first");
    assert_eq!(world.ok("task run -q --on pool --name other -- ls", &[]), "");
    assert_eq!(world.kubectl("get pods --output=name").lines().count(), 2);
    assert_eq!(world.run("--json ps --on pool", &[]).exits(0).lines().len(), 4);
    assert_eq!(world.json("task show", &[&root[..root.len() - 3]])["id"], root);

    for refused in [
        "task spawn --group g --on pool -- true",
        "group set g --parallel 1 --on pool",
        "run -d --worktree w --on pool -- true",
        "host install pool",
    ] {
        assert_eq!(world.json(refused, &[])["error"]["code"], "unsupported");
    }
    world.run("task spawn --on pool -- /no/such/program", &[]).exits(127);
    world.ok("task rm pool/other", &[]);
    assert_eq!(world.run("--json prune --on pool", &[]).exits(0).lines().len(), 3);
    world.until_empty(1);
    world
        .run("task spawn --on pool --name root --key k first -- sh -c", &[script])
        .exits(1)
        .says("has been removed");
}

pub(crate) fn the_loss_of_a_tasks_pod_is_reported_as_that(world: &World) {
    for (name, words) in [("evicted", "EvictionByEvictionAPI"), ("erased", "gone")] {
        let id = world.ok(
            &format!("task spawn --on pool --name {name} -- sh -c"),
            &["echo ready; exec sleep 600"],
        );
        let waiter = world.begin("task wait", &[&id]);
        waiter.until_says("ready");
        let pod = world.kubectl("get pods --output=jsonpath={.items[0].metadata.name}");
        if name == "evicted" { world.evict(&pod) } else { world.erase(&pod) }.unwrap();
        waiter.finish().exits(3).says(words).says("went with it");
        assert_eq!(
            world.json(&format!("task show pool/{name}"), &[])["error"]["code"],
            "host_gone"
        );
        world.run("task ls --on pool", &[]).exits(3).says(words);
        world.run("task rm", &[&id]).exits(3);
        world.ok("task rm --force", &[&id]);
        world.until_empty(0);
    }
}

/// Claude Code, against the mock model. The pod is lent this machine's programs.
pub(crate) fn an_agent_asks_is_answered_from_here_and_finishes(world: &World) {
    let (dir, agents) = (private_dir().unwrap(), PathBuf::from(env::var_os("AGENTS_BIN").unwrap()));
    let cluster = &world.cluster;
    Testbed::with(cluster.isolated, dir.path(), &cluster.exeunt, &agents, |testbed| {
        let command = testbed.command("true");
        let variables = command.get_envs().filter(|(name, _)| *name != "EXEUNT_HOME");
        let variables = variables.map(|(name, value)| json!({"name": name.to_str(), "value": value.unwrap().to_str()}));
        let node = fs::canonicalize(agents.join("node"))?;
        let lent = ["/usr", "/lib", "/lib64", "/bin"].map(Path::new).into_iter();
        let lent = Vec::from_iter(lent.chain([dir.path(), agents.parent().unwrap(), node.ancestors().nth(2).unwrap()]).enumerate());
        world.template(|spec| {
            spec["volumes"] = lent.iter().map(|(n, path)| json!({"name": format!("v{n}"), "hostPath": {"path": path}})).collect();
            let mounts = lent.iter().map(|(n, path)| json!({"name": format!("v{n}"), "mountPath": path}));
            spec["containers"] = json!([{"env": Vec::from_iter(variables), "workingDir": testbed.path("work"), "volumeMounts": Vec::from_iter(mounts)}]);
        });
        // Here `sh` is this machine's, and no busybox.
        let worker = world.ok("run -d --on pool -- sh -c", &["exit 5"]);
        world.run("wait", &[&worker]).exits(5);
        world.ok("rm", &[&worker]);
        world.set("[agents.mine]\nacp = ['claude-agent-acp']");

        let events = world.begin("events --on pool -f", &[]);
        let prompt = prompt(&[Run("touch made"), Say("done")]);
        world.ok("task spawn --on pool --name fix --agent mine --approve prompt --background", &[&prompt]);
        let needed = world.json("wait --needs-me --on pool", &[]);
        assert_eq!(needed["needs_me"]["command"], "exeunt task answer pool/fix allow");
        events.until_says("asks for permission");
        assert!(!testbed.path("work/made").exists());
        world.ok("task answer pool/fix allow", &[]);
        assert_eq!(world.ok("task wait -q pool/fix", &[]), "done");
        assert!(testbed.path("work/made").exists());
        events.until_says("succeeded");
        world.ok("task rm pool/fix", &[]);
        world.until_empty(0);
        Ok(())
    })
    .unwrap();
}
