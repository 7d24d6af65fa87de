//! How fast a worker can write to its terminal, with nobody watching and with a viewer.

use std::time::Instant;

use anyhow::{Result, ensure};
use exeunt_bench::corpus::{self, Corpus, END};
use exeunt_bench::figures::Samples;
use exeunt_bench::figures::Target::{AtLeast, AtMost};
use exeunt_bench::{Tool, Turn, family};

const VOLUME: usize = 64_000_000;
const ROUNDS: usize = 15;
/// tmux takes longer than all the others together, and plays only every fifth round.
const TMUX_EVERY: usize = 5;

const SCRIPT: &str = r#"call; cue; cat "$1"; call; cue"#;

#[derive(Default)]
struct Figures {
    rate: Samples,
    cpu: Samples,
    /// The bytes that reached the viewer, as a share of those written.
    share: Samples,
    /// From the worker's exit until its log and its receipt are durable.
    sync: Samples,
}

fn main() -> Result<()> {
    compare("plain log lines", &Corpus::new(corpus::lines(), VOLUME)?)?;
    compare("colour-heavy frames", &Corpus::new(corpus::frames(), VOLUME)?)
}

fn compare(title: &str, corpus: &Corpus) -> Result<()> {
    let mut entries = [
        (Tool::Bare, true),
        (Tool::Exeunt, false),
        (Tool::Tmux, false),
        (Tool::Exeunt, true),
        (Tool::Tmux, true),
        (Tool::Dtach, true),
    ]
    .map(|(tool, is_viewed)| (tool, is_viewed, Figures::default()));
    for round in 0..ROUNDS {
        for (tool, is_viewed, figures) in &mut entries {
            if *tool != Tool::Tmux || round % TMUX_EVERY == 0 {
                measure(*tool, *is_viewed, corpus, figures)?;
            }
        }
    }

    println!("\n{title}, {} MB at 80x24, medians of interleaved rounds", VOLUME / 1_000_000);
    println!("{:18} {:>6} {:>12} {:>6} {:>14}", "", "MB/s", "range", "CPU s", "reached viewer");
    for (tool, is_viewed, Figures { rate, cpu, share, .. }) in &entries {
        let range = format!("{:.0} to {:.0}", rate.quantile(0.0), rate.quantile(1.0));
        let percent = |share: f64| format!("{:.1}%", share * 100.0);
        let cpu = format!("{:.2}", cpu.median());
        let (how, cpu, share) = match (tool, is_viewed) {
            (Tool::Bare, _) => ("", String::new(), String::new()),
            (_, false) => ("detached", cpu, String::new()),
            (_, true) => ("attached", cpu, percent(share.median())),
        };
        println!("{tool:9}{how:9} {:6.1} {range:>12} {cpu:>6} {share:>14}", rate.median());
    }
    let [bare, detached, tmux, attached, _, dtach] = entries.map(|(.., figures)| figures);
    let faster = |ours: &Figures, theirs: &Figures| ours.rate.median() / theirs.rate.median();
    AtLeast(0.95).judge("detached rate / bare PTY's", faster(&detached, &bare));
    AtMost(0.35).judge("detached CPU / tmux's", detached.cpu.median() / tmux.cpu.median());
    AtLeast(0.9).judge("attached rate / dtach's", faster(&attached, &dtach));
    match attached.share.quantile(0.0) {
        1.0.. => println!("  exeunt's viewer got every byte in every round"),
        least => println!("  exeunt's viewer SKIPPED AHEAD: at worst it got {:.1}%", least * 100.0),
    }
    println!("  not in the rate: {:.0} ms to sync the log at the exit", detached.sync.median());
    Ok(())
}

/// The clock runs from the cue until `cat` has ended and any viewer has seen the last line.
fn measure(tool: Tool, is_viewed: bool, corpus: &Corpus, figures: &mut Figures) -> Result<()> {
    let mut turn = Turn::new(tool)?;
    let mut terminal = match is_viewed {
        true => Some(turn.view("cat", SCRIPT, Some(corpus))?),
        false => turn.start("cat", SCRIPT, Some(corpus)).map(|()| None)?,
    };
    turn.wait_for_call()?;

    let (cpu_before, began) = (family::cpu_seconds()?, Instant::now());
    turn.cue()?;
    let seen = terminal.as_mut().map(|terminal| terminal.read_until(END)).transpose()?;
    turn.wait_for_call()?;
    figures.rate.push(VOLUME as f64 / 1e6 / began.elapsed().as_secs_f64());
    figures.cpu.push(family::cpu_seconds()? - cpu_before);

    if let Some(seen) = seen {
        // The reading may stop short of the last line's end.
        let share = (seen + "\r\n".len()) as f64 / corpus.delivered().len() as f64;
        ensure!(tool != Tool::Bare || share >= 1.0, "a bare PTY lost output");
        figures.share.push(share);
    }
    turn.check("cat", corpus)?;
    if tool == Tool::Exeunt && !is_viewed {
        let began = Instant::now();
        turn.cue()?;
        turn.run(&["wait", "cat"])?;
        figures.sync.push(began.elapsed().as_secs_f64() * 1e3);
    }
    Ok(())
}
