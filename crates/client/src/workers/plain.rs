//! A worker's log as the text that a person would have read.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use exeunt_exit_evidence::WorkerId;
use exeunt_host::{
    Feed, Host, HostError, LogQuery, Piece, Replayed, Stream, TerminalEvent, TerminalLog,
};
use exeunt_screen::{PlainText, Transcript};
use futures_util::future::OptionFuture;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, sleep_until};

use super::LogPiece;

type Result<T> = std::result::Result<T, HostError>;

/// A follower is given a line once it has stayed as it is for this long.
const SETTLE_TIME: Duration = Duration::from_millis(150);

pub(super) async fn read(
    host: Arc<dyn Host>,
    id: &WorkerId,
    query: LogQuery,
) -> Result<Feed<LogPiece>> {
    match TerminalLog::open(Arc::clone(&host), id).await? {
        Some(log) if query.only != Some(Stream::Stderr) => of_terminal(log, &query).await,
        Some(_) | None => Ok(of_pipes(host.log(id, query).await?)),
    }
}

/// Each stream has lines of its own.
fn of_pipes(pieces: Feed<Piece>) -> Feed<LogPiece> {
    let (mut filters, mut end) =
        ([Stream::Stdout, Stream::Stderr].map(|it| (it, PlainText::new())), 0);
    let convert = move |piece: Option<Result<Piece>>| {
        let mut converted = Vec::new();
        for (stream, filter) in &mut filters {
            let (stream, mut text) = (*stream, Vec::new());
            match &piece {
                Some(Ok(output @ Piece::Output { stream: its, bytes, .. })) if *its == stream => {
                    filter.feed(bytes, &mut text);
                    end = output.range().end;
                    return vec![Ok(LogPiece::Output {
                        range: output.range(),
                        stream,
                        bytes: text,
                    })];
                }
                Some(Ok(Piece::Output { .. })) => {}
                Some(Ok(Piece::Gap { .. }) | Err(_)) | None => filter.finish(&mut text),
            }
            converted.extend((!text.is_empty()).then_some(Ok(LogPiece::Output {
                range: end..end,
                stream,
                bytes: text,
            })));
        }
        converted.extend(piece.map(|piece| piece.map(LogPiece::from)));
        converted
    };
    pieces.map(Some).chain(stream::iter([None])).map(convert).flat_map(stream::iter).boxed()
}

async fn of_terminal(log: TerminalLog, query: &LogQuery) -> Result<Feed<LogPiece>> {
    let tail = query.tail.map(|lines| usize::try_from(lines).unwrap_or(usize::MAX));
    let (transcript, gap, read) = match near_the_end(&log, tail.filter(|_| query.from == 0)).await?
    {
        Some(Replayed { replay, end, gap, .. }) => {
            let gap = gap.map(|(range, _)| 0..range.end);
            (Transcript::new(replay), gap.clone(), gap.map_or(0, |gap| gap.end)..end)
        }
        None => {
            let mut transcript = Transcript::new(log.replay(query.from, 0).await?.replay);
            transcript.skip_shown();
            (transcript, None, query.from..query.from)
        }
    };

    // A line can be told only in the order of reading. So the lines are counted first, and then read again.
    let (mut skip, mut end) = (0, u64::MAX);
    if let Some(tail) = tail {
        let (mut counter, mut lines) =
            (Reader::new(&log, transcript.clone(), read.clone(), end).await?, 0);
        let mut is_open = false;
        while let Some(piece) = counter.next().await? {
            if let LogPiece::Output { bytes, .. } = piece {
                lines += memchr::memchr_iter(b'\n', &bytes).count();
                is_open = bytes.last().map_or(is_open, |&last| last != b'\n');
            }
        }
        (skip, end) = (usize::saturating_sub(lines + usize::from(is_open), tail), counter.read.end);
    }
    let mut reader = Reader::new(&log, transcript, read, end).await?;
    reader.ready.extend(gap.filter(|_| skip == 0 && tail != Some(0)).map(LogPiece::Gap));
    (reader.skip, reader.follows) = (skip, query.follow);
    Ok(stream::try_unfold(reader, async |mut reader| {
        Ok(reader.next().await?.map(|piece| (piece, reader)))
    })
    .boxed())
}

/// The log's last lines, unless it takes reading all of it to find them.
async fn near_the_end(log: &TerminalLog, lines: Option<usize>) -> Result<Option<Replayed>> {
    let Some(lines) = lines else { return Ok(None) };
    let replayed = log.replay(u64::MAX, lines).await?;
    let has_all = !replayed.replay.is_cut()
        && replayed.gap.as_ref().is_none_or(|&(_, past_limit)| past_limit);
    Ok((has_all || replayed.replay.line_count() > lines).then_some(replayed))
}

