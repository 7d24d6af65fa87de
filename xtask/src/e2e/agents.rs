//! `cargo xtask e2e agents`: each scenario with each real agent, and the table of what works.
//!
//! One scenario with one agent is a [`Cell`]. Each has its own namespaces, home and mock model.

mod cell;
mod conversations;
mod faults;
mod fleet;
pub(crate) mod install;
pub(crate) mod mcp_server;
mod options;
mod permissions;
mod reattach;
mod serving;
mod ui;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use exeunt_testbed::{Agent, Isolated, Testbed, isolate, private_dir};

use self::cell::Cell;
use crate::bounded::{self, Ending};
use crate::tools::Toolbox;
use crate::workspace::Workspace;

/// The rows of the table, in order. A new file of scenarios needs a place here.
const SCENARIOS: &[&[Scenario]] = &[
    conversations::SCENARIOS,
    permissions::SCENARIOS,
    faults::SCENARIOS,
    options::SCENARIOS,
    serving::SCENARIOS,
    fleet::SCENARIOS,
    ui::SCENARIOS,
    reattach::SCENARIOS,
];

/// A cell that takes longer has hung.
const CELL_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Debug)]
struct Scenario {
    /// For filters.
    name: &'static str,
    /// For the table.
    title: &'static str,
    run: fn(&Cell<'_>) -> Result<()>,
    /// The agents for which the result is not a plain "yes", each with its entry in the table.
    /// For them `run` must check what happens instead: see [`Cell::is_exception`].
    exceptions: &'static [(Agent, &'static str)],
    /// If not, it runs once, and its result is a line below the table.
    uses_agent: bool,
}

impl Scenario {
    const fn new(
        name: &'static str,
        title: &'static str,
        run: fn(&Cell<'_>) -> Result<()>,
    ) -> Self {
        Self { name, title, run, exceptions: &[], uses_agent: true }
    }

    const fn except(self, exceptions: &'static [(Agent, &'static str)]) -> Self {
        Self { exceptions, ..self }
    }

    const fn without_agent(self) -> Self {
        Self { uses_agent: false, ..self }
    }

    fn all() -> impl Iterator<Item = &'static Self> {
        SCENARIOS.iter().copied().flatten()
    }

    fn exception(&self, agent: Agent) -> Option<&'static str> {
        self.exceptions.iter().find(|(it, _)| *it == agent).map(|&(_, entry)| entry)
    }
}

pub(crate) fn run(workspace: &Workspace, program: &Path, filters: &[String]) -> Result<()> {
    let (agents, scenarios) = select(filters)?;
    let mut toolbox = Toolbox::new(workspace)?;
    let commands = install::provide(workspace, &mut toolbox)?;
    install::add_tmux_and_ink(workspace, &mut toolbox, &commands)?;
    let mut table = vec![header(&agents), format!("|---|{}", "---|".repeat(agents.len()))];
    let (mut below, mut failed) = (String::new(), Vec::new());
    for scenario in scenarios {
        let mut entries = Vec::new();
        for &agent in if scenario.uses_agent { &agents[..] } else { &agents[..1] } {
            let entry = match run_cell(workspace, program, &commands, agent, scenario)? {
                true => scenario.exception(agent).unwrap_or("yes"),
                false => {
                    failed.push(format!("cargo xtask e2e agents {agent} {}", scenario.name));
                    "**FAILED**"
                }
            };
            entries.push(entry);
        }
        match scenario.uses_agent {
            true => table.push(format!("| {} | {} |", scenario.title, entries.join(" | "))),
            false => below += &format!("\n\n{}: {}", scenario.title, entries.concat()),
        }
    }
    println!("\n{}{below}", table.join("\n"));
    ensure!(failed.is_empty(), "to try again:\n{}", failed.join("\n"));
    Ok(())
}

/// The agents that `filters` name and the scenarios that they match. Of either, none means all.
fn select(filters: &[String]) -> Result<(Vec<Agent>, Vec<&'static Scenario>)> {
    let (names, parts): (Vec<_>, Vec<_>) =
        filters.iter().map(String::as_str).partition(|filter| agent_named(filter).is_some());
    let known = Vec::from_iter(Scenario::all().map(|scenario| scenario.name));
    for part in &parts {
        let is_known = known.iter().any(|name| name.contains(part));
        ensure!(is_known, "{part:?} is no agent, and is in none of: {}", known.join(", "));
    }
    let agents = Agent::ALL.into_iter().filter(|it| names.is_empty() || names.contains(&it.name()));
    let scenarios = Scenario::all()
        .filter(|it| parts.is_empty() || parts.iter().any(|part| it.name.contains(part)));
    Ok((agents.collect(), scenarios.collect()))
}

fn agent_named(name: &str) -> Option<Agent> {
    Agent::ALL.into_iter().find(|agent| agent.name() == name)
}

fn header(agents: &[Agent]) -> String {
    let columns = agents.iter().map(|agent| {
        let versions = agent.packages().iter().map(|it| format!("{} {}", it.command, it.version));
        format!(" {} |", Vec::from_iter(versions).join(", "))
    });
    format!("| Scenario |{}", String::from_iter(columns))
}

/// Whether the cell passed. One that did not leaves its directory.
fn run_cell(
    workspace: &Workspace,
    program: &Path,
    commands: &Path,
    agent: Agent,
    scenario: &Scenario,
) -> Result<bool> {
    let dir = private_dir()?;
    let mut command = isolate(workspace.xtask());
    command.args(["inside-agents", agent.name(), scenario.name]);
    command.args([program, commands, dir.path()]);
    let run = bounded::run(command, CELL_TIMEOUT)?;
    let agent = if scenario.uses_agent { agent.name() } else { "" };
    let line = format!("{:<16} {agent:<8} {:>5.1}s ", scenario.name, run.took.as_secs_f32());
    let why = match run.ending {
        Ending::Succeeded => {
            eprintln!("{line} ok");
            return Ok(true);
        }
        Ending::Failed => run.output.trim_end(),
        Ending::Hung => "it hung",
    };
    eprintln!("{line} FAILED: see {}/log\n{why}", dir.keep().display());
    Ok(false)
}

/// What [`run_cell`] passes to its process inside the namespaces.
#[derive(Debug, Args)]
pub(crate) struct Inside {
    agent: String,
    scenario: String,
    program: PathBuf,
    commands: PathBuf,
    dir: PathBuf,
}

impl Inside {
    pub(crate) fn run(self) -> Result<()> {
        let isolated = Isolated::check()?;
        let agent = agent_named(&self.agent).context("no such agent")?;
        let scenario = Scenario::all().find(|it| it.name == self.scenario);
        let scenario = scenario.context("no such scenario")?;
        Testbed::with(isolated, &self.dir, &self.program, &self.commands, |testbed| {
            let cell = Cell {
                agent,
                testbed,
                model: testbed.model,
                is_exception: scenario.exception(agent).is_some(),
                log: fs::File::create(testbed.path("log"))?,
            };
            (scenario.run)(&cell)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn filters_choose_agents_and_scenarios_apart() {
        let select = |words: &str| select(&Vec::from_iter(words.split(' ').map(str::to_owned)));
        let (agents, scenarios) = select("codex killed- claude").unwrap();
        assert_eq!(agents, [Agent::Claude, Agent::Codex]);
        let names = Vec::from_iter(scenarios.iter().map(|it| it.name));
        assert_eq!(names, ["killed-client", "killed-executor"]);
        assert_eq!(select("gemini").unwrap().1.len(), Scenario::all().count());
        assert!(select("claud").unwrap_err().to_string().contains("is no agent"));
    }
}
