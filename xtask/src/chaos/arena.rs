//! Two hosts on one small disk, the way from one to the other, and the command run against them.
//!
//! ```text
//! disk/near, disk/far   the state directories, on a tmpfs
//! truth/JOB             what that job's workers say of themselves
//! truth/JOB.steps       the same of a queue's tasks, in the order in which it happened
//! clock                 how far the near site's wall clock is off, for libfaketime
//! diagnostics           the errors that any process has logged
//! ```

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{env, iter, thread};

use anyhow::{Context, Result, bail};
use serde_json::Value;
use xshell::{Shell, cmd};

use super::ROUND;

/// Whatever takes longer has hung.
pub(super) const PATIENCE: Duration = Duration::from_secs(180);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Site {
    Near,
    /// The host `far`, which is reached through `ssh` and `sshd`.
    Far,
}

impl Site {
    /// What a user of the near site says to mean this one.
    pub(super) fn flag(self) -> &'static str {
        if self == Self::Far { "--on=far" } else { "--on=local" }
    }
}

#[derive(Debug)]
pub(super) struct Arena {
    pub dir: PathBuf,
    program: PathBuf,
    libfaketime: String,
    commands: AtomicU64,
}

/// What a command said before it ended or was killed.
#[derive(Debug)]
pub(super) struct Said {
    pub code: Option<i32>,
    pub lines: Vec<Value>,
    pub stderr: String,
}

impl Arena {
    pub(super) fn build(root: &Path, dir: &Path, program: &Path, workers: usize) -> Result<Self> {
        let sh = Shell::new()?;
        sh.change_dir(dir);
        // libfaketime leaves files there when its process is killed.
        cmd!(sh, "mount -t tmpfs chaos /dev/shm").quiet().run()?;
        let arena = Self {
            dir: dir.into(),
            program: program.into(),
            libfaketime: cmd!(sh, "faketime -m -f +0 printenv LD_PRELOAD").quiet().read()?,
            commands: AtomicU64::new(0),
        };
        arena.set_clock("+0")?;
        // Keys and the ledger's rows stay for good.
        let (disk, size) = (sh.create_dir("disk")?, format!("size={}k", (48 << 10) + 12 * workers));
        cmd!(sh, "mount -t tmpfs -o {size},mode=700 chaos {disk}").quiet().run()?;
        sh.create_dir("truth")?;
        sh.write_file("worker.sh", super::job::WORKER)?;
        sh.write_file("turn.sh", super::job::TURN)?;
        sh.write_file("queued.sh", super::queue::QUEUED)?;
        // Each round evicts what an earlier one left, and has room for all of its own.
        let settings = format!("receipts = {}\nended_logs = '16MiB'\n", 2 * ROUND);
        for site in [Site::Near, Site::Far] {
            sh.write_file(arena.state(site).join("config.toml"), &settings)?;
        }
        arena.prepare_ssh(&sh, root)?;
        let (ssh_config, program) = (dir.join("ssh_config"), program.to_string_lossy());
        // sshd's sandbox would not let libfaketime read its file.
        let ssh_config = ssh_config.to_string_lossy();
        let way = ["env", "-u", "LD_PRELOAD", "ssh", "-F", &ssh_config, "far", &program, "relay"];
        arena.ask(Site::Near, &[&["host", "add", "far", "--"], &way[..]].concat())?;
        arena.ask(Site::Near, &["ls", "--on", "far"])?;
        Ok(arena)
    }

    /// Each `ssh` starts an `sshd` of its own, as inetd would, so nothing listens anywhere.
    fn prepare_ssh(&self, sh: &Shell, root: &Path) -> Result<()> {
        cmd!(sh, "ssh-keygen -q -t ed25519 -N '' -f key").quiet().run()?;
        sh.write_file("known_hosts", format!("far {}", sh.read_file("key.pub")?))?;
        let (dir, sshd) = (self.dir.display(), which::which("sshd")?.canonicalize()?);
        let environment = self.environment(Site::Far).map(|(name, it)| format!("{name}={it}"));
        let (environment, shared) = (environment.join(" "), root.join("tests/support/sshd_config"));
        let own =
            format!("HostKey {dir}/key\nAuthorizedKeysFile {dir}/key.pub\nSetEnv {environment}\n");
        sh.write_file("sshd_config", sh.read_file(shared)? + &own)?;
        let client = format!(
            "ProxyCommand {} -i -q -f {dir}/sshd_config\nIdentityFile {dir}/key\nIdentitiesOnly yes\n\
             UserKnownHostsFile {dir}/known_hosts\nKexAlgorithms curve25519-sha256\nBatchMode yes\n",
            sshd.display()
        );
        sh.write_file("ssh_config", client)?;
        let complaint =
            cmd!(sh, "{sshd} -t -f sshd_config").quiet().ignore_status().read_stderr()?;
        // Only root's needs this, and the system's service would have made it.
        if let Some((_, dir)) = complaint.split_once("Missing privilege separation directory: ") {
            sh.create_dir(dir.trim_end())?;
        }
        Ok(())
    }

