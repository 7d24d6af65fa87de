//! Seeded random output and resizes, given to a worker and to tmux. A viewer then attaches at another size.
//!
//! docs/terminal.md lists where the two differ on purpose, and the output steers clear of those.

use std::fs;

use super::send;
use super::tmux::Pane;
use crate::support::{Home, in_parallel, wait_until};

const ROUNDS: usize = 4;

/// SplitMix64.
struct Random(u64, Words);

/// When tmux reflows wide characters it can break a line and misplace its cursor, so with those it is only the viewer.
#[derive(Clone, Copy, PartialEq)]
enum Words {
    Narrow = 4,
    Wide = 6,
}

impl Random {
    fn below(&mut self, end: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % end as u64) as usize
    }

    fn size(&mut self) -> (usize, usize) {
        (20 + self.below(70), 6 + self.below(20))
    }

    fn line(&mut self, most_words: usize) -> String {
        let words = ["word", "a", "\x1b[1;32mgreen\x1b[m", "e\u{301}", "中文", "👍🏽"];
        let mut text = format!("{:04}", self.below(10_000));
        for _ in 0..self.below(most_words) {
            text = format!("{text} {}", words[self.below(self.1 as usize)]);
        }
        text
    }

    /// It begins and ends with the cursor on the last row.
    fn output(&mut self, (cols, rows): (usize, usize)) -> String {
        let mut out = String::new();
        for step in 0..rows + 40 {
            let (line, short) = (self.line(30), self.line(3));
            out += &match if step < rows { 0 } else { self.below(6) } {
                0 | 1 => format!("{line}\r\n"),
                2 => format!("{short} 10%\r\x1b[K{short}\r\n"),
                3 => {
                    let height = 1 + self.below(4);
                    let frame = "#".repeat(cols * height - self.below(cols));
                    format!("{frame}\r\n{}{line}\r\n\x1b[{rows}H", "\x1b[A\x1b[2K".repeat(height))
                }
                4 => format!("{short}\r\n\x1b7\x1b[A\x1b[2K\x1b[6Gplaced\x1b[Gwas\x1b8"),
                _ => format!(
                    "\r\n\r\n\x1b[1;{0}r\x1b[{0}H\r\n{short}\r\n{short}\x1b[r\x1b[{rows}H",
                    rows - 1
                ),
            };
        }
        out
    }
}

fn written((cols, rows): (usize, usize)) -> String {
    format!("{cols}x{rows}")
}

fn compare(seed: u64) -> Option<()> {
    let words = if seed.is_multiple_of(2) { Words::Narrow } else { Words::Wide };
    let (home, mut random) = (Home::new(), Random(seed, words));
    let sizes = Vec::from_iter((0..=ROUNDS).map(|_| random.size()));
    for (round, &size) in sizes[..ROUNDS].iter().enumerate() {
        fs::write(
            home.dir().join(round.to_string()),
            format!("{}round {round}", random.output(size)),
        )
        .unwrap();
    }
    let script = format!(
        r"stty -opost -echo; for n in $(seq 0 {}); do cat $n; read _; printf '\r\n'; done",
        ROUNDS - 1
    );
    let direct = Pane::run(&home, "direct", &written(sizes[0]), &script)?;
    let id = home.start(&["--size", &written(sizes[0])], &script);
    for round in 0..ROUNDS {
        direct.wait_text(&format!("round {round}"));
        home.wait_text(&id, &format!("round {round}"));
        direct.resize(&written(sizes[round + 1]));
        if round + 1 < ROUNDS {
            home.run(&["resize", &id, &written(sizes[round + 1])]).passes();
            direct.type_in("\n");
            send(&home, &id, &["\n"]);
        }
    }
    let viewer =
        Pane::run(&home, "viewer", &written(sizes[ROUNDS]), &format!("exeunt attach {id}"))?;
    wait_until("the attach", || {
        viewer.rows(&[]).iter().any(|row| row.starts_with(&format!("round {}", ROUNDS - 1)))
    });

    let plain = home.run(&["logs", "--plain", &id]).passes().text();
    let lines = |pane: &Pane<'_>| pane.rows(&["-J", "-S", "-"]).join("\n");
    assert!(lines(&viewer) == plain, "seed {seed}");
    if words == Words::Narrow {
        assert_eq!((viewer.rows(&[]), plain), (direct.rows(&[]), lines(&direct)), "seed {seed}");
    }
    Some(())
}

/// `EXEUNT_SEEDS` asks for a longer run.
#[test]
fn a_viewer_at_another_size_has_the_history_and_the_screen_of_tmux() {
    let seeds = std::env::var("EXEUNT_SEEDS").map_or(6, |seeds| seeds.parse().unwrap());
    in_parallel(seeds, 2, |seed| compare(seed as u64));
}
