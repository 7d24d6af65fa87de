//! The waits for text, for quiet, for a status and for the end of a turn.

use std::sync::Arc;
use std::time::Duration;

use exeunt_detached::describe;
use exeunt_exit_evidence::{Reason, Verdict, WorkerId};
use exeunt_screen::{Snapshot, State, TextFinder};
use futures_util::future::OptionFuture;
use tokio::time::{Instant, sleep_until, timeout};

use super::LocalHost;
use super::logs::{LogStream, Step};
use super::search::Search;
use super::watch::{Watch, WatchEvent};
use crate::backend::ConditionKind;
use crate::home::Home;
use crate::terminal_log::split;
use crate::{
    Awaited, Condition, Host, HostError, LogQuery, Match, Piece, Stream, TerminalEvent,
    TerminalLog, Worker,
};

/// However fast a worker writes, its screen is searched no more often than this.
const SCREEN_INTERVAL: Duration = Duration::from_millis(20);

pub(super) async fn wait_for(
    host: &LocalHost,
    id: &WorkerId,
    condition: Condition,
) -> Result<Awaited, HostError> {
    let Condition { what, after, stop_at_gap, .. } = condition;
    match what {
        ConditionKind::Text(pattern) => {
            text(host, id, &pattern, after.unwrap_or(0), stop_at_gap).await
        }
        ConditionKind::Idle(quiet) => idle(host, id, quiet, after).await,
        ConditionKind::Status(states) => status(host, id, &states, after).await,
        ConditionKind::TurnEnd => turn_end(host, id, after.unwrap_or(0)).await,
    }
}

async fn text(
    host: &LocalHost,
    id: &WorkerId,
    pattern: &str,
    after: u64,
    stop_at_gap: bool,
) -> Result<Awaited, HostError> {
    let finder =
        TextFinder::new(pattern).map_err(|bad| HostError::Invalid(describe(&bad).to_string()))?;
    let terminal = TerminalLog::open(Arc::new(host.clone()), id).await?;
    let from =
        OptionFuture::from(terminal.as_ref().map(|log| log.checkpoint(after))).await.transpose()?;
    let mut search = Search::new(finder.clone(), from.as_ref(), after);
    let query = LogQuery::default().from_offset(from.map_or(after, |it| it.offset)).follow(true);
    let mut reading = LogStream::open(host, id, query).await?.needing_keeper();
    // The keeper's screen knows of dropped output and of a resize that nothing has followed. But it
    // cannot say when its text came, so past an offset only the log counts.
    let asks_keeper = terminal.is_some() && after == 0;
    let (mut missing, mut next_scan) = (None, Instant::now());
    let matched = |offset, text| Ok(Awaited::Matched(Match::new(offset, Some(text), None)));
    loop {
        let over = match reading.next().await? {
            Step::Piece(piece) => {
                let stream =
                    if let Piece::Output { stream, .. } = piece { stream } else { Stream::Stdout };
                let (mut reached, sizes) =
                    (piece.range().start, terminal.as_ref().map(|log| log.sizes(piece.range())));
                let sizes = OptionFuture::from(sizes).await.transpose()?.unwrap_or_default();
                for event in split(piece, u64::MAX, &mut sizes.into_iter().peekable()) {
                    let found = match &event {
                        TerminalEvent::Output { offset, bytes } => {
                            reached = offset + bytes.len() as u64;
                            search.feed(*offset, stream, bytes)
                        }
                        TerminalEvent::Resized(size) => {
                            search.resize(*size).map(|text| (reached, text))
                        }
                        // What a dead keeper logged last may be a prompt, which is searched as it stands.
                        TerminalEvent::Gap { range, .. } if range.is_empty() => {
                            search.at_rest().map(|text| (reached, text))
                        }
                        TerminalEvent::Gap { range, .. } => {
                            search.skip_gap(range.end).map(|text| (reached, text))
                        }
                    };
                    if let Some((offset, text)) = found {
                        return matched(offset, text);
                    }
                    if let TerminalEvent::Gap { range, .. } = event
                        && (range.end > after || range.is_empty())
                    {
                        let range = range.start.max(after)..range.end.max(after);
                        let gap = HostError::LogGap { id: id.clone(), range };
                        if stop_at_gap {
                            return Err(gap);
                        }
                        missing.get_or_insert(gap);
                    }
                }
                continue;
            }
            Step::CaughtUp => None,
            Step::Finished(worker) => Some(worker),
        };
        if let Some(text) = search.at_rest() {
            return matched(reading.end(), text);
        }
        if asks_keeper {
            sleep_until(next_scan).await;
            next_scan = Instant::now() + SCREEN_INTERVAL;
            let screen = screen_if_any(host, id).await?;
            if let Some(text) = screen.as_ref().and_then(|screen| finder.find_in(&screen.joined)) {
                return matched(reading.end(), text.to_owned());
            }
        }
        let unmatched = match over {
            Some(Some(worker)) => ended(*worker)?,
            Some(None) => ended(host.wait(id).await?)?,
            None => continue,
        };
        return missing.map_or(Ok(unmatched), Err);
    }
}

async fn screen_if_any(host: &LocalHost, id: &WorkerId) -> Result<Option<Snapshot>, HostError> {
    use HostError::{NoScreen, NoTerminal, Orphaned, Unverifiable};
    match host.screen(id).await {
        Err(NoTerminal(_) | NoScreen(_) | Orphaned(_) | Unverifiable { .. }) => Ok(None),
        screen => screen.map(Some),
    }
}

