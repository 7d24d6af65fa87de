//! Whether workers that start from here outlive a logout.

use std::time::Duration;

use exeunt_host::Unit;
use exeunt_sys::fs::PrivateDir;
use tokio::process::Command;

use super::finding::{Check, Finding};
use crate::files::on_disk;
use crate::{CheckOutcome, Client, Result};

const LOGIND_TIMEOUT: Duration = Duration::from_secs(5);
const LINGER: &str = "run `loginctl enable-linger` once, and start them again";
/// The state directory has this file once its user has been warned, or found to need no warning.
const WARNED: &str = "logout-checked";

impl Client {
    /// A warning that a logout would end the workers that start from here. Each state directory gives it once.
    pub async fn logout_warning(&self) -> Result<Option<String>> {
        if !matches!(Unit::current(), Ok(Unit::Login | Unit::User)) || Unit::user_lingers() {
            return Ok(None);
        }
        let dir = PrivateDir::at(&self.state()?.dir);
        if !on_disk(move || Ok(!dir.has(WARNED)? && dir.file(WARNED).map(|_| true)?)).await? {
            return Ok(None);
        }
        let finding = Some(logout().await).filter(|finding| finding.outcome != CheckOutcome::Ok);
        Ok(finding.map(|finding| format!("{}; {LINGER}", finding.message)))
    }
}

pub(super) async fn logout() -> Finding {
    let safe = |why| Finding::ok(Check::Logout, format!("workers outlive a logout: {why}"));
    let warn = |what: &str| Finding::warning(Check::Logout, what, LINGER);
    match Unit::current() {
        Err(error) => warn(&format!("cannot tell which unit this is in: {error}")),
        Ok(Unit::None) => safe("this is in no systemd session or service"),
        Ok(Unit::Confined) => safe("they stay in this container or batch job"),
        Ok(Unit::Service(name)) => {
            let what = format!("stopping {name} ends the workers started here");
            Finding::warning(
                Check::Logout,
                what,
                "give that unit `KillMode=process`, or start them from a login",
            )
        }
        Ok(Unit::User | Unit::Login) if Unit::user_lingers() => safe("this user lingers"),
        Ok(Unit::User) => warn("your last logout ends the workers started here"),
        Ok(Unit::Login) => match kills_user_processes().await {
            Some(false) => safe("KillUserProcesses is off"),
            Some(true) => warn("KillUserProcesses is on: a logout ends the workers started here"),
            None => warn("logind did not say whether a logout ends the workers started here"),
        },
    }
}

/// Asks logind, since its default is chosen when it is built.
async fn kills_user_processes() -> Option<bool> {
    let mut ask = Command::new("busctl");
    ask.args(["get-property", "org.freedesktop.login1", "/org/freedesktop/login1"]);
    ask.args(["org.freedesktop.login1.Manager", "KillUserProcesses"]).kill_on_drop(true);
    let answer = tokio::time::timeout(LOGIND_TIMEOUT, ask.output()).await.ok()?.ok()?;
    str::from_utf8(&answer.stdout).ok()?.trim().strip_prefix("b ")?.parse().ok()
}
