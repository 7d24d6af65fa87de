//! `cargo xtask bench`: one benchmark at a time, so that none disturbs another's figures.

use anyhow::{Result, ensure};
use cargo_metadata::TargetKind;
use xshell::cmd;

use crate::e2e::agents::install;
use crate::e2e::kubernetes;
use crate::tools::{PUEUE, Purpose, Toolbox};
use crate::workspace::{COMMAND, Workspace};

/// Runs the benchmarks called `names`, or all if none is named.
pub(crate) fn run(workspace: &Workspace, names: &[String]) -> Result<()> {
    let benches: Vec<_> = workspace.targets(TargetKind::Bench).collect();
    let known: Vec<&str> = benches.iter().map(|(_, bench)| bench.name.as_str()).collect();
    for name in names {
        ensure!(known.contains(&name.as_str()), "no benchmark is called {name}; try {known:?}");
    }

    let mut toolbox = Toolbox::new(workspace)?;
    toolbox.provide_for(Purpose::Benchmarks)?;
    let sh = workspace.shell()?;
    // That benchmark makes the static build.
    let is_needed = names != ["kubernetes"];
    if is_needed && workspace.members().iter().any(|package| package.name.as_str() == COMMAND) {
        cmd!(sh, "cargo build --release --locked -p {COMMAND}").run()?;
        sh.set_var("EXEUNT_BIN", workspace.target_dir().join("release").join(COMMAND));
    }

    let mut failed = Vec::new();
    for (package, bench) in benches {
        let (package, name) = (package.name.as_str(), &bench.name);
        if !names.is_empty() && !names.contains(name) {
            continue;
        }
        eprintln!("\n== {name}");
        let features = bench.required_features.iter().flat_map(|feature| ["--features", feature]);
        let bench = cmd!(sh, "cargo bench --locked -p {package} --bench {name} {features...}");
        let ran = match name.as_str() {
            // The agents take 2 GB, so no other benchmark waits for them or fails for want of them.
            "agents" => install::provide(workspace, &mut toolbox)
                .and_then(|commands| Ok(bench.env("AGENTS_BIN", commands).run()?)),
            "kubernetes" => kubernetes::provide(workspace, &mut toolbox, None)
                .and_then(|variables| Ok(bench.envs(variables).run()?)),
            "queue" => PUEUE
                .iter()
                .try_for_each(|program| toolbox.provide(program).map(drop))
                .and_then(|()| Ok(bench.run()?)),
            _ => bench.run().map_err(Into::into),
        };
        if let Err(error) = ran {
            eprintln!("error: {error:#}");
            failed.push(name.as_str());
        }
    }
    ensure!(failed.is_empty(), "to try again: cargo xtask bench {}", failed.join(" "));
    Ok(())
}
