//! An attachment that outlasts its link. Output is resumed; input is accounted for, never resent.
//!
//! It is the reader of the output who reconnects, and gives the writer its new channel.

use std::sync::Arc;
use std::{future, mem};

use exeunt_detached::ignore;
use exeunt_exit_evidence::WorkerId;
use exeunt_host_api::{Attachment, HostError, Shown, Typed, View, Worker};
use exeunt_screen::Size;
use futures_util::{StreamExt, sink, stream};
use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;

use super::RemoteHost;
use super::exchange::{Exchange, Replies};
use crate::Notice;
use crate::wire::channel::{Message, Sender};
use crate::wire::message::{Gesture, Request, Resume, Seen};

/// What the two directions share.
#[derive(Default)]
struct Keyboard {
    /// Absent while the link is down.
    line: Option<Arc<InputLine>>,
    /// A pipe closes with the link, and no later one opens it again.
    is_pipe: bool,
    has_ended: bool,
    size: Option<Size>,
    /// Bytes of input on this channel: those sent, and those that the relay has confirmed.
    sent: u64,
    taken: u64,
    dropped: u64,
}

struct InputLine {
    sender: tokio::sync::Mutex<Sender>,
    _slot: Arc<OwnedSemaphorePermit>,
}

struct Viewer {
    host: RemoteHost,
    id: WorkerId,
    view: View,
    keyboard: Arc<Mutex<Keyboard>>,
    /// Absent while the link is down.
    replies: Option<Replies>,
    place: Resume,
}

impl RemoteHost {
    pub(super) async fn view(&self, id: WorkerId, view: View) -> Result<Attachment, HostError> {
        let request =
            Request::Attach { id: id.clone(), view: view.clone().offsets(true), resume: None };
        let ((), exchange) = self.insist(&request).await?;
        Ok(self.attachment(id, view, Keyboard::default(), Resume::Repaint, Some(exchange)))
    }

    /// There is no exchange if the start's reply was lost.
    pub(super) fn view_from_start(
        &self,
        worker: &Worker,
        view: View,
        exchange: Option<Exchange>,
    ) -> Attachment {
        let is_pipe = worker.run.as_ref().is_some_and(|run| !run.notes.pty);
        let keyboard = Keyboard { is_pipe, ..Keyboard::default() };
        if is_pipe && exchange.is_none() {
            self.linker.tell(Notice::InputCut);
        }
        let place = Resume::From { offset: 0, shown: 0 };
        self.attachment(worker.id.clone(), view, keyboard, place, exchange)
    }

    fn attachment(
        &self,
        id: WorkerId,
        view: View,
        keyboard: Keyboard,
        place: Resume,
        exchange: Option<Exchange>,
    ) -> Attachment {
        let (host, keyboard) = (self.clone(), Arc::new(Mutex::new(keyboard)));
        let mut viewer =
            Viewer { host, id, view, keyboard: Arc::clone(&keyboard), replies: None, place };
        viewer.replies = exchange.map(|exchange| viewer.take_up(exchange, true));
        let output = stream::try_unfold(Some(viewer), async |viewer| {
            let Some(mut viewer) = viewer else { return Ok(None) };
            Ok(viewer.next().await?.map(|shown| {
                let goes_on = !matches!(shown, Shown::Ended(_));
                (shown, goes_on.then_some(viewer))
            }))
        });
        // The host is what keeps the link, so each direction holds it.
        let input = sink::unfold((self.clone(), keyboard), async |(host, keyboard), typed| {
            pass_on(&keyboard, typed).await.map(|()| (host, keyboard))
        });
        Attachment { output: output.boxed(), input: Box::pin(input) }
    }
}

impl Viewer {
    async fn next(&mut self) -> Result<Option<Shown>, HostError> {
        loop {
            let Some(replies) = &mut self.replies else {
                self.replies = Some(self.rejoin().await?);
                continue;
            };
            match replies.item().await {
                Ok(Some((seen, bytes))) => {
                    if let Some(shown) = self.note(seen, bytes) {
                        return Ok(Some(shown));
                    }
                }
                Ok(None) => return Ok(None),
                Err(miss) => {
                    self.replies = None;
                    self.account_for_input();
                    self.host.recover(miss).await?;
                }
            }
        }
    }

    fn note(&mut self, seen: Seen, bytes: Vec<u8>) -> Option<Shown> {
        match seen {
            Seen::Output(stream) => {
                if let Resume::From { shown, .. } = &mut self.place {
                    *shown += bytes.len() as u64;
                }
                Some(Shown::Output(stream, bytes))
            }
            Seen::Repaint => {
                self.place = Resume::Repaint;
                Some(Shown::Repaint)
            }
            Seen::Reached(offset) => {
                self.place = Resume::From { offset, shown: 0 };
                self.view.offsets.then_some(Shown::Reached(offset))
            }
            Seen::Missed(gap) => Some(Shown::Missed(gap)),
            Seen::Taken(bytes) => {
                self.keyboard.lock().taken = bytes;
                None
            }
            Seen::Ended(worker) => Some(Shown::Ended(worker)),
        }
    }

