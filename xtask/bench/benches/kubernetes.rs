//! A pool in a real cluster: a start beside `kubectl run`, and a sweep of pods that wait to be scheduled.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use exeunt_bench::figures::Samples;
use exeunt_bench::figures::Target::AtMost;
use exeunt_testbed::{Cluster, Part};
use serde_json::{Value, json};

const NAMESPACE: &str = "bench";
const START_ROUNDS: usize = 20;
const SWEEP_ROUNDS: usize = 5;
const FLEETS: [usize; 2] = [500, 5000];
/// How many dispatches one client makes at once.
const WAVE: usize = 250;

fn main() -> Result<ExitCode> {
    Cluster::with(|cluster| {
        let home = cluster.dir.join("home");
        cluster.add_namespace(NAMESPACE)?;
        cluster.add_pool(&home, NAMESPACE, &Cluster::pod_spec(), &["--start-timeout=24h"])?;
        starts(&cluster, &home)?;
        [Part::Scheduler, Part::Kubelet, Part::Controllers]
            .into_iter()
            .try_for_each(|it| cluster.kill(it))?;
        sweeps(&cluster, &home)?;
        Ok(ExitCode::SUCCESS)
    })
}

fn starts(cluster: &Cluster, home: &Path) -> Result<()> {
    let (mut ours, mut theirs) = (Samples::default(), Samples::default());
    let exeunt = |line: &str| read(cluster.exeunt(home).args(line.split(' ')), 0);
    let kubectl = |line: &str| {
        cluster.kubectl(&Vec::from_iter(["-n", NAMESPACE].into_iter().chain(line.split(' '))))
    };
    let until_empty = || {
        Cluster::until("the pods to go", || {
            kubectl("get pods -o name")?.is_empty().then_some(()).context("some are left")
        })
    };
    let run = format!(
        "run peer --restart=Never --image={} --overrides={}",
        Cluster::IMAGE,
        json!({"spec": Cluster::pod_spec()})
    );
    for _ in 0..START_ROUNDS {
        ours.push(milliseconds(|| exeunt("run -d --on pool --name ours -- sleep 600"))?);
        exeunt("stop pool/ours")
            .and_then(|_| exeunt("rm pool/ours"))
            .and_then(|_| until_empty())?;
        theirs.push(milliseconds(|| {
            kubectl(&run)
                .and_then(|_| kubectl("wait --for=jsonpath={.status.phase}=Running pod/peer"))
        })?);
        kubectl("delete pod peer --now").and_then(|_| until_empty())?;
    }
    println!("\nms until it runs, medians of {START_ROUNDS} interleaved rounds");
    println!("exeunt run -d {:7.0}\nkubectl run   {:7.0}", ours.median(), theirs.median());
    AtMost(1.5)
        .judge("a start / `kubectl run` and `kubectl wait`", ours.median() / theirs.median());
    Ok(())
}

fn sweeps(cluster: &Cluster, home: &Path) -> Result<()> {
    println!("\nA sweep of dispatches whose pods are not scheduled, medians of {SWEEP_ROUNDS}");
    println!("{:>6} {:>8} {:>9} {:>17}", "pods", "ms", "requests", "kubectl get, ms");
    let (mut made, mut per_pod) = (0, Vec::new());
    for fleet in FLEETS {
        while made < fleet {
            made += WAVE;
            dispatch_until(cluster, home, made)?;
        }
        let (mut sweep, mut peer, before) =
            (Samples::default(), Samples::default(), requests(cluster)?);
        for _ in 0..SWEEP_ROUNDS {
            sweep.push(milliseconds(|| {
                let swept = read(cluster.exeunt(home).args(["--json", "recover"]), 3)?;
                ensure!(
                    swept.matches(r#""reason":"pending""#).count() == fleet,
                    "not all are pending"
                );
                Ok(swept)
            })?);
        }
        let requests = (requests(cluster)? - before) / SWEEP_ROUNDS;
        for _ in 0..SWEEP_ROUNDS {
            peer.push(milliseconds(|| {
                cluster.kubectl(&["-n", NAMESPACE, "get", "pods", "-o", "json"])
            })?);
        }
        println!("{fleet:6} {:8.0} {requests:9} {:17.0}", sweep.median(), peer.median());
        per_pod.push(sweep.median() / fleet as f64);
    }
    AtMost(1.2).judge("time for each pod, at 5,000 / at 500", per_pod[1] / per_pod[0]);
    Ok(())
}

/// Makes a wave of dispatches, and kills their client once the namespace has that many pods.
fn dispatch_until(cluster: &Cluster, home: &Path, pods: usize) -> Result<()> {
    let log = File::create(cluster.dir.join("api.log"))?;
    let mut api = cluster
        .exeunt(home)
        .arg("api")
        .stdin(Stdio::piped())
        .stdout(log.try_clone()?)
        .stderr(log)
        .spawn()?;
    let mut input = api.stdin.take().context("no pipe")?;
    for id in 0..WAVE {
        let params = json!({"on": "pool", "command": ["true"]});
        writeln!(
            input,
            "{}",
            json!({"jsonrpc": "2.0", "id": id, "method": "dispatch", "params": params})
        )?;
    }
    Cluster::until("the pods to be made", || {
        let page = cluster
            .kubectl(&["get", &format!("--raw=/api/v1/namespaces/{NAMESPACE}/pods?limit=1")])?;
        let rest = &serde_json::from_str::<Value>(&page)?["metadata"]["remainingItemCount"];
        ensure!(*rest == pods - 1, "after the first there are {rest}");
        Ok(())
    })?;
    api.kill()?;
    Ok(api.wait().map(drop)?)
}

/// How many reads of pods and ConfigMaps the API server has answered.
fn requests(cluster: &Cluster) -> Result<usize> {
    let metrics = cluster.kubectl(&["get", "--raw=/metrics"])?;
    let has = |line: &str, parts: [&str; 2]| parts.iter().any(|part| line.contains(part));
    let counted = metrics.lines().filter(|line| {
        line.starts_with("apiserver_request_total")
            && has(line, [r#"resource="pods""#, r#"resource="configmaps""#])
            && has(line, [r#"verb="GET""#, r#"verb="LIST""#])
    });
    counted.map(|line| Ok(line.rsplit(' ').next().unwrap_or_default().parse::<usize>()?)).sum()
}

fn milliseconds(work: impl FnOnce() -> Result<String>) -> Result<f64> {
    let began = Instant::now();
    work().map(|_| began.elapsed().as_secs_f64() * 1e3)
}

fn read(command: &mut Command, code: i32) -> Result<String> {
    let ran = command.output()?;
    ensure!(
        ran.status.code() == Some(code),
        "{command:?}: {}",
        String::from_utf8_lossy(&ran.stderr)
    );
    Ok(String::from_utf8(ran.stdout)?)
}
