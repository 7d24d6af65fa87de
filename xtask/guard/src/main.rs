//! The `exeunt-guard` command.
#![forbid(unsafe_code)]

use std::error::Error;
use std::io::{self, Write};
use std::iter;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use exeunt_guard::{Format, Guard, Rule};

/// Finds Rust code that loses a failure: unjoined tasks and discarded results.
///
/// The set-up is read from `workspace.metadata.exeunt-guard` and `package.metadata.exeunt-guard`
/// in Cargo.toml.
///
/// Exits with 0 if the tree is clean, 1 on a finding, and 2 if it could not be checked.
#[derive(Debug, Parser)]
#[command(version)]
struct Arguments {
    /// The directories and files to check
    #[arg(default_value = ".", value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// How to print the findings
    #[arg(long, value_enum, default_value_t, conflicts_with = "write_baseline")]
    format: Format,
    /// Check tests, benchmarks and examples too
    #[arg(long)]
    tests: bool,
    /// Exempt a whole file, by its path from PATH if that is one directory (repeatable)
    #[arg(long, value_name = "FILE")]
    exempt: Vec<PathBuf>,
    /// Let markers name only these places, each once
    #[arg(long, value_name = "PLACE,...", value_delimiter = ',')]
    places: Option<Vec<String>>,
    /// Tolerate the findings recorded in this file
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Record the present findings in this file, instead of reporting them
    #[arg(long, value_name = "FILE", conflicts_with = "baseline")]
    write_baseline: Option<PathBuf>,
    /// The fix to print for an unjoined spawn
    #[arg(long, value_name = "TEXT")]
    spawn_fix: Option<String>,
    /// The fix to print for a discarded result
    #[arg(long, value_name = "TEXT")]
    result_fix: Option<String>,
}

fn run(arguments: Arguments) -> Result<ExitCode, Box<dyn Error>> {
    let mut guard = match &arguments.paths[..] {
        [dir] if dir.is_dir() => Guard::new(dir),
        paths => Guard::new(".").only(paths),
    };
    for file in arguments.exempt {
        guard = guard.exempt_file(file);
    }
    if arguments.tests {
        guard = guard.tests(true);
    }
    if let Some(places) = arguments.places {
        guard = guard.places(places);
    }
    if let Some(file) = arguments.baseline {
        guard = guard.baseline(file);
    }
    if let Some(text) = arguments.spawn_fix {
        guard = guard.fix(Rule::UnjoinedSpawn, text);
    }
    if let Some(text) = arguments.result_fix {
        guard = guard.fix(Rule::DiscardedResult, text);
    }

    let (text, code) = if let Some(file) = arguments.write_baseline {
        let count = guard.write_baseline(&file)?;
        (format!("findings recorded in {}: {count}", file.display()), ExitCode::SUCCESS)
    } else {
        let report = guard.check()?;
        let code = if report.is_clean() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
        (report.render(arguments.format), code)
    };
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(code),
    }
}

fn main() -> ExitCode {
    run(Arguments::parse()).unwrap_or_else(|error| {
        let causes = iter::successors(Some(&*error), |&error| error.source());
        eprintln!("error: {}", causes.map(ToString::to_string).collect::<Vec<_>>().join(": "));
        ExitCode::from(2)
    })
}
