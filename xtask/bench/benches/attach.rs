//! How soon `attach` paints a worker that has written much, and what its log costs as plain text.
//!
//! exeunt sends up to 2,000 rows of history before the screen. tmux sends only the screen.

use std::iter;
use std::time::Instant;

use anyhow::{Result, ensure};
use exeunt_bench::corpus::{self, Corpus};
use exeunt_bench::figures::Samples;
use exeunt_bench::figures::Target::AtMost;
use exeunt_bench::{Tool, Turn, family};

const MIB: usize = 1 << 20;
/// The second passes the default limit of a log, which is 64 MiB.
const VOLUMES: [(&str, usize); 2] = [("1 MiB", MIB), ("full", 65 * MIB)];
/// Rendering begins at the last checkpoint. The rounds end at even steps between two of those.
const CHECKPOINT_INTERVAL: usize = MIB / 2;
const ROUNDS: usize = 4;
const REPEATS: usize = 10;

const SCRIPT: &str = r#"cat "$1"; printf "THE-%s-ROW" LAST; call; cue"#;
const LAST_ROW: &str = "THE-LAST-ROW";
const TAIL: usize = 40;

#[derive(Default)]
struct Figures {
    attach: Samples,
    tmux_attach: Samples,
    tail: Samples,
    /// The seconds that a whole `logs --plain` takes.
    whole: Samples,
    /// Its peak resident memory, in MB.
    memory: Samples,
}

fn main() -> Result<()> {
    compare("plain log lines", corpus::lines)?;
    compare("colour-heavy frames on the alternate screen", || {
        iter::once("\x1b[?1049h".to_owned()).chain(corpus::frames())
    })?;
    compare("an agent's frame, redrawn below its lines", corpus::redraws)
}

fn compare<I: Iterator<Item = String>>(title: &str, pieces: impl Fn() -> I) -> Result<()> {
    let mut entries = VOLUMES.map(|(name, volume)| (name, volume, Figures::default()));
    for round in 0..ROUNDS {
        for (_, volume, figures) in &mut entries {
            let len = *volume - CHECKPOINT_INTERVAL / 2
                + CHECKPOINT_INTERVAL * (2 * round + 1) / (2 * ROUNDS);
            let corpus = Corpus::new(pieces(), len)?.file_only();
            attach(&fill(Tool::Tmux, &corpus)?, &mut figures.tmux_attach)?;
            let turn = fill(Tool::Exeunt, &corpus)?;
            attach(&turn, &mut figures.attach)?;
            read_log(&turn, figures)?;
        }
    }

    println!("\n{title}, at 80x24: medians of {ROUNDS} interleaved rounds of {REPEATS}");
    println!(
        "{:6} {:>10} {:>7} {:>8} {:>13} {:>10} {:>8}",
        "log", "attach ms", "90%", "tmux ms", "--tail 40 ms", "--plain s", "peak MB"
    );
    for (name, _, Figures { attach, tmux_attach, tail, whole, memory }) in &entries {
        let [ours, theirs, tail, whole, memory] =
            [attach, tmux_attach, tail, whole, memory].map(Samples::median);
        let most = attach.quantile(0.9);
        println!(
            "{name:6} {ours:10.1} {most:7.1} {theirs:8.1} {tail:13.1} {whole:10.2} {memory:8.1}"
        );
    }
    let [small, full] = entries.map(|(.., figures)| figures);
    AtMost(100.0).judge("ms to attach with a full log", full.attach.median());
    println!("  that / tmux's: {:.3}", full.attach.median() / full.tmux_attach.median());
    AtMost(1.25).judge("--tail 40, full / 1 MiB", full.tail.median() / small.tail.median());
    Ok(())
}

/// Starts a worker, and waits until the tool has taken in all its output.
fn fill(tool: Tool, corpus: &Corpus) -> Result<Turn> {
    let mut turn = Turn::new(tool)?;
    turn.start("cat", SCRIPT, Some(corpus))?;
    turn.wait_for_call()?;
    turn.wait_for_screen("cat", LAST_ROW)?;
    Ok(turn)
}

/// The clock runs from the client's start until the last row of the screen has come.
fn attach(turn: &Turn, times: &mut Samples) -> Result<()> {
    for _ in 0..REPEATS {
        family::wait_until_idle()?;
        let began = Instant::now();
        let mut terminal = turn.attach("cat")?;
        terminal.answer_until(LAST_ROW)?;
        times.push(began.elapsed().as_secs_f64() * 1e3);
    }
    Ok(())
}

fn read_log(turn: &Turn, figures: &mut Figures) -> Result<()> {
    for _ in 0..REPEATS {
        family::wait_until_idle()?;
        let mut tail = turn.command(&["logs", "cat", "--plain", "--tail", &TAIL.to_string()])?;
        let began = Instant::now();
        let printed = tail.output()?.stdout;
        figures.tail.push(began.elapsed().as_secs_f64() * 1e3);
        let printed = String::from_utf8(printed)?;
        // An alternate screen has no lines but its own 24.
        let is_tail = printed.lines().count() <= TAIL && printed.trim_end().ends_with(LAST_ROW);
        ensure!(is_tail, "the tail is {printed:?}");
    }
    let began = Instant::now();
    let peak = turn.peak_memory(&["logs", "cat", "--plain"], LAST_ROW)?;
    figures.whole.push(began.elapsed().as_secs_f64());
    figures.memory.push(peak / 1e6);
    Ok(())
}
