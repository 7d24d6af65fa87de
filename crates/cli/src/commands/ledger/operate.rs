//! `exeunt ledger`

use std::pin::pin;
use std::time::Duration;

use anstyle::Style;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};
use exeunt_detached::escaped;
use exeunt_exit_evidence::{Name, WorkerId};
use exeunt_host::DEFAULT_GRACE;
use exeunt_recovery::{Abandoned, Coordinator, Dispatch, Filter, Outcome, State, Stopped};
use futures_util::TryStreamExt;
use schemars::JsonSchema;
use serde::Serialize;

use super::entry::{Entry, id_of, print_swept, state_in_words, style, with};
use super::{Patience, Routes, about, find, host_name, show};
use crate::app::App;
use crate::commands::{duration, label};
use crate::fault::{Class, Fault};
use crate::report::table::{Cell, table};
use crate::report::{age, brief};
use crate::status::Status;
use crate::target::Target;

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

/// How long a host gets to say which run a name means.
const NAME_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, Args)]
struct One {
    /// Its id, or a name, which stands for its newest run
    id: Target,
    #[command(flatten)]
    patience: Patience,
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
    patience: Patience,
}

fn state() -> impl TypedValueParser<Value = State> {
    let named =
        |name: String| State::ALL.into_iter().find(|it| it.as_str() == name).ok_or("no state");
    PossibleValuesParser::new(State::ALL.map(State::as_str)).try_map(named)
}

impl Ledger {
    pub(crate) async fn run(self, app: &App) -> Result<Status, Fault> {
        match self.verb {
            Verb::Ls(list) => list.run(app).await,
            Verb::Show(one) => {
                let (coordinator, dispatch) = one.find(app).await?;
                show::print(&app.out, &coordinator.look(&dispatch).await?)
            }
            Verb::Stop { one, grace } => {
                let (coordinator, dispatch) = one.find(app).await?;
                let stop = coordinator.stop(&dispatch, grace.unwrap_or(DEFAULT_GRACE));
                let step = format!("stopping {}", id_of(&dispatch));
                stopped(app, app.hosts.desk.busy(step, stop).await?)
            }
            Verb::Abandon { one, reason } => {
                let (coordinator, dispatch) = one.find(app).await?;
                abandoned(app, coordinator.abandon(&dispatch, operator(), reason).await?)
            }
        }
    }
}

impl One {
    async fn find(&self, app: &App) -> Result<(Coordinator, Dispatch), Fault> {
        let coordinator = self.patience.coordinator(app).await?;
        let unknown = |message| Fault::new(Class::Failed, "no_dispatch", message);
        let found = find(&coordinator, &self.id).await?;
        let mut dispatch =
            found.ok_or_else(|| unknown(format!("the ledger has no dispatch {}", self.id)))?;
        if let Some(newest) = self.newer_on_its_host(app, &dispatch).await {
            dispatch = coordinator.find(&newest).await?.ok_or_else(|| {
                let (name, older) = (&self.id, id_of(&dispatch));
                unknown(format!(
                    "{name} now means {newest}, which is no dispatch; an older one is {older}"
                ))
            })?;
        }
        Ok((coordinator, dispatch))
    }

    /// The run that a bare name means, if its host says that this is another. A dispatch can be
    /// abandoned by name while its host is out of reach, so silence leaves the ledger's word.
    async fn newer_on_its_host(&self, app: &App, dispatch: &Dispatch) -> Option<WorkerId> {
        let has_started = dispatch.receipt().is_some() || dispatch.is_confirmed();
        if self.id.incarnation.is_some() || !has_started {
            return None;
        }
        let host = dispatch.host();
        let host = Routes::unmended(app).host(&host.name, Some(&host.identity))?;
        let limit = self.patience.timeout.map_or(NAME_TIMEOUT, |it| it.min(NAME_TIMEOUT));
        let ask = async {
            let is_its_host =
                host.identity().await.ok()?.to_string() == dispatch.host().identity.as_str();
            host.resolve(&self.id.name).await.ok()?.filter(|it| is_its_host && it != dispatch.id())
        };
        tokio::time::timeout(limit, ask).await.ok()?
    }
}

