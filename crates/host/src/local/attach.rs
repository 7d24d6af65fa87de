//! A client's end of a worker's terminal: attaching to it, and reading its screen.

use std::collections::{HashSet, VecDeque};

use exeunt_detached::{ignore, report};
use exeunt_exit_evidence::{Verdict, WorkerId};
use exeunt_screen::Snapshot;
use futures_util::{StreamExt, TryStreamExt, sink, stream};

use super::LocalHost;
use super::reach::{Line, PATIENCE, Reached, broken, refusal};
use crate::link::{Frame, Frames, Inbox, Lane, Link, Outbox, unless_gone};
use crate::protocol::{Gesture, Painted, Reply, Request};
use crate::{Attachment, Host, HostError, LogQuery, Piece, Shown, Stream, Typed, View, os};

/// How much of the log's tail a viewer's history is drawn from.
const HISTORY_BYTES: u64 = 1 << 20;

pub(super) async fn attach(
    host: &LocalHost,
    id: &WorkerId,
    mut view: View,
) -> Result<Attachment, HostError> {
    view.inside = os::enclosing_worker();
    if is_inside(host, id, &view).await? {
        return Err(HostError::SelfAttach(id.clone()));
    }
    let line = host.call(id, &Request::Attach(view.clone()), &[]).await?.done().await?;
    Ok(over(host, line, &view))
}

/// The variable can be cleared, and a session can be left, so either one is enough.
async fn is_inside(host: &LocalHost, id: &WorkerId, view: &View) -> Result<bool, HostError> {
    let worker = host.look(id).await?;
    let is_led_by = |leader| os::is_in_session(std::process::id(), leader);
    let by_session = worker.run.is_some_and(|run| {
        is_led_by(run.pid) || !run.notes.in_process && is_led_by(run.keeper_pid)
    });
    let is_live = matches!(worker.verdict, Verdict::Live { .. });
    Ok(is_live && (by_session || shows_on(host, view.inside.clone(), id).await))
}

/// Whether the output of `inner` comes to the terminal of `outer`, through any chain of viewers.
async fn shows_on(host: &LocalHost, inner: Option<WorkerId>, outer: &WorkerId) -> bool {
    let (mut to_ask, mut asked) = (Vec::from_iter(inner), HashSet::new());
    while let Some(worker) = to_ask.pop() {
        if worker == *outer {
            return true;
        }
        if asked.insert(worker.clone()) {
            let ask = async { host.call(&worker, &Request::Viewers, &[]).await?.reply().await };
            match ask.await {
                Ok(Reply::Viewers(inside)) => to_ask.extend(inside),
                other => {
                    ignore(other, "it has ended or is another host's, so we know of no viewer")
                }
            }
        }
    }
    false
}

/// The attachment on a line that the keeper has accepted as one.
pub(super) fn over(host: &LocalHost, line: Line, view: &View) -> Attachment {
    let Line { id, link: Link { inbox, outbox } } = line;
    let (ready, history) = (VecDeque::new(), Some(view.history));
    let viewing =
        Viewing { host: host.clone(), id, inbox: Some(inbox), view: view.clone(), history, ready };
    let output = stream::try_unfold(viewing, async |mut viewing| {
        Ok(viewing.next().await?.map(|shown| (shown, viewing)))
    });
    Attachment { output: output.boxed(), input: Box::pin(sink::unfold(outbox, pass_on)) }
}

async fn pass_on(mut outbox: Outbox, typed: Typed) -> Result<Outbox, HostError> {
    let mut frames = Frames::default();
    match typed {
        Typed::Keys(bytes) => frames.bytes(Lane::Main, &bytes),
        Typed::Report(bytes) => frames.bytes(Lane::Side, &bytes),
        Typed::Resized(size) => frames.message(&Gesture::Resized(size)).map_err(broken)?,
        Typed::Eof => frames.message(&Gesture::Eof).map_err(broken)?,
        other => return Err(HostError::Unsupported(format!("{other:?}"))),
    }
    match unless_gone(outbox.write(&frames).await.map(Some)).map_err(broken)? {
        Some(()) => Ok(outbox),
        // It is for the output to say why the keeper has gone. Until then, nothing more is taken.
        None => std::future::pending().await,
    }
}

struct Viewing {
    host: LocalHost,
    id: WorkerId,
    /// Absent once the end has been read.
    inbox: Option<Inbox>,
    view: View,
    /// The lines of history that are owed before the first repaint.
    history: Option<usize>,
    ready: VecDeque<Shown>,
}

impl Viewing {
    async fn next(&mut self) -> Result<Option<Shown>, HostError> {
        while self.ready.is_empty()
            && let Some(inbox) = &mut self.inbox
        {
            match inbox.frame().await.map_err(broken)? {
                Some(Frame::Bytes(lane, bytes)) => {
                    let stream = if lane == Lane::Main { Stream::Stdout } else { Stream::Stderr };
                    return Ok(Some(Shown::Output(stream, bytes.into())));
                }
                Some(Frame::Message(Reply::Repaint(painted))) => {
                    // History scrolls the main screen, to which the viewer first has to return.
                    self.ready.push_back(Shown::Repaint);
                    if let Some(lines) = self.history.take() {
                        let history = self.history(painted, lines).await;
                        self.ready.push_back(Shown::Output(Stream::Stdout, history));
                    }
                }
                Some(Frame::Message(Reply::Reached(offset))) => {
                    self.ready.push_back(Shown::Reached(offset));
                }
                Some(Frame::Message(Reply::Missed(gap))) => {
                    self.ready.push_back(Shown::Missed(gap))
                }
                Some(Frame::Message(Reply::Ended(worker))) => {
                    self.inbox = None;
                    self.ready.push_back(Shown::Ended(worker));
                }
                Some(Frame::Message(other)) => return Err(refusal(other)),
                None => {
                    self.inbox = None;
                    self.end_from_disk().await?;
                }
            }
        }
        Ok(self.ready.pop_front())
    }

