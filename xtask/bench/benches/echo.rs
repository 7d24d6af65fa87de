//! How long a key takes to reach a program through an attached client, and to come back.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use exeunt_bench::corpus::{self, Corpus};
use exeunt_bench::figures::Samples;
use exeunt_bench::figures::Target::AtMost;
use exeunt_bench::{Tool, Turn};

const ROUNDS: usize = 10;
const KEYS: usize = 100;
/// Long enough for every process on the way to go back to sleep, as it does under a typist.
const BETWEEN_KEYS: Duration = Duration::from_millis(2);
/// No escape sequence has this in it.
const KEY: &str = "~";

/// The program echoes, not the kernel.
const ECHO: &str = "stty raw -echo; cue & call; exec cat";
const FLOOD: &str = r#"cat "$1"; call; while cat "$1"; do :; done & cue"#;

fn main() -> Result<()> {
    let corpus = Corpus::new(corpus::lines(), 1_000_000)?;
    compare("idle", None, &[Tool::Exeunt, Tool::Tmux, Tool::Dtach, Tool::Bare])?;
    compare("beside a flooding worker", Some(&corpus), &[Tool::Exeunt, Tool::Tmux, Tool::Dtach])
}

/// `tools` begins with exeunt and tmux.
fn compare(title: &str, flood: Option<&Corpus>, tools: &[Tool]) -> Result<()> {
    let mut delays = vec![Samples::default(); tools.len()];
    for _ in 0..ROUNDS {
        for (&tool, delays) in tools.iter().zip(&mut delays) {
            measure(tool, flood, delays)?;
        }
    }
    println!("\necho, {title}: ms, over {ROUNDS} interleaved rounds of {KEYS} keys");
    println!("{:9} {:>7} {:>7} {:>7}", "", "median", "90%", "99%");
    for (tool, delays) in tools.iter().zip(&delays) {
        let [median, most, nearly_all] = [0.5, 0.9, 0.99].map(|share| delays.quantile(share));
        println!("{tool:9} {median:7.3} {most:7.3} {nearly_all:7.3}");
    }
    AtMost(1.0).judge("median / tmux's", delays[0].median() / delays[1].median());
    Ok(())
}

fn measure(tool: Tool, flood: Option<&Corpus>, delays: &mut Samples) -> Result<()> {
    let mut turn = Turn::new(tool)?;
    let mut terminal = turn.view("echo", ECHO, None)?;
    turn.wait_for_call()?;
    if flood.is_some() {
        turn.start("flood", FLOOD, flood)?;
        turn.wait_for_call()?;
    }
    for _ in 0..KEYS {
        sleep(BETWEEN_KEYS);
        let began = Instant::now();
        terminal.type_in(KEY)?;
        terminal.read_until(KEY)?;
        delays.push(began.elapsed().as_secs_f64() * 1e3);
    }
    Ok(())
}
