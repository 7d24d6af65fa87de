//! `exeunt events`

use clap::Args;
use exeunt_detached::escaped;
use exeunt_exit_evidence::{Name, Timestamp};
use exeunt_host::{Change, Cursor, Event};
use exeunt_screen::ProgramStatus;
use futures_util::TryStreamExt;
use schemars::JsonSchema;
use serde::Serialize;

use crate::app::App;
use crate::fault::Fault;
use crate::hosts::Route;
use crate::report::{Exit, ending_in_words};
use crate::status::Status;

/// Show what has happened on a host: started, status, exited, evicted, log_dropped, removed
///
/// Each event comes with a cursor from which to resume. Events that expired before they were read are
/// shown as a gap, and the status is then 3.
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  exeunt events --json -f --after \"$cursor\"")]
pub(crate) struct Events {
    /// Begin after that event [default: at the oldest that is held]
    #[arg(long, value_name = "CURSOR")]
    after: Option<Cursor>,
    /// Go on, and show each event as it happens
    #[arg(short, long)]
    follow: bool,
    /// Show that host's
    #[arg(long, value_name = "HOST")]
    on: Option<Name>,
}

/// From `events`.
#[derive(Serialize, JsonSchema)]
pub(crate) struct EventLine<'a> {
    cursor: Cursor,
    #[serde(flatten)]
    kind: Kind<'a>,
    id: Option<String>,
    at: Option<Timestamp>,
}

#[derive(Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Kind<'a> {
    Started,
    Status { status: Option<&'a ProgramStatus> },
    Exited { exit: Exit },
    Evicted,
    LogDropped,
    Removed,
    Gap,
    Other,
}

impl Events {
    pub(super) async fn run(self, app: &App) -> Result<Status, Fault> {
        let route = app.hosts.on(self.on.as_ref())?;
        let mut events =
            route.host.events(self.after, self.follow).await.map_err(|error| route.fault(error))?;
        let mut status = Status::DONE;
        while !app.out.is_closed()
            && let Some(event) = events.try_next().await.map_err(|error| route.fault(error))?
        {
            if event.entry.is_none() {
                status = Status::UNSURE;
            }
            show(app, &route, &event)?;
        }
        Ok(status)
    }
}

fn show(app: &App, route: &Route, Event { cursor, entry, .. }: &Event) -> Result<(), Fault> {
    let Some(entry) = entry else {
        let line = EventLine { cursor: *cursor, kind: Kind::Gap, id: None, at: None };
        return app
            .out
            .say(&line, || format!("{:<36}  gap: events were lost here", cursor.to_string()));
    };
    let (kind, words) = match &entry.change {
        Change::Started => (Kind::Started, "started".to_owned()),
        Change::Status(status) => {
            let words = status.as_ref().map_or("cleared".to_owned(), ToString::to_string);
            (Kind::Status { status: status.as_ref() }, format!("status {}", escaped(&words)))
        }
        Change::Exited(ending) => {
            (Kind::Exited { exit: (*ending).into() }, ending_in_words(*ending))
        }
        Change::Evicted => (Kind::Evicted, "evicted".to_owned()),
        Change::LogDropped => (Kind::LogDropped, "log dropped".to_owned()),
        Change::Removed => (Kind::Removed, "removed".to_owned()),
        _ => (Kind::Other, "changed".to_owned()),
    };
    let id = route.full(&entry.id);
    let line = EventLine { cursor: *cursor, kind, id: Some(id.to_string()), at: Some(entry.at) };
    app.out.say(&line, || format!("{:<36}  {}  {id}: {words}", cursor.to_string(), entry.at))
}
