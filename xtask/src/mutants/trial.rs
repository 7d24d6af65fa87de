//! Builds and runs one test in the scratch copy, and judges what happened.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use cargo_metadata::{Artifact, Message, TargetKind};
use xshell::{Cmd, Shell, cmd};

use super::catalog::Mutant;
use super::scratch::Scratch;
use crate::bounded::{self, Ending, Run};
use crate::workspace::Workspace;

const UNMUTATED_LIMIT: Duration = Duration::from_secs(300);

/// Why a mutant does not count as killed.
type Fault = String;

/// `output` is what the compiler or the test printed.
fn fault<T>(reason: &str, output: &str) -> Result<T, Fault> {
    Err(reason.to_owned() + &String::from_iter(output.lines().flat_map(|line| ["\n    ", line])))
}

/// In its methods' results the outer error is the runner's own, and the inner one is the verdict.
#[derive(Debug)]
pub(super) struct Trial<'a> {
    workspace: &'a Workspace,
    scratch: &'a Scratch,
    sh: Shell,
    /// The unmutated programs, by package and target. Asking Cargo again would take a second.
    built: BTreeMap<(&'a str, &'a str), Result<Artifact, String>>,
}

impl<'a> Trial<'a> {
    pub(super) fn new(workspace: &'a Workspace, scratch: &'a Scratch) -> Result<Self> {
        Ok(Self { workspace, scratch, sh: scratch.shell(workspace)?, built: BTreeMap::new() })
    }

    /// Requires the mutant's test to pass without it, and tells how long that took. No mutant may
    /// be applied before.
    pub(super) fn unmutated(&mut self, mutant: &'a Mutant) -> Result<Result<Duration, Fault>> {
        self.scratch.lay_out(None)?;
        let program = (mutant.package.as_str(), mutant.target.as_str());
        if !self.built.contains_key(&program) {
            self.built.insert(program, self.build(mutant)?);
        }
        let Run { ending, output, took } = match &self.built[&program] {
            Ok(built) => self.run(built, mutant, UNMUTATED_LIMIT)?,
            Err(errors) => return Ok(fault("its test does not build unmutated", errors)),
        };
        Ok(match ending {
            Ending::Succeeded if ran_one_test(&output) => Ok(took),
            Ending::Succeeded => fault("its test does not exist, or is ignored", &output),
            Ending::Failed => fault("its test fails unmutated", &output),
            Ending::Hung => fault("its test hangs unmutated", &output),
        })
    }

    /// Requires `mutant` to apply and compile, and its test's own assertion to fail within `limit`.
    pub(super) fn mutated(&self, mutant: &Mutant, limit: Duration) -> Result<Result<(), Fault>> {
        match self.apply(mutant) {
            Ok(text) => self.scratch.lay_out(Some((&mutant.file, text)))?,
            Err(fault) => return Ok(Err(fault)),
        }
        let Run { ending, output, took } = match self.build(mutant)? {
            Ok(built) => self.run(&built, mutant, limit)?,
            Err(errors) => return Ok(fault("it does not compile", &errors)),
        };
        Ok(match ending {
            Ending::Failed if self.panicked_in_test_code(&output, &mutant.test) => Ok(()),
            Ending::Failed => fault("its test failed, but not by its own assertion", &output),
            Ending::Succeeded => fault("it survived", &output),
            Ending::Hung => {
                fault(&format!("its test hung, and was ended after {took:.0?}"), &output)
            }
        })
    }

    /// Whether the panic that ended `test` is in a file of tests, or below its file's first test.
    fn panicked_in_test_code(&self, output: &str, test: &str) -> bool {
        let Some((file, line)) = last_panic(output, test) else { return false };
        let is_tests = |part: &std::ffi::OsStr| part == "tests" || part == "tests.rs";
        let begins_tests = |line: &str| {
            ["#[test]", "mod tests {"].iter().any(|start| line.trim_start().starts_with(start))
        };
        let mut lines_so_far = self.scratch.original(file).unwrap_or_default().lines().take(line);
        // Only a dependency's path is absolute.
        file.is_relative() && (file.iter().any(is_tests) || lines_so_far.any(begins_tests))
    }

    fn apply(&self, Mutant { file, find, replace, .. }: &Mutant) -> Result<String, Fault> {
        let place = file.display();
        let Some(text) = self.scratch.original(file) else {
            return fault(&format!("it no longer applies: there is no {place}"), "");
        };
        // Unlike a count of matches, this also sees two that overlap.
        let trouble = match (text.find(find), text.rfind(find)) {
            (Some(first), Some(last)) if first == last => return Ok(text.replace(find, replace)),
            (Some(_), _) => "has this more than once",
            (None, _) => "does not have this",
        };
        fault(&format!("it no longer applies: {place} {trouble}"), find)
    }

    /// Gives the compiler's errors, if the test does not build.
    fn build(&self, mutant: &Mutant) -> Result<Result<Artifact, String>> {
        let flags = ["--no-run", "--message-format=json-render-diagnostics"];
        let build = self.cargo_test(mutant).args(flags).ignore_status().output()?;
        if !build.status.success() {
            return Ok(Err(String::from_utf8_lossy(&build.stderr).into_owned()));
        }
        let built = Message::parse_stream(&*build.stdout).find_map(|message| match message {
            Ok(Message::CompilerArtifact(it)) if it.profile.test => Some(it),
            _ => None,
        });
        let nothing = || format!("Cargo built nothing for {}", mutant.test_arguments());
        built.map(Ok).with_context(nothing)
    }

    fn run(&self, built: &Artifact, mutant: &Mutant, limit: Duration) -> Result<Run> {
        let Artifact { executable: Some(program), manifest_path, .. } = built else {
            bail!("Cargo named no program for {}", mutant.test_arguments());
        };
        // As Cargo would run it, without the time that Cargo takes to start.
        let _dir_guard = manifest_path.parent().map(|package| self.sh.push_dir(package));
        let command = self.sh.cmd(program).args(["--color=never", "--exact", &mutant.test]);
        bounded::run(command.into(), limit)
    }

    fn cargo_test(&self, Mutant { package, target, .. }: &Mutant) -> Cmd<'_> {
        let cargo = cmd!(self.sh, "cargo test --quiet --all-features");
        if target == "lib" {
            return cargo.args(["--package", package, "--lib"]);
        }
        // Selecting the whole workspace still builds just the one test, and gives dependencies the
        // features that they had in the `test` step, so that none is built again.
        let owners = self.workspace.targets(TargetKind::Test).filter(|(_, t)| t.name == *target);
        if owners.map(|(owner, _)| owner.name.as_str()).eq([package.as_str()]) {
            cargo.args(["--workspace", "--test", target])
        } else {
            cargo.args(["--package", package, "--test", target])
        }
    }
}

/// The file and line of the last panic on the thread that has the test's name.
fn last_panic<'a>(output: &'a str, test: &str) -> Option<(&'a Path, usize)> {
    let thread = format!("thread '{test}'");
    let line = output.lines().rfind(|line| line.starts_with(&thread))?;
    let mut parts = line.split_once(" panicked at ")?.1.split(':');
    Some((Path::new(parts.next()?), parts.next()?.parse().ok()?))
}

/// Goes by the last summary, since a test that runs its own binary again prints earlier ones.
fn ran_one_test(output: &str) -> bool {
    output.rsplit_once("test result: ").is_some_and(|(_, rest)| rest.starts_with("ok. 1 passed;"))
}
