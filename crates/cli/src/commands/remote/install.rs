//! `exeunt host install`

use std::env;

use exeunt_detached::{describe, escaped};
use exeunt_exit_evidence::Name;
use exeunt_relay::InstallError;
use schemars::JsonSchema;
use serde::Serialize;

use crate::app::App;
use crate::fault::{Class, Fault};
use crate::hosts::keeper_beside_us;
use crate::status::Status;

const BY_HAND: &str =
    "build exeunt there, and put it in ~/.local/share/exeunt/bin, ~/.cargo/bin or the PATH";

/// From `host install`.
#[derive(Serialize, JsonSchema)]
pub(crate) struct InstallLine<'a> {
    name: &'a Name,
    directory: &'a str,
    version: &'a str,
}

pub(super) async fn install(app: &App, name: &Name) -> Result<Status, Fault> {
    let us = env::current_exe().map_err(Fault::cannot("find this program"))?;
    let keeper = keeper_beside_us();
    let install = app.hosts.remote(name)?.install(&us, keeper.as_deref());
    let installed = app.hosts.desk.busy(format!("copying to {name}"), install).await;
    let dir = installed.map_err(|error| fault(name, error))?;
    let (dir, version) = (dir.to_string_lossy(), env!("CARGO_PKG_VERSION"));
    app.out.say(&InstallLine { name, directory: &dir, version }, || {
        format!("{name}: installed {version} in {}", escaped(&dir))
    })?;
    Ok(Status::DONE)
}

fn fault(name: &Name, error: InstallError) -> Fault {
    let plain = |code| Fault::new(Class::Failed, code, format!("{name}: {}", describe(&error)));
    match &error {
        InstallError::Link(error) => Fault::of_host(Some(name), error.clone()).certain(),
        InstallError::NotSsh => {
            plain("unsupported").and("put exeunt where its command looks for it")
        }
        InstallError::Platform { .. } => plain("incompatible").and(BY_HAND),
        InstallError::Failed(_) => plain("install_failed").and(format_args!("or else {BY_HAND}")),
        _ => plain("install_failed"),
    }
}
