//! Settings that suit a person's own sessions, and a far end that cannot serve.

use std::fs;

use super::passwords::{configure, script};
use crate::support::{BIN, Sshd, program};

#[test]
fn no_setting_for_the_users_own_sessions_breaks_a_link() {
    let Some(sshd) = Sshd::start() else { return };
    for setting in [
        "SessionType none",
        "SessionType subsystem",
        "StdinNull yes",
        "ForkAfterAuthentication yes",
        "RequestTTY force\nRemoteCommand tmux",
        "PermitLocalCommand yes\nLocalCommand cat",
        "Tunnel yes\nExitOnForwardFailure yes",
        "LogLevel DEBUG3\nVisualHostKey yes\nEscapeChar e",
        "IgnoreUnknown UseKeychain\nUseKeychain yes",
    ] {
        let home = sshd.client();
        configure(&home, setting);
        let ran = home.bash("printf '\\n~.\\ne.\\n' | exeunt run --rm --on box cat");
        assert_eq!(ran.passes().text(), "\n~.\ne.\n", "{setting}");
    }
}

#[test]
fn an_ssh_that_lacks_the_newer_options_is_run_without_them() {
    let Some(sshd) = Sshd::start() else { return };
    let home = sshd.client();
    fs::rename(home.dir().join("bin/ssh"), home.dir().join("real")).unwrap();
    let refusal = "command-line: line 0: Bad configuration option: sessiontype";
    let old = format!(
        "case $* in *SessionType*) echo '{refusal}' >&2; exit 255; esac; exec ./real \"$@\""
    );
    script(&home, "bin/ssh", &old);
    home.run(&["ls", "--on", "box"]).passes();
}

#[test]
fn a_remote_state_directory_that_cannot_be_written_is_named_as_storage() {
    let (Some(sshd), Some(setpriv)) = (Sshd::start(), program("setpriv")) else { return };
    let (home, state) = (sshd.client(), sshd.far.state());
    if rustix::process::geteuid().is_root() {
        // Without its capabilities, root is bound by permissions too.
        fs::remove_file(sshd.install_dir().join("exeunt")).unwrap();
        let bound =
            format!("exec {} --bounding-set=-all --inh-caps=-all {BIN} \"$@\"", setpriv.display());
        script(&sshd.far, ".local/share/exeunt/bin/exeunt", &bound);
    }
    sshd.far.bash("mkdir -m 500 state").passes();
    for args in
        [&["ls", "--json", "--on", "box"][..], &["run", "-d", "--json", "--on", "box", "true"]]
    {
        let ran = home.run(args).says(&state.display().to_string()).says("Permission denied");
        assert!(!ran.status.success());
        assert_eq!(ran.json()["error"]["code"], "storage");
    }

    sshd.far.bash("chmod 700 state; echo 'receipts = -1' > state/config.toml").passes();
    home.run(&["run", "-d", "--on", "box", "true"])
        .code(1)
        .says("box: cannot use")
        .says("config.toml");
}