async fn idle(
    host: &LocalHost,
    id: &WorkerId,
    quiet: Duration,
    after: Option<u64>,
) -> Result<Awaited, HostError> {
    let mut end = stored_end(host, id).await?;
    let follow = || Watch::progress(host, id).needing_keeper();
    let (mut watch, mut since) = (follow(), Instant::now());
    loop {
        let has_begun = after.is_none_or(|after| end > after);
        let left = if has_begun { quiet.saturating_sub(since.elapsed()) } else { Duration::MAX };
        let (event, was_silent) = match timeout(left, watch.next()).await {
            Ok(event) => (event?, false),
            // A suspended keeper is silent too, so it is asked to confirm the quiet.
            Err(_) => (follow().next().await?, true),
        };
        match event {
            WatchEvent::Finished(worker) => return ended(*worker),
            WatchEvent::Progress(now) if now.end > end => (end, since) = (now.end, Instant::now()),
            WatchEvent::Progress(_) if was_silent => {
                return Ok(Awaited::Matched(Match::new(end, None, None)));
            }
            WatchEvent::Progress(_) => {}
        }
    }
}

async fn status(
    host: &LocalHost,
    id: &WorkerId,
    states: &[State],
    after: Option<u64>,
) -> Result<Awaited, HostError> {
    let end = stored_end(host, id).await?;
    let mut watch = Watch::progress(host, id).needing_keeper();
    let (mut saves, mut newest_at_first) = (None, None);
    loop {
        let over = match watch.next().await? {
            WatchEvent::Progress(progress) if saves == Some(progress.reports) => continue,
            WatchEvent::Progress(progress) => {
                saves = Some(progress.reports);
                newest_at_first.get_or_insert(progress.reported);
                None
            }
            WatchEvent::Finished(worker) => Some(*worker),
        };
        let read = |home: &Home, id: &WorkerId| {
            home.reports(id).map(|it| (it, home.has_log(id), home.read_worker(id).verdict))
        };
        let (reports, has_log, verdict) = host.on_disk(id, read).await?;
        let has_ended = over.is_some()
            || matches!(
                verdict,
                Verdict::Exited(_) | Verdict::Unverifiable(Reason::AwaitingReceipt)
            );
        let mut states = states.to_vec();
        states.retain(|state| !(has_ended && state.ends_with_process()));
        // The last report on disk stands only if the keeper has seen no later one.
        let stands = match &over {
            Some(worker) => worker.verdict.ending().is_some(),
            None => Some(reports.end()) >= newest_at_first,
        };
        let stands = stands && !(has_ended && reports.current(true).is_some_and(|it| it.inferred));
        if let Some(report) = reports.find(&states, after.unwrap_or(end), after.is_none() && stands)
        {
            let matched = Match::new(report.offset, None, Some(report.status.clone()));
            return Ok(Awaited::Matched(matched));
        }
        if let Some(worker) = over {
            // Reports are parsed by the keeper, and stored beside the log.
            let missing = match worker.log_end() {
                None => Some(end..end),
                Some(end) => {
                    (!has_log && end > after.unwrap_or(0)).then(|| after.unwrap_or(0)..end)
                }
            };
            let unmatched = ended(worker)?;
            return match missing.filter(|_| !states.is_empty()) {
                Some(range) => Err(HostError::LogGap { id: id.clone(), range }),
                None => Ok(unmatched),
            };
        }
    }
}

async fn turn_end(host: &LocalHost, id: &WorkerId, after: u64) -> Result<Awaited, HostError> {
    let mut watch = Watch::progress(host, id).needing_keeper();
    let (mut saves, mut give_up) = (None, None::<Instant>);
    loop {
        let left = give_up.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()));
        let event = match timeout(left, watch.next()).await {
            Ok(event) if !left.is_zero() => event?,
            // A suspended keeper is silent too, so it is asked to confirm that nothing has changed.
            Ok(_) | Err(_) => {
                watch = Watch::progress(host, id).needing_keeper();
                match watch.next().await? {
                    WatchEvent::Progress(now) if saves == Some(now.reports) => {
                        let unseen = Match::new(now.end, None, None);
                        return Ok(Awaited::Matched(unseen));
                    }
                    event => event,
                }
            }
        };
        let over = match event {
            WatchEvent::Progress(progress) if saves == Some(progress.reports) => continue,
            WatchEvent::Progress(progress) => {
                saves = Some(progress.reports);
                None
            }
            WatchEvent::Finished(worker) => Some(*worker),
        };
        let reports = host.on_disk(id, Home::reports).await?;
        if let Some(report) = reports.turn_end(after)
            && !(over.is_some() && report.status.state.ends_with_process())
        {
            let matched = Match::new(report.offset, None, Some(report.status.clone()));
            return Ok(Awaited::Matched(matched));
        }
        if let Some(worker) = over {
            return ended(worker);
        }
        let is_still = reports.current(true).is_some_and(|it| it.state != State::Working);
        let at = give_up.unwrap_or(Instant::now() + Condition::TURN_TIMEOUT);
        give_up = is_still.then_some(at);
    }
}

/// Where the log ends on disk. The keeper is not asked.
async fn stored_end(host: &LocalHost, id: &WorkerId) -> Result<u64, HostError> {
    Ok(LogStream::open(host, id, LogQuery::default().follow(true)).await?.end())
}

fn ended(worker: Worker) -> Result<Awaited, HostError> {
    match worker.verdict {
        Verdict::Exited(_) => Ok(Awaited::Ended(Box::new(worker))),
        Verdict::Live { .. } | Verdict::Unverifiable(_) => Err(worker.without_keeper()),
    }
}
