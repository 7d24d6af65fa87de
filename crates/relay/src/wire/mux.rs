//! Many channels on one stream.
//!
//! The reader never waits for a channel: each may be sent only what it has granted room for. So a
//! channel that nobody reads holds up no other, and no heartbeat.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use std::{future, io};

use exeunt_detached::ignore;
use parking_lot::Mutex;
use tokio::io::{AsyncWriteExt, BufWriter};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::channel::Channel;
use super::frame::{Frame, Part};
use super::{Inbound, StreamError, Writer};

/// The most channels that are open at once on one stream.
pub(crate) const MAX_CHANNELS: usize = 4096;
/// What each side may send on a new channel before it is granted more.
pub(super) const WINDOW: u32 = 256 << 10;
/// The most credit that one channel may hold.
const MAX_CREDIT: usize = 1 << 30;
/// The bytes of data that wait for the stream. A short message waits behind no more than this.
pub(super) const QUEUE: u32 = 256 << 10;
/// A peer is given up once it has missed this many heartbeats.
pub(crate) const HEARTBEATS_MISSED: u32 = 4;

#[derive(Debug)]
pub(crate) struct Mux {
    table: Mutex<Table>,
    /// Bounded by `room` for data, and by the channels and their windows for the rest.
    outbox: UnboundedSender<Queued>,
    pub(super) room: Arc<Semaphore>,
}

type Queued = (Vec<u8>, Option<OwnedSemaphorePermit>);

#[derive(Debug, Default)]
struct Table {
    channels: HashMap<u32, ChannelState>,
    last_opened: u32,
    is_shut: bool,
}

/// The stream's end of a channel. Dropping it closes the channel, after what has already come.
#[derive(Debug)]
struct ChannelState {
    inbox: UnboundedSender<Part>,
    /// What the peer may still send.
    granted: u32,
    /// What we may still send.
    credit: Arc<Semaphore>,
    closed: CancellationToken,
}

impl Drop for ChannelState {
    fn drop(&mut self) {
        self.credit.close();
        self.closed.cancel();
    }
}

/// Moves a mux's frames. Dropping it closes every channel.
#[derive(Debug)]
pub(crate) struct Driver {
    mux: Arc<Mux>,
    outbox: UnboundedReceiver<Queued>,
}

impl Mux {
    pub(crate) fn new() -> (Arc<Self>, Driver) {
        let (outbox, queued) = unbounded_channel();
        let room = Arc::new(Semaphore::new(QUEUE as usize));
        let mux = Arc::new(Self { table: Mutex::default(), outbox, room });
        (Arc::clone(&mux), Driver { mux, outbox: queued })
    }

    pub(crate) fn is_shut(&self) -> bool {
        self.table.lock().is_shut
    }

    /// A new channel, unless the stream has broken.
    pub(crate) fn open(self: &Arc<Self>) -> Option<Channel> {
        let mut table = self.table.lock();
        if table.is_shut {
            return None;
        }
        loop {
            let id = table.last_opened.wrapping_add(1);
            table.last_opened = id;
            if !table.channels.contains_key(&id) {
                self.enqueue(Frame::Open(id).encode(), None);
                return Some(self.add(&mut table, id));
            }
        }
    }

    fn add(self: &Arc<Self>, table: &mut Table, id: u32) -> Channel {
        let (inbox, parts) = unbounded_channel();
        let (credit, closed) =
            (Arc::new(Semaphore::new(WINDOW as usize)), CancellationToken::new());
        let channel =
            Channel::new(Arc::clone(self), id, parts, Arc::clone(&credit), closed.clone());
        table.channels.insert(id, ChannelState { inbox, granted: WINDOW, credit, closed });
        channel
    }

    pub(super) fn enqueue(&self, frame: Vec<u8>, room: Option<OwnedSemaphorePermit>) {
        ignore(self.outbox.send((frame, room)), "each channel hears of a broken stream by itself");
    }

    pub(super) fn grant(&self, id: u32, bytes: u32) {
        if let Some(channel) = self.table.lock().channels.get_mut(&id) {
            channel.granted += bytes;
            self.enqueue(Frame::Credit(id, bytes).encode(), None);
        }
    }

    pub(super) fn close(&self, id: u32) {
        if self.table.lock().channels.remove(&id).is_some() {
            self.enqueue(Frame::Close(id).encode(), None);
        }
    }

    /// Handles a frame, and gives the channel if it opens one. Frames for a closed channel are
    /// ignored.
    fn take(self: &Arc<Self>, frame: Frame) -> Result<Option<Channel>, String> {
        let mut table = self.table.lock();
        match frame {
            Frame::Heartbeat => {}
            Frame::Open(id) if table.channels.contains_key(&id) => {
                return Err(format!("channel {id} was opened twice"));
            }
            Frame::Open(_) if table.channels.len() >= MAX_CHANNELS => {
                return Err(format!("at most {MAX_CHANNELS} channels may be open"));
            }
            Frame::Open(id) => return Ok(Some(self.add(&mut table, id))),
            Frame::Data(id, part) => {
                if let Some(channel) = table.channels.get_mut(&id) {
                    let left = channel.granted.checked_sub(part.cost());
                    channel.granted =
                        left.ok_or_else(|| format!("channel {id} ran past its credit"))?;
                    ignore(channel.inbox.send(part), "the channel is still used, but not read");
                }
            }
            Frame::Credit(id, bytes) => {
                if let Some(ChannelState { credit, .. }) = table.channels.get(&id) {
                    if credit.available_permits() + bytes as usize > MAX_CREDIT {
                        return Err(format!("channel {id} was granted over {MAX_CREDIT} bytes"));
                    }
                    credit.add_permits(bytes as usize);
                }
            }
            Frame::Close(id) => drop(table.channels.remove(&id)),
        }
        Ok(None)
    }
}

impl Driver {
    /// Runs until the stream breaks. `accept` is given each channel that the peer opens.
    pub(crate) async fn run(
        &mut self,
        (mut inbound, writer): (Inbound, Writer),
        heartbeat: Duration,
        mut accept: impl FnMut(Channel),
    ) -> StreamError {
        let Self { mux, outbox } = self;
        let reading = async {
            loop {
                while let Some(frame) = Frame::decode(&mut inbound.unread)? {
                    mux.take(frame).map_err(StreamError::Garbled)?.map(&mut accept);
                }
                inbound.fill(heartbeat.saturating_mul(HEARTBEATS_MISSED)).await?;
            }
        };
        let writing = async {
            let written = write(outbox, BufWriter::new(writer), heartbeat).await;
            ignore(written, "what the peer sent before it left is still to be read");
            future::pending().await
        };
        let Err(broken): Result<Infallible, StreamError> = tokio::select! {
            read = reading => read,
            never = writing => never,
        };
        broken
    }
}

async fn write(
    outbox: &mut UnboundedReceiver<Queued>,
    mut writer: BufWriter<Writer>,
    heartbeat: Duration,
) -> io::Result<Infallible> {
    let mut batch = Vec::new();
    loop {
        if timeout(heartbeat, outbox.recv_many(&mut batch, MAX_CHANNELS)).await.is_err() {
            batch.push((Frame::Heartbeat.encode(), None));
        }
        for (frame, _) in &batch {
            writer.write_all(frame).await?;
        }
        writer.flush().await?;
        batch.clear();
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        *self.mux.table.lock() = Table { is_shut: true, ..Table::default() };
        self.mux.room.close();
    }
}