    /// A keeper does not wait long for a stalled viewer, and leaves the last screen on disk.
    async fn end_from_disk(&mut self) -> Result<(), HostError> {
        let mut worker = self.host.status(&self.id).await?;
        if let Verdict::Live { orphaned: false } = worker.verdict {
            // A dying process closes its sockets before it is seen to have ended.
            worker = match self.host.reach(&self.id, PATIENCE).await? {
                Reached::Keeper(_) => return Err(HostError::Unanswered(worker.id)),
                Reached::Nobody(worker) => *worker,
            };
        }
        if worker.verdict.ending().is_none() {
            return Err(worker.without_keeper());
        }
        if let Some(screen) = self.host.on_disk(&self.id, |home, id| home.last_screen(id)).await? {
            let paint = format!("\x1b[H\x1b[2J{}", screen.ansi.replace('\n', "\r\n"));
            self.ready.extend([Shown::Repaint, Shown::Output(Stream::Stdout, paint.into_bytes())]);
        }
        self.ready.push_back(Shown::Ended(Box::new(worker)));
        Ok(())
    }

    /// A history that cannot be read does not keep anybody from their terminal.
    async fn history(&self, painted: Painted, lines: usize) -> Vec<u8> {
        let Painted { offset: end, size, main_row, alternate } = painted;
        let read = async {
            let from = if lines == 0 { end } else { end.saturating_sub(HISTORY_BYTES) };
            let mut pieces = self.host.log(&self.id, LogQuery::default().from_offset(from)).await?;
            let mut tail = Vec::new();
            while let Some(piece) = pieces.try_next().await? {
                match piece {
                    _ if piece.range().start >= end => break,
                    Piece::Output { offset, bytes, .. } => {
                        tail.extend(bytes.iter().take((end - offset) as usize));
                    }
                    Piece::Gap { .. } => tail.clear(),
                }
            }
            if (tail.len() as u64) < end {
                tail.drain(..first_whole_line(&tail, alternate));
            }
            let size = self.view.size.unwrap_or(size);
            super::off_thread(move || {
                Ok::<_, HostError>(history_above(main_row, &tail, size, lines))
            })
            .await
        };
        report(read.await, "draw the history").unwrap_or_default()
    }
}

/// Where a tail that was cut from a log begins to make sense. The cut may lie within a sequence, or
/// within a stay on the alternate screen.
fn first_whole_line(tail: &[u8], ends_alternate: bool) -> usize {
    match [b"\x1b[?1049h", b"\x1b[?1049l"].map(|switch| memchr::memmem::find(tail, switch)) {
        [None, None] if ends_alternate => tail.len(),
        [enters, Some(leaves)] if enters.is_none_or(|enters| leaves < enters) => leaves,
        [enters, _] => {
            let before = &tail[..enters.unwrap_or(tail.len())];
            memchr::memchr(b'\n', before).map_or(enters.unwrap_or(0), |at| at + 1)
        }
    }
}

#[cfg(feature = "emulator")]
use exeunt_screen::history_above;

#[cfg(not(feature = "emulator"))]
fn history_above(_row: u16, _tail: &[u8], _size: exeunt_screen::Size, _lines: usize) -> Vec<u8> {
    Vec::new()
}

pub(super) async fn screen(host: &LocalHost, id: &WorkerId) -> Result<Snapshot, HostError> {
    let unkept = match live_screen(host, id).await {
        Err(
            unkept @ (HostError::Ended(_)
            | HostError::Unanswered(_)
            | HostError::Unverifiable { .. }),
        ) => unkept,
        answered => return answered,
    };
    let stored = host.on_disk(id, |home, id| match (home.last_screen(id)?, home.look(id).run) {
        (Some(screen), _) => Ok(screen),
        (None, Some(run)) if !run.notes.pty => Err(HostError::NoTerminal(id.clone())),
        (None, _) if matches!(unkept, HostError::Unverifiable { .. }) => Err(unkept),
        (None, _) => Err(HostError::NoScreen(id.clone())),
    });
    stored.await
}

async fn live_screen(host: &LocalHost, id: &WorkerId) -> Result<Snapshot, HostError> {
    let mut line = host.call(id, &Request::Screen, &[]).await?;
    let mut json = Vec::new();
    loop {
        match line.link.inbox.frame().await.map_err(broken)? {
            Some(Frame::Bytes(_, bytes)) => json.extend_from_slice(&bytes),
            Some(Frame::Message(Reply::Done)) => {
                return serde_json::from_slice(&json).map_err(|error| broken(error.into()));
            }
            Some(Frame::Message(other)) => return Err(refusal(other)),
            None => return Err(HostError::Unanswered(line.id)),
        }
    }
}
