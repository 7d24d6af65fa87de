//! An attached client, in both directions at once.

use std::future;
use std::pin::{Pin, pin};

use exeunt_detached::ignore;
use exeunt_host_api::{Attachment, Feed, HostError, Shown, Typed};
use futures_util::{Sink, SinkExt, StreamExt, TryStreamExt};
use tokio::sync::watch;
use tokio::time::timeout;

use super::LAST_INPUT_TIMEOUT;
use super::answer::AnswerError;
use crate::wire::channel::{Channel, Message, Receiver};
use crate::wire::message::{AttachItem, Reply, ViewerMessage};

type InputSink = Pin<Box<dyn Sink<Typed, Error = HostError> + Send>>;

/// An attachment, in the terms of the protocol.
pub(super) struct ServedAttachment {
    pub output: Feed<(AttachItem, Vec<u8>)>,
    /// Absent where there is only a log left to read.
    pub input: Option<InputSink>,
}

impl From<Attachment> for ServedAttachment {
    fn from(Attachment { output, input }: Attachment) -> Self {
        let seen = output.try_filter_map(|shown| {
            future::ready(Ok(match shown {
                Shown::Output(stream, bytes) => Some((AttachItem::Output(stream), bytes)),
                Shown::Repaint => Some((AttachItem::Repaint, Vec::new())),
                Shown::Reached(offset) => Some((AttachItem::Reached(offset), Vec::new())),
                Shown::Missed(gap) => Some((AttachItem::Missed(gap), Vec::new())),
                Shown::Ended(worker) => Some((AttachItem::Ended(worker), Vec::new())),
                Shown::Suspended { was_raw } => {
                    Some((AttachItem::Suspended { was_raw }, Vec::new()))
                }
                Shown::TtyUse(now) => Some((AttachItem::TtyUse(now), Vec::new())),
                Shown::Tty(bytes) => Some((AttachItem::Tty, bytes)),
                _ => None,
            }))
        });
        Self { output: seen.boxed(), input: Some(input) }
    }
}

pub(super) async fn forward(
    viewing: ServedAttachment,
    channel: &mut Channel,
) -> Result<(), AnswerError> {
    let (ServedAttachment { mut output, input }, Channel { sender, receiver }) = (viewing, channel);
    let (taken, mut count) = watch::channel(0);
    let (mut typing, mut closed) = (pin!(pass_on(receiver, input, taken)), pin!(sender.closed()));
    loop {
        let next = tokio::select! {
            biased;
            typed = &mut typing => return typed,
            () = &mut closed => break,
            Ok(()) = count.changed() => Some((AttachItem::Taken(*count.borrow_and_update()), Vec::new())),
            seen = output.try_next() => seen?,
        };
        let Some((seen, bytes)) = next else {
            return sender.reply(Reply::<()>::End, Vec::new()).await;
        };
        // A client that is not reading may still type.
        let mut showing = pin!(sender.reply(Reply::Item(seen), bytes));
        tokio::select! {
            biased;
            shown = &mut showing => match shown {
                Err(AnswerError::Closed) => break,
                shown => shown?,
            },
            // A message that has been begun is finished, or an error could not follow it.
            typed = &mut typing => return showing.await.and(typed),
        }
    }
    ignore(
        timeout(LAST_INPUT_TIMEOUT, typing).await,
        "the worker is not reading, and its client has left",
    );
    Err(AnswerError::Closed)
}

/// Ends when the client has left, and all that it sent has been passed on.
async fn pass_on(
    from: &mut Receiver,
    input: Option<InputSink>,
    taken: watch::Sender<u64>,
) -> Result<(), AnswerError> {
    let Some(mut input) = input else { return future::pending().await };
    while let Some(Message { json, bytes }) = from.receive().await? {
        let len = bytes.len() as u64;
        let typed = match serde_json::from_slice(&json) {
            Ok(ViewerMessage::Keys) => Typed::Keys(bytes),
            Ok(ViewerMessage::Report) => Typed::Report(bytes),
            Ok(ViewerMessage::Resized(size)) => Typed::Resized(size),
            Ok(ViewerMessage::Appearance(appearance)) => Typed::Appearance(appearance),
            Ok(ViewerMessage::Eof) => Typed::Eof,
            Err(error) => return Err(HostError::Unsupported(error.to_string()).into()),
        };
        input.send(typed).await?;
        if len > 0 {
            taken.send_modify(|taken| *taken += len);
        }
    }
    Err(AnswerError::Closed)
}
