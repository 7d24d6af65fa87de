//! A viewer's input, on its way to whichever keeper the worker has now.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use tokio::sync::{self, watch};

use super::dial::connection_error;
use crate::connection::{Channel, FrameWriter, Frames, MAX_RUN, unless_gone};
use crate::protocol::ViewerMessage;
use crate::{HostError, Typed, View};

#[derive(Debug)]
pub(super) struct Uplink {
    /// Absent between two keepers.
    writer: sync::Mutex<Option<FrameWriter>>,
    /// Changes with each new writer.
    renewed: watch::Sender<()>,
    /// How many bytes of input have gone to this keeper.
    sent: AtomicU64,
    /// What a successor must be told again: the view as it is now, and whether the input has ended.
    told: Mutex<(View, bool)>,
    takes_appearance: bool,
}

impl Uplink {
    pub(super) fn new(writer: FrameWriter, view: View, takes_appearance: bool) -> Self {
        let (renewed, sent) = Default::default();
        Self {
            writer: Some(writer).into(),
            renewed,
            sent,
            told: (view, false).into(),
            takes_appearance,
        }
    }

    pub(super) fn view(&self) -> View {
        self.told.lock().0.clone()
    }

    pub(super) async fn send(&self, typed: Typed) -> Result<(), HostError> {
        let message = match typed {
            Typed::Keys(bytes) => return self.send_bytes(Channel::Main, &bytes).await,
            Typed::Report(bytes) => return self.send_bytes(Channel::Side, &bytes).await,
            Typed::Appearance(_) if !self.takes_appearance => return Ok(()),
            Typed::Appearance(appearance) => {
                let view = &mut self.told.lock().0;
                view.appearance = appearance.or(view.appearance);
                ViewerMessage::Appearance(appearance.into())
            }
            Typed::Resized(size) => {
                self.told.lock().0.size = Some(size);
                ViewerMessage::Resized(size)
            }
            Typed::Eof => {
                self.told.lock().1 = true;
                ViewerMessage::Eof
            }
            other => return Err(HostError::Unsupported(format!("{other:?}"))),
        };
        let mut frames = Frames::default();
        frames.message(&message).map_err(connection_error)?;
        self.write(&frames, 0).await
    }

    /// Stops writing to a dead keeper. Gives the writer, and how many bytes of input it took.
    pub(super) async fn disconnect(&self) -> (Option<FrameWriter>, u64) {
        (self.writer.lock().await.take(), self.sent.swap(0, Relaxed))
    }

    pub(super) async fn connect(&self, mut writer: FrameWriter) -> Result<(), HostError> {
        if self.told.lock().1 {
            unless_gone(writer.send(&ViewerMessage::Eof).await).map_err(connection_error)?;
        }
        *self.writer.lock().await = Some(writer);
        self.renewed.send_replace(());
        Ok(())
    }

    async fn send_bytes(&self, channel: Channel, bytes: &[u8]) -> Result<(), HostError> {
        for run in bytes.chunks(MAX_RUN) {
            let mut frames = Frames::default();
            frames.bytes(channel, run);
            self.write(&frames, run.len()).await?;
        }
        Ok(())
    }

    /// A keeper does nothing with a part of a frame, so one that could not be written goes to the successor. If
    /// there is none, the output says why, and this only blocks.
    async fn write(&self, frame: &Frames, input_len: usize) -> Result<(), HostError> {
        let mut renewed = self.renewed.subscribe();
        loop {
            if let Some(writer) = &mut *self.writer.lock().await
                && unless_gone(writer.write(frame).await).map_err(connection_error)?.is_some()
            {
                self.sent.fetch_add(input_len as u64, Relaxed);
                return Ok(());
            }
            renewed.changed().await.map_err(HostError::cannot("wait for a keeper"))?;
        }
    }
}
