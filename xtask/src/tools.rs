//! The programs that the checks, tests and benchmarks need, and how to get them.

use std::fs::File;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, fmt};

use anyhow::{Context, Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::workspace::Workspace;
use Purpose::{Benchmarks, Tests};
use Source::{Apt, Cargo, CondaForge, DebianPostgres, DebianSshd, PyPi};

/// The system programs that the tests and the benchmarks run.
const PROGRAMS: &[(Program, &[Purpose])] = &[
    (TMUX, &[Tests, Benchmarks]),
    (Program::new("vim", &[Apt("vim")]), &[Tests]),
    (Program::new("less", &[Apt("less")]), &[Tests]),
    (Program::new("top", &[Apt("procps")]), &[Tests]),
    (Program::new("tput", &[Apt("ncurses-bin")]), &[Tests]),
    (Program::new("python3", &[Apt("python3")]), &[Tests]),
    (Program::new("bash", &[Apt("bash")]), &[Tests, Benchmarks]),
    (Program::new("git", &[Apt("git")]), &[Tests]),
    (Program::new("systemd-run", &[Apt("systemd")]), &[Tests]),
    (Program::new("strace", &[Apt("strace")]), &[Tests]),
    (UNSHARE, &[Tests]),
    (Program::new("mkfs.ext4", &[Apt("e2fsprogs")]), &[Tests]),
    (Program::new("mkfs.xfs", &[Apt("xfsprogs")]), &[Tests]),
    (Program::new("mkfs.btrfs", &[Apt("btrfs-progs")]), &[Tests]),
    (FAKETIME, &[Tests]),
    (POSTGRES, &[Tests, Benchmarks]),
    (SSH, &[Tests, Benchmarks]),
    (SSHD, &[Tests, Benchmarks]),
    (Program::new("zsh", &[Apt("zsh")]), &[Tests]),
    (Program::new("fish", &[Apt("fish")]), &[Tests]),
    (Program::new("tcsh", &[Apt("tcsh")]), &[Tests]),
    (OPENSSL, &[Tests]),
    (Program::new("python-acp", &[PyPi("agent-client-protocol==1.1.0")]), &[Tests]),
    (Program::new("python-mcp", &[PyPi("mcp==2.4.1")]), &[Tests]),
    (Program::new("dtach", &[Apt("dtach")]), &[Benchmarks]),
    (Program::new("time", &[Apt("time")]), &[Benchmarks]),
];

pub(crate) const TMUX: Program = Program {
    preferred: Some(Version(3, 6)),
    // To conda, 3.6a is an alpha of 3.6, and so older. To tmux it is the first fix.
    ..Program::new("tmux", &[CondaForge("tmux>=3.6a"), Apt("tmux")])
};

pub(crate) const UNSHARE: Program = Program::new("unshare", &[Apt("util-linux")]);
pub(crate) const SETPRIV: Program = Program::new("setpriv", &[Apt("util-linux")]);
pub(crate) const IP: Program = Program::new("ip", &[Apt("iproute2")]);
pub(crate) const OPENSSL: Program = Program::new("openssl", &[Apt("openssl")]);
pub(crate) const FAKETIME: Program = Program::new("faketime", &[Apt("faketime")]);
pub(crate) const SSH: Program = Program::new("ssh", &[Apt("openssh-client")]);
/// Root's needs the user that only Debian's package makes.
pub(crate) const SSHD: Program = Program::new("sshd", &[DebianSshd, CondaForge("openssh")]);

/// Only conda-forge has it, so it is required only by the benchmark that uses it.
pub(crate) const PUEUE: [Program; 2] = [
    Program::new("pueue", &[CondaForge("pueue=4")]),
    Program::new("pueued", &[CondaForge("pueue=4")]),
];

/// What makes and boots the guest of `e2e vm`.
pub(crate) const GUEST: [Program; 3] = [
    Program::new("qemu-system-x86_64", &[Apt("qemu-system-x86")]),
    Program::new("mmdebstrap", &[Apt("mmdebstrap")]),
    Program::new("cpio", &[Apt("cpio")]),
];

pub(crate) const POSTGRES: Program = Program {
    refuses_root: true,
    ..Program::new("postgres", &[CondaForge("postgresql"), DebianPostgres])
};

/// Where root installs what another user has to run, since a checkout in `/root` is closed to them.
const PUBLIC_DIR: &str = "/opt/exeunt-tools";

/// While this file exists, neither Debian's units nor its init script start an sshd.
const NO_SSHD: &str = "/etc/ssh/sshd_not_to_be_run";

pub(crate) const CARGO_DENY: Program =
    Program::new("cargo-deny", &[CondaForge("cargo-deny"), Cargo("cargo-deny")]);

pub(crate) const RUFF: Program = Program::new("python-ruff", &[PyPi("ruff==0.17.5")]);
pub(crate) const MUSL: Program = Program::new("musl-gcc", &[Apt("musl-tools")]);
pub(crate) const WHEEL: Program = Program::new("python-wheel", &[PyPi("wheel==0.45.1")]);
pub(crate) const BUSYBOX: Program = Program::new("busybox", &[Apt("busybox-static")]);
pub(crate) const ACTIONLINT: Program = Program::new("actionlint", &[CondaForge("actionlint")]);
pub(crate) const MYPY: Program = Program::new("python-mypy", &[PyPi("mypy==2.5.0")]);
/// Debian's is too old for the SDK.
pub(crate) const NODE: [Program; 2] = [
    Program::new("node", &[CondaForge("nodejs=22")]),
    Program::new("npm", &[CondaForge("nodejs=22")]),
];
pub(crate) const SHELLCHECK: Program =
    Program::new("shellcheck", &[CondaForge("shellcheck=0.11"), Apt("shellcheck")]);

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Tests,
    Benchmarks,
}

