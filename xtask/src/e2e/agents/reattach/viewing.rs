//! What a viewer and `logs --plain` must show of a program that has written its numbered lines.
//!
//! The peer is a tmux pane that never left: it gets the same bytes directly, and the same resizes.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use super::tmux::{OnClear, Pane};
use super::{MARKERS, Size, WORKER, remove, wait_until_idle};
use crate::e2e::agents::cell::Cell;

const VIEWERS: [Size; 3] = [Size(60, 20), Size(119, 40), Size(200, 50)];
/// What the viewer's terminal shows before the attach.
const PROMPT: &str = "$ exeunt attach";
const REPLAYER: &str = "replay";
const REPLAY: &str = "stty -opost -echo; cat ../recording; exec sleep 3600";

/// The program in the worker [`WORKER`].
pub(super) struct Subject<'a> {
    pub cell: &'a Cell<'a>,
    pub program: &'a str,
    /// The size at which it has run so far.
    pub size: Size,
    /// Text that it showed only while it was busy.
    pub spinner: &'a str,
    /// Whether it uses the alternate screen, and so keeps only the markers that fit on that.
    pub is_alternate: bool,
}

impl Subject<'_> {
    /// Runs every check, and reports all that fail.
    pub(super) fn check(&self) -> Result<()> {
        wait_until_idle(self.cell, WORKER)?;
        let recording = self.log(WORKER)?;
        fs::write(self.cell.testbed.path("recording"), &recording)?;
        let peer = Pane::blank(self.cell, self.size)?;
        peer.write(&recording)?;
        ensure!(peer.is_on_alternate_screen()? == self.is_alternate, "it is on the other screen");
        let kept = markers(&peer.text()?);
        let first = if self.is_alternate { kept.first().map_or(1, |run| *run.start()) } else { 1 };
        ensure!(kept == [first..=MARKERS], "tmux alone has the markers {kept:?}");

        let mut results = vec![self.check_plain("plain", &peer).context("logs --plain")];
        for size in VIEWERS {
            let result = self.check_replayed(&recording, size);
            results.push(result.with_context(|| format!("the recording, at {size}")));
        }
        for (index, size) in VIEWERS.into_iter().enumerate() {
            if index > 0 {
                let result = self.check_live(&format!("back-{index}"), &peer, self.size);
                results.push(result.context("the program, back at its first size"));
            }
            let result = self.check_live(&size.to_string(), &peer, size);
            results.push(result.with_context(|| format!("the program, at {size}")));
        }
        results.push(self.check_plain("plain-resized", &peer).context("logs --plain, resized"));
        let failures = results.into_iter().filter_map(Result::err).map(|it| format!("{it:#}"));
        let failures = Vec::from_iter(failures).join("\n");
        ensure!(failures.is_empty(), "{} from {}:\n{failures}", self.program, self.size);
        Ok(())
    }

    fn check_plain(&self, name: &str, peer: &Pane<'_>) -> Result<()> {
        let plain = self.print(&["logs", WORKER, "--plain"])?;
        self.save(name, &plain)?;
        let tail = self.print(&["logs", WORKER, "--plain", "--tail", "5"])?;
        let screen = self.print(&["screen", WORKER])?;
        ensure!(
            tail.lines().count() == 5 && rows(&screen).ends_with(&rows(&tail)),
            "the tail is\n{tail}\nand the screen is\n{screen}"
        );
        self.expect_markers(&plain, &peer.text()?)
    }

    /// Nothing redraws, so the viewer must have just the text that the peer has.
    fn check_replayed(&self, recording: &[u8], size: Size) -> Result<()> {
        let Self { cell, .. } = self;
        let run = ["run", "-d", "--name", REPLAYER, "--size", &self.size.to_string(), "--"];
        self.print(&[&run[..], &["sh", "-c", REPLAY]].concat())?;
        cell.wait_until("the replay", || Ok(self.log(REPLAYER)?.len() >= recording.len()))?;
        let peer = Pane::blank(cell, self.size)?;
        peer.write(recording)?;
        // A resize crops the alternate screen, but must lose nothing of the main one.
        if self.is_alternate {
            peer.resize(size)?;
        }

        let viewer = self.attach(REPLAYER, size, OnClear::Scroll)?;
        let captured = self.capture(&format!("{size}-replayed"), REPLAYER, viewer, &peer);
        remove(cell, REPLAYER)?;
        let (text, expected) = captured?;
        self.expect_markers(&text, &expected)?;
        let squeeze = |text: &str| String::from_iter(text.split_whitespace());
        ensure!(
            squeeze(&text) == squeeze(PROMPT) + &squeeze(&expected),
            "its text is not that of tmux alone"
        );
        Ok(())
    }

    /// `peer` has had all the output so far.
    fn check_live(&self, name: &str, peer: &Pane<'_>, size: Size) -> Result<()> {
        let before = self.log(WORKER)?.len();
        let viewer = self.attach(WORKER, size, OnClear::Erase)?;
        self.cell.wait_until("a redraw", || Ok(self.log(WORKER)?.len() > before))?;
        wait_until_idle(self.cell, WORKER)?;
        peer.resize(size)?;
        peer.write(&self.log(WORKER)?[before..])?;
        let (text, expected) = self.capture(name, WORKER, viewer, peer)?;
        self.expect_markers(&text, &expected)
    }

    /// Returns once the worker has the viewer's size.
    fn attach(&self, worker: &str, size: Size, on_clear: OnClear) -> Result<Pane<'_>> {
        let script = format!("echo '{PROMPT}'; exec exeunt attach {worker}");
        let viewer = Pane::run(self.cell, size, on_clear, &script)?;
        self.cell.wait_until("the resize", || {
            let screen = self.cell.exeunt(&["screen", worker, "--json"])?.success()?.last_line()?;
            Ok(screen["size"]["cols"] == size.0 && screen["size"]["rows"] == size.1)
        })?;
        Ok(viewer)
    }

    /// The text of the viewer, once it shows the worker's screen, and that of the peer.
    fn capture(
        &self,
        name: &str,
        worker: &str,
        viewer: Pane<'_>,
        peer: &Pane<'_>,
    ) -> Result<(String, String)> {
        let painted = self.cell.wait_until("the viewer to show the worker's screen", || {
            Ok(rows(&viewer.screen()?) == rows(&self.print(&["screen", worker])?))
        });
        let (text, expected) = (viewer.text()?, peer.text()?);
        self.save(name, &text)?;
        self.save(&format!("{name}-tmux"), &expected)?;
        viewer.detach()?;
        painted.map(|()| (text, expected))
    }

    /// Requires the peer's markers, unless the program has doubled or lost some there too.
    ///
    /// In that case the seams can lie a few rows apart, because tmux drops the rows below the
    /// cursor when it shrinks and exeunt keeps them. There must be no more seams, and no more loss.
    fn expect_markers(&self, text: &str, in_peer: &str) -> Result<()> {
        ensure!(!text.contains(self.spinner), "{:?} has come back", self.spinner);
        let (found, expected) = (markers(text), markers(in_peer));
        let is_found = |number| found.iter().any(|run| run.contains(&number));
        let is_no_worse = (2..=expected.len()).contains(&found.len())
            && expected.iter().cloned().flatten().all(is_found);
        let is_whole = found == [1..=MARKERS];
        ensure!(
            found == expected || is_no_worse || is_whole,
            "the markers are {found:?}, and in tmux alone {expected:?}"
        );
        Ok(())
    }

    fn print(&self, args: &[&str]) -> Result<String> {
        Ok(self.cell.exeunt(args)?.success()?.stdout)
    }

    /// The raw log, which stays out of the cell's own.
    fn log(&self, worker: &str) -> Result<Vec<u8>> {
        let logs = self.cell.testbed.command("exeunt").args(["logs", worker]).output()?;
        ensure!(logs.status.success(), "logs: {}", String::from_utf8_lossy(&logs.stderr));
        Ok(logs.stdout)
    }

    /// Keeps a capture for a person to read.
    fn save(&self, name: &str, text: &str) -> Result<()> {
        let dir = env::var_os("EXEUNT_E2E_CAPTURES").map(PathBuf::from);
        let dir = dir.unwrap_or_else(|| self.cell.testbed.path("captures"));
        fs::create_dir_all(&dir)?;
        Ok(fs::write(dir.join(format!("{}-{}-{name}.txt", self.program, self.size)), text)?)
    }
}

/// The numbers of the markers in `text`, as runs of consecutive ones.
fn markers(text: &str) -> Vec<RangeInclusive<usize>> {
    let numbers = text.split("mark-").skip(1).filter_map(|rest| rest.get(..3)?.parse().ok());
    let numbers: Vec<usize> = numbers.collect();
    numbers.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..=run[run.len() - 1]).collect()
}

/// The rows of `text` down to the last one that is not blank, without trailing spaces.
fn rows(text: &str) -> Vec<&str> {
    text.trim_end().lines().map(str::trim_end).collect()
}
