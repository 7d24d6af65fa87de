//! `exeunt recover` and `exeunt ledger`

pub(super) mod words;

use std::cell::Cell;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};
use exeunt_client::recovery::{Filter, HostName, State};
use exeunt_client::{Client, DispatchStopped, Result, SweepOutcome, Swept, Target};
use exeunt_exit_evidence::Name;
use exeunt_host::DEFAULT_GRACE;
use futures_util::TryStreamExt;
use tokio::sync::Notify;

use super::{duration, label};
use crate::app::App;
use crate::out::note;
use crate::status::{Convention, Status};

#[derive(Debug, Args)]
pub(super) struct LedgerTimeout {
    /// Give up on a host or a ledger that is silent for that long [default: 30s and 15s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    timeout: Option<Duration>,
}

impl LedgerTimeout {
    pub(super) fn client(&self, App { client, .. }: &App) -> Client {
        self.timeout.map_or_else(|| client.clone(), |timeout| client.with_ledger_timeout(timeout))
    }
}

/// Settle each dispatch that is proved to have ended, adopt each that lives, and defer the rest
///
/// It never sends a signal. The status is 3 while anything is deferred; `ledger show` says why, and
/// what to do next.
#[derive(Debug, Args)]
#[command(
    after_help = "Example:\n  exeunt recover --watch --json | jq 'select(.outcome == \"settled\")'"
)]
pub(crate) struct Recover {
    /// Go on: settle workers as they end, and retry what is deferred
    #[arg(long)]
    watch: bool,
    #[command(flatten)]
    timeout: LedgerTimeout,
}

impl Recover {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        let (client, unread) = (self.timeout.client(app), Notify::new());
        let failure = Cell::new(Ok(Status::DONE));
        let print = |swept: Result<Swept>| {
            let printed = match swept {
                Ok(swept) => app.out.say(&swept, || words::swept(&swept)),
                Err(error) => Ok(app.out.error(&error.and("trying again"), Convention::PLAIN)),
            };
            if printed.is_err() || app.out.is_closed() {
                unread.notify_one();
            }
            if printed.is_err() {
                failure.set(printed);
            }
        };
        if self.watch {
            return tokio::select! {
                Err(error) = client.watch_dispatches(print) => Err(error),
                () = unread.notified() => failure.replace(Ok(Status::DONE)),
            };
        }
        let sweep = client.recover(|swept| print(Ok(swept)));
        let tally = app.terminal.progress("sweeping", sweep).await?;
        failure.replace(Ok(Status::DONE))?;
        if tally.unreleased > 0 {
            note(format_args!("receipts left for a later sweep to release: {}", tally.unreleased));
        }
        if tally.deferred > 0 {
            note(format_args!(
                "{} deferred; `exeunt ledger show ID` says what to do",
                tally.deferred
            ));
            return Ok(Status::UNSURE);
        }
        Ok(Status::DONE)
    }
}

/// List, examine, stop or abandon dispatches
///
/// The ledger is a SQLite file in the state directory, unless EXEUNT_LEDGER or the setting `ledger`
/// gives another path, or a postgres:// URL.
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  exeunt ledger ls --state running,stopping --label team=web")]
pub(crate) struct Ledger {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Debug, Subcommand)]
enum Verb {
    /// List what the ledger holds, oldest first. No host is asked
    Ls(List),
    /// Put a dispatch beside what its host says now, and give the next command
    ///
    /// It changes nothing. The status is 3 if `recover` would defer the dispatch.
    Show(One),
    /// Record the intent, stop the worker, and settle it on proof
    ///
    /// Without proof the dispatch stays `stopping`, and the status is 3.
    Stop {
        #[command(flatten)]
        one: One,
        /// The time between asking and killing [default: 5s]
        #[arg(long, value_name = "DURATION", value_parser = duration)]
        grace: Option<Duration>,
    },
    /// Give up on a dispatch. No signal is sent, and no death is claimed
    Abandon {
        #[command(flatten)]
        one: One,
        /// Why, for the record
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
}

#[derive(Debug, Args)]
struct One {
    /// Its id, or a name, which stands for its newest run
    id: Target,
    #[command(flatten)]
    timeout: LedgerTimeout,
}

#[derive(Debug, Args)]
struct List {
    /// Only those in one of these states
    #[arg(long, value_delimiter = ',', value_parser = state())]
    state: Vec<State>,
    /// Only those sent to that host
    #[arg(long, visible_alias = "host", value_name = "HOST")]
    on: Option<Name>,
    /// Only those that have this label
    #[arg(long, value_name = "K=V", value_parser = label)]
    label: Vec<(String, String)>,
    #[command(flatten)]
    timeout: LedgerTimeout,
}

fn state() -> impl TypedValueParser<Value = State> {
    let named =
        |name: String| State::ALL.into_iter().find(|it| it.as_str() == name).ok_or("no state");
    PossibleValuesParser::new(State::ALL.map(State::as_str)).try_map(named)
}

impl Ledger {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        match self.verb {
            Verb::Ls(list) => list.run(app).await,
            Verb::Show(One { id, timeout }) => {
                let examined = timeout.client(app).examine(&id).await?;
                app.out.say(&examined, || words::page(&examined))?;
                Ok(if examined.deferred { Status::UNSURE } else { Status::DONE })
            }
            Verb::Stop { one: One { id, timeout }, grace } => {
                let client = timeout.client(app);
                let stop = client.stop_dispatch(&id, grace.unwrap_or(DEFAULT_GRACE));
                stopped(app, app.terminal.progress(format!("stopping {id}"), stop).await?)
            }
            Verb::Abandon { one: One { id, timeout }, reason } => {
                let abandoned = timeout.client(app).abandon(&id, reason).await?;
                app.out.say(&abandoned, || words::abandoned(&abandoned))
            }
        }
    }
}

impl List {
    async fn run(self, app: &App) -> Result<Status> {
        let mut filter = self.state.into_iter().fold(Filter::default(), Filter::state);
        if let Some(on) = self.on {
            filter = filter.host(HostName::new(on.as_str()));
        }
        for (key, value) in self.label {
            filter = filter.label(key, value);
        }
        let (mut listed, mut rows) =
            (self.timeout.client(app).dispatches(filter).await?, Vec::new());
        while let Some(dispatch) = listed.try_next().await?.filter(|_| !app.out.is_closed()) {
            app.out.json(&dispatch)?;
            rows.extend(Some(dispatch).filter(|_| !app.out.is_json));
        }
        app.out.list(&rows, words::listing)
    }
}

fn stopped(app: &App, DispatchStopped { swept, failure, .. }: DispatchStopped) -> Result<Status> {
    app.out.say(&swept, || words::swept(&swept))?;
    let id = swept.dispatch.id();
    note(match (swept.outcome, failure) {
        (SweepOutcome::Settled, None) => return Ok(Status::DONE),
        (SweepOutcome::Settled, Some(why)) => {
            format!("{id} has ended, but the stop was not complete: {why}")
        }
        _ if swept.dispatch.0.state() == State::Abandoned => {
            format!("no signal was sent; `exeunt stop {id}` would send one")
        }
        _ => format!("the stop is recorded, and {id} is not known to have ended"),
    });
    Ok(Status::UNSURE)
}
