//! The script that docs/fleet.md begins with.

use anyhow::{Context, Result, ensure};
use exeunt_testbed::Step::{Run, Say};
use exeunt_testbed::prompt;

use super::Scenario;
use super::cell::Cell;

pub(super) const SCENARIOS: &[Scenario] =
    &[Scenario::new("fleet", "[the script for many agents](fleet.md)", many_agents)];

const PAGE: &str = include_str!("../../../../docs/fleet.md");

const REPOSITORY: &str = "chmod +x report; git init -q .; git add .
    git -c user.name=test -c user.email=test@example.org commit -qm first";

fn many_agents(cell: &Cell<'_>) -> Result<()> {
    let block = PAGE.split_once("```sh\n").and_then(|(_, rest)| rest.split_once("```"));
    let script = block.context("the page has no script")?.0.replace("claude", cell.agent.name());
    cell.write("edit.sh", "echo by the agent > auth.txt\n")?;
    cell.write("auth.md", &prompt(&[Run("sh edit.sh"), Say("done")]))?;
    cell.write("search.md", &prompt(&[Say("done")]))?;
    cell.write("billing.md", &prompt(&[Say("done")]))?;
    cell.write("report", "#!/bin/sh\necho reported\n")?;
    let script = format!("{REPOSITORY}\n{script}");
    cell.exeunt(&["run", "--pipe", "--", "bash", "-ec", &script])?.success()?;

    cell.exeunt(&["task", "wait", "report"])?.replies("reported")?;
    let diff = cell.exeunt(&["diff", "auth"])?.success()?;
    ensure!(diff.stdout.contains("+by the agent"), "expected the agent's edit in {diff}");
    cell.wait_until_nothing_runs()
}
