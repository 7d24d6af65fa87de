//! `exeunt wait`

use std::time::Duration;

use clap::{ArgGroup, Args};
use exeunt_client::{Error, Result, Scope, Until, WaitOptions, WaitOutcome, Waited};
use exeunt_detached::{escaped, ignore};
use exeunt_host::{Condition, Match};
use exeunt_screen::State;
use futures_util::{StreamExt, stream};

use super::{WorkersArg, duration, work};
use crate::app::App;
use crate::out::note;
use crate::status::{Convention, Status};
use crate::words;

/// Wait for workers to end, or to show text, fall quiet or report a status
///
/// For an exit, this exits as the worker did (128 + N for a signal), or with 125 if that is not
/// known. For the rest it exits with 0 on a match, and 1 if the worker ended without one. A timeout
/// is 124. Either becomes 3 if output that could have matched is missing from the log. Of several
/// workers, the first in the arguments whose status is not 0 decides.
#[derive(Debug, Args)]
#[command(group = ArgGroup::new("condition"), mut_arg("workers", |it| it.required_unless_present("needs_me")), after_help = "\
Examples:
  exeunt wait build test --timeout 1h
  exeunt wait repl --text '^>>> $' --after \"$(exeunt send repl 'print(6 * 7)' --submit)\"
  exeunt wait agent --status blocked,done
  exeunt wait --needs-me --all-hosts")]
pub(crate) struct Wait {
    #[command(flatten)]
    workers: WorkersArg,
    /// Wait until anything needs you, and list it as `ps --needs-me` does
    #[arg(long, conflicts_with_all = ["workers", "any", "condition"])]
    needs_me: bool,
    /// With --needs-me, on any host
    #[arg(long, requires = "needs_me", conflicts_with = "on")]
    all_hosts: bool,
    /// Return with the first that ends, or matches
    #[arg(long)]
    any: bool,
    /// Give up after that long. The workers go on
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    timeout: Option<Duration>,
    /// Wait for text, as a person would read it. ^ and $ match at each line
    #[arg(long, value_name = "REGEX", group = "condition", allow_hyphen_values = true, value_parser = |text: &str| Condition::text(text).map(|_| text.to_owned()))]
    text: Option<String>,
    /// Wait until it has written nothing for that long
    #[arg(long, value_name = "DURATION", group = "condition", value_parser = duration)]
    idle: Option<Duration>,
    /// Wait until its status, reported or inferred, is idle, working, blocked, done or error
    #[arg(long, value_name = "STATE", group = "condition", value_delimiter = ',')]
    status: Vec<State>,
    /// Count only what it writes past that offset, such as `send` prints
    #[arg(long, value_name = "OFFSET", requires = "condition")]
    after: Option<u64>,
}

impl Wait {
    pub(super) fn convention(&self) -> Convention {
        if self.until() == Until::Exit { Convention::SHELL } else { Convention::MATCH }
    }

    fn until(&self) -> Until {
        match (&self.text, self.idle) {
            (Some(text), _) => Until::Text(text.clone()),
            (None, Some(quiet)) => Until::Idle(quiet),
            (None, None) if self.status.is_empty() => Until::Exit,
            (None, None) => Until::Status(self.status.clone()),
        }
    }

    pub(super) async fn run(self, app: &App) -> Result<Status> {
        if self.needs_me {
            return self.until_needed(app).await;
        }
        let targets = self.workers.targets(&app.client).await?;
        if targets.is_empty() {
            return Err(Error::new(
                exeunt_client::ErrorCode::Invalid,
                "there is nothing to wait for",
            ));
        }
        let options = WaitOptions { until: self.until(), after: self.after, timeout: self.timeout };
        ignore(
            exeunt_host::allow_descriptors(64 + 2 * targets.len() as u64),
            "most waits need few",
        );
        let mut waits = match self.any {
            true => stream::iter(app.client.wait_any(&targets, &options).await).boxed(),
            false => app.client.wait_all(&targets, &options).boxed(),
        };
        let (mut statuses, mut timed_out) = (vec![Status::DONE; targets.len()], false);
        while let Some((index, waited)) = waits.next().await {
            timed_out |= matches!(waited, Ok(Waited { outcome: WaitOutcome::TimedOut, .. }));
            statuses[index] = match waited {
                Ok(waited) => self.print(app, &waited)?,
                Err(error) => app.out.error(&error, self.convention()),
            };
        }
        let first_bad = statuses.into_iter().find(|&status| status != Status::DONE);
        Ok(if timed_out { Status::TIMED_OUT } else { first_bad.unwrap_or(Status::DONE) })
    }

    async fn until_needed(self, app: &App) -> Result<Status> {
        let scope = if self.all_hosts { Scope::AllHosts } else { Scope::On(self.workers.on) };
        let needed = app.client.wait_until_needed(&scope, &self.workers.label);
        match tokio::time::timeout(self.timeout.unwrap_or(Duration::MAX), needed).await {
            Ok(needed) => app.out.list(&needed?, work::needs),
            Err(_) => {
                note("timed out; nothing was found to need you");
                Ok(Status::TIMED_OUT)
            }
        }
    }

    fn print(&self, app: &App, waited @ Waited { worker, outcome, .. }: &Waited) -> Result<Status> {
        let id = &worker.target;
        let noted = |words: String, status| {
            note(words);
            status
        };
        let status = match outcome {
            WaitOutcome::Matched(Match { text, status, .. }) => {
                let what = text.clone().or(status.as_ref().map(ToString::to_string));
                let what = what.map_or("idle".to_owned(), |it| format!("matched {}", escaped(&it)));
                return app.out.say(waited, || format!("{id}: {what}"));
            }
            WaitOutcome::TimedOut => {
                noted(format!("timed out waiting for {id}"), Status::TIMED_OUT)
            }
            WaitOutcome::Gap(error) => noted(error.to_string(), Status::UNSURE),
            _ if self.until() == Until::Exit => Status::on_behalf_of(worker),
            WaitOutcome::Ended => noted(format!("{id} ended without a match"), Status::FAILED),
            WaitOutcome::Unverifiable => noted(worker.to_string(), Status::UNSURE),
        };
        app.out.say(waited, || words::line(worker)).and(Ok(status))
    }
}
