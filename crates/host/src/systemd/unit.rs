//! The systemd unit that this process is in.

use std::path::Path;
use std::{env, fs, io};

/// Slices and cgroups that hold containers, system services and batch jobs.
const CONFINING: [&str; 6] =
    ["system.slice", "machine.slice", "kubepods", "slurm", "lxc", "docker"];
/// The scopes that container engines make for a user.
const CONTAINERS: [&str; 4] = ["libpod-", "docker-", "crio-", "cri-containerd-"];

/// The kind of unit that a process is in, which decides what ends it and whether its workers leave.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Unit {
    /// None that systemd ends.
    None,
    /// A login session, which a logout ends under `KillUserProcesses=yes`.
    Login,
    /// One of the user's own manager, which stops at their last logout unless they linger.
    User,
    /// The system service of that name.
    Service(String),
    /// A container or a batch job.
    Confined,
}

impl Unit {
    /// That of this process.
    pub fn current() -> io::Result<Self> {
        Ok(Self::of(&cgroups_of("self")?))
    }

    /// Whether the user's manager runs while they are logged out.
    pub fn user_lingers() -> bool {
        let user =
            env::var_os("LOGNAME").or_else(|| env::var_os("USER")).filter(|it| !it.is_empty());
        user.is_some_and(|user| Path::new("/var/lib/systemd/linger").join(user).is_file())
    }

    /// Whether a worker that starts here asks the user's manager for a scope.
    ///
    /// It keeps the limits of a service, a container or a job. It also stays in a login session unless the user
    /// lingers: that outlasts a logout by default, and the user's manager would not.
    pub fn is_left(&self) -> bool {
        match self {
            Self::None | Self::User => true,
            Self::Login => Self::user_lingers(),
            Self::Service(_) | Self::Confined => false,
        }
    }

    /// From the text of `/proc/PID/cgroup`.
    fn of(cgroups: &str) -> Self {
        let parts = || cgroups.split(['/', '\n']).rev();
        let has =
            |prefixes: &[&str]| parts().any(|part| prefixes.iter().any(|it| part.starts_with(it)));
        match parts().find(|part| part.ends_with(".service")) {
            _ if has(&CONTAINERS) => Self::Confined,
            Some(service) if has(&["system.slice"]) => Self::Service(service.to_owned()),
            _ if has(&CONFINING) => Self::Confined,
            Some(_) => Self::User,
            None if has(&["session-"]) => Self::Login,
            None => Self::None,
        }
    }
}

/// Other systems have none.
pub(super) fn cgroups_of(process: &str) -> io::Result<String> {
    match cfg!(target_os = "linux") {
        true => fs::read_to_string(format!("/proc/{process}/cgroup")),
        false => Ok(String::new()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_users_own_units_are_theirs_to_leave() {
        let user = "0::/user.slice/user-1000.slice";
        for (cgroups, unit) in [
            ("0::/\n", Unit::None),
            ("0::/system.slice/docker-1f.scope\n", Unit::Confined),
            ("0::/system.slice/slurmstepd.scope/job_7\n", Unit::Confined),
            (&format!("4:memory:/slurm/uid_1000/job_7\n{user}/session-4.scope\n"), Unit::Confined),
            (
                "2:cpu:/\n1:name=systemd:/system.slice/ci.service\n",
                Unit::Service("ci.service".into()),
            ),
            (&format!("{user}/session-4.scope\n"), Unit::Login),
            (&format!("{user}/user@1000.service/app.slice/vte-spawn-1.scope\n"), Unit::User),
            (&format!("{user}/user@1000.service/app.slice/editor.service\n"), Unit::User),
            (
                &format!("{user}/user@1000.service/user.slice/libpod-1f.scope/container\n"),
                Unit::Confined,
            ),
        ] {
            assert_eq!(Unit::of(cgroups), unit, "{cgroups}");
        }
    }
}
