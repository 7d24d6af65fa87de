//! The command line of `ssh`. Nothing of a worker's is ever on it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::process::Command;

use super::askpass;

/// Where an install puts the programs, and the first place that a relay is looked for.
pub(super) const INSTALL_DIR: &str = "$HOME/.local/share/exeunt/bin";

/// Overrides of settings that suit an interactive session and would break the link. The log level is
/// needed to see that a login failed.
const OVERRIDES: [&str; 5] = [
    "RemoteCommand=none",
    "PermitLocalCommand=no",
    "ClearAllForwardings=yes",
    "ForwardX11=no",
    "LogLevel=INFO",
];
/// More of those, which OpenSSH has had since 8.7. An earlier one refuses them. Giving it
/// `IgnoreUnknown` would replace the user's own list, so it is run again without them.
const NEWER_OVERRIDES: [&str; 3] =
    ["SessionType=default", "StdinNull=no", "ForkAfterAuthentication=no"];
const REFUSAL_OF_NEWER: &str = "command-line: line 0: Bad configuration option: sessiontype";
/// Our own heartbeats are quicker. This ends an ssh that has outlived us on a dead link.
const KEEP_ALIVE: &str = "ServerAliveInterval=15";

/// Text that `ssh` could take for something other than a destination.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not an ssh destination, such as `box`, `me@box` or `ssh://me@box:2222`")]
pub struct InvalidDestination(String);

#[derive(Debug, Clone)]
pub(super) struct Ssh {
    destination: String,
    /// This ssh has refused the newer overrides.
    is_old: Arc<AtomicBool>,
}

impl Ssh {
    pub(super) fn to(destination: &str) -> Result<Self, InvalidDestination> {
        // The user and the host are put into a `ProxyCommand`, where older releases quote neither.
        let is_plain = |c: char| c.is_alphanumeric() || "._-@:/[]%+=,\\".contains(c);
        let mut parts = destination.trim_start_matches("ssh://").split('@');
        if !destination.chars().all(is_plain)
            || parts.any(|part| part.is_empty() || part.starts_with('-'))
        {
            return Err(InvalidDestination(destination.to_owned()));
        }
        Ok(Self { destination: destination.to_owned(), is_old: Arc::default() })
    }

    /// Whether it failed, with those words, for an option that it will not be given again.
    pub(super) fn drop_refused_options(&self, stderr_tail: &str) -> bool {
        stderr_tail.contains(REFUSAL_OF_NEWER) && !self.is_old.swap(true, Ordering::Relaxed)
    }

    /// The account's own shell reads the command first. Every shell reads single quotes alike, so
    /// long as they hold no quote, backslash, `!` or newline.
    pub(super) fn command(&self, script: &str, may_prompt: bool, unshared: bool) -> Command {
        debug_assert!(!script.contains(['\'', '\\', '!', '\n']));
        // With nobody to ask, ssh then passes over the methods that prompt, and tries the rest.
        let batch = (!may_prompt && askpass::users_program().is_none()).then_some("BatchMode=yes");
        let newer = NEWER_OVERRIDES.into_iter().filter(|_| !self.is_old.load(Ordering::Relaxed));
        let unshared = unshared.then_some("ControlPath=none");
        let options =
            OVERRIDES.into_iter().chain(newer).chain([KEEP_ALIVE]).chain(batch).chain(unshared);

        let mut command = Command::new("ssh");
        command.arg("-T").args(options.flat_map(|option| ["-o", option]));
        command.args(["--", &self.destination, &format!("sh -c '{script}'")]);
        command
    }
}

/// Finds the relay without changing `PATH`, which workers inherit.
pub(super) fn relay_script() -> String {
    format!(
        r#"for it in "{INSTALL_DIR}/exeunt" exeunt "$HOME/.cargo/bin/exeunt" "$HOME/.local/bin/exeunt"; do command -v "$it" >/dev/null && exec "$it" relay; done; echo "exeunt is neither in {INSTALL_DIR} nor in PATH $PATH" >&2; exit 127"#
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_destination_cannot_become_an_option_or_a_command() {
        for bad in
            ["", "-v", "-oProxyCommand=x", "me@-v", "ssh://-v", "a b", "a;b", "$(x)", "a\n", "@a"]
        {
            assert!(Ssh::to(bad).is_err(), "{bad:?}");
        }
        for good in ["box", "me@box.example", "ssh://me@[::1]:22", "a-b_c", r"CORP\me@box", "a@b@c"]
        {
            assert!(Ssh::to(good).is_ok(), "{good:?}");
        }
    }
}
