//! `exeunt completions` and `exeunt man`

use std::fs;
use std::path::PathBuf;

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::Cli;
use crate::fault::{Class, Fault};
use crate::out::Out;
use crate::status::Status;

/// Print a script with which a shell completes the verbs and options
#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  exeunt completions bash > ~/.local/share/bash-completion/completions/exeunt
  exeunt completions fish > ~/.config/fish/completions/exeunt.fish")]
pub(crate) struct Completions {
    shell: Shell,
}

impl Completions {
    pub(super) fn run(self, out: &Out) -> Result<Status, Fault> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "exeunt", &mut script);
        out.bytes(&script).map(|()| Status::DONE)
    }
}

/// Write a man page for each verb
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  exeunt man ~/.local/share/man/man1 && man exeunt-run")]
pub(crate) struct Man {
    /// The directory to write them in, which is made if need be
    dir: PathBuf,
}

impl Man {
    pub(super) fn run(self) -> Result<Status, Fault> {
        let Self { dir } = self;
        let written = fs::create_dir_all(&dir);
        let written = written.and_then(|()| clap_mangen::generate_to(Cli::command(), &dir));
        written.map(|()| Status::DONE).map_err(|error| {
            Fault::new(Class::Failed, "storage", format!("cannot write in {dir:?}: {error}"))
        })
    }
}