/// Gives a terminal's events to a transcript, and its lines to the caller.
struct Reader {
    log: TerminalLog,
    /// Absent at the end.
    events: Option<Feed<TerminalEvent>>,
    transcript: Transcript,
    /// Output, and how much of it the transcript has taken.
    unread: (Vec<u8>, usize),
    /// The offsets that have been read since the last piece.
    read: Range<u64>,
    ready: VecDeque<LogPiece>,
    /// How many lines are still to be left out.
    skip: usize,
    /// Whether to go on with what is written after these events.
    follows: bool,
    is_following: bool,
    next_poll: Option<Instant>,
}

impl Reader {
    async fn new(
        log: &TerminalLog,
        transcript: Transcript,
        read: Range<u64>,
        end: u64,
    ) -> Result<Self> {
        let (log, events) = (log.clone(), Some(log.events(read.end..end, false).await?));
        let (unread, ready, skip, follows, is_following, next_poll) = Default::default();
        Ok(Self {
            log,
            events,
            transcript,
            unread,
            read,
            ready,
            skip,
            follows,
            is_following,
            next_poll,
        })
    }

    async fn next(&mut self) -> Result<Option<LogPiece>> {
        while self.ready.is_empty()
            && let Some(events) = &mut self.events
        {
            let (mut text, (output, taken)) = (String::new(), &mut self.unread);
            if *taken < output.len() {
                let mut rest = &output[*taken..];
                self.transcript.feed(&mut rest, &mut text);
                *taken = output.len() - rest.len();
                self.give(text);
                continue;
            }
            let event = tokio::select! {
                biased;
                Some(()) = OptionFuture::from(self.next_poll.map(sleep_until)) => {
                    self.next_poll = self.transcript.poll(&mut text).then(|| Instant::now() + SETTLE_TIME);
                    self.give(text);
                    continue;
                }
                event = events.try_next() => event,
            };
            match event {
                Ok(Some(event)) => self.take(event).await?,
                Ok(None) => self.end_of_events().await?,
                // The lines so far come before the error.
                Err(error) => {
                    self.transcript.finish(&mut text);
                    self.give(text);
                    if self.ready.is_empty() {
                        return Err(error);
                    }
                    self.events = Some(stream::iter([Err(error)]).boxed());
                }
            }
        }
        Ok(self.ready.pop_front())
    }

    async fn take(&mut self, event: TerminalEvent) -> Result<()> {
        match event {
            TerminalEvent::Output { offset, bytes } => {
                self.read.end = offset + bytes.len() as u64;
                self.unread = (bytes, 0);
                if self.is_following {
                    self.next_poll.get_or_insert_with(Instant::now);
                }
            }
            TerminalEvent::Resized(size) => self.transcript.resize(size),
            // A follower comes to the unknown end of a log again.
            TerminalEvent::Gap { range, .. } if range.is_empty() && self.follows => {}
            TerminalEvent::Gap { range, .. } => {
                let mut text = String::new();
                self.transcript.finish(&mut text);
                text.extend(
                    (!text.is_empty() && !text.ends_with('\n') && !range.is_empty())
                        .then_some('\n'),
                );
                self.give(text);
                self.transcript =
                    Transcript::new(self.log.after_gap(range.end, self.transcript.size()).await?);
                self.read = range.end..range.end;
                self.ready.extend((self.skip == 0).then_some(LogPiece::Gap(range)));
            }
        }
        Ok(())
    }

    async fn end_of_events(&mut self) -> Result<()> {
        let mut text = String::new();
        self.is_following = mem::take(&mut self.follows);
        if self.is_following {
            self.transcript.flush(&mut text);
            self.events = Some(self.log.events(self.read.end..u64::MAX, true).await?);
        } else {
            self.transcript.finish(&mut text);
            self.events = None;
        }
        self.give(text);
        self.skip = 0;
        Ok(())
    }

    /// The last piece is given even if it is empty, since it says how far the log has been read.
    fn give(&mut self, text: String) {
        let mut bytes = text.into_bytes();
        let skipped = Vec::from_iter(memchr::memchr_iter(b'\n', &bytes).take(self.skip));
        self.skip -= skipped.len();
        bytes.drain(
            ..if self.skip > 0 { bytes.len() } else { skipped.last().map_or(0, |end| end + 1) },
        );
        if !bytes.is_empty() || self.events.is_none() && !self.read.is_empty() {
            let range = self.read.start..self.read.end;
            self.read.start = range.end;
            self.ready.push_back(LogPiece::Output { range, stream: Stream::Stdout, bytes });
        }
    }
}
