//! Whether workers that start from here outlive a logout. A new session does not leave its cgroup.

use std::path::Path;
use std::time::Duration;

use tokio::process::Command;

use super::finding::{Check, Finding};
use super::os;

const LOGIND_TIMEOUT: Duration = Duration::from_secs(5);
const ESCAPE: &str = "run `loginctl enable-linger` once, and start workers with \
                      `systemd-run --user --scope exeunt run -d ...`";

/// The systemd unit that we, and so our workers, belong to.
#[derive(Debug, PartialEq)]
enum Unit<'a> {
    None,
    Login,
    /// One of the user's own manager, which stops at their last logout unless they linger.
    User,
    Service(&'a str),
}

impl<'a> Unit<'a> {
    /// From the text of `/proc/self/cgroup`.
    fn of(cgroups: &'a str) -> Self {
        let parts = || cgroups.split(['/', '\n']).rev();
        let service = parts().find(|part| part.ends_with(".service"));
        match service {
            Some(manager) if manager.starts_with("user@") => Self::User,
            Some(service) => Self::Service(service),
            None if parts().any(|part| part.starts_with("session-")) => Self::Login,
            None => Self::None,
        }
    }
}

pub(super) async fn logout() -> Finding {
    let safe = |why| Finding::ok(Check::Logout, format!("workers outlive a logout: {why}"));
    let warn = |what: &str| Finding::warning(Check::Logout, what, ESCAPE);
    let cgroups = match os::cgroups() {
        Ok(cgroups) => cgroups,
        Err(error) => return warn(&format!("cannot tell which unit this is in: {error}")),
    };
    match Unit::of(&cgroups) {
        Unit::None => safe("this is in no systemd session or service"),
        Unit::Service(name) => warn(&format!("stopping {name} ends the workers started here")),
        Unit::User if lingers() => safe("this user lingers"),
        Unit::User => warn("your last logout ends the workers started here"),
        Unit::Login => match kills_user_processes().await {
            Some(false) => safe("KillUserProcesses is off"),
            Some(true) => warn("KillUserProcesses is on: a logout ends the workers started here"),
            None => warn("logind did not say whether a logout ends the workers started here"),
        },
    }
}

fn lingers() -> bool {
    whoami::username().is_ok_and(|user| Path::new("/var/lib/systemd/linger").join(user).exists())
}

/// Asks logind, since its default is chosen when it is built.
async fn kills_user_processes() -> Option<bool> {
    let mut ask = Command::new("busctl");
    ask.args(["get-property", "org.freedesktop.login1", "/org/freedesktop/login1"]);
    ask.args(["org.freedesktop.login1.Manager", "KillUserProcesses"]).kill_on_drop(true);
    let answer = tokio::time::timeout(LOGIND_TIMEOUT, ask.output()).await.ok()?.ok()?;
    str::from_utf8(&answer.stdout).ok()?.trim().strip_prefix("b ")?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_unit_decides() {
        let user = "0::/user.slice/user-1000.slice";
        for (cgroups, unit) in [
            ("0::/\n", Unit::None),
            ("0::/system.slice/docker-1f.scope\n", Unit::None),
            ("2:cpu:/\n1:name=systemd:/system.slice/ci.service\n", Unit::Service("ci.service")),
            (&format!("{user}/session-4.scope\n"), Unit::Login),
            (&format!("{user}/user@1000.service/app.slice/vte-spawn-1.scope\n"), Unit::User),
            (
                &format!("{user}/user@1000.service/app.slice/a.service\n"),
                Unit::Service("a.service"),
            ),
        ] {
            assert_eq!(Unit::of(cgroups), unit);
        }
    }
}
