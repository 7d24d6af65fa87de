//! The namespaces in which agents run: no network but loopback, and no process left afterwards.

use std::fs;
use std::os::unix::process::parent_id;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// The namespace's init. It reaps orphans, and the kernel kills every other process when it exits.
/// An ordinary user needs capabilities to bring loopback up, and the agents must not inherit them.
const INIT: &str = r#"ip link set lo up && setpriv --inh-caps=-all "$@"; exit"#;

/// A command that runs `program` in new network and pid namespaces, or fails without running it.
pub fn isolate(program: &Path) -> Command {
    let mut command = Command::new("unshare");
    command.args(["--net", "--pid", "--fork", "--mount-proc", "--kill-child"]);
    if !rustix::process::geteuid().is_root() {
        command.args(["--map-current-user", "--keep-caps"]);
    }
    command.args(["sh", "-c", INIT, "init"]).arg(program);
    command
}

/// Proof that this process is a child of its namespace's init, and has no network but loopback.
#[derive(Debug, Clone, Copy)]
pub struct Isolated(());

impl Isolated {
    /// Fails unless [`isolate`] started this process.
    pub fn check() -> Result<Self> {
        let links = Command::new("ip").args(["-oneline", "link", "show", "up"]).output();
        let links = String::from_utf8(links.context("cannot run ip")?.stdout)?;
        let names =
            Vec::from_iter(links.lines().map(|line| line.split(": ").nth(1).unwrap_or(line)));
        ensure!(names == ["lo"], "refusing to run an agent with the interfaces {names:?} up");
        ensure!(parent_id() == 1, "refusing to run an agent outside a private pid namespace");
        Ok(Self(()))
    }
}

/// Whether this pid namespace has no process but its init and the caller.
pub fn is_alone() -> Result<bool> {
    let mut processes = 0;
    for entry in fs::read_dir("/proc")? {
        processes += usize::from(entry?.file_name().to_string_lossy().parse::<u32>().is_ok());
    }
    Ok(processes == 2)
}
