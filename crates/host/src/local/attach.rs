//! A client's end of a worker's terminal: attaching to it, and reading its screen.

use std::collections::VecDeque;
use std::sync::Arc;

use exeunt_exit_evidence::{Verdict, WorkerId};
use exeunt_screen::{Size, Snapshot};
use futures_util::{StreamExt, sink, stream};
use parking_lot::Mutex;

use super::dial::{Dialled, KEEPER_TIMEOUT, KeeperClient, connection_error, reply_error};
use super::history::History;
use super::{LocalHost, nesting};
use crate::connection::{
    Channel, Connection, Frame, FrameReader, FrameWriter, Frames, unless_gone,
};
use crate::protocol::{RepaintInfo, Reply, Request, ViewerMessage};
use crate::{Attachment, Host, HostError, Shown, Stream, Typed, View};

pub(super) async fn attach(
    host: &LocalHost,
    id: &WorkerId,
    mut view: View,
) -> Result<Attachment, HostError> {
    view.inside = nesting::enclosing_worker(host).await?;
    if nesting::is_inside(host, id, view.inside.clone()).await? {
        return Err(HostError::SelfAttach(id.clone()));
    }
    let client = host.call(id, &Request::Attach(view.clone()), &[]).await?.done().await?;
    Ok(from_connection(host, client, &view))
}

/// Makes an attachment of a connection on which the keeper has accepted one.
pub(super) fn from_connection(host: &LocalHost, client: KeeperClient, view: &View) -> Attachment {
    let KeeperClient { id, connection: Connection { reader, writer }, takes_appearance } = client;
    let (ready, history) = (VecDeque::new(), History::new(view));
    let size = Arc::new(Mutex::new(view.size));
    let viewer = ViewerStream {
        host: host.clone(),
        id,
        reader: Some(reader),
        size: Arc::clone(&size),
        history,
        ready,
    };
    let output = stream::try_unfold(viewer, async |mut viewer| {
        Ok(viewer.next().await?.map(|shown| (shown, viewer)))
    });
    let input = sink::unfold(writer, move |writer, typed| {
        if let Typed::Resized(now) = typed {
            *size.lock() = Some(now);
        }
        pass_on(writer, typed, takes_appearance)
    });
    Attachment { output: output.boxed(), input: Box::pin(input) }
}

async fn pass_on(
    mut writer: FrameWriter,
    typed: Typed,
    takes_appearance: bool,
) -> Result<FrameWriter, HostError> {
    let mut frames = Frames::default();
    match typed {
        Typed::Keys(bytes) => frames.bytes(Channel::Main, &bytes),
        Typed::Report(bytes) => frames.bytes(Channel::Side, &bytes),
        Typed::Appearance(_) if !takes_appearance => {}
        Typed::Appearance(appearance) => frames
            .message(&ViewerMessage::Appearance(appearance.into()))
            .map_err(connection_error)?,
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
    /// The viewer's, as it last said.
    size: Arc<Mutex<Option<Size>>>,
    history: History,
    ready: VecDeque<Shown>,
}

impl ViewerStream {
    async fn next(&mut self) -> Result<Option<Shown>, HostError> {
        while self.ready.is_empty()
            && let Some(reader) = &mut self.reader
        {
            match reader.frame().await.map_err(connection_error)? {
                Some(Frame::Bytes(Channel::Tty, bytes)) => {
                    return Ok(Some(Shown::Tty(bytes.into())));
                }
                Some(Frame::Bytes(channel, bytes)) => {
                    let stream =
                        if channel == Channel::Main { Stream::Stdout } else { Stream::Stderr };
                    return Ok(Some(Shown::Output(stream, self.history.filter(bytes.into()))));
                }
                Some(Frame::Message(Reply::Repaint(info))) => {
                    // History scrolls the main screen, to which the viewer first has to return.
                    self.ready.push_back(Shown::Repaint);
                    self.repaint(info).await?;
                }
                Some(Frame::Message(Reply::Suspended { was_raw })) => {
                    self.history.suspended();
                    self.ready.push_back(Shown::Suspended { was_raw });
                }
                Some(Frame::Message(Reply::TtyUse(now))) => {
                    self.ready.push_back(Shown::TtyUse(now))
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

    /// Reads the bytes that draw the screen, and gives them with any history.
    async fn repaint(&mut self, info: RepaintInfo) -> Result<(), HostError> {
        let mut paint = Vec::new();
        while paint.len() < info.len
            && let Some(reader) = &mut self.reader
        {
            match reader.frame::<Reply>().await.map_err(connection_error)? {
                Some(Frame::Bytes(_, bytes)) => paint.extend_from_slice(&bytes),
                Some(Frame::Message(other)) => return Err(reply_error(other)),
                None => return Ok(()),
            }
        }
        let later = paint.split_off(info.len.min(paint.len()));
        let size = *self.size.lock();
        let paint = self.history.repaint(&self.host, &self.id, paint, info, size).await?;
        self.ready
            .push_back(Shown::Output(Stream::Stdout, [paint, self.history.filter(later)].concat()));
        Ok(())
    }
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
