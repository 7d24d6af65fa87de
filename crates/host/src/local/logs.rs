//! Reading a log, and following it.

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use exeunt_detached::report;
use exeunt_exit_evidence::{StorageError, Verdict, WorkerId};
use futures_util::{FutureExt, StreamExt, stream};
use tokio::time::timeout;

use super::dial::connection_error;
use super::watch::{Watch, WatchEvent};
use super::{LocalHost, run_blocking};
use crate::home::{Home, LogEnd};
use crate::log::Reader;
use crate::protocol::{Reply, Request};
use crate::{Feed, HostError, LogQuery, Piece, Stream, Worker};

/// The most pieces, and roughly the most bytes, that are read in one blocking call.
const BATCH: (usize, u64) = (1024, 1 << 20);
/// How long a keeper gets to say how far its log goes. A suspended one's log is read as it is.
const LOG_END_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) async fn read(
    host: &LocalHost,
    id: &WorkerId,
    query: LogQuery,
) -> Result<Feed<Piece>, HostError> {
    let only = query.only;
    let asks_for_nothing = query.tail == Some(0) && !query.follow;
    let reading = LogStream::open(host, id, query).await?;
    // All that a terminal carries is stdout, so none of its gaps hides any stderr.
    let gaps_count = !(asks_for_nothing || reading.is_pty && only == Some(Stream::Stderr));
    let pieces = stream::try_unfold(reading, async |mut reading| {
        Ok(loop {
            match reading.next().await? {
                Step::Piece(piece) => break Some((piece, reading)),
                Step::CaughtUp => {}
                Step::Finished(Some(worker)) if worker.verdict.ending().is_none() => {
                    return Err(worker.without_keeper());
                }
                Step::Finished(_) => break None,
            }
        })
    });
    let is_wanted = move |piece: &Result<Piece, HostError>| match piece {
        Ok(Piece::Output { stream, .. }) => only.is_none_or(|only| only == *stream),
        Ok(Piece::Gap { .. }) => gaps_count,
        Err(_) => true,
    };
    Ok(pieces.filter(move |piece| std::future::ready(is_wanted(piece))).boxed())
}

#[derive(Debug)]
pub(super) struct LogStream {
    /// Absent while a blocking call has it.
    reader: Option<Reader>,
    fetched: VecDeque<Piece>,
    /// How far the log is known to go.
    end: u64,
    /// Nobody recorded the end of the output, and the gap that says so is still to be given.
    has_unknown_end: bool,
    source: Source,
    said_caught_up: bool,
    is_pty: bool,
}

#[derive(Debug)]
enum Source {
    Following(Box<Watch>),
    /// Nothing comes past the end. A follower is then given the worker.
    Closed(Option<Box<Worker>>),
}

pub(super) enum Step {
    Piece(Piece),
    /// All that there is so far has been given. The next step waits.
    CaughtUp,
    Finished(Option<Box<Worker>>),
}

impl LogStream {
    pub(super) async fn open(
        host: &LocalHost,
        id: &WorkerId,
        query: LogQuery,
    ) -> Result<Self, HostError> {
        let follow = query.follow;
        // A follower learns the end from the keeper later.
        let counted = if follow { None } else { counted_by_keeper(host, id).await };
        let open = move |home: &Home, id: &WorkerId| {
            let worker = home.read_worker(id);
            if worker.run.is_none() && !home.has_log(id) {
                return Err(worker.without_keeper());
            }
            let recorded = home.log_end(&worker)?;
            let (mut reader, held) = Reader::open(&home.worker_dir(id))?;
            let mut end = held.max(counted.unwrap_or(0));
            if let LogEnd::AtLeast(recorded) = recorded {
                end = end.max(recorded);
            }
            reader.seek(query.from);
            if let Some(lines) = query.tail {
                reader.skip_to_tail(lines, query.only, end)?;
            }
            Ok((reader, end, recorded, worker))
        };
        let (reader, end, recorded, worker) = host.on_disk(id, open).await?;
        let is_over = worker.is_unknown() || matches!(worker.verdict, Verdict::Exited(_));
        let source = match follow && !is_over {
            true => Source::Following(Box::new(Watch::progress(host, id))),
            false => Source::Closed(None),
        };
        Ok(Self {
            reader: Some(reader),
            fetched: VecDeque::new(),
            end,
            // A keeper that answers from another pid namespace knows more than the record.
            has_unknown_end: recorded == LogEnd::Unknown && counted.is_none(),
            source,
            said_caught_up: false,
            is_pty: worker.run.is_some_and(|run| run.notes.pty),
        })
    }

