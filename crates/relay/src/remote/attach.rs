//! An attachment that survives a lost link. Output is resumed. Lost input is reported, and never
//! resent.
//!
//! The output stream does the reconnecting, and hands the new channel to the input sink.

use std::sync::Arc;
use std::{future, mem};

use exeunt_detached::ignore;
use exeunt_exit_evidence::WorkerId;
use exeunt_host_api::{Attachment, HostError, Shown, Typed, View, Worker};
use exeunt_screen::{Appearance, Size};
use futures_util::{StreamExt, sink, stream};
use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;

use super::RemoteHost;
use super::exchange::{Exchange, Replies, RequestError};
use crate::wire::channel::{Message, Sender};
use crate::wire::message::{AttachItem, Request, Resume, ViewerMessage};
use crate::{Notice, Peer};

/// The state of the input, which the output stream and the input sink share.
#[derive(Default)]
struct InputState {
    /// Absent while the link is down.
    channel: Option<Arc<InputChannel>>,
    /// A pipe closes with the link, and no later one opens it again.
    is_pipe: bool,
    has_ended: bool,
    size: Option<Size>,
    /// Absent if the relay cannot be told.
    appearance: Option<Appearance>,
    /// Bytes of input on this channel: those sent, and those that the relay has confirmed.
    sent: u64,
    taken: u64,
    dropped: u64,
}

struct InputChannel {
    sender: tokio::sync::Mutex<Sender>,
    _slot: Arc<OwnedSemaphorePermit>,
}

struct Viewer {
    host: RemoteHost,
    id: WorkerId,
    view: View,
    input_state: Arc<Mutex<InputState>>,
    /// Absent while the link is down.
    replies: Option<Replies>,
    position: Resume,
}

/// Whether a relay takes an appearance and a foreground viewer. One that does not would refuse the request.
pub(super) fn knows_terminals(peer: &Peer) -> bool {
    peer.knows("send_tty")
}

pub(super) fn for_peer(view: View, peer: &Peer) -> View {
    if knows_terminals(peer) {
        view
    } else {
        view.appearance(Appearance::default()).foreground(false)
    }
}

impl RemoteHost {
    pub(super) async fn view(&self, id: WorkerId, view: View) -> Result<Attachment, HostError> {
        let peer = loop {
            match self.peer().await {
                Ok(peer) => break peer,
                Err(cause) => self.recover(RequestError::Unsent(cause)).await?,
            }
        };
        let view = for_peer(view, &peer);
        let input_state = InputState::new(&view, &peer);
        let request =
            Request::Attach { id: id.clone(), view: view.clone().offsets(true), resume: None };
        let ((), exchange) = self.open_with_retry(&request).await?;
        Ok(self.attachment(id, view, input_state, Resume::Repaint, Some(exchange)))
    }

    /// There is no exchange if the start's reply was lost.
    pub(super) fn view_from_start(
        &self,
        worker: &Worker,
        view: View,
        peer: &Peer,
        exchange: Option<Exchange>,
    ) -> Attachment {
        let is_pipe = worker.run.as_ref().is_some_and(|run| !run.notes.pty);
        let input_state = InputState { is_pipe, ..InputState::new(&view, peer) };
        if is_pipe && exchange.is_none() {
            self.connector.notify(Notice::InputCut);
        }
        let position = Resume::From { offset: 0, shown: 0 };
        self.attachment(worker.id.clone(), view, input_state, position, exchange)
    }

    fn attachment(
        &self,
        id: WorkerId,
        view: View,
        input_state: InputState,
        position: Resume,
        exchange: Option<Exchange>,
    ) -> Attachment {
        let (host, input_state) = (self.clone(), Arc::new(Mutex::new(input_state)));
        let mut viewer = Viewer {
            host,
            id,
            view,
            input_state: Arc::clone(&input_state),
            replies: None,
            position,
        };
        viewer.replies = exchange.map(|exchange| viewer.use_exchange(exchange, true));
        let output = stream::try_unfold(Some(viewer), async |viewer| {
            let Some(mut viewer) = viewer else { return Ok(None) };
            Ok(viewer.next().await?.map(|shown| {
                let goes_on = !matches!(shown, Shown::Ended(_));
                (shown, goes_on.then_some(viewer))
            }))
        });
        // The link closes when its host is dropped, so each direction holds the host.
        let input =
            sink::unfold((self.clone(), input_state), async |(host, input_state), typed| {
                pass_on(&input_state, typed).await.map(|()| (host, input_state))
            });
        Attachment { output: output.boxed(), input: Box::pin(input) }
    }
}

impl Viewer {
    async fn next(&mut self) -> Result<Option<Shown>, HostError> {
        loop {
            let Some(replies) = &mut self.replies else {
                self.replies = Some(self.reattach().await?);
                continue;
            };
            match replies.item().await {
                Ok(Some((seen, bytes))) => {
                    if let Some(shown) = self.note(seen, bytes) {
                        return Ok(Some(shown));
                    }
                }
                Ok(None) => return Ok(None),
                Err(failure) => {
                    self.replies = None;
                    self.report_lost_input();
                    self.host.recover(failure).await?;
                }
            }
        }
    }

    fn note(&mut self, seen: AttachItem, bytes: Vec<u8>) -> Option<Shown> {
        match seen {
            AttachItem::Output(stream) => {
                if let Resume::From { shown, .. } = &mut self.position {
                    *shown += bytes.len() as u64;
                }
                Some(Shown::Output(stream, bytes))
            }
            AttachItem::Repaint => {
                self.position = Resume::Repaint;
                Some(Shown::Repaint)
            }
            AttachItem::Reached(offset) => {
                self.position = Resume::From { offset, shown: 0 };
                self.view.offsets.then_some(Shown::Reached(offset))
            }
            AttachItem::Missed(gap) => Some(Shown::Missed(gap)),
            AttachItem::Taken(bytes) => {
                self.input_state.lock().taken = bytes;
                None
            }
            AttachItem::Suspended { was_raw } => Some(Shown::Suspended { was_raw }),
            AttachItem::TtyUse(now) => Some(Shown::TtyUse(now)),
            AttachItem::Tty => Some(Shown::Tty(bytes)),
            AttachItem::Ended(worker) => Some(Shown::Ended(worker)),
        }
    }

