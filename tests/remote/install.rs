//! `exeunt host install`

use std::fs;
use std::path::Path;

use crate::support::{BIN, Home, Sshd};

/// A small stand-in for the programs is of no use here, but their symbols need not travel.
fn client_with_stripped_programs(sshd: &Sshd) -> Home {
    let home = sshd.client();
    let strip = format!("strip -o bin/exeunt {BIN:?}; strip -o bin/exeunt-keeper {BIN:?}-keeper");
    home.bash(&strip).passes();
    home
}

fn installed(sshd: &Sshd) -> Vec<String> {
    let names = fs::read_dir(sshd.install_dir()).unwrap().map(|it| it.unwrap().file_name());
    let mut names = Vec::from_iter(names.map(|name| name.into_string().unwrap()));
    names.sort();
    names
}

#[test]
fn an_install_is_found_off_the_path_and_another_harms_no_worker() {
    let Some(sshd) = Sshd::bare(Path::new("/bin/sh")) else { return };
    let home = client_with_stripped_programs(&sshd);
    home.bash("exeunt host install box").passes();
    let id = home.start_ready(&["--on", "box"], "echo ready; read x; exit $x");

    home.bash("exeunt host install box").passes();
    assert_eq!(installed(&sshd), ["exeunt", "exeunt-keeper"]);
    home.run(&["send", &id, "9", "--submit"]).passes();
    home.run(&["wait", &id]).code(9);
}

#[test]
fn another_platform_is_told_what_to_do_and_keeps_what_it_had() {
    let Some(sshd) = Sshd::start() else { return };
    let home = sshd.client();
    // The transport is the real one, and only what `uname` says on its way back is changed.
    let foreign = r#"mv bin/ssh bin/real-ssh
        printf '#!/bin/sh\nreal-ssh "$@" | sed -u "s/install .*/install Plan9 mips/"\n' >bin/ssh
        chmod +x bin/ssh; exeunt host install box"#;
    home.bash(foreign).code(1).says("plan9 mips").says("build exeunt there");
    assert!(sshd.install_dir().join("exeunt").is_symlink());
}

#[test]
fn a_copy_that_is_cut_short_replaces_nothing() {
    let Some(sshd) = Sshd::start() else { return };
    let home = client_with_stripped_programs(&sshd);
    let cut = r#"mv bin/ssh bin/real-ssh
        printf '#!/bin/sh\nhead -c 100000 | real-ssh "$@"\n' >bin/ssh
        chmod +x bin/ssh; exeunt host install box"#;
    home.bash(cut).code(1).says("cut short");
    assert_eq!(installed(&sshd), ["exeunt"]);
    assert!(sshd.install_dir().join("exeunt").is_symlink());
}

#[test]
fn a_tarball_is_installed_only_if_its_programs_run_there() {
    let Some(sshd) = Sshd::start() else { return };
    let home = sshd.client();
    let install = |program: &str| {
        home.bash(&format!(
            "mkdir -p top/bin; printf '{program}' | tee top/bin/exeunt >top/bin/exeunt-keeper
             tar -czf ./a:b.tar.gz top; exeunt host install box --from a:b.tar.gz"
        ))
    };
    install(r"\177ELF\0\0\0\0 of another processor").code(1).says("the install failed");
    home.bash("echo text >text; exeunt host install box --from text").code(1).says("\"text\"");
    home.bash("tar -czf other text; exeunt host install box --from other").code(1).says("no bin/");
    assert!(sshd.install_dir().join("exeunt").is_symlink());

    let said = install(r"#!/bin/sh\necho exeunt 9.8.7\n").passes().text();
    assert!(said.contains("installed 9.8.7 in /"), "{said}");
    assert_eq!(installed(&sshd), ["exeunt", "exeunt-keeper"]);
}
