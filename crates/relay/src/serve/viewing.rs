//! An attached client, in both directions at once.

use std::future;
use std::pin::{Pin, pin};

use exeunt_detached::ignore;
use exeunt_host_api::{Attachment, Feed, HostError, Shown, Typed};
use futures_util::{Sink, SinkExt, StreamExt, TryStreamExt};
use tokio::sync::watch;
use tokio::time::timeout;

use super::LINGER;
use super::answer::Halt;
use crate::wire::channel::{Channel, Message, Receiver};
use crate::wire::message::{Gesture, Reply, Seen};

type Keyboard = Pin<Box<dyn Sink<Typed, Error = HostError> + Send>>;

/// An attachment, in the terms of the protocol.
pub(super) struct Viewing {
    pub output: Feed<(Seen, Vec<u8>)>,
    /// Absent where there is only a log left to read.
    pub input: Option<Keyboard>,
}

impl From<Attachment> for Viewing {
    fn from(Attachment { output, input }: Attachment) -> Self {
        let seen = output.try_filter_map(|shown| {
            future::ready(Ok(match shown {
                Shown::Output(stream, bytes) => Some((Seen::Output(stream), bytes)),
                Shown::Repaint => Some((Seen::Repaint, Vec::new())),
                Shown::Reached(offset) => Some((Seen::Reached(offset), Vec::new())),
                Shown::Missed(gap) => Some((Seen::Missed(gap), Vec::new())),
                Shown::Ended(worker) => Some((Seen::Ended(worker), Vec::new())),
                _ => None,
            }))
        });
        Self { output: seen.boxed(), input: Some(input) }
    }
}

pub(super) async fn attend(viewing: Viewing, channel: &mut Channel) -> Result<(), Halt> {
    let (Viewing { mut output, input }, Channel { sender, receiver }) = (viewing, channel);
    let (taken, mut count) = watch::channel(0);
    let (mut typing, mut closed) = (pin!(pass_on(receiver, input, taken)), pin!(sender.closed()));
    loop {
        let next = tokio::select! {
            biased;
            typed = &mut typing => return typed,
            () = &mut closed => break,
            Ok(()) = count.changed() => Some((Seen::Taken(*count.borrow_and_update()), Vec::new())),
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
                Err(Halt::Closed) => break,
                shown => shown?,
            },
            // A message that has been begun is finished, or an error could not follow it.
            typed = &mut typing => return showing.await.and(typed),
        }
    }
    ignore(timeout(LINGER, typing).await, "the worker is not reading, and its client has left");
    Err(Halt::Closed)
}

/// Ends when the client has left, and all that it sent has been passed on.
async fn pass_on(
    from: &mut Receiver,
    keyboard: Option<Keyboard>,
    taken: watch::Sender<u64>,
) -> Result<(), Halt> {
    let Some(mut keyboard) = keyboard else { return future::pending().await };
    while let Some(Message { json, bytes }) = from.receive().await? {
        let len = bytes.len() as u64;
        let typed = match serde_json::from_slice(&json) {
            Ok(Gesture::Keys) => Typed::Keys(bytes),
            Ok(Gesture::Report) => Typed::Report(bytes),
            Ok(Gesture::Resized(size)) => Typed::Resized(size),
            Ok(Gesture::Eof) => Typed::Eof,
            Err(error) => return Err(HostError::Unsupported(error.to_string()).into()),
        };
        keyboard.send(typed).await?;
        if len > 0 {
            taken.send_modify(|taken| *taken += len);
        }
    }
    Err(Halt::Closed)
}
