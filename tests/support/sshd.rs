//! Another machine: a real OpenSSH server on loopback, with keys, settings and a home of its own.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU8, Ordering};

use super::home::MARK;
use super::{BIN, Finish, Home, Process, Running, program, wait_until};

const SETTINGS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/support/sshd_config");

/// Logins get [`far`](Self::far)'s directory as their home, and its state directory.
#[derive(Debug)]
pub(crate) struct Sshd {
    listener: Option<Running>,
    program: PathBuf,
    address: SocketAddr,
    options: Vec<String>,
    /// Its commands run on that machine, without ssh.
    pub far: Home,
}

impl Sshd {
    /// A machine with `exeunt` installed.
    pub(crate) fn start() -> Option<Self> {
        let sshd = Self::bare(Path::new("/bin/sh"))?;
        sshd.install();
        Some(sshd)
    }

    /// A machine without `exeunt`, whose account has that login shell.
    pub(crate) fn bare(shell: &Path) -> Option<Self> {
        let debians = Some(PathBuf::from("/usr/sbin/sshd")).filter(|it| it.is_file());
        let (sshd, far) = (debians.or_else(|| program("sshd"))?, Home::new());
        for key in ["host_key", "user_key"] {
            let mut make = far.program(program("ssh-keygen")?);
            make.args(["-q", "-t", "ed25519", "-N", "", "-f", key]).finish().code(0);
        }
        let (address, dir, shell) = (own_address(), far.dir().display(), shell.display());
        let options = vec![
            format!("ListenAddress={address}"),
            format!("HostKey={dir}/host_key"),
            format!("AuthorizedKeysFile={dir}/user_key.pub"),
            // The default takes longer than all the rest of a test.
            "KexAlgorithms=curve25519-sha256".to_owned(),
            format!(
                "SetEnv=HOME={dir} EXEUNT_HOME={dir}/state {MARK}={dir} SHELL={shell} PATH=/usr/bin:/bin"
            ),
            // This is what sshd does with an account's shell, and needs no new account.
            format!(r#"ForceCommand=exec {shell} -c "$SSH_ORIGINAL_COMMAND""#),
        ];
        let mut sshd = Self { listener: None, program: sshd, address, options, far };
        sshd.suit_its_release();
        sshd.listen();
        Some(sshd)
    }

    /// Where `exeunt host install` puts the programs.
    pub(crate) fn install_dir(&self) -> PathBuf {
        self.far.dir().join(".local/share/exeunt/bin")
    }

    /// As `exeunt host install`, without the copying.
    pub(crate) fn install(&self) {
        fs::create_dir_all(self.install_dir()).unwrap();
        symlink(BIN, self.install_dir().join("exeunt")).unwrap();
    }

    /// A user to whom this machine is the host `box`.
    pub(crate) fn client(&self) -> Home {
        let home = Home::new();
        self.admit(&home, "box", &[]);
        home
    }

    /// Makes this machine that user's host of that name, with those options of `host add`.
    ///
    /// `ssh` looks for its settings in the real home, so the user gets one that looks in `ssh_config`.
    pub(crate) fn admit(&self, home: &Home, name: &str, options: &[&str]) {
        let (dir, far) = (home.dir().display(), self.far.dir().display());
        let (ip, port) = (self.address.ip(), self.address.port());
        let key = fs::read_to_string(self.far.dir().join("host_key.pub")).unwrap();
        append(&home.dir().join("known_hosts"), &format!("[{ip}]:{port} {key}"));
        let settings = format!(
            "Host {name}\n HostName {ip}\n Port {port}\n IdentityFile {far}/user_key\n \
             IdentitiesOnly yes\n UserKnownHostsFile {dir}/known_hosts\n UpdateHostKeys no\n"
        );
        append(&home.dir().join("ssh_config"), &settings);
        home.bash(&format!(
            "test -e bin/ssh && exit; ssh=$(command -v ssh); mkdir -p bin
             printf '#!/bin/sh\\nexec %s -F {dir}/ssh_config \"$@\"\\n' \"$ssh\" >bin/ssh; chmod +x bin/ssh"
        ))
        .code(0);
        home.run(&[&["host", "add", name, "--ssh", name], options].concat()).code(0);
    }

    /// Takes connections, again.
    pub(crate) fn listen(&mut self) {
        let mut listener = self.command().args(["-D", "-e"]).begin();
        wait_until("sshd to listen", || {
            assert!(!listener.has_ended(), "sshd has ended: {}", listener.stderr());
            listener.stderr().contains("Server listening")
        });
        self.listener = Some(listener);
    }

    /// Listens again with one more option, such as `PasswordAuthentication=yes`.
    pub(crate) fn restart_with(&mut self, option: &str) {
        self.refuse();
        self.options.push(option.to_owned());
        self.listen();
    }

    /// What it has logged since it began to listen.
    pub(crate) fn log(&self) -> String {
        self.listener.as_ref().unwrap().stderr()
    }

    /// Refuses new connections. Those that it has go on.
    pub(crate) fn refuse(&mut self) {
        self.listener = None;
    }

    /// The relays that run on this machine.
    pub(crate) fn relays(&self) -> Vec<Process> {
        let is_relay = |it: &Process| matches!(&it.arguments()[..], [_, verb] if verb == "relay");
        self.far.processes().into_iter().filter(is_relay).collect()
    }

    fn command(&self) -> Command {
        let mut command = self.far.program(&self.program);
        command.args(["-f", SETTINGS]).args(self.options.iter().flat_map(|it| ["-o", it]));
        command
    }

    fn suit_its_release(&mut self) {
        let complaint = self.command().arg("-t").finish().stderr;
        // Only root's needs this, and the system's service would have made it.
        if let Some((_, dir)) = complaint.split_once("Missing privilege separation directory: ") {
            fs::create_dir_all(dir.trim_end()).unwrap();
        }
        // From 9.8 on, an address that fails a few logins is turned away.
        let lenient = "PerSourcePenalties=no";
        if self.command().args(["-t", "-o", lenient]).finish().status.success() {
            self.options.push(lenient.to_owned());
        }
    }
}

impl Home {
    /// The `ssh` processes that carry this user's links.
    pub(crate) fn sshs(&self) -> Vec<Process> {
        let is_ssh = |it: &Process| it.arguments().first().is_some_and(|it| it.ends_with("/ssh"));
        self.processes().into_iter().filter(is_ssh).collect()
    }
}

/// A loopback address for this server alone, so that no other test takes its port while it is down.
fn own_address() -> SocketAddr {
    static NEXT: AtomicU8 = AtomicU8::new(2);
    let [.., high, low] = std::process::id().to_be_bytes();
    let ip = Ipv4Addr::new(127, high, low, NEXT.fetch_add(1, Ordering::Relaxed));
    TcpListener::bind((ip, 0)).unwrap().local_addr().unwrap()
}

fn append(path: &Path, text: &str) {
    let mut file = OpenOptions::new().append(true).create(true).mode(0o600).open(path).unwrap();
    file.write_all(text.as_bytes()).unwrap();
}
