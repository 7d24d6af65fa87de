//! A viewer's frames, with no gap and no repeat when its keeper dies.
//!
//! A keeper ends each batch of frames with the offset that it has reached, and a batch is passed on only once it is
//! whole. So the viewer can join the successor, and take what lies in between from the log.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use bytes::BytesMut;
use exeunt_exit_evidence::WorkerId;

use super::dial::{KeeperClient, connection_error, reply_error};
use super::uplink::Uplink;
use super::{LocalHost, run_blocking};
use crate::connection::{Channel, Connection, Frame, FrameReader, FrameWriter};
use crate::home::Home;
use crate::log::Reader;
use crate::protocol::{Reply, Request, Synced};
use crate::terminal::{Playback, Played};
use crate::{Host, HostError, Stream, TtyUse, View, Worker};

/// A viewer that is further behind than this gets a repaint instead, unless it is lossless.
const MAX_CATCH_UP: u64 = 4 << 20;

pub(super) struct Downlink {
    host: LocalHost,
    pub id: WorkerId,
    pub uplink: Arc<Uplink>,
    reader: FrameReader,
    is_starter: bool,
    is_terminal: bool,
    /// The end of the last whole batch. Absent before the first, and with a keeper that makes no batches.
    synced: Option<Synced>,
    is_batched: bool,
    batch: Vec<Frame<Reply>>,
    ready: VecDeque<Frame<Reply>>,
    catch_up: Option<CatchUp>,
    uses_tty: bool,
}

pub(super) enum Received {
    Frame(Frame<Reply>),
    /// The worker has ended, and the viewer is too far behind to be given the rest.
    EndedUnseen(Box<Worker>),
}

/// The part of the log that no keeper has sent.
struct CatchUp {
    playback: Playback,
    offsets: Range<u64>,
    /// What follows it, if not a keeper's frames.
    end: Option<Box<Worker>>,
    /// The successor holds the worker up, and keeps its log, while its starter has these open.
    _old_connection: (Option<FrameReader>, Option<FrameWriter>),
}

impl Downlink {
    pub(super) fn attached(host: &LocalHost, client: KeeperClient, view: View) -> Self {
        let KeeperClient { id, connection: Connection { reader, writer }, takes_appearance } =
            client;
        Self {
            host: host.clone(),
            id,
            uplink: Arc::new(Uplink::new(writer, view, takes_appearance)),
            reader,
            is_starter: false,
            is_terminal: true,
            synced: None,
            is_batched: false,
            batch: Vec::new(),
            ready: VecDeque::new(),
            catch_up: None,
            uses_tty: false,
        }
    }

    pub(super) fn from_start(
        host: &LocalHost,
        client: KeeperClient,
        view: View,
        is_terminal: bool,
    ) -> Self {
        Self {
            is_starter: true,
            is_terminal,
            synced: Some(Synced::default()),
            ..Self::attached(host, client, view)
        }
    }

    pub(super) async fn next(&mut self) -> Result<Received, HostError> {
        loop {
            if let Some(frame) = self.ready.pop_front() {
                if let Frame::Message(Reply::TtyUse(now)) = &frame {
                    self.uses_tty = *now != TtyUse::None;
                }
                return Ok(Received::Frame(frame));
            }
            if let Some(catch_up) = self.catch_up.take() {
                let says_offsets = self.uplink.view().offsets;
                (self.catch_up, self.ready) =
                    run_blocking(move || catch_up.step(says_offsets)).await?;
                continue;
            }
            match self.reader.frame().await.map_err(connection_error)? {
                Some(Frame::Message(Reply::Synced(synced))) => {
                    (self.synced, self.is_batched) = (Some(synced), true);
                    self.ready.extend(self.batch.drain(..));
                }
                Some(
                    frame @ (Frame::Message(Reply::Ended(_) | Reply::TtyUse(_))
                    | Frame::Bytes(Channel::Tty, _)),
                ) if self.batch.is_empty() => self.ready.push_back(frame),
                Some(frame) if self.is_batched => self.batch.push(frame),
                Some(frame) => {
                    self.synced = None;
                    self.ready.push_back(frame);
                }
                None => {
                    if let Some(worker) = Box::pin(self.rejoin()).await? {
                        return Ok(Received::EndedUnseen(worker));
                    }
                }
            }
        }
    }

    /// The next `len` bytes, and any more that their last frame has. There are fewer if the keeper dies.
    pub(super) async fn bytes(&mut self, len: usize) -> Result<Vec<u8>, HostError> {
        let mut all = Vec::new();
        while all.len() < len {
            let frame = match self.ready.pop_front() {
                None => self.reader.frame().await.map_err(connection_error)?,
                batched => batched,
            };
            match frame {
                Some(Frame::Bytes(_, bytes)) => all.extend_from_slice(&bytes),
                Some(Frame::Message(other)) => return Err(reply_error(other)),
                None => break,
            }
        }
        Ok(all)
    }