    fn report_lost_input(&self) {
        let mut input_state = self.input_state.lock();
        let unknown =
            mem::take(&mut input_state.sent).saturating_sub(mem::take(&mut input_state.taken));
        let is_cut =
            input_state.channel.take().is_some() && input_state.is_pipe && !input_state.has_ended;
        drop(input_state);
        if unknown > 0 {
            self.host.connector.notify(Notice::InputUnknown(unknown));
        }
        if is_cut {
            self.host.connector.notify(Notice::InputCut);
        }
    }

    async fn reattach(&mut self) -> Result<Replies, HostError> {
        let asked = self.input_state.lock().size;
        let mut view = self.view.clone();
        view.size = asked.or(view.size);
        view.appearance = self.input_state.lock().appearance.unwrap_or_default();
        let mut joined = None;
        // Reconnecting may show more notices and prompts, so the attendant is asked again afterwards.
        let mut exchange = loop {
            let needs_repaint = self.host.connector.settings.attendant.take_repaint_wish();
            match joined.take() {
                Some(exchange) if !needs_repaint || self.position == Resume::Repaint => {
                    break exchange;
                }
                _ if needs_repaint => self.position = Resume::Repaint,
                _ => {}
            }
            let (id, view, resume) = (self.id.clone(), view.clone(), Some(self.position));
            let ((), exchange) =
                self.host.open_with_retry(&Request::Attach { id, view, resume }).await?;
            joined = Some(exchange);
        };
        let since = self.input_state.lock().size.filter(|&now| Some(now) != asked);
        if let Some(size) = since {
            let resized = Message::new(&ViewerMessage::Resized(size), Vec::new())?;
            ignore(exchange.sender.send(&resized).await, "the next channel is told instead");
        }
        let InputState { is_pipe, has_ended, .. } = *self.input_state.lock();
        if has_ended && !is_pipe {
            let eof = Message::new(&ViewerMessage::Eof, Vec::new())?;
            ignore(exchange.sender.send(&eof).await, "the next channel is told instead");
        }
        let replies = self.use_exchange(exchange, !is_pipe);
        if let dropped @ 1.. = { mem::take(&mut self.input_state.lock().dropped) } {
            self.host.connector.notify(Notice::InputDropped(dropped));
            // The repaint may be here already. Shown first, it would have the notice written over it.
            tokio::task::yield_now().await;
        }
        Ok(replies)
    }

    fn use_exchange(
        &self,
        Exchange { sender, mut replies }: Exchange,
        takes_input: bool,
    ) -> Replies {
        let mut input_state = self.input_state.lock();
        // A terminal keeps the narrow window, so that a flood stops soon after Ctrl-C.
        if input_state.is_pipe || self.view.lossless {
            replies.widen();
        }
        let channel = InputChannel { sender: sender.into(), _slot: Arc::clone(&replies.slot) };
        input_state.channel = takes_input.then(|| Arc::new(channel));
        replies
    }
}

async fn pass_on(input_state: &Mutex<InputState>, typed: Typed) -> Result<(), HostError> {
    let (action, bytes) = match typed {
        Typed::Keys(bytes) => (ViewerMessage::Keys, bytes),
        Typed::Report(bytes) => (ViewerMessage::Report, bytes),
        Typed::Resized(size) => (ViewerMessage::Resized(size), Vec::new()),
        Typed::Appearance(told) => match &mut input_state.lock().appearance {
            Some(known) => {
                *known = told.or(*known);
                (ViewerMessage::Appearance(told), Vec::new())
            }
            None => return Ok(()),
        },
        Typed::Eof => (ViewerMessage::Eof, Vec::new()),
        other => return Err(HostError::Unsupported(format!("{other:?}"))),
    };
    let message = Message::new(&action, bytes)?;
    let (channel, is_pipe) = input_state.lock().admit(&action, message.bytes.len() as u64);
    let mut is_sent = false;
    if let Some(channel) = channel {
        let mut sender = channel.sender.lock().await;
        // The flush lets a client exit as soon as it has typed.
        is_sent = sender.send(&message).await.is_ok() && sender.flush().await.is_ok();
    }
    if is_pipe && !is_sent {
        // Block, so that the sender stops. The output stream reports why.
        future::pending::<()>().await;
    }
    Ok(())
}

impl InputState {
    fn new(view: &View, peer: &Peer) -> Self {
        Self { appearance: knows_terminals(peer).then_some(view.appearance), ..Self::default() }
    }

    /// Keys that find the link down are dropped: they were meant for a screen that may have changed.
    fn admit(&mut self, action: &ViewerMessage, len: u64) -> (Option<Arc<InputChannel>>, bool) {
        match (action, &self.channel) {
            (ViewerMessage::Resized(size), _) => self.size = Some(*size),
            (ViewerMessage::Eof, _) => self.has_ended = true,
            (ViewerMessage::Keys | ViewerMessage::Report, Some(_)) => self.sent += len,
            (ViewerMessage::Keys, None) if !self.is_pipe => self.dropped += len,
            (ViewerMessage::Keys | ViewerMessage::Report, None)
            | (ViewerMessage::Appearance(_), _) => {}
        }
        (self.channel.clone(), self.is_pipe)
    }
}
