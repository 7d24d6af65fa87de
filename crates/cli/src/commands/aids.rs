//! `exeunt doctor`, `completions`, `man` and `schema`, which work even where the settings do not.

use std::fs;
use std::path::PathBuf;

use anstyle::AnsiColor;
use clap::{CommandFactory, Subcommand};
use clap_complete::Shell;
use exeunt_client::{CheckOutcome, Error, ErrorCode, Finding, Result};
use exeunt_detached::escaped;

use super::Cli;
use crate::app::App;
use crate::out::Out;
use crate::status::Status;

const AGENTS: &str = include_str!("agents.txt");

#[derive(Debug, Subcommand)]
#[command(defer = true)]
pub(crate) enum Aid {
    /// Check that workers can be run and kept here, and say how to fix what is wrong
    ///
    /// It runs one trial worker, lists the agents that it finds, and calls each host and the ledger. It exits
    /// with 1 if a check fails, and with 0 if there are only warnings.
    #[command(after_help = "Example:\n  exeunt doctor --json | jq 'select(.outcome != \"ok\")'")]
    Doctor,
    /// Print a script with which a shell completes the verbs and options
    #[command(after_help = "\
Examples:
  exeunt completions bash > ~/.local/share/bash-completion/completions/exeunt
  exeunt completions fish > ~/.config/fish/completions/exeunt.fish")]
    Completions { shell: Shell },
    /// Write a man page for each verb
    #[command(after_help = "Example:\n  exeunt man ~/.local/share/man/man1 && man exeunt-run")]
    Man {
        /// The directory to write them in, which is made if need be
        dir: PathBuf,
    },
    /// Print the JSON Schema of the lines that --json gives
    #[command(after_help = "Example:\n  exeunt schema | jq '.\"$defs\".worker'")]
    Schema,
    /// Print a one-page manual for an agent that has only a shell
    #[command(override_help = AGENTS)]
    Agents,
}

impl Aid {
    pub(crate) async fn run(self, out: &Out) -> Result<Status> {
        match self {
            Self::Doctor => return doctor(out).await,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "exeunt", &mut script);
                out.bytes(&script)?;
            }
            Self::Man { dir } => fs::create_dir_all(&dir)
                .and_then(|()| clap_mangen::generate_to(Cli::command(), &dir))
                .map_err(|why| {
                    Error::new(ErrorCode::Storage, format!("cannot write in {dir:?}: {why}"))
                })?,
            Self::Agents => out.bytes(AGENTS.as_bytes())?,
            Self::Schema => out.bytes(format!("{:#}\n", exeunt_client::schema()).as_bytes())?,
        }
        Ok(Status::DONE)
    }
}

async fn doctor(out: &Out) -> Result<Status> {
    let (root, app) = App::start(out.clone(), false).await;
    let (mut status, mut printed) = (Status::DONE, Ok(Status::DONE));
    let print = |finding: Finding| {
        if finding.outcome == CheckOutcome::Failed {
            status = Status::FAILED;
        }
        if printed.is_ok() {
            printed = out.say(&finding, || words(&finding));
        }
    };
    exeunt_client::doctor(app.as_ref().map(|app| &app.client), print).await;
    printed.and(Ok(Status(root.exit(status.0).await.status())))
}

fn words(Finding { check, outcome, message, fix, .. }: &Finding) -> String {
    let colour = match outcome {
        CheckOutcome::Ok => AnsiColor::Green,
        CheckOutcome::Warning => AnsiColor::Yellow,
        CheckOutcome::Failed => AnsiColor::Red,
    };
    let fix =
        fix.as_ref().map(|fix| format!("\n{:>17}  {}", "fix", escaped(fix))).unwrap_or_default();
    let (style, outcome, check) = (colour.on_default(), outcome.to_string(), check.to_string());
    format!("{style}{outcome:<7}{style:#}  {check:<8}  {}{fix}", escaped(message))
}
