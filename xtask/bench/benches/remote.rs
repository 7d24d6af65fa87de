//! What the relay adds to `ssh`, against a private `sshd` on loopback with its default ciphers.

use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fs, io};

use anyhow::{Context, Result, ensure};
use exeunt_bench::corpus::{self, Corpus};
use exeunt_bench::figures::Samples;
use exeunt_bench::figures::Target::{AtLeast, AtMost};
use exeunt_bench::{Tool, Turn, wait_until};

const VOLUME: usize = 64_000_000;
const ROUNDS: usize = 15;
const SETTINGS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/support/sshd_config");

fn main() -> Result<()> {
    let (turn, corpus) = (Turn::new(Tool::Exeunt)?, Corpus::new(corpus::lines(), VOLUME)?);
    let destination = serve(&turn)?;
    let ssh = |words: &[&str]| {
        let mut ssh = Command::new("ssh");
        ssh.args(&destination).args(words);
        ssh
    };
    // The host is a command only so that ssh can be given the private key and host key.
    let exeunt = env::var("EXEUNT_BIN")?;
    let way = destination.iter().map(String::as_str).chain([&*exeunt, "relay"]);
    turn.run(&Vec::from_iter(["host", "add", "box", "--", "ssh"].into_iter().chain(way)))?;
    let file = corpus.path().to_str().context("the corpus has an odd path")?;
    turn.run(&["run", "--on", "box", "--name", "done", "--", "cat", file])?;

    let mut entries = [
        ("ssh host cat", ssh(&["cat", file])),
        ("run -- cat", turn.command(&["run", "--on", "box", "--", "cat", file])?),
        ("logs", turn.command(&["logs", "box/done"])?),
        ("ssh host true", ssh(&["true"])),
        ("status", turn.command(&["status", "box/done"])?),
    ]
    .map(|(title, command)| (title, command, Samples::default()));
    let whole = fs::metadata(file)?.len();
    for _ in 0..ROUNDS {
        for (n, (title, command, times)) in entries.iter_mut().enumerate() {
            let began = Instant::now();
            let len = drain(command)?;
            times.push(began.elapsed().as_secs_f64() * 1e3);
            ensure!(n > 2 || len == whole, "{title} gave {len} bytes of {whole}");
        }
    }

    println!("\nms from start to exit, login included, medians of {ROUNDS} interleaved rounds");
    entries.iter().for_each(|(title, _, times)| println!("{title:14} {:7.1}", times.median()));
    let [cat, run, logs, nothing, status] = entries.map(|(.., times)| times.median());
    AtLeast(0.8).judge("rate of a foreground run / ssh's", cat / run);
    AtLeast(0.8).judge("rate of logs / ssh's", cat / logs);
    AtMost(1.2).judge("status / `ssh host true`", status / nothing);
    Ok(())
}

/// Starts a server that ends with the turn, and gives the arguments with which ssh reaches it.
fn serve(turn: &Turn) -> Result<Vec<String>> {
    let (dir, key) = (turn.path().display(), turn.path().join("key"));
    drain(Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(&key))?;
    let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
    let known = format!(
        "[{}]:{} {}",
        address.ip(),
        address.port(),
        fs::read_to_string(key.with_extension("pub"))?
    );
    fs::write(turn.path().join("known_hosts"), known)?;

    let mut sshd = Command::new(sshd()?);
    sshd.args(["-f", SETTINGS]).args(as_options([
        format!("ListenAddress={address}"),
        format!("HostKey={dir}/key"),
        format!("AuthorizedKeysFile={dir}/key.pub"),
        format!("SetEnv=HOME={dir} EXEUNT_HOME={dir}/far"),
    ]));
    // Only root's needs this, and the system's service would have made it.
    if rustix::process::geteuid().is_root() {
        fs::create_dir_all("/run/sshd")?;
    }
    ensure!(sshd.status()?.success(), "sshd did not start");
    wait_until("sshd to listen", || Ok(TcpStream::connect(address).is_ok()))?;

    let options =
        [format!("IdentityFile={dir}/key"), format!("UserKnownHostsFile={dir}/known_hosts")];
    let rest = ["-F".to_owned(), "none".to_owned(), format!("ssh://{address}")];
    Ok(as_options(options).chain(rest).collect())
}

/// sshd insists on being started by its full path.
fn sshd() -> Result<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let dirs = env::split_paths(&path).chain([Path::new("/usr/sbin").to_owned()]);
    dirs.map(|dir| dir.join("sshd")).find(|it| it.is_file()).context("sshd is not installed")
}

fn as_options<const N: usize>(options: [String; N]) -> impl Iterator<Item = String> {
    options.into_iter().flat_map(|option| ["-o".to_owned(), option])
}

/// Runs it to a successful end, and counts what it printed.
fn drain(command: &mut Command) -> Result<u64> {
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
    let mut output = io::BufReader::with_capacity(1 << 16, child.stdout.take().context("no pipe")?);
    let len = io::copy(&mut output, &mut io::sink())?;
    ensure!(child.wait()?.success(), "{command:?} failed");
    Ok(len)
}
