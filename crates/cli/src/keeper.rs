//! `exeunt-keeper`: a keeper and nothing else, because every worker has one and each page counts.

mod diagnostics;

use std::process::ExitCode;

fn main() -> ExitCode {
    exeunt_host::become_keeper_if_asked(diagnostics::install_in_keeper);
    eprintln!("exeunt-keeper is started by exeunt, and is of no use by itself");
    ExitCode::from(2)
}
