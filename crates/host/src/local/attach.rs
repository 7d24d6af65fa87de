//! A client's end of a worker's terminal: attaching to it, and reading its screen.

use std::collections::{HashSet, VecDeque};

use exeunt_detached::{ignore, report};
use exeunt_exit_evidence::{Verdict, WorkerId};
use exeunt_screen::Snapshot;
use futures_util::{StreamExt, TryStreamExt, sink, stream};

use super::LocalHost;
use super::dial::{Dialled, KEEPER_TIMEOUT, KeeperClient, connection_error, reply_error};
use crate::connection::{
    Channel, Connection, Frame, FrameReader, FrameWriter, Frames, unless_gone,
};
use crate::protocol::{RepaintInfo, Reply, Request, ViewerMessage};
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
    let client = host.call(id, &Request::Attach(view.clone()), &[]).await?.done().await?;
    Ok(from_connection(host, client, &view))
}

/// Whether this process runs inside the worker, by its session or by its environment. A process can
/// change either.
async fn is_inside(host: &LocalHost, id: &WorkerId, view: &View) -> Result<bool, HostError> {
    let worker = host.read_worker(id).await?;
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

/// Makes an attachment of a connection on which the keeper has accepted one.
pub(super) fn from_connection(host: &LocalHost, client: KeeperClient, view: &View) -> Attachment {
    let KeeperClient { id, connection: Connection { reader, writer } } = client;
    let (ready, history) = (VecDeque::new(), Some(view.history));
    let viewer = ViewerStream {
        host: host.clone(),
        id,
        reader: Some(reader),
        view: view.clone(),
        history,
        ready,
    };
    let output = stream::try_unfold(viewer, async |mut viewer| {
        Ok(viewer.next().await?.map(|shown| (shown, viewer)))
    });
    Attachment { output: output.boxed(), input: Box::pin(sink::unfold(writer, pass_on)) }
}

async fn pass_on(mut writer: FrameWriter, typed: Typed) -> Result<FrameWriter, HostError> {
    let mut frames = Frames::default();
    match typed {
        Typed::Keys(bytes) => frames.bytes(Channel::Main, &bytes),
        Typed::Report(bytes) => frames.bytes(Channel::Side, &bytes),
        Typed::Resized(size) => {
            frames.message(&ViewerMessage::Resized(size)).map_err(connection_error)?
        }
        Typed::Eof => frames.message(&ViewerMessage::Eof).map_err(connection_error)?,
        other => return Err(HostError::Unsupported(format!("{other:?}"))),
    }
    match unless_gone(writer.write(&frames).await).map_err(connection_error)? {
        Some(()) => Ok(writer),
        // The output stream reports why the keeper has gone, so the input only blocks.
        None => std::future::pending().await,
    }
}

struct ViewerStream {
    host: LocalHost,
    id: WorkerId,
    /// Absent once the end has been read.
    reader: Option<FrameReader>,
    view: View,
    /// The lines of history to send before the first repaint.
    history: Option<usize>,
    ready: VecDeque<Shown>,
}

impl ViewerStream {
    async fn next(&mut self) -> Result<Option<Shown>, HostError> {
        while self.ready.is_empty()
            && let Some(reader) = &mut self.reader
        {
            match reader.frame().await.map_err(connection_error)? {
                Some(Frame::Bytes(channel, bytes)) => {
                    let stream =
                        if channel == Channel::Main { Stream::Stdout } else { Stream::Stderr };
                    return Ok(Some(Shown::Output(stream, bytes.into())));
                }
                Some(Frame::Message(Reply::Repaint(info))) => {
                    // History scrolls the main screen, to which the viewer first has to return.
                    self.ready.push_back(Shown::Repaint);
                    if let Some(lines) = self.history.take() {
                        let history = self.history(info, lines).await;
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
                    self.reader = None;
                    self.ready.push_back(Shown::Ended(worker));
                }
                Some(Frame::Message(other)) => return Err(reply_error(other)),
                None => {
                    self.reader = None;
                    self.end_from_disk().await?;
                }
            }
        }
        Ok(self.ready.pop_front())
    }

    /// Ends the stream from the stored screen, since a keeper does not wait long for a stalled
    /// viewer.
    async fn end_from_disk(&mut self) -> Result<(), HostError> {
        let mut worker = self.host.status(&self.id).await?;
        if let Verdict::Live { orphaned: false } = worker.verdict {
            // A dying process closes its sockets before it is seen to have ended.
            worker = match self.host.dial_with_retry(&self.id, KEEPER_TIMEOUT).await? {
                Dialled::Keeper(_) => return Err(HostError::Unanswered(worker.id)),
                Dialled::NoKeeper(worker) => *worker,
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

    /// Renders the scrollback. A failure gives none, and does not fail the attach.
    async fn history(&self, info: RepaintInfo, lines: usize) -> Vec<u8> {
        let RepaintInfo { offset: end, size, main_row, alternate } = info;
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
            super::run_blocking(move || {
                Ok::<_, HostError>(history_above(main_row, &tail, size, lines))
            })
            .await
        };
        report(read.await, "draw the history").unwrap_or_default()
    }
}

/// Where to start rendering the tail of a log, which may begin within an escape sequence or on the
/// alternate screen.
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
    let no_keeper = match live_screen(host, id).await {
        Err(
            no_keeper @ (HostError::Ended(_)
            | HostError::Unanswered(_)
            | HostError::Unverifiable { .. }),
        ) => no_keeper,
        answered => return answered,
    };
    let stored =
        host.on_disk(id, |home, id| match (home.last_screen(id)?, home.read_worker(id).run) {
            (Some(screen), _) => Ok(screen),
            (None, Some(run)) if !run.notes.pty => Err(HostError::NoTerminal(id.clone())),
            (None, _) if matches!(no_keeper, HostError::Unverifiable { .. }) => Err(no_keeper),
            (None, _) => Err(HostError::NoScreen(id.clone())),
        });
    stored.await
}

async fn live_screen(host: &LocalHost, id: &WorkerId) -> Result<Snapshot, HostError> {
    let mut client = host.call(id, &Request::Screen, &[]).await?;
    let mut json = Vec::new();
    loop {
        match client.connection.reader.frame().await.map_err(connection_error)? {
            Some(Frame::Bytes(_, bytes)) => json.extend_from_slice(&bytes),
            Some(Frame::Message(Reply::Done)) => {
                return serde_json::from_slice(&json)
                    .map_err(|error| connection_error(error.into()));
            }
            Some(Frame::Message(other)) => return Err(reply_error(other)),
            None => return Err(HostError::Unanswered(client.id)),
        }
    }
}