impl List {
    async fn run(self, app: &App) -> Result<Status, Fault> {
        let mut filter = self.state.into_iter().fold(Filter::default(), Filter::state);
        filter = self.on.iter().fold(filter, |filter, on| filter.host(host_name(Some(on))));
        filter =
            self.label.into_iter().fold(filter, |filter, (key, value)| filter.label(key, value));

        let heading = ["ID", "STATE", "AGE", "KEY", "LABELS"];
        let mut rows = vec![heading.map(|it| Cell::new(it.to_owned(), Style::new().bold())).into()];
        let coordinator = self.patience.coordinator(app).await?;
        let mut listed = pin!(coordinator.list(filter));
        while let Some(dispatch) = listed.try_next().await?.filter(|_| !app.out.is_closed()) {
            match app.out.is_json() {
                true => app.out.json(&Entry::from(&dispatch))?,
                false => rows.push(row(&dispatch)),
            }
        }
        if rows.len() > 1 {
            app.out.words(table(rows))?;
        }
        Ok(Status::DONE)
    }
}

fn row(dispatch: &Dispatch) -> Vec<Cell> {
    let labels = dispatch.labels().iter().map(|(key, value)| format!("{key}={value}"));
    let labels = labels.reduce(|all, next| format!("{all} {next}"));
    vec![
        id_of(dispatch).into(),
        Cell::new(state_in_words(dispatch), style(dispatch.state())),
        age(dispatch.id().incarnation().minted_at()).into(),
        brief(dispatch.key().unwrap_or("-").to_owned()).into(),
        labels.map_or("-".to_owned(), brief).into(),
    ]
}

fn stopped(app: &App, Stopped { swept, failure, .. }: Stopped) -> Result<Status, Fault> {
    print_swept(&app.out, &swept)?;
    let id = id_of(&swept.dispatch);
    match (&swept.outcome, failure) {
        (Outcome::Settled, None) => return Ok(Status::DONE),
        (Outcome::Settled, Some(failure)) => {
            app.out.note(format_args!("{id} has ended, but the stop was not complete: {failure}"));
        }
        _ if swept.dispatch.state() == State::Abandoned => {
            app.out.note(format_args!("no signal was sent; `exeunt stop {id}` would send one"));
        }
        _ => {
            app.out.note(format_args!("the stop is recorded, and {id} is not known to have ended"))
        }
    }
    Ok(Status::UNSURE)
}

/// What `ledger abandon` adds to an entry.
#[derive(Serialize, JsonSchema)]
pub(crate) struct GivenUp {
    /// Whether it was abandoned before.
    already: bool,
}

fn abandoned(app: &App, abandoned: Abandoned) -> Result<Status, Fault> {
    let (dispatch, already) = match abandoned {
        Abandoned::Now(dispatch) => (dispatch, false),
        Abandoned::Already(dispatch) => (dispatch, true),
        Abandoned::Settled(dispatch) => {
            let message = format!("{} is settled: {}", id_of(&dispatch), state_in_words(&dispatch));
            return Err(about(Fault::new(Class::Failed, "settled", message), &dispatch));
        }
    };
    app.out.say(&with(&dispatch, GivenUp { already }), || {
        let words = match dispatch.abandonment() {
            Some(record) if already => format!("already abandoned, {}", show::abandonment(record)),
            Some(_) | None => {
                "abandoned; no signal was sent, and it may still be running".to_owned()
            }
        };
        format!("{}: {}", id_of(&dispatch), escaped(&words))
    })?;
    Ok(Status::DONE)
}

/// In a container, a user may have no name.
pub(crate) fn operator() -> String {
    let user =
        whoami::username().unwrap_or_else(|_| rustix::process::geteuid().as_raw().to_string());
    whoami::hostname().map_or(user.clone(), |machine| format!("{user}@{machine}"))
}
