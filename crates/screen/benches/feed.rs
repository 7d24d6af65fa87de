//! `Screen::feed` beside alacritty_terminal fed directly, and what the worst output costs.

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use alacritty_terminal::Term;
use alacritty_terminal::event::VoidListener;
use alacritty_terminal::term::Config;
use alacritty_terminal::term::test::TermSize;
use alacritty_terminal::vte::ansi::Processor;
use exeunt_screen::{Effects, Leave, Screen, Size, TextFinder};

/// The most that one read of a Linux PTY gives.
const READ: usize = 4096;
const VOLUME: usize = 4 << 20;
const ROUNDS: usize = 11;

/// Makes the nth piece of a workload.
type Piece = fn(usize) -> String;
type Reader<'a> = Box<dyn FnMut(&[u8]) + 'a>;

fn main() -> Result<(), Box<dyn Error>> {
    #[cfg(target_os = "linux")]
    memory()?;

    let workloads: [(&str, Piece); 6] = [
        ("plain", |n| format!("{n:08} the quick brown fox jumps over the lazy dog, and on\r\n")),
        ("short lines", |n| format!("{n}\r\n")),
        ("colour", |n| format!("\x1b[1;3{}m{n}\x1b[0m \x1b[38;5;{}mword\x1b[m ", n % 8, n % 256)),
        ("true colour", |n| format!("\x1b[38;2;{};9;{}m#", n % 256, n % 199)),
        ("redraws", |n| format!("\x1b[{};1H\x1b[7m{n}\x1b[m a line of some editor\x1b[K", n % 24)),
        ("not ASCII", |n| format!("│ {n} 中文字符 — déjà vu ─────────── │\r\n")),
    ];
    println!("MB/s at 80x24, median of {ROUNDS} interleaved rounds (and the ratio to alacritty)");
    println!(
        "{:12} {:>9} {:>13} {:>13} {:>7} {:>7}",
        "", "alacritty", "unviewed", "viewed", "Leave", "finder"
    );
    for (name, piece) in workloads {
        let output: Vec<u8> = (0..).flat_map(|n| piece(n).into_bytes()).take(VOLUME).collect();
        let (mut leave, mut finder) = (Leave::new(), TextFinder::new("^DONE$")?);
        let [peer, unviewed, viewed, leave, finder] = rates(
            &output,
            [
                alacritty(),
                screen(Size::default(), false),
                screen(Size::default(), true),
                Box::new(|read| leave.watch(read)),
                Box::new(|read| drop(black_box(finder.feed(read)))),
            ],
        );
        let beside = |rate: f64| format!("{rate:.0} ({:.1}x)", rate / peer);
        let (unviewed, viewed) = (beside(unviewed), beside(viewed));
        println!("{name:12} {peer:9.0} {unviewed:>13} {viewed:>13} {leave:7.0} {finder:7.0}");
    }

    println!("\nms for one read of {READ} bytes that does nothing but recolour the whole screen");
    let output: Vec<u8> =
        b"\x1b[41m\x1b[2J\x1b[m\x1b[2J".iter().copied().cycle().take(READ).collect();
    for size in [Size::default(), Size::clamped(500, 200), Size::MAX] {
        let start = Instant::now();
        screen(size, false)(&output);
        println!("{:12} {:9.1}", size.to_string(), start.elapsed().as_secs_f64() * 1e3);
    }
    Ok(())
}

/// What each of many 80x24 screens adds to the resident set.
#[cfg(target_os = "linux")]
fn memory() -> Result<(), Box<dyn Error>> {
    const COUNT: usize = 200;
    let resident = || -> Result<f64, Box<dyn Error>> {
        let status = std::fs::read_to_string("/proc/self/status")?;
        let mut words = status.split_whitespace().skip_while(|word| *word != "RssAnon:");
        Ok(words.nth(1).ok_or("/proc/self/status has no RssAnon")?.parse()?)
    };
    let lines = "some text\r\n".repeat(100);
    let mut kept = Vec::new();
    println!("KiB for one screen");
    for (name, is_ours, output) in [
        ("silent", true, ""),
        ("after output", true, &lines),
        ("both screens", true, "\x1b[?1049h"),
        ("alacritty", false, &lines),
    ] {
        let before = resident()?;
        for _ in 0..COUNT {
            let mut reader = if is_ours { screen(Size::default(), false) } else { alacritty() };
            reader(output.as_bytes());
            kept.push(reader);
        }
        println!("{name:12} {:9.1}", (resident()? - before) / COUNT as f64);
    }
    println!();
    Ok(())
}

fn alacritty() -> Reader<'static> {
    let config = Config { scrolling_history: 0, ..Config::default() };
    let mut term = Term::new(config, &TermSize::new(80, 24), VoidListener);
    let mut processor: Processor = Processor::new();
    Box::new(move |read| processor.advance(&mut term, read))
}

fn screen(size: Size, viewed: bool) -> Reader<'static> {
    let (mut screen, mut effects) = (Screen::new(size), Effects::new());
    effects.set_viewed(viewed);
    Box::new(move |read| screen.feed(read, black_box(&mut effects)))
}

/// Each reader's median rate, in MB/s.
fn rates<const N: usize>(output: &[u8], mut readers: [Reader<'_>; N]) -> [f64; N] {
    let mut samples = [const { Vec::new() }; N];
    for _ in 0..ROUNDS {
        for (reader, samples) in readers.iter_mut().zip(&mut samples) {
            let start = Instant::now();
            output.chunks(READ).for_each(reader);
            samples.push(output.len() as f64 / 1e6 / start.elapsed().as_secs_f64());
        }
    }
    samples.map(|mut samples| {
        samples.sort_by(f64::total_cmp);
        samples[ROUNDS / 2]
    })
}