    fn state(&self, site: Site) -> PathBuf {
        self.dir.join(if site == Site::Near { "disk/near" } else { "disk/far" })
    }

    fn environment(&self, site: Site) -> [(&str, String); 4] {
        let text = |path: &Path| path.display().to_string();
        [
            ("HOME", text(&self.dir)),
            ("EXEUNT_HOME", text(&self.state(site))),
            ("EXEUNT_LOG", text(&self.dir.join("diagnostics"))),
            ("EXEUNT_LOG_LEVEL", "error".to_owned()),
        ]
    }

    /// `exeunt --json`, as a user of that site.
    pub(super) fn command(&self, site: Site, args: &[&str]) -> Result<Command> {
        let path = env::var_os("PATH").unwrap_or_default();
        let ours = self.program.parent().context("the program is in no directory")?;
        let path = env::join_paths(iter::once(ours.to_owned()).chain(env::split_paths(&path)))?;
        let mut command = Command::new(&self.program);
        command.env_clear().envs(self.environment(site)).env("PATH", path);
        // The audit of tasks compares their stored times, and `resume` gives them its environment.
        if !matches!(args, ["task" | "resume", ..]) {
            command.env("LD_PRELOAD", &self.libfaketime).env("FAKETIME_NO_CACHE", "1");
            command.env("FAKETIME_TIMESTAMP_FILE", self.dir.join("clock"));
            command.env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
        }
        command.arg("--json").args(args).current_dir(&self.dir).stdin(Stdio::null());
        Ok(command)
    }

    /// Runs a command that may fail, or be killed. Only a hang or a panic is an error.
    pub(super) fn attempt(&self, site: Site, args: &[&str]) -> Result<Said> {
        self.commands.fetch_add(1, Ordering::Relaxed);
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        let mut command = self.command(site, args)?;
        let mut child = command.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).spawn()?;
        let status = wait_for(|| Ok(child.try_wait()?))?;
        let (stdout, stderr) = (contents(stdout)?, contents(stderr)?);
        let Some(status) = status.filter(|_| !stderr.contains("panicked")) else {
            bail!("{args:?} hung or panicked: {stderr}");
        };
        let whole = stdout.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let lines = whole.map(serde_json::from_str).collect::<Result<_, _>>()?;
        Ok(Said { code: status.code(), lines, stderr })
    }

    /// Runs a command that must succeed.
    pub(super) fn ask(&self, site: Site, args: &[&str]) -> Result<Vec<Value>> {
        match self.attempt(site, args)? {
            Said { code: Some(0), lines, .. } => Ok(lines),
            Said { code, stderr, .. } => bail!("{args:?} ended with {code:?}: {stderr}"),
        }
    }

    /// How many commands have been started.
    pub(super) fn commands(&self) -> u64 {
        self.commands.load(Ordering::Relaxed)
    }

    /// Steps the wall clock of the clients and keepers, those that already run included.
    pub(super) fn set_clock(&self, offset: &str) -> Result<()> {
        let next = self.dir.join("clock.next");
        fs::write(&next, offset)?;
        Ok(fs::rename(next, self.dir.join("clock"))?)
    }

    /// Leaves that many pages of the disk free.
    pub(super) fn fill_disk(&self, spared: u64) -> Result<()> {
        let mut filler = File::options().append(true).create(true).open(self.filler())?;
        while io::Write::write(&mut filler, &[0; 1 << 18]).is_ok() {}
        Ok(filler.set_len(filler.metadata()?.len().saturating_sub(spared << 12))?)
    }

    pub(super) fn free_disk(&self) -> Result<()> {
        Ok(fs::write(self.filler(), "")?)
    }

    fn filler(&self) -> PathBuf {
        self.dir.join("disk/filler")
    }

    /// Copies the state directories to `kept`, since the tmpfs goes with the namespace.
    pub(super) fn keep_state(&self) -> Result<()> {
        self.free_disk()?;
        let (sh, dir) = (Shell::new()?, &self.dir);
        Ok(cmd!(sh, "cp -a {dir}/disk {dir}/kept").quiet().run()?)
    }
}

/// Waits until `found` gives something, or for the [`PATIENCE`].
pub(super) fn wait_for<T>(mut found: impl FnMut() -> Result<Option<T>>) -> Result<Option<T>> {
    let began = Instant::now();
    loop {
        match found()? {
            None if began.elapsed() < PATIENCE => {}
            over => return Ok(over),
        }
        thread::sleep(
            (began.elapsed() / 8).clamp(Duration::from_millis(2), Duration::from_secs(1)),
        );
    }
}

fn contents(mut file: File) -> io::Result<String> {
    let mut text = String::new();
    file.rewind().and_then(|()| file.read_to_string(&mut text))?;
    Ok(text)
}