#[derive(Debug)]
pub(crate) struct Program {
    name: &'static str,
    /// Tried in order.
    sources: &'static [Source],
    /// Anything older, by its `-V`, serves only if no source has better.
    preferred: Option<Version>,
    /// Tests that run as root run it as `nobody`.
    refuses_root: bool,
}

impl Program {
    const fn new(name: &'static str, sources: &'static [Source]) -> Self {
        Self { name, sources, preferred: None, refuses_root: false }
    }
}

#[derive(Debug, Clone, Copy)]
enum Source {
    Apt(&'static str),
    CondaForge(&'static str),
    Cargo(&'static str),
    /// The program is a Python that has this package.
    PyPi(&'static str),
    /// Debian's server, unpacked: to install it would start a system service.
    DebianPostgres,
    /// Debian's OpenSSH server, with its system service switched off beforehand.
    DebianSshd,
}

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
struct Version(u32, u32);

impl Version {
    /// The first two numbers in `text`.
    fn within(text: &str) -> Option<Self> {
        let mut numbers = text.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse);
        Some(Self(numbers.next()?, numbers.next()?))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

/// Installs what is missing, and remembers what could not be had.
#[derive(Debug)]
pub(crate) struct Toolbox {
    sh: Shell,
    dir: PathBuf,
    apt_is_updated: bool,
    skipped: Vec<&'static str>,
}

impl Toolbox {
    pub(crate) fn new(workspace: &Workspace) -> Result<Self> {
        let (sh, dir) = (workspace.shell()?, workspace.tools_dir());
        Ok(Self { sh, dir, apt_is_updated: false, skipped: Vec::new() })
    }

    pub(crate) fn provide_for(&mut self, purpose: Purpose) -> Result<()> {
        for (program, _) in PROGRAMS.iter().filter(|(_, purposes)| purposes.contains(&purpose)) {
            self.provide(program)?;
        }
        Ok(())
    }

    /// Whether `program` is on the workspace shell's `PATH`, after installing it if need be.
    pub(crate) fn provide(&mut self, program: &Program) -> Result<bool> {
        let _lock = self.lock()?;
        let name = program.name;
        for &source in program.sources {
            // The distribution has no newer version than the one that it installed.
            if self.has_preferred(program)? || matches!(source, Apt(_)) && self.has(name) {
                break;
            }
            if let Err(error) = self.install(program, source) {
                eprintln!("warning: cannot install {name} from {source:?}: {error:#}");
            }
        }
        if !self.has(name) {
            self.skip(name)?;
            return Ok(false);
        }
        if let (Some(version), false) = (program.preferred, self.has_preferred(program)?) {
            eprintln!("warning: making do with a {name} older than {version}");
        }
        Ok(true)
    }

    /// Excludes other installers until it is dropped: steps that run side by side ask for the same
    /// programs.
    pub(crate) fn lock(&self) -> Result<File> {
        let lock = File::create(self.sh.create_dir(&self.dir)?.join("lock"))?;
        lock.lock()?;
        Ok(lock)
    }

    /// Goes on without `what`, loudly. CI may not.
    pub(crate) fn skip(&mut self, what: &'static str) -> Result<()> {
        let in_ci = env::var_os("CI").is_some_and(|value| value == "true");
        ensure!(!in_ci, "{what} cannot be installed, and CI=true allows no skipping");
        eprintln!("SKIPPED: {what} cannot be installed, so whatever needs it is NOT checked");
        self.skipped.push(what);
        Ok(())
    }

    pub(crate) fn skipped(&self) -> &[&'static str] {
        &self.skipped
    }

    /// Unpacks Debian's packages in a directory of their own, since to install them would start a service.
    pub(crate) fn unpack_debian(&mut self, root: &Path, packages: &[&str]) -> Result<PathBuf> {
        self.update_apt()?;
        let download = self.sh.create_temp_dir()?;
        let _dir_guard = self.sh.push_dir(download.path());
        cmd!(self.sh, "apt-get -qq download {packages...}").run()?;
        let root = self.sh.create_dir(root)?;
        for archive in self.sh.read_dir(".")? {
            cmd!(self.sh, "dpkg-deb --extract {archive} {root}").run()?;
        }
        Ok(root)
    }

    /// Installs `spec` in an environment of its own, and returns its prefix.
    pub(crate) fn conda_forge(&self, name: &str, spec: &str, flags: &[&str]) -> Result<PathBuf> {
        self.conda_forge_at(self.dir.join("conda").join(name), spec, flags)
    }

    fn conda_forge_at(&self, prefix: PathBuf, spec: &str, flags: &[&str]) -> Result<PathBuf> {
        let create = ["create", "--yes", "--override-channels", "--channel=conda-forge"];
        // Its `--quiet` would hide the errors along with the progress.
        cmd!(self.sh, "micromamba {create...} {flags...} --prefix {prefix} {spec}")
            .ignore_stdout()
            .run()?;
        Ok(prefix)
    }

    fn has(&self, name: &str) -> bool {
        which::which_in(name, self.sh.var_os("PATH"), self.sh.current_dir()).is_ok()
    }

    fn has_preferred(&self, program: &Program) -> Result<bool> {
        match (self.has(program.name), program.preferred) {
            (true, Some(wanted)) => {
                let banner = self.sh.cmd(program.name).arg("-V").read()?;
                Ok(Version::within(&banner).is_some_and(|found| found >= wanted))
            }
            (present, _) => Ok(present),
        }
    }

    fn install(&mut self, program: &Program, source: Source) -> Result<()> {
        let name = program.name;
        let is_public = program.refuses_root && rustix::process::geteuid().is_root();
        let dir = if is_public { PUBLIC_DIR.into() } else { self.dir.clone() };
        match source {
            Apt(package) => {
                self.update_apt()?;
                self.apt_get()?.args(["install", "--no-install-recommends", package]).run()?;
            }
            CondaForge(spec) => {
                // Only the program goes on `PATH`: its environment has a `tput` of its own.
                let prefix = self.conda_forge_at(dir.join("conda").join(name), spec, &[])?;
                self.link(name, &prefix.join("bin"))?;
            }
            DebianPostgres => {
                let programs = self.unpack_postgres(&dir.join("debian"))?;
                self.link(name, &programs)?;
            }
            DebianSshd => {
                let programs = Path::new("/usr/sbin");
                // A server that the machine already has is left as it is.
                if !programs.join(name).exists() {
                    self.update_apt()?;
                    self.as_root().args(["install", "-D", "-m644", "/dev/null", NO_SSHD]).run()?;
                    self.install(program, Apt("openssh-server"))?;
                }
                self.link(name, programs)?;
            }
            Cargo(package) => {
                let root = &self.dir;
                cmd!(self.sh, "cargo install --locked --debug --root {root} {package}").run()?;
            }
            PyPi(spec) => {
                let venv = self.dir.join("venv").join(name);
                // Debian's Python has that module in a package of its own.
                if cmd!(self.sh, "python3 -m venv --clear {venv}").run().is_err() {
                    self.install(program, Apt("python3-venv"))?;
                    cmd!(self.sh, "python3 -m venv --clear {venv}").run()?;
                }
                cmd!(self.sh, "{venv}/bin/python -m pip install --quiet {spec}").run()?;
                // Through a link from elsewhere, Python would not find its environment.
                let launcher = self.dir.join("bin").join(name);
                let python = format!(r#""$(dirname "$0")/../venv/{name}/bin/python""#);
                self.sh.write_file(&launcher, format!("#!/bin/sh\nexec {python} \"$@\"\n"))?;
                std::fs::set_permissions(launcher, PermissionsExt::from_mode(0o755))?;
            }
        }
        Ok(())
    }

    /// Installs only what the server depends on, and returns the directory of its programs.
    fn unpack_postgres(&mut self, root: &Path) -> Result<PathBuf> {
        self.update_apt()?;
        let depends = |package: &str| -> Result<String> {
            let record = cmd!(self.sh, "apt-cache show --no-all-versions {package}").read()?;
            let field = record.lines().find_map(|line| line.strip_prefix("Depends: "));
            Ok(field.with_context(|| format!("{package} depends on nothing"))?.to_owned())
        };
        let current = depends("postgresql")?;
        let major = current.split([' ', ',']).find_map(|it| it.strip_prefix("postgresql-"));
        let major = major.context("the package postgresql names no server")?;
        let package = format!("postgresql-{major}");
        self.apt_get()?.args(["satisfy", "--no-install-recommends", &depends(&package)?]).run()?;
        let root = self.unpack_debian(root, &[&package])?;
        Ok(root.join("usr/lib/postgresql").join(major).join("bin"))
    }

    /// Puts the program of that name in `programs` on the workspace shell's `PATH`.
    fn link(&self, name: &str, programs: &Path) -> Result<()> {
        let link = self.sh.create_dir(self.dir.join("bin"))?.join(name);
        if link.is_symlink() {
            std::fs::remove_file(&link)?;
        }
        Ok(symlink(programs.join(name), link)?)
    }

    fn update_apt(&mut self) -> Result<()> {
        if !self.apt_is_updated {
            self.apt_get()?.arg("update").run()?;
            self.apt_is_updated = true;
        }
        Ok(())
    }

    fn apt_get(&self) -> Result<Cmd<'_>> {
        let unattended = ["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"];
        let patient = ["-o", "DPkg::Lock::Timeout=120"];
        ensure!(self.has("apt-get"), "there is no apt-get");
        Ok(self.as_root().args(unattended).args(patient))
    }

    /// `env`, run as root.
    fn as_root(&self) -> Cmd<'_> {
        match rustix::process::geteuid().is_root() {
            true => cmd!(self.sh, "env"),
            false => cmd!(self.sh, "sudo --non-interactive env"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_read_from_banners_and_compared_as_numbers() {
        assert_eq!(Version::within("tmux 3.3a"), Some(Version(3, 3)));
        assert_eq!(Version::within("tmux master"), None);
        assert!(Version::within("tmux next-3.10") > TMUX.preferred);
    }
}
