//! Builds and runs one test in the scratch copy, and judges what happened.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use cargo_metadata::{Artifact, Message, TargetKind};
use xshell::{Cmd, Shell, cmd};

use super::catalog::{Mutant, Target, Test};
use super::panics;
use super::scratch::Scratch;
use crate::bounded::{self, Ending, Run};
use crate::workspace::Workspace;

const UNMUTATED_LIMIT: Duration = Duration::from_secs(300);

/// Why a mutant does not count as killed.
#[derive(Debug, Clone)]
pub(super) struct Fault {
    reason: String,
    /// What the compiler or the test printed.
    output: String,
}

impl Fault {
    fn because<T>(reason: impl Into<String>, output: impl Into<String>) -> Result<T, Fault> {
        Err(Fault { reason: reason.into(), output: output.into() })
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)?;
        self.output.lines().try_for_each(|line| write!(f, "\n    {line}"))
    }
}

/// In its methods' results the outer error is the runner's own, and the inner one is the verdict.
#[derive(Debug)]
pub(super) struct Trial<'a> {
    workspace: &'a Workspace,
    scratch: &'a Scratch,
    sh: Shell,
    /// The unmutated programs, by package and target. Asking Cargo again would take a second.
    built: BTreeMap<(&'a str, &'a Target), Result<Artifact, String>>,
}

impl<'a> Trial<'a> {
    pub(super) fn new(workspace: &'a Workspace, scratch: &'a Scratch) -> Result<Self> {
        Ok(Self { workspace, scratch, sh: scratch.shell(workspace)?, built: BTreeMap::new() })
    }

    /// Requires `test` to run and pass, and tells how long it took. No mutant may come before.
    pub(super) fn unmutated(&mut self, test: &'a Test) -> Result<Result<Duration, Fault>> {
        self.scratch.lay_out(None)?;
        let program = (test.package.as_str(), &test.target);
        if !self.built.contains_key(&program) {
            self.built.insert(program, self.build(test)?);
        }
        let Run { ending, output, took } = match &self.built[&program] {
            Ok(built) => self.run(built, test, UNMUTATED_LIMIT)?,
            Err(errors) => return Ok(Fault::because("its test does not build unmutated", errors)),
        };
        Ok(match ending {
            Ending::Succeeded if ran_one_test(&output) => Ok(took),
            Ending::Succeeded => Fault::because("its test does not exist, or is ignored", output),
            Ending::Failed => Fault::because("its test fails unmutated", output),
            Ending::Hung => Fault::because("its test hangs unmutated", output),
        })
    }

    /// Requires `mutant` to apply and compile, and its test's own assertion to fail within `limit`.
    pub(super) fn mutated(&self, mutant: &Mutant, limit: Duration) -> Result<Result<(), Fault>> {
        match self.apply(mutant) {
            Ok(text) => self.scratch.lay_out(Some((&mutant.file, text)))?,
            Err(fault) => return Ok(Err(fault)),
        }
        let Run { ending, output, took } = match self.build(&mutant.test)? {
            Ok(built) => self.run(&built, &mutant.test, limit)?,
            Err(errors) => return Ok(Fault::because("it does not compile", errors)),
        };
        Ok(match ending {
            Ending::Failed => {
                let last = panics::last(&output, &mutant.test.path);
                match last.filter(|at| at.is_in_test_code(self.scratch.original(at.file))) {
                    Some(_) => Ok(()),
                    None => Fault::because("its test failed, but not by its own assertion", output),
                }
            }
            Ending::Succeeded => Fault::because("it survived", output),
            Ending::Hung => {
                Fault::because(format!("its test hung, and was ended after {took:.0?}"), output)
            }
        })
    }

    fn apply(&self, Mutant { file, find, replace, .. }: &Mutant) -> Result<String, Fault> {
        let place = file.display();
        let Some(text) = self.scratch.original(file) else {
            return Fault::because(format!("it no longer applies: there is no {place}"), "");
        };
        // Unlike a count of matches, this also sees two that overlap.
        let trouble = match (text.find(find), text.rfind(find)) {
            (Some(first), Some(last)) if first == last => return Ok(text.replace(find, replace)),
            (Some(_), _) => "has this more than once",
            (None, _) => "does not have this",
        };
        Fault::because(format!("it no longer applies: {place} {trouble}"), find)
    }

    /// Gives the compiler's errors, if the test does not build.
    fn build(&self, test: &Test) -> Result<Result<Artifact, String>> {
        let flags = ["--no-run", "--message-format=json-render-diagnostics"];
        let build = self.cargo_test(test).args(flags).ignore_status().output()?;
        if !build.status.success() {
            return Ok(Err(String::from_utf8_lossy(&build.stderr).into_owned()));
        }
        let built = Message::parse_stream(&*build.stdout).find_map(|message| match message {
            Ok(Message::CompilerArtifact(it)) if it.profile.test => Some(it),
            _ => None,
        });
        built.map(Ok).with_context(|| format!("Cargo built nothing for {test}"))
    }

    fn run(&self, built: &Artifact, test: &Test, limit: Duration) -> Result<Run> {
        let Artifact { executable: Some(program), manifest_path, .. } = built else {
            bail!("Cargo named no program for {test}");
        };
        // As Cargo would run it, without the time that Cargo takes to start.
        let _dir_guard = manifest_path.parent().map(|package| self.sh.push_dir(package));
        let command = self.sh.cmd(program).args(["--color=never", "--exact", &test.path]);
        bounded::run(command.into(), limit)
    }

    fn cargo_test(&self, Test { package, target, .. }: &Test) -> Cmd<'_> {
        let cargo = cmd!(self.sh, "cargo test --quiet --all-features");
        let Target::Integration(name) = target else {
            return cargo.args(["--package", package, "--lib"]);
        };
        // Selecting the whole workspace still builds just the one test, and gives dependencies the
        // features that they had in the `test` step, so that none is built again.
        let owners = self.workspace.targets(TargetKind::Test).filter(|(_, t)| t.name == *name);
        if owners.map(|(owner, _)| owner.name.as_str()).eq([package.as_str()]) {
            cargo.args(["--workspace", "--test", name])
        } else {
            cargo.args(["--package", package, "--test", name])
        }
    }
}

/// Goes by the last summary, since a test that runs its own binary again prints earlier ones.
fn ran_one_test(output: &str) -> bool {
    output.rsplit_once("test result: ").is_some_and(|(_, rest)| rest.starts_with("ok. 1 passed;"))
}
