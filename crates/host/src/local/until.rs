//! The waits for text, for quiet and for a status.

use std::time::Duration;

use exeunt_detached::describe;
use exeunt_exit_evidence::{Verdict, WorkerId};
use exeunt_screen::{Snapshot, State, TextFinder};
use tokio::time::{Instant, sleep_until, timeout};

use super::LocalHost;
use super::logs::{Reading, Step};
use super::watch::{News, Watch};
use crate::condition::What;
use crate::{Awaited, Condition, Host, HostError, LogQuery, Match, Piece, Worker};

/// However fast a worker writes, its screen is searched no more often than this.
const SCREEN_PACE: Duration = Duration::from_millis(20);

pub(super) async fn wait_for(
    host: &LocalHost,
    id: &WorkerId,
    condition: Condition,
) -> Result<Awaited, HostError> {
    let Condition { what, after } = condition;
    match what {
        What::Text(pattern) => text(host, id, &pattern, after).await,
        What::Idle(quiet) => idle(host, id, quiet, after).await,
        What::Status(states) => status(host, id, &states, after).await,
    }
}

async fn text(
    host: &LocalHost,
    id: &WorkerId,
    pattern: &str,
    after: Option<u64>,
) -> Result<Awaited, HostError> {
    let mut fresh =
        TextFinder::new(pattern).map_err(|bad| HostError::Invalid(describe(&bad).to_string()))?;
    let query = LogQuery::default().from_offset(after.unwrap_or(0)).follow(true);
    let mut reading = Reading::open(host, id, query).await?.needing_keeper();
    let first = screen_if_any(host, id).await?;
    if let Some(screen) = &first {
        fresh = fresh.size(screen.size);
    }
    // A program that moves its cursor about writes text in another order than it is read in. But a
    // screen cannot say when its text came, so past an offset only the log counts.
    let on_screen = first.is_some() && after.is_none();
    let (mut finder, mut next_look) = (fresh.clone(), Instant::now());
    let matched =
        |offset, text| Ok(Awaited::Matched(Match { offset, text: Some(text), status: None }));
    loop {
        let over = match reading.next().await? {
            Step::Piece(Piece::Output { offset, bytes, .. }) => match find(&mut finder, &bytes) {
                Some((len, text)) => return matched(offset + len as u64, text),
                None => continue,
            },
            Step::Piece(Piece::Gap { .. }) => {
                finder = fresh.clone();
                continue;
            }
            Step::CaughtUp => None,
            Step::Over(worker) => Some(worker),
        };
        if on_screen {
            sleep_until(next_look).await;
            next_look = Instant::now() + SCREEN_PACE;
            let screen = screen_if_any(host, id).await?;
            if let Some(text) = screen.as_ref().and_then(|screen| fresh.find_in(&screen.joined)) {
                return matched(reading.end(), text.to_owned());
            }
        }
        match over {
            Some(Some(worker)) => return ended(*worker),
            Some(None) => return ended(host.wait(id).await?),
            None => {}
        }
    }
}

/// The match, and the length of `bytes` up to the end of its line.
fn find(finder: &mut TextFinder, bytes: &[u8]) -> Option<(usize, String)> {
    let mut before = finder.clone();
    let text = finder.feed(bytes)?;
    let mut len = 0;
    for line in bytes.split_inclusive(|&byte| byte == b'\n') {
        len += line.len();
        if before.feed(line).is_some() {
            break;
        }
    }
    Some((len, text))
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
    let mut end = Reading::open(host, id, LogQuery::default()).await?.end();
    let follow = || Watch::progress(host, id).needing_keeper();
    let (mut watch, mut since) = (follow(), Instant::now());
    loop {
        let has_begun = after.is_none_or(|after| end > after);
        let left = if has_begun { quiet.saturating_sub(since.elapsed()) } else { Duration::MAX };
        let (news, was_silent) = match timeout(left, watch.next()).await {
            Ok(news) => (news?, false),
            // Silence on a socket is no evidence of quiet. The keeper must say so.
            Err(_) => (follow().next().await?, true),
        };
        match news {
            News::Over(worker) => return ended(*worker),
            News::Progress(now) if now.end > end => (end, since) = (now.end, Instant::now()),
            News::Progress(_) if was_silent => {
                return Ok(Awaited::Matched(Match { offset: end, text: None, status: None }));
            }
            News::Progress(_) => {}
        }
    }
}

async fn status(
    host: &LocalHost,
    id: &WorkerId,
    states: &[State],
    after: Option<u64>,
) -> Result<Awaited, HostError> {
    let end = Reading::open(host, id, LogQuery::default()).await?.end();
    let mut watch = Watch::progress(host, id).needing_keeper();
    let (mut saves, mut newest_at_first) = (None, None);
    loop {
        let over = match watch.next().await? {
            News::Progress(progress) if saves == Some(progress.reports) => continue,
            News::Progress(progress) => {
                saves = Some(progress.reports);
                newest_at_first.get_or_insert(progress.reported);
                None
            }
            News::Over(worker) => Some(*worker),
        };
        let reports = host.on_disk(id, |home, id| home.reports(id)).await?;
        // The last report on disk stands only if the keeper has seen no later one.
        let stands = match &over {
            Some(worker) => worker.verdict.ending().is_some(),
            None => Some(reports.end()) >= newest_at_first,
        };
        if let Some(report) = reports.find(states, after.unwrap_or(end), after.is_none() && stands)
        {
            let (offset, status) = (report.offset, Some(report.status.clone()));
            return Ok(Awaited::Matched(Match { offset, text: None, status }));
        }
        if let Some(worker) = over {
            return ended(worker);
        }
    }
}

fn ended(worker: Worker) -> Result<Awaited, HostError> {
    match worker.verdict {
        Verdict::Exited(_) => Ok(Awaited::Ended(Box::new(worker))),
        Verdict::Live { .. } | Verdict::Unverifiable(_) => Err(worker.without_keeper()),
    }
}
