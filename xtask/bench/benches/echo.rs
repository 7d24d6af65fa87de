//! How long a key takes to reach a program through an attached client, and to come back.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use exeunt_bench::corpus::{self, Corpus};
use exeunt_bench::figures::Samples;
use exeunt_bench::figures::Target::AtMost;
use exeunt_bench::{Tool, Turn};

const ROUNDS: usize = 10;
/// No escape sequence has this in it.
const KEY: &str = "~";

/// The program echoes, not the kernel.
const CAT: &str = "stty raw -echo; cue & call; exec cat";
const BASH: &str = "cue & PROMPT_COMMAND='echo >&4' exec bash --norc";
const FLOOD: &str = r#"cat "$1"; call; while cat "$1"; do :; done & cue"#;

#[derive(Clone, Copy)]
struct Typing<'a> {
    program: &'a str,
    keys: usize,
    pause: Duration,
    flood: Option<&'a Corpus>,
}

fn main() -> Result<()> {
    let corpus = Corpus::new(corpus::lines(), 1_000_000)?;
    let tools = [Tool::Exeunt, Tool::Tmux, Tool::Dtach, Tool::Bare];
    // The pause lets every process on the way go back to sleep.
    let idle = Typing { program: CAT, keys: 100, pause: Duration::from_millis(2), flood: None };
    let flooded = Typing { flood: Some(&corpus), ..idle };
    let by_hand = Typing { program: BASH, keys: 20, pause: Duration::from_millis(120), ..idle };
    let now_and_then = Typing { keys: 2, pause: Duration::from_secs(3), ..by_hand };
    for (title, typing, tools) in [
        ("idle", idle, &tools[..]),
        ("beside a flooding worker", flooded, &tools[..3]),
        ("in bash, at a typist's pace", by_hand, &tools[..2]),
        ("in bash, the first key after a pause", now_and_then, &tools[..2]),
    ] {
        compare(title, typing, tools)?;
    }
    Ok(())
}

/// `tools` begins with exeunt and tmux.
fn compare(title: &str, typing: Typing<'_>, tools: &[Tool]) -> Result<()> {
    let mut delays = vec![Samples::default(); tools.len()];
    for _ in 0..ROUNDS {
        for (&tool, delays) in tools.iter().zip(&mut delays) {
            measure(tool, typing, delays)?;
        }
    }
    let Typing { keys, pause, .. } = typing;
    println!(
        "\necho, {title}: ms, over {ROUNDS} interleaved rounds of {keys} keys, {pause:?} apart"
    );
    println!("{:9} {:>7} {:>7} {:>7}", "", "median", "90%", "99%");
    for (tool, delays) in tools.iter().zip(&delays) {
        let [median, most, nearly_all] = [0.5, 0.9, 0.99].map(|share| delays.quantile(share));
        println!("{tool:9} {median:7.3} {most:7.3} {nearly_all:7.3}");
    }
    AtMost(1.25).judge("median / tmux's", delays[0].median() / delays[1].median());
    Ok(())
}

fn measure(tool: Tool, typing: Typing<'_>, delays: &mut Samples) -> Result<()> {
    let Typing { program, keys, pause, flood } = typing;
    let mut turn = Turn::new(tool)?;
    let mut terminal = turn.view("echo", program, None)?;
    turn.wait_for_call()?;
    if flood.is_some() {
        turn.start("flood", FLOOD, flood)?;
        turn.wait_for_call()?;
    }
    for _ in 0..keys {
        sleep(pause);
        let began = Instant::now();
        terminal.type_in(KEY)?;
        terminal.read_until(KEY)?;
        delays.push(began.elapsed().as_secs_f64() * 1e3);
    }
    Ok(())
}
