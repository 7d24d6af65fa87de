//! `exeunt recover`

use std::cell::Cell;

use clap::Args;
use exeunt_recovery::Coordinator;
use tokio::sync::Notify;

use super::Patience;
use super::entry::print_swept;
use super::routes::Routes;
use crate::app::App;
use crate::fault::Fault;
use crate::status::{Convention, Status};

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
    patience: Patience,
}

impl Recover {
    pub(crate) async fn run(self, app: &App) -> Result<Status, Fault> {
        let coordinator = self.patience.coordinator_over(app, Routes::unmended(app)).await?;
        if self.watch { watch(app, &coordinator).await } else { once(app, &coordinator).await }
    }
}

async fn once(app: &App, coordinator: &Coordinator) -> Result<Status, Fault> {
    let mut printed = Ok(());
    let tally = coordinator.sweep(|swept| {
        if printed.is_ok() {
            printed = print_swept(&app.out, &swept);
        }
    });
    let tally = app.hosts.desk.busy("sweeping", tally).await?;
    printed?;
    if tally.unreleased > 0 {
        let count = tally.unreleased;
        app.out.note(format_args!("receipts left for a later sweep to release: {count}"));
    }
    if tally.deferred > 0 {
        let count = tally.deferred;
        app.out.note(format_args!("{count} deferred; `exeunt ledger show ID` says what to do"));
        return Ok(Status::UNSURE);
    }
    Ok(Status::DONE)
}

/// Ends only when there is nobody left to tell.
async fn watch(app: &App, coordinator: &Coordinator) -> Result<Status, Fault> {
    let (unheard, ending) = (Notify::new(), Cell::new(Ok(Status::DONE)));
    let watching = coordinator.watch(|item| {
        let printed = match item {
            Ok(swept) => print_swept(&app.out, &swept),
            Err(error) => {
                app.out.fault(&Fault::from(error).and("trying again"), Convention::PLAIN);
                Ok(())
            }
        };
        if printed.is_err() || app.out.is_closed() {
            ending.set(printed.map(|()| Status::DONE));
            unheard.notify_one();
        }
    });
    tokio::select! {
        never = watching => match never {},
        () = unheard.notified() => ending.replace(Ok(Status::DONE)),
    }
}
