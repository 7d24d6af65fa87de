//! How soon the console draws a key among many rows and beside a flood, and what it costs when idle.
//!
//! `EXEUNT_BENCH_ROWS` changes the number of rows, for a quick look.

use std::env;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use exeunt_bench::corpus::{self, Corpus};
use exeunt_bench::figures::Samples;
use exeunt_bench::figures::Target::AtMost;
use exeunt_bench::{Terminal, Tool, Turn, family};

const ROWS: usize = 1000;
/// One row in so many is a live worker, and one a task. The rest are held exits.
const SHARE: usize = 10;
const KEYS: usize = 500;
/// Not a divisor of any period of the console's own.
const BETWEEN_KEYS: Duration = Duration::from_millis(7);
const SETTLING: Duration = Duration::from_secs(3);
const IDLE: Duration = Duration::from_secs(30);

const END_OF_FRAME: &str = "\x1b[?2026l";
const FLOOD: &str = r#"while cat "$1"; do :; done & call; cue"#;

fn main() -> Result<()> {
    let rows = env::var("EXEUNT_BENCH_ROWS").map_or(Ok(ROWS), |rows| rows.parse())?;
    let (corpus, mut turn) = (Corpus::new(corpus::lines(), 1_000_000)?, Turn::new(Tool::Exeunt)?);
    for row in 0..rows {
        match row % SHARE {
            0 => turn.start(&format!("live-{row}"), "cue", None)?,
            1 => drop(turn.run(&["task", "spawn", "a task", "--", "cat"])?),
            _ => turn.start(&format!("ended-{row}"), "exit 0", None)?,
        }
    }
    let began = Instant::now();
    let mut terminal = turn.on_terminal(&["console"], 200, 50)?;
    terminal.read_until("live-")?;
    println!("\nconsole, {rows} rows at 200x50\n  the first rows: {:.0?}", began.elapsed());

    // A terminal holds less than a frame, so the last ones come only as they are read.
    while terminal.drain()? > 0 || began.elapsed() < SETTLING {
        sleep(SETTLING / 10);
    }
    family::wait_until_idle()?;
    let before = family::cpu_seconds()?;
    sleep(IDLE);
    let share = (family::cpu_seconds()? - before) / IDLE.as_secs_f64();
    AtMost(0.1).judge("idle, % of a core", share * 100.0);

    // It is the newest, so it is at the top, and its screen is the preview.
    turn.start("flood", FLOOD, Some(&corpus))?;
    turn.wait_for_call()?;
    terminal.read_until("flood")?;
    measure(&mut terminal, "moving, to the flood and off it", [("j", "›"), ("k", "›")])?;
    measure(&mut terminal, "filtering every row", [("/f", "keep"), ("\x1b", "quit")])?;
    terminal.type_in("g\r")?;
    terminal.read_until("scroll")?;
    measure(&mut terminal, "over the flood's log", [("?", "╭"), ("\x1b", "attach")])
}

/// Each key is timed to the end of the frame that has its text, which no other frame has.
fn measure(terminal: &mut Terminal, title: &str, keys: [(&str, &str); 2]) -> Result<()> {
    let mut delays = Samples::default();
    for (key, text) in keys.into_iter().cycle().take(KEYS) {
        sleep(BETWEEN_KEYS);
        terminal.drain()?;
        let began = Instant::now();
        terminal.type_in(key)?;
        terminal.read_through(&[text, END_OF_FRAME])?;
        delays.push(began.elapsed().as_secs_f64() * 1e3);
    }
    println!("  {title}: median {:.3} ms, worst {:.3} ms", delays.median(), delays.quantile(1.0));
    AtMost(16.0).judge("  ms for 99% of keys", delays.quantile(0.99));
    Ok(())
}
