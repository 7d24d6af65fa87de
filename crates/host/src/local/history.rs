//! Keeping a viewer's own scrollback right.
//!
//! It gets the history with its first paint. While the terminal has another viewer's size, it is shown the output on
//! its alternate screen, where nothing scrolls off. When its size comes back, it gets the rows that it has missed.

use std::sync::Arc;

use exeunt_detached::report;
use exeunt_exit_evidence::WorkerId;
use exeunt_screen::{Checkpoint, Replay, Screen, Size};
use memchr::memmem;

use super::{LocalHost, run_blocking};
use crate::protocol::RepaintInfo;
use crate::{HostError, TerminalLog, View};

const ENTER_ALTERNATE: &[u8] = b"\x1b[?1049h";
const LEAVE_ALTERNATE: &[u8] = b"\x1b[?1049l";
/// A viewer that asked for less history than this still gets this many of the rows that it missed.
const MISSED_ROWS: usize = 2000;

#[derive(Debug)]
pub(super) struct History {
    rows: usize,
    read_only: bool,
    state: State,
}

#[derive(Debug, Clone, Copy)]
enum State {
    /// Its terminal shows text of its own, which the next paint is to scroll off, with this many rows.
    Unpainted(usize),
    /// It shows the screen, which last had this size.
    Main(Size),
    /// It was moved to its alternate screen at this offset, from this size.
    Alternate(u64, Size),
}

impl History {
    pub(super) fn new(view: &View) -> Self {
        Self {
            rows: view.history,
            read_only: view.read_only,
            state: State::Unpainted(view.history),
        }
    }

    /// Notes that a shell may write on the viewer's screen.
    pub(super) fn suspended(&mut self) {
        self.state = State::Unpainted(0);
    }

    /// Keeps a viewer on its alternate screen when the program leaves its own.
    pub(super) fn filter(&self, output: Vec<u8>) -> Vec<u8> {
        let State::Alternate(..) = self.state else { return output };
        let (mut filtered, mut done) = (Vec::new(), 0);
        for end in memmem::find_iter(&output, LEAVE_ALTERNATE).map(|at| at + LEAVE_ALTERNATE.len())
        {
            filtered.extend([&output[done..end], ENTER_ALTERNATE].concat());
            done = end;
        }
        [&filtered, &output[done..]].concat()
    }

    /// What a viewer of that size is to be sent for the screen that `paint` draws.
    pub(super) async fn repaint(
        &mut self,
        host: &LocalHost,
        id: &WorkerId,
        paint: Vec<u8>,
        RepaintInfo { offset, size, .. }: RepaintInfo,
        viewer: Option<Size>,
    ) -> Result<Vec<u8>, HostError> {
        // A read-only viewer may never have the terminal's size, so it keeps to the one that it found.
        let own = |found: Size| if self.read_only { found } else { viewer.unwrap_or(size) };
        let (rows, left) = match self.state {
            State::Unpainted(rows) => (rows, None),
            State::Main(found) if own(found) == size || viewer.is_none() => return Ok(paint),
            State::Main(found) => {
                self.state = State::Alternate(offset, own(found));
                return Ok([ENTER_ALTERNATE, &paint].concat());
            }
            State::Alternate(_, found) if own(found) != size => {
                return Ok([ENTER_ALTERNATE, &paint].concat());
            }
            State::Alternate(left_at, found) => {
                (self.rows.max(MISSED_ROWS), Some((left_at, found)))
            }
        };
        self.state = State::Main(size);
        let read = async {
            let Some(log) = TerminalLog::open(Arc::new(host.clone()), id).await? else {
                return Ok(None);
            };
            match left {
                Some((left_at, found)) => log.replay_since(left_at, found, offset).await.map(Some),
                None => log
                    .replay(offset, rows.saturating_add(size.rows().into()))
                    .await
                    .map(|it| Some(it.replay)),
            }
        };
        // A log that cannot be read gives no history, and does not fail the attach.
        let replay = if rows > 0 { report(read.await, "draw the history").flatten() } else { None };
        let mut replay = replay.unwrap_or_else(|| Replay::new(&Checkpoint::start(size)));
        run_blocking(move || {
            replay.resize(size);
            let clear = if left.is_some() { Screen::CLEAR } else { &[] };
            Ok::<_, HostError>(
                [clear, &replay.restore_above(&paint, rows, viewer.unwrap_or(size))].concat(),
            )
        })
        .await
    }
}
