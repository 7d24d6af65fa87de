//! The output that workers write. It is the same in every run.

use std::io::Write;
use std::iter;
use std::path::Path;

use anyhow::Result;
use tempfile::NamedTempFile;

/// The last line of every corpus.
pub const END: &str = "THE-CORPUS-ENDS-HERE";

const WORDS: [&str; 8] =
    ["request", "cache", "worker", "flushed", "retry", "accepted", "segment", "index"];

/// A file for a worker to `cat`.
#[derive(Debug)]
pub struct Corpus {
    file: NamedTempFile,
    delivered: Vec<u8>,
}

impl Corpus {
    /// Writes as many of `pieces` as make up `len` bytes, and then [`END`].
    pub fn new(pieces: impl Iterator<Item = String>, len: usize) -> Result<Self> {
        let mut text = String::new();
        for piece in pieces {
            if text.len() >= len {
                break;
            }
            text += &piece;
        }
        text += &format!("\n{END}\n");
        let mut file = NamedTempFile::new()?;
        file.write_all(text.as_bytes())?;
        // Or the kernel would write it out during somebody's turn.
        file.as_file().sync_all()?;
        Ok(Self { file, delivered: text.replace('\n', "\r\n").into_bytes() })
    }

    /// Frees [`Self::delivered`]. With 64 MB in memory, this process takes 9 ms longer to fork.
    pub fn file_only(self) -> Self {
        Self { delivered: Vec::new(), ..self }
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    /// What comes out of a terminal that the file is written to.
    pub fn delivered(&self) -> &[u8] {
        &self.delivered
    }
}

/// Log lines of 60 to 80 columns.
pub fn lines() -> impl Iterator<Item = String> {
    (0..).map(|n: usize| {
        let [a, b, c] = [0, 1, 2].map(|i| WORDS[scatter(3 * n + i) % WORDS.len()]);
        let (minute, second, milli) = (n / 60_000 % 60, n / 1000 % 60, n % 1000);
        let (id, took) = (scatter(n), scatter(n) % 900);
        format!("12:{minute:02}:{second:02}.{milli:03} INFO {a}::{b}: {c} id={id:08x} n={n:07} in {took} ms\n")
    })
}

/// Frames that redraw all of an 80x24 screen, with new colours every eight cells.
pub fn frames() -> impl Iterator<Item = String> {
    (0..).map(|frame: usize| {
        let row = |row: usize| {
            let cells = (0..10).map(|cell| {
                let n = scatter((frame * 24 + row) * 10 + cell);
                let (fore, back, word) = (n % 256, (n >> 8) % 256, WORDS[(n >> 16) % WORDS.len()]);
                format!("\x1b[38;5;{fore};48;5;{back}m{word:8}")
            });
            format!("\x1b[{};1H{}\x1b[m", row + 1, cells.collect::<String>())
        };
        (0..24).map(row).collect()
    })
}

/// An agent's UI: a frame of four rows that is erased and redrawn 50 times for each line above it.
pub fn redraws() -> impl Iterator<Item = String> {
    const SPINNER: [char; 4] = ['⠋', '⠹', '⠴', '⠧'];
    let (erase, rule) = ("\x1b[1A\x1b[2K".repeat(4), "─".repeat(78));
    let redraws = lines().enumerate().map(move |(n, line)| {
        let frames = (0..50).map(|tick| {
            let (above, spinner) = (if tick == 0 { &line } else { "" }, SPINNER[tick % 4]);
            let status = format!("\x1b[36m{spinner}\x1b[m Working ({} tokens)", n * 50 + tick);
            format!(
                "{erase}{above}{status}\n\x1b[2m{rule}\x1b[m\n> \n\x1b[2m? for shortcuts\x1b[m\n"
            )
        });
        frames.collect()
    });
    iter::once("\n".repeat(4)).chain(redraws)
}

/// Fibonacci hashing: 32 bits that look unrelated to those of `n`'s neighbours.
fn scatter(n: usize) -> usize {
    ((n as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize
}
