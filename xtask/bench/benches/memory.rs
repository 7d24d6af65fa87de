//! What a tool's own processes cost in memory for each of many workers.

use anyhow::{Result, ensure};
use exeunt_bench::corpus::{self, Corpus};
use exeunt_bench::figures::Samples;
use exeunt_bench::figures::Target::AtMost;
use exeunt_bench::{Tool, Turn, family};

const WORKERS: usize = 100;
const LINES: usize = 2500;
const ROUNDS: usize = 3;

const SCRIPT: &str = r#"cat "$1"; call; cue"#;

fn main() -> Result<()> {
    let corpus = Corpus::new(corpus::lines().take(LINES), usize::MAX)?;
    let mut entries = [Tool::Exeunt, Tool::Tmux, Tool::Dtach]
        .map(|tool| (tool, Samples::default(), Samples::default()));
    for _ in 0..ROUNDS {
        for (tool, idle, used) in &mut entries {
            idle.push(measure(*tool, None)?);
            used.push(measure(*tool, Some(&corpus))?);
        }
    }

    println!("\nMB of PSS for each of {WORKERS} workers, medians of {ROUNDS} interleaved rounds");
    println!("{:9} {:>7} {:>17}", "", "idle", format!("after {LINES} lines"));
    let medians = entries.map(|(tool, idle, used)| (tool, idle.median(), used.median()));
    for (tool, idle, used) in medians {
        println!("{tool:9} {idle:7.3} {used:17.3}");
    }
    let [(_, idle, used), (_, _, tmux_used), _] = medians;
    AtMost(0.4).judge("MB idle", idle);
    AtMost(0.6).judge("after output / tmux's", used / tmux_used);
    Ok(())
}

fn measure(tool: Tool, corpus: Option<&Corpus>) -> Result<f64> {
    let mut turn = Turn::new(tool)?;
    let names = (0..WORKERS).map(|n| format!("w{n:04}"));
    for name in names.clone() {
        turn.start(&name, SCRIPT, corpus)?;
        turn.wait_for_call()?;
    }
    family::wait_until_idle()?;
    let sizes = family::memory()?;

    let expected = match tool {
        Tool::Tmux => 1,
        Tool::Exeunt => 2 * WORKERS,
        _ => WORKERS,
    };
    ensure!(sizes.len() == expected, "{tool} has {} processes, not {expected}", sizes.len());
    if let Some(corpus) = corpus {
        names.into_iter().try_for_each(|name| turn.check(&name, corpus))?;
    }
    Ok(sizes.iter().sum::<f64>() / 1e6 / WORKERS as f64)
}
