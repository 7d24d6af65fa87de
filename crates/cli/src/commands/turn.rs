//! `--wait` of `exeunt send` and `exeunt keys`

use std::future::pending;
use std::time::Duration;

use exeunt_detached::report;
use exeunt_host::{Condition, Input, Turn, TurnEnd};
use exeunt_screen::ProgramStatus;
use schemars::JsonSchema;
use serde::Serialize;
use tokio::time::{sleep, timeout};

use crate::app::{App, Located};
use crate::fault::{Fault, how_to_answer};
use crate::report::{Exit, Report};
use crate::status::Status;

/// A prompt that has waited this long for its worker says so.
const NOTICE_AFTER: Duration = Duration::from_secs(5);
/// An agent may report the end of a turn just before it draws it. The screen is read once there
/// has been no output for the first of these times, or after the second.
const QUIET: Duration = Duration::from_millis(150);
const QUIET_TIMEOUT: Duration = Duration::from_secs(1);
/// How long a host gets to give the screen.
const SCREEN_TIMEOUT: Duration = Duration::from_secs(10);

/// From `send --wait` and `keys --wait`.
#[derive(Serialize, JsonSchema)]
pub(crate) struct TurnLine<'a> {
    id: String,
    outcome: Outcome,
    /// Null if the time ran out before anything was typed.
    offset: Option<u64>,
    status: Option<&'a ProgramStatus>,
    exit: Option<Exit>,
    screen: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "TurnOutcome")]
enum Outcome {
    Finished,
    Failed,
    Blocked,
    Exited,
    TimedOut,
    Unverifiable,
}

pub(super) async fn run(
    app: &App,
    worker: &Located,
    input: Input,
    limit: Option<Duration>,
) -> Result<Status, Fault> {
    let (id, mut turn) = (worker.full(), Turn::new(&*worker.route.host, &worker.id, limit));
    let sent = tokio::select! {
        sent = turn.send(input) => sent.map_err(|error| worker.fault(error))?,
        never = explain_delay(app, worker) => never,
    };
    let end = if sent { turn.wait().await } else { Ok(None) };
    let end = end.map_err(|error| worker.fault(error).and("the input was typed"))?;

    let (mut status, mut exit) = (None, None);
    let (outcome, code, note) = match &end {
        Some(TurnEnd::Finished(last)) => {
            status = Some(last);
            (Outcome::Finished, Status::DONE, None)
        }
        Some(TurnEnd::Failed(last)) => {
            status = Some(last);
            (Outcome::Failed, Status::FAILED, Some(format!("the turn of {id} ended with {last}")))
        }
        Some(TurnEnd::Blocked(last)) => {
            status = Some(last);
            let note = format!("{id} is {last}{}", how_to_answer(worker.full()));
            (Outcome::Blocked, Status::BLOCKED, Some(note))
        }
        Some(TurnEnd::Exited(ended)) => {
            exit = ended.verdict.ending().map(Exit::from);
            let ended = Report::new(worker.route.on.as_ref(), (**ended).clone()).sentence();
            (Outcome::Exited, Status::EXITED, Some(format!("{ended}, before its turn ended")))
        }
        Some(TurnEnd::Unseen) => {
            let time = Condition::TURN_TIMEOUT;
            let note = format!("the input was typed, but for {time:?} {id} showed no turn");
            (Outcome::Unverifiable, Status::UNSURE, Some(note))
        }
        None => {
            let state =
                if sent { "its turn goes on" } else { "it was not ready, and nothing was typed" };
            let note = format!("timed out waiting for {id}; {state}");
            (Outcome::TimedOut, Status::TIMED_OUT, Some(note))
        }
    };
    let screen = screen(worker, status.is_some()).await;
    let offset = turn.delivery().map(|delivery| delivery.offset);
    let line = TurnLine { id: id.to_string(), outcome, offset, status, exit, screen };
    match &line.screen {
        _ if app.out.is_json() => app.out.json(&line)?,
        Some(screen) => app.out.bytes(screen.as_bytes())?,
        None => app.out.note(format_args!("cannot read the screen of {id}")),
    }
    if let Some(note) = note {
        app.out.note(note);
    }
    Ok(code)
}

/// Says why nothing has been typed, if that takes long. It never returns.
async fn explain_delay<T>(app: &App, worker: &Located) -> T {
    sleep(NOTICE_AFTER).await;
    if let Some(now) = report(worker.route.host.status(&worker.id).await, "ask for a status") {
        let why = match now.run.and_then(|run| run.status) {
            Some(status) => format!("it is {status}"),
            None => "it has no status yet".to_owned(),
        };
        app.out.note(format_args!("waiting for {} to be ready; {why}", worker.full()));
    }
    pending().await
}

async fn screen(worker: &Located, may_be_drawing: bool) -> Option<String> {
    let (host, id) = (&worker.route.host, &worker.id);
    if may_be_drawing
        && let Ok(quiet) = timeout(QUIET_TIMEOUT, host.wait_for(id, Condition::idle(QUIET))).await
    {
        report(quiet, "wait for the last frame");
    }
    let screen = report(timeout(SCREEN_TIMEOUT, host.screen(id)).await, "read the screen")?;
    report(screen, "read the screen").map(|screen| screen.text())
}
