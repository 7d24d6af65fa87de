//! A client's end of an attachment to a worker.

use std::collections::VecDeque;
use std::sync::Arc;

use exeunt_exit_evidence::WorkerId;
use futures_util::{StreamExt, sink, stream};

use super::dial::{KeeperClient, reply_error};
use super::history::History;
use super::rejoin::{Downlink, Received};
use super::{LocalHost, nesting};
use crate::connection::{Channel, Frame};
use crate::protocol::{RepaintInfo, Reply, Request};
use crate::{Attachment, HostError, Shown, Stream, View, Worker};

pub(super) async fn attach(
    host: &LocalHost,
    id: &WorkerId,
    mut view: View,
) -> Result<Attachment, HostError> {
    (view.inside, view.rejoins) = (nesting::enclosing_worker(host).await?, true);
    if nesting::is_inside(host, id, view.inside.clone()).await? {
        return Err(HostError::SelfAttach(id.clone()));
    }
    let client = host.call_until_done(id, &Request::Attach(view.clone())).await?;
    Ok(attachment(host, History::new(&view), Downlink::attached(host, client, view)))
}

/// Makes an attachment of the connection on which a worker was started.
pub(super) fn from_start(
    host: &LocalHost,
    client: KeeperClient,
    view: View,
    is_terminal: bool,
) -> Attachment {
    attachment(host, History::new(&view), Downlink::from_start(host, client, view, is_terminal))
}

fn attachment(host: &LocalHost, history: History, downlink: Downlink) -> Attachment {
    let input = sink::unfold(Arc::clone(&downlink.uplink), async |uplink, typed| {
        uplink.send(typed).await.map(|()| uplink)
    });
    let (host, id) = (host.clone(), downlink.id.clone());
    let viewer =
        ViewerStream { host, id, downlink: Some(downlink), history, ready: VecDeque::new() };
    let output = stream::try_unfold(viewer, async |mut viewer| {
        Ok(viewer.next().await?.map(|shown| (shown, viewer)))
    });
    Attachment { output: output.boxed(), input: Box::pin(input) }
}

struct ViewerStream {
    host: LocalHost,
    id: WorkerId,
    /// Absent once the end has been read.
    downlink: Option<Downlink>,
    history: History,
    ready: VecDeque<Shown>,
}

impl ViewerStream {
    async fn next(&mut self) -> Result<Option<Shown>, HostError> {
        while self.ready.is_empty()
            && let Some(downlink) = &mut self.downlink
        {
            let frame = match downlink.next().await? {
                Received::Frame(frame) => frame,
                Received::EndedUnseen(worker) => {
                    self.end_from_disk(worker).await?;
                    continue;
                }
            };
            let shown = match frame {
                Frame::Bytes(Channel::Tty, bytes) => Shown::Tty(bytes.into()),
                Frame::Bytes(Channel::Main, bytes) => {
                    Shown::Output(Stream::Stdout, self.history.filter(bytes.into()))
                }
                Frame::Bytes(Channel::Side, bytes) => Shown::Output(Stream::Stderr, bytes.into()),
                Frame::Message(Reply::Repaint(info)) => {
                    // History scrolls the main screen, to which the viewer first has to return.
                    self.ready.push_back(Shown::Repaint);
                    self.repaint(info).await?
                }
                Frame::Message(Reply::Suspended { was_raw }) => {
                    self.history.suspended();
                    Shown::Suspended { was_raw }
                }
                Frame::Message(Reply::TtyUse(now)) => Shown::TtyUse(now),
                Frame::Message(Reply::Reached(offset)) => Shown::Reached(offset),
                Frame::Message(Reply::Missed(gap)) => Shown::Missed(gap),
                Frame::Message(Reply::Ended(worker)) => {
                    self.downlink = None;
                    Shown::Ended(worker)
                }
                Frame::Message(other) => return Err(reply_error(other)),
            };
            self.ready.push_back(shown);
        }
        Ok(self.ready.pop_front())
    }

    /// Ends the stream from the stored screen, since a keeper does not wait long for a stalled viewer.
    async fn end_from_disk(&mut self, worker: Box<Worker>) -> Result<(), HostError> {
        self.downlink = None;
        if let Some(screen) = self.host.on_disk(&self.id, |home, id| home.last_screen(id)).await? {
            let paint = format!("\x1b[H\x1b[2J{}", screen.ansi.replace('\n', "\r\n"));
            self.ready.extend([Shown::Repaint, Shown::Output(Stream::Stdout, paint.into_bytes())]);
        }
        self.ready.push_back(Shown::Ended(worker));
        Ok(())
    }

    /// Reads the bytes that draw the screen, and gives them with any history.
    async fn repaint(&mut self, info: RepaintInfo) -> Result<Shown, HostError> {
        let (mut paint, mut size) = (Vec::new(), None);
        if let Some(downlink) = &mut self.downlink {
            paint = downlink.bytes(info.len).await?;
            size = downlink.uplink.view().size;
        }
        let later = paint.split_off(info.len.min(paint.len()));
        let paint = self.history.repaint(&self.host, &self.id, paint, info, size).await?;
        Ok(Shown::Output(Stream::Stdout, [paint, self.history.filter(later)].concat()))
    }
}