    fn account_for_input(&self) {
        let mut keyboard = self.keyboard.lock();
        let unknown = mem::take(&mut keyboard.sent).saturating_sub(mem::take(&mut keyboard.taken));
        let is_cut = keyboard.line.take().is_some() && keyboard.is_pipe && !keyboard.has_ended;
        drop(keyboard);
        if unknown > 0 {
            self.host.linker.tell(Notice::InputUnknown(unknown));
        }
        if is_cut {
            self.host.linker.tell(Notice::InputCut);
        }
    }

    async fn rejoin(&mut self) -> Result<Replies, HostError> {
        let asked = self.keyboard.lock().size;
        let view = asked.into_iter().fold(self.view.clone(), View::size);
        let mut joined = None;
        // Insisting can take more notices and prompts, so the wish is asked for again afterwards.
        let mut exchange = loop {
            let wishes_repaint = self.host.linker.settings.attendant.take_repaint_wish();
            match joined.take() {
                Some(exchange) if !wishes_repaint || self.place == Resume::Repaint => {
                    break exchange;
                }
                _ if wishes_repaint => self.place = Resume::Repaint,
                _ => {}
            }
            let (id, view, resume) = (self.id.clone(), view.clone(), Some(self.place));
            let ((), exchange) = self.host.insist(&Request::Attach { id, view, resume }).await?;
            joined = Some(exchange);
        };
        let since = self.keyboard.lock().size.filter(|&now| Some(now) != asked);
        if let Some(size) = since {
            let resized = Message::new(&Gesture::Resized(size), Vec::new())?;
            ignore(exchange.sender.send(&resized).await, "the next channel is told instead");
        }
        let is_pipe = self.keyboard.lock().is_pipe;
        let replies = self.take_up(exchange, !is_pipe);
        if let dropped @ 1.. = { mem::take(&mut self.keyboard.lock().dropped) } {
            self.host.linker.tell(Notice::InputDropped(dropped));
            // The repaint may be here already. Shown first, it would have the notice written over it.
            tokio::task::yield_now().await;
        }
        Ok(replies)
    }

    fn take_up(&self, Exchange { sender, mut replies }: Exchange, takes_input: bool) -> Replies {
        let mut keyboard = self.keyboard.lock();
        // A terminal keeps the narrow window, so that a flood stops soon after Ctrl-C.
        if keyboard.is_pipe || self.view.lossless {
            replies.widen();
        }
        let line = InputLine { sender: sender.into(), _slot: Arc::clone(&replies.slot) };
        keyboard.line = takes_input.then(|| Arc::new(line));
        replies
    }
}

async fn pass_on(keyboard: &Mutex<Keyboard>, typed: Typed) -> Result<(), HostError> {
    let (gesture, bytes) = match typed {
        Typed::Keys(bytes) => (Gesture::Keys, bytes),
        Typed::Report(bytes) => (Gesture::Report, bytes),
        Typed::Resized(size) => (Gesture::Resized(size), Vec::new()),
        Typed::Eof => (Gesture::Eof, Vec::new()),
        other => return Err(HostError::Unsupported(format!("{other:?}"))),
    };
    let message = Message::new(&gesture, bytes)?;
    let (line, is_pipe) = keyboard.lock().admit(&gesture, message.bytes.len() as u64);
    let mut is_sent = false;
    if let Some(line) = line {
        let mut sender = line.sender.lock().await;
        // The flush lets a client exit as soon as it has typed.
        is_sent = sender.send(&message).await.is_ok() && sender.flush().await.is_ok();
    }
    if is_pipe && !is_sent {
        // Taking no more holds back whoever feeds us. It is for the output to say why.
        future::pending::<()>().await;
    }
    Ok(())
}

impl Keyboard {
    /// Keys that find the link down are dropped: they were meant for a screen that may have changed.
    fn admit(&mut self, gesture: &Gesture, len: u64) -> (Option<Arc<InputLine>>, bool) {
        match (gesture, &self.line) {
            (Gesture::Resized(size), _) => self.size = Some(*size),
            (Gesture::Eof, _) => self.has_ended = true,
            (Gesture::Keys | Gesture::Report, Some(_)) => self.sent += len,
            (Gesture::Keys, None) if !self.is_pipe => self.dropped += len,
            (Gesture::Keys | Gesture::Report, None) => {}
        }
        (self.line.clone(), self.is_pipe)
    }
}
