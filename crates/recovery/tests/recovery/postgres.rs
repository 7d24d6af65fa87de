//! A real PostgreSQL in a directory of its own. The benchmark and the command's tests use it too.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

const MISSING: &str = "`postgres` is not on the PATH; `cargo xtask check test` provides it";

/// Whom it runs as when we are root, which it refuses to be.
const NOBODY: u32 = 65534;

/// The server lasts as long as this script's input, so it cannot outlive us however we end. QUIT is
/// its abrupt stop, after which it recovers as from a crash. A line on the input keeps the data.
const SUPERVISE: &str = r#"
    "$0" -D data -k "$PWD" -c listen_addresses= -c shared_buffers=16MB "$@" </dev/null &
    read -r keep; kill -QUIT $!; wait
    [ -n "$keep" ] || rm -rf "$PWD""#;

pub(crate) struct Server {
    dir: PathBuf,
    supervisor: Option<Child>,
}

impl Server {
    /// Makes a cluster that trusts whoever can reach its socket.
    pub(crate) fn create() -> Self {
        // A socket's path is short, and `nobody` must be able to reach it.
        let dir = tempfile::Builder::new().prefix("exeunt-pg").tempdir_in("/tmp").unwrap().keep();
        let server = Self { dir, supervisor: None };
        server.give(&server.dir);
        let mut initdb = server.command(program("initdb"));
        initdb.args([
            "-D",
            "data",
            "-U",
            "exeunt",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-locale",
            "-N",
        ]);
        let made = initdb.output().expect("as root, initdb must lie where `nobody` can run it");
        assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
        server
    }

    pub(crate) fn running(settings: &[&str]) -> Self {
        let mut server = Self::create();
        server.start(settings);
        server
    }

    pub(crate) fn start(&mut self, settings: &[&str]) {
        let log = self.dir.join("log");
        let mut command = self.command("sh".into());
        command.args(["-c", SUPERVISE]).arg(program("postgres"));
        command.args(settings.iter().flat_map(|setting| ["-c", setting]));
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(fs::File::create(&log).unwrap());
        self.supervisor = Some(command.process_group(0).spawn().unwrap());

        let give_up = Instant::now() + Duration::from_secs(120);
        let said = || fs::read_to_string(&log).unwrap();
        while !said().contains("ready to accept") {
            assert!(Instant::now() < give_up, "PostgreSQL did not start:\n{}", said());
            thread::sleep(Duration::from_millis(10));
        }
    }

    pub(crate) fn crash(&mut self) {
        let mut supervisor = self.supervisor.take().unwrap();
        supervisor.stdin.as_mut().unwrap().write_all(b"keep\n").unwrap();
        supervisor.wait().unwrap();
    }

    pub(crate) fn url(&self) -> String {
        format!("postgres://exeunt@/postgres?host={}", self.dir.display())
    }

    /// Writes a file of the server's, given from its data directory.
    pub(crate) fn install(&self, name: &str, contents: &[u8]) {
        use std::os::unix::fs::PermissionsExt;
        let path = self.dir.join("data").join(name);
        fs::write(&path, contents).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        self.give(&path);
    }

    fn give(&self, path: &Path) {
        if rustix::process::geteuid().is_root() {
            std::os::unix::fs::chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
        }
    }

    fn command(&self, program: PathBuf) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.dir).env_clear().env("PATH", "/usr/bin:/bin");
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        match &mut self.supervisor {
            Some(supervisor) => drop(supervisor.wait().unwrap()),
            None => fs::remove_dir_all(&self.dir).unwrap(),
        }
    }
}

/// Without a server a test returns, which is said past the harness's capture and fails in CI.
pub(crate) fn installed() -> Option<()> {
    on_path().map(drop).or_else(|| {
        assert!(env::var_os("CI").is_none_or(|ci| ci != "true"), "{MISSING}");
        let test = thread::current();
        let line = format!("SKIPPED {}: {MISSING}\n", test.name().unwrap_or("a test"));
        io::stderr().write_all(line.as_bytes()).unwrap();
        None
    })
}

fn on_path() -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).find_map(|dir| dir.join("postgres").canonicalize().ok())
}

/// One of the programs that lie beside the `postgres` on the `PATH`.
pub(crate) fn program(name: &str) -> PathBuf {
    on_path().expect(MISSING).with_file_name(name)
}
