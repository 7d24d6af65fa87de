//! The agents that are installed here. None is run.

use exeunt_executors::{Preset, Presets};
use exeunt_pty_supervisor::Spec;

use super::finding::{Check, Finding};

/// One finding for each agent that has a program here.
pub(super) fn found(presets: &Presets) -> Vec<Finding> {
    let all = presets.all();
    let mut found = Vec::from_iter(all.iter().filter_map(|(name, preset)| finding(name, preset)));
    if found.is_empty() {
        let names = Vec::from_iter(all.into_keys()).join(", ");
        found.push(Finding::ok(Check::Agent, format!("none is installed of {names}")));
    }
    found
}

fn finding(name: &str, preset: &Preset) -> Option<Finding> {
    let uses = [
        ("tasks", &preset.acp, &preset.install),
        ("its terminal UI", &preset.ui.command, &preset.ui.install),
    ];
    let (mut present, mut missing) = (Vec::new(), Vec::new());
    for (purpose, command, install) in uses {
        let Some(program) = command.iter().flatten().next() else { continue };
        if Spec::new(program).check().is_ok() {
            present.push(format!("{program} for {purpose}"));
        } else {
            let install = install.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
            missing.push(format!("; no {program} for {purpose}{install}"));
        }
    }
    let message = format!("{name}: {}{}", present.join(", "), missing.concat());
    (!present.is_empty()).then(|| Finding::ok(Check::Agent, message))
}