    /// See [`Watch::needing_keeper`].
    pub(super) fn needing_keeper(self) -> Self {
        match self.source {
            Source::Following(watch) => {
                Self { source: Source::Following(Box::new(watch.needing_keeper())), ..self }
            }
            Source::Closed(_) => self,
        }
    }

    /// The end of the log, as far as it is known.
    pub(super) fn end(&self) -> u64 {
        self.end
    }

    pub(super) async fn next(&mut self) -> Result<Step, HostError> {
        loop {
            if let Some(piece) = self.fetched.pop_front() {
                self.said_caught_up = false;
                return Ok(Step::Piece(piece));
            }
            let end = self.end;
            if let Some(mut reader) = self.reader.take_if(|reader| reader.position() < end) {
                let read = move || fetch(&mut reader, end).map(|pieces| (Some(reader), pieces));
                (self.reader, self.fetched) = run_blocking(read).await?;
                continue;
            }
            match &mut self.source {
                Source::Closed(_) if mem::take(&mut self.has_unknown_end) => {
                    let at = self.reader.as_ref().map_or(end, Reader::position);
                    return Ok(Step::Piece(Piece::Gap { range: at..at, past_limit: false }));
                }
                Source::Closed(worker) => return Ok(Step::Finished(worker.take())),
                Source::Following(_) if !self.said_caught_up => {
                    self.said_caught_up = true;
                    return Ok(Step::CaughtUp);
                }
                Source::Following(watch) => {
                    let mut event = watch.next().await?;
                    // Only the latest of the notices that have piled up matters.
                    while let WatchEvent::Progress(_) = event
                        && let Some(later) = watch.next().now_or_never()
                    {
                        event = later?;
                    }
                    self.handle_event(event).await?;
                }
            }
        }
    }

    async fn handle_event(&mut self, event: WatchEvent) -> Result<(), HostError> {
        let worker = match event {
            WatchEvent::Progress(progress) => {
                self.end = self.end.max(progress.end);
                return Ok(());
            }
            WatchEvent::Finished(worker) => worker,
        };
        match (worker.log_end(), self.reader.take()) {
            // A keeper that died recorded no end, so the files are measured.
            (None, Some(reader)) => {
                let measure = move || reader.held().map(|held| (Some(reader), held));
                let (reader, held) = run_blocking(measure).await?;
                (self.reader, self.end) = (reader, self.end.max(held));
            }
            (end, reader) => (self.reader, self.end) = (reader, end.unwrap_or(self.end)),
        }
        self.has_unknown_end = LogEnd::of(&worker) == LogEnd::Unknown;
        self.source = Source::Closed(Some(worker));
        Ok(())
    }
}

/// How many bytes a live worker's keeper has counted. On a full disk the files do not show that.
async fn counted_by_keeper(host: &LocalHost, id: &WorkerId) -> Option<u64> {
    let ask = async {
        let Some(client) = host.dial(id).await? else { return Ok::<_, HostError>(None) };
        let mut client = client.ask(&Request::Follow, &[]).await?;
        Ok(match client.connection.reader.message().await.map_err(connection_error)? {
            Some(Reply::Progress(progress)) => Some(progress.end),
            Some(Reply::Ended(worker)) => worker.log_end(),
            Some(_) | None => None,
        })
    };
    report(timeout(LOG_END_TIMEOUT, ask).await.ok()?, "ask a keeper for the end of its log")?
}

fn fetch(reader: &mut Reader, end: u64) -> Result<VecDeque<Piece>, StorageError> {
    let (mut pieces, from) = (VecDeque::new(), reader.position());
    while pieces.len() < BATCH.0
        && reader.position() - from < BATCH.1
        && let Some(piece) = reader.next(end)?
    {
        match (pieces.back_mut(), piece) {
            (
                Some(Piece::Gap { range, past_limit }),
                Piece::Gap { range: more, past_limit: too },
            ) => {
                (range.end, *past_limit) = (more.end, too);
            }
            (_, piece) => pieces.push_back(piece),
        }
    }
    Ok(pieces)
}