    /// Goes on with the keeper's successor, or with the log. Gives a worker that has ended if it can do neither.
    async fn rejoin(&mut self) -> Result<Option<Box<Worker>>, HostError> {
        let ((old_writer, sent), view) = (self.uplink.disconnect().await, self.uplink.view());
        let taken = self.synced.map_or(0, |synced| synced.input);
        self.batch.clear();
        if std::mem::take(&mut self.uses_tty) {
            self.ready.push_back(Frame::Message(Reply::TtyUse(TtyUse::None)));
        }
        let from = self.catch_up_from(view.lossless || !self.is_terminal).await?;
        if taken < sent
            && !view.read_only
            && self.host.status(&self.id).await?.verdict.ending().is_none()
        {
            let cause = "its keeper died, and the rest may or may not have reached it".to_owned();
            let (id, written, total) = (self.id.clone(), taken as usize, sent as usize);
            return Err(HostError::InputIncomplete { id, written, total, cause });
        }

        let request = match from {
            Some(_) => Request::Rejoin { view, is_starter: self.is_starter },
            None => Request::Attach(view),
        };
        let (mut old_reader, mut end) = (None, None);
        let until = match self.join(&request).await? {
            Ok((Connection { reader, writer }, synced)) => {
                old_reader = Some(std::mem::replace(&mut self.reader, reader));
                (self.synced, self.is_batched) = (synced, synced.is_some());
                self.uplink.connect(writer).await?;
                synced.map(|synced| synced.offset)
            }
            Err(worker) if from.and(worker.log_end()).is_none() => return Ok(Some(worker)),
            Err(worker) => end.insert(worker).log_end(),
        };
        if let Some(offsets) = from.zip(until).map(|(from, until)| from..until) {
            let (played, is_terminal) = (offsets.clone(), self.is_terminal);
            let open = move |home: &Home, id: &WorkerId| {
                Playback::open(&home.worker_dir(id), played, is_terminal)
            };
            let playback = self.host.on_disk(&self.id, open).await?;
            self.catch_up =
                Some(CatchUp { playback, offsets, end, _old_connection: (old_reader, old_writer) });
        }
        Ok(None)
    }

    /// The offset from which the viewer is to be given the log, unless a repaint will do.
    async fn catch_up_from(&self, is_lossless: bool) -> Result<Option<u64>, HostError> {
        let Some(Synced { offset, .. }) = self.synced else { return Ok(None) };
        let is_near = move |home: &Home, id: &WorkerId| {
            let (reader, end) = Reader::open(&home.worker_dir(id))?;
            let has_gaps = home.read_worker(id).run.is_none_or(|run| run.notes.log_incomplete);
            Ok::<_, HostError>(
                !has_gaps && reader.keeps(offset) && end.saturating_sub(offset) <= MAX_CATCH_UP,
            )
        };
        Ok((is_lossless || self.host.on_disk(&self.id, is_near).await?).then_some(offset))
    }

    /// The new connection, and for a rejoin where its output begins. Or else the worker, which has ended.
    async fn join(
        &self,
        request: &Request,
    ) -> Result<Result<(Connection, Option<Synced>), Box<Worker>>, HostError> {
        loop {
            let mut client = match self.host.call(&self.id, request, &[]).await {
                Err(HostError::Ended(_)) => {
                    return Ok(Err(self.host.status(&self.id).await?.into()));
                }
                client => client?,
            };
            let reply = match client.reply().await {
                Ok(Reply::Done) if matches!(request, Request::Attach(_)) => {
                    return Ok(Ok((client.connection, None)));
                }
                Ok(Reply::Done) => client.reply().await,
                reply => reply,
            };
            match reply {
                Ok(Reply::Synced(synced)) => return Ok(Ok((client.connection, Some(synced)))),
                Ok(Reply::Ended(worker)) => return Ok(Err(worker)),
                Ok(other) => return Err(reply_error(other)),
                Err(HostError::Unanswered(_)) => {}
                Err(error) => return Err(error),
            }
        }
    }
}

impl CatchUp {
    /// Gives the frames for the next piece of the log, and itself unless that was the last.
    fn step(
        mut self,
        says_offsets: bool,
    ) -> Result<(Option<Self>, VecDeque<Frame<Reply>>), HostError> {
        let (mut frames, from) = (VecDeque::new(), self.offsets.start);
        let has_more = self.playback.step(&[from], |played| match played {
            Played::Output(stream, offsets, fed) if offsets.start >= from => {
                let channel = if stream == Stream::Stdout { Channel::Main } else { Channel::Side };
                frames.push_back(Frame::Bytes(channel, BytesMut::from(fed.shown)));
                frames.extend(says_offsets.then_some(Frame::Message(Reply::Reached(offsets.end))));
            }
            Played::Gap(gap) if gap.end > from => {
                frames.push_back(Frame::Message(Reply::Missed(gap.start.max(from)..gap.end)))
            }
            Played::Output(..) | Played::Gap(_) => {}
        })?;
        if has_more {
            return Ok((Some(self), frames));
        }
        frames.extend(self.end.map(|worker| Frame::Message(Reply::Ended(worker))));
        Ok((None, frames))
    }
}
