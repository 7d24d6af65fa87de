//! One channel: messages in both directions, each a line of JSON and then any bytes.

use std::mem;
use std::sync::Arc;

use bytes::Buf;
use exeunt_host_api::{HostError, Input};
use serde::Serialize;
use tokio::sync::Semaphore;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio_util::sync::CancellationToken;

use super::frame::{Frame, HEADER, MAX_BODY, Part};
use super::mux::{Mux, QUEUE, WINDOW};

/// The most JSON in one message, and the most bytes after it.
const MAX_LEN: usize = Input::MAX_LEN;
/// The window of a channel that carries bulk. It is twice that of ssh, which is then the limit.
const WIDE_WINDOW: u32 = 4 << 20;

#[derive(Debug, Default)]
pub(crate) struct Message {
    pub json: Vec<u8>,
    pub bytes: Vec<u8>,
}

impl Message {
    pub(crate) fn new(head: &impl Serialize, bytes: Vec<u8>) -> Result<Self, HostError> {
        let json = serde_json::to_vec(head)
            .map_err(|error| HostError::Invalid(format!("cannot encode a message: {error}")))?;
        let message = Self { json, bytes };
        message.check().map(|()| message)
    }

    fn check(&self) -> Result<(), HostError> {
        if self.json.len().max(self.bytes.len()) > MAX_LEN {
            let limit = format!("one message holds at most {} MiB", MAX_LEN >> 20);
            return Err(HostError::OverLimit(limit));
        }
        Ok(())
    }
}

/// The channel closes when both halves have been dropped.
#[derive(Debug)]
pub(crate) struct Channel {
    pub sender: Sender,
    pub receiver: Receiver,
}

/// The peer has closed the channel, or the stream has broken.
#[derive(Debug, thiserror::Error)]
#[error("the channel is closed")]
pub(crate) struct Closed;

#[derive(Debug)]
struct ChannelHandle {
    mux: Arc<Mux>,
    id: u32,
}

impl Drop for ChannelHandle {
    fn drop(&mut self) {
        self.mux.close(self.id);
    }
}

#[derive(Debug)]
pub(crate) struct Sender {
    handle: Arc<ChannelHandle>,
    credit: Arc<Semaphore>,
    closed: CancellationToken,
}

#[derive(Debug)]
pub(crate) struct Receiver {
    handle: Arc<ChannelHandle>,
    parts: UnboundedReceiver<Part>,
    /// The part of the next message received so far, and whether its JSON is complete.
    partial: (Message, bool),
    /// Bytes that have been read, and not yet returned as credit.
    unacknowledged: u32,
    window: u32,
}

impl Channel {
    pub(super) fn new(
        mux: Arc<Mux>,
        id: u32,
        parts: UnboundedReceiver<Part>,
        credit: Arc<Semaphore>,
        closed: CancellationToken,
    ) -> Self {
        let handle = Arc::new(ChannelHandle { mux, id });
        let sender = Sender { handle: Arc::clone(&handle), credit, closed };
        let receiver = Receiver {
            handle,
            parts,
            partial: Default::default(),
            unacknowledged: 0,
            window: WINDOW,
        };
        Self { sender, receiver }
    }
}

impl Sender {
    /// Waits for credit. If this is cancelled, the channel is good only for closing.
    pub(crate) async fn send(&mut self, message: &Message) -> Result<(), Closed> {
        let ChannelHandle { mux, id } = &*self.handle;
        let mut rest = Buf::chain(&message.json[..], &b"\n"[..]).chain(&message.bytes[..]);
        while rest.has_remaining() {
            let len = rest.remaining().min(MAX_BODY);
            let (cost, is_last) = ((HEADER + len) as u32, len == rest.remaining());
            self.credit.acquire_many(cost).await.map_err(|_| Closed)?.forget();
            let room = Arc::clone(&mux.room).acquire_many_owned(cost).await.map_err(|_| Closed)?;
            mux.enqueue(Frame::data(*id, (&mut rest).take(len), is_last), Some(room));
        }
        Ok(())
    }

    /// Waits until all that has been sent is with the transport, and no longer in this process.
    pub(crate) async fn flush(&mut self) -> Result<(), Closed> {
        self.handle.mux.room.acquire_many(QUEUE).await.map(drop).map_err(|_| Closed)
    }

    /// Completes once the channel is closed, though messages may still be unread.
    pub(crate) fn closed(&self) -> impl Future<Output = ()> + use<> {
        self.closed.clone().cancelled_owned()
    }
}

impl Receiver {
    /// The next message, or `None` once the channel is closed, even within one. Cancel-safe.
    pub(crate) async fn receive(&mut self) -> Result<Option<Message>, HostError> {
        while let Some(part) = self.parts.recv().await {
            self.unacknowledged += part.cost();
            if self.unacknowledged >= self.window / 4 {
                self.handle.mux.grant(self.handle.id, mem::take(&mut self.unacknowledged));
            }
            let (message, is_past_json) = &mut self.partial;
            let mut rest = &part.bytes[..];
            if !*is_past_json {
                let end = memchr::memchr(b'\n', rest);
                message.json.extend_from_slice(&rest[..end.unwrap_or(rest.len())]);
                (rest, *is_past_json) =
                    end.map_or((&[][..], false), |end| (&rest[end + 1..], true));
            }
            message.bytes.extend_from_slice(rest);
            message.check()?;
            if part.is_last {
                return Ok(Some(mem::take(&mut self.partial).0));
            }
        }
        Ok(None)
    }

    /// Enlarges the window to fill a link with high latency. On a slow link that adds delay.
    pub(crate) fn widen(&mut self) {
        let more = WIDE_WINDOW - mem::replace(&mut self.window, WIDE_WINDOW);
        self.handle.mux.grant(self.handle.id, more);
    }
}
