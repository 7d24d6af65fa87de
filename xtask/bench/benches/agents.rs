//! One prompt through `exeunt task run`, beside acpx, with the same agent and the same mock model.
//!
//! It starts itself again in the namespaces in which agents may run.

use std::env;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use exeunt_bench::figures::Samples;
use exeunt_bench::figures::Target::AtMost;
use exeunt_testbed::Step::Say;
use exeunt_testbed::{Agent, Isolated, Testbed, is_alone, isolate, private_dir, prompt};

const ROUNDS: usize = 10;
const INSIDE: &str = "--inside";
const REPLY: &str = "pong";

fn main() -> Result<()> {
    if !env::args().any(|arg| arg == INSIDE) {
        let status = isolate(&env::current_exe()?).arg(INSIDE).status()?;
        ensure!(status.success(), "the benchmark failed");
        return Ok(());
    }
    let isolated = Isolated::check()?;
    let path =
        |name| env::var_os(name).with_context(|| format!("no {name}: run `cargo xtask bench`"));
    let (exeunt, agents) = (path("EXEUNT_BIN")?, path("AGENTS_BIN")?);

    println!("\nOne prompt, from the start to the exit: ms, over {ROUNDS} rounds, interleaved");
    println!("{:10} {:>8} {:>8} {:>8} {:>8}", "", "exeunt", "90%", "acpx", "90%");
    let mut ratios = Vec::new();
    for agent in Agent::ALL {
        let dir = private_dir()?;
        let [ours, theirs] = Testbed::with(
            isolated,
            dir.path(),
            Path::new(&exeunt),
            Path::new(&agents),
            |testbed| measure(testbed, agent),
        )?;
        let columns =
            [&ours, &theirs].map(|it| format!("{:8.0} {:8.0}", it.median(), it.quantile(0.9)));
        println!("{agent:10} {}", columns.join(" "));
        ratios.push((agent, ours.median() / theirs.median()));
    }
    for (agent, ratio) in ratios {
        AtMost(1.0).judge(&format!("exeunt / acpx, with {agent}"), ratio);
    }
    Ok(())
}

/// The times of exeunt and of acpx.
fn measure(testbed: &Testbed<'_>, agent: Agent) -> Result<[Samples; 2]> {
    let prompt = prompt(&[Say(REPLY)]);
    let (mut exeunt, mut acpx) = (testbed.command("exeunt"), testbed.command("acpx"));
    exeunt.args(["task", "run", "--quiet", "--agent", agent.name(), &prompt]);
    // By its name alone, acpx would start an agent through `npx`, which takes longer.
    let command = agent.acp_command().join(" ");
    acpx.args(["--format", "quiet", "--agent", &command, "exec", &prompt]);

    let (mut clients, mut times) = ([exeunt, acpx], [Samples::default(), Samples::default()]);
    // The first run of each fills the agent's caches.
    for client in &mut clients {
        time(client)?;
    }
    for round in 0..ROUNDS {
        for index in [round % 2, 1 - round % 2] {
            times[index].push(time(&mut clients[index])?);
        }
    }
    Ok(times)
}

fn time(client: &mut Command) -> Result<f64> {
    // What the last client left to end by itself must not slow this one.
    exeunt_bench::wait_until("the last agent to end", is_alone)?;
    let began = Instant::now();
    let output = client.output()?;
    let took = began.elapsed();
    // acpx prints Codex's warnings before the reply.
    let has_reply = str::from_utf8(&output.stdout)?.lines().last() == Some(REPLY);
    ensure!(output.status.success() && has_reply, "{:?} gave {output:?}", client.get_program());
    Ok(took.as_secs_f64() * 1e3)
}
