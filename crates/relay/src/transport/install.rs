//! Copying programs to where a relay is looked for first.
//!
//! They are written to a temporary directory, checked, and renamed into place. So each is whole or
//! as it was, and one that is running keeps the file that it was started from.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io};

use exeunt_detached::blocking;
use exeunt_host_api::{HostError, LinkFault};
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;

use super::ssh::INSTALL_DIR;
use super::{Dial, Kind, RemoteScript, Transport, TransportStream};
use crate::wire::StreamError;

const KEEPER: &str = "exeunt-keeper";
const READY: &str = "exeunt-install ";
const DONE: &str = "exeunt-installed ";
/// The size of each write, which has a timeout of its own.
const CHUNK: usize = 32 << 10;
/// How long the host may take once it has been sent everything, some of which is still on its way.
const FINISH: Duration = Duration::from_secs(5 * 60);

/// Nothing was installed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InstallError {
    /// Only ssh can be told to run something other than a relay.
    #[error("only a host that is reached by ssh can be installed on")]
    NotSsh,
    /// A program could not be read here.
    #[error("cannot copy {0:?}")]
    Program(PathBuf, #[source] io::Error),
    /// The host could not be reached.
    #[error(transparent)]
    Link(#[from] HostError),
    /// The programs were built for another system or processor.
    #[error("the host is {theirs}, and these programs are for {ours}")]
    Platform {
        /// As `linux x86_64`.
        ours: String,
        /// The same of the host.
        theirs: String,
    },
    /// The copy was cut short, could not be written, or does not run there.
    #[error("the install failed: {0}")]
    Failed(String),
}

/// One build, to install.
#[derive(Debug, Clone, Copy)]
pub struct Programs<'a> {
    /// The command.
    pub exeunt: &'a Path,
    /// Its `exeunt-keeper`, if it has one.
    pub keeper: Option<&'a Path>,
    /// They are for this machine's platform, so a host of another is refused before the copy.
    pub are_native: bool,
}

/// What the host said of its new programs.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Installed {
    /// Where they are.
    pub directory: PathBuf,
    /// The last word of `exeunt --version`.
    pub version: String,
}

impl Transport {
    pub(crate) async fn install(
        &self,
        dial: &Dial<'_>,
        Programs { exeunt, keeper, are_native }: Programs<'_>,
    ) -> Result<Installed, InstallError> {
        let Kind::Ssh(_) = self.0 else { return Err(InstallError::NotSsh) };
        let (mut bundle, mut contents) = (Vec::new(), Vec::new());
        for (name, path) in keeper.map(|it| (KEEPER, it)).into_iter().chain([("exeunt", exeunt)]) {
            let bytes =
                read(path).await.map_err(|cause| InstallError::Program(path.into(), cause))?;
            contents.push((name, bytes.len()));
            bundle.extend(bytes);
        }

        let remote = RemoteScript { script: &script(&contents), mark: READY };
        let TransportStream { mut inbound, mut writer, mut process, greeting } =
            self.connect(dial, &remote).await?;
        let ours = format!("{} {}", env::consts::OS, env::consts::ARCH);
        let theirs = platform(&String::from_utf8_lossy(&greeting));
        if are_native && ours != theirs {
            return Err(InstallError::Platform { ours, theirs });
        }

        let copy = async {
            for chunk in bundle.chunks(CHUNK) {
                let written = timeout(dial.timeout, writer.write_all(chunk)).await;
                written
                    .map_err(|_| StreamError::Silent(dial.timeout))?
                    .map_err(|_| StreamError::Closed)?;
            }
            drop(writer);
            timeout(FINISH, inbound.line_after(DONE))
                .await
                .unwrap_or(Err(StreamError::Silent(FINISH)))
        };
        let copied = tokio::select! {
            copied = copy => copied,
            never = process.drain_stderr() => match never {},
        };
        match copied {
            Ok(line) => {
                process.detach();
                let line = String::from_utf8_lossy(&line);
                let (version, directory) = line.split_once(' ').unwrap_or_default();
                Ok(Installed { directory: directory.into(), version: version.to_owned() })
            }
            Err(broken) => {
                let detail = process.end(&broken).await.explain(&broken);
                Err(match broken {
                    StreamError::Silent(_) => dial.failed(LinkFault::NoAnswer, detail).into(),
                    _ => InstallError::Failed(detail),
                })
            }
        }
    }
}

async fn read(path: &Path) -> io::Result<Vec<u8>> {
    let path = path.to_owned();
    blocking("read a program", || fs::read(path)).await.map_err(io::Error::other)?
}

/// `uname -sm`, in Rust's words.
fn platform(uname: &str) -> String {
    let word = |word| match word {
        "darwin" => "macos",
        "arm64" => "aarch64",
        "amd64" => "x86_64",
        word => word,
    };
    Vec::from_iter(uname.to_lowercase().split_whitespace().map(word)).join(" ")
}

/// The install script. The programs arrive as one file, which is split once its length has been
/// checked.
fn script(contents: &[(&str, usize)]) -> String {
    let total: usize = contents.iter().map(|(_, len)| len).sum();
    let mut steps = vec![
        format!(r#"set -e; dir="{INSTALL_DIR}"; mkdir -p "$dir""#),
        r#"new=$(mktemp -d "$dir/.new.XXXXXX"); clean() { rm -rf "$new"; }; cd "$new""#.to_owned(),
        r#"trap clean EXIT; trap "exit 1" HUP INT PIPE TERM"#.to_owned(),
        format!(r#"echo "{READY}$(uname -sm)"; cat >.parcel"#),
        format!(
            r#"[ $(wc -c <.parcel) -eq {total} ] || {{ echo the copy was cut short >&2; exit 1; }}"#
        ),
    ];
    let mut end = 0;
    for (name, len) in contents {
        end += len;
        steps.push(format!("head -c {end} .parcel | tail -c {len} >{name}; chmod 755 {name}"));
    }
    // They may be for another platform, or for a newer C library.
    steps.push("version=$(./exeunt --version)".to_owned());
    if contents.iter().all(|&(name, _)| name != KEEPER) {
        // That of an earlier install would go on keeping this build's workers.
        steps.push(format!(r#"rm -f "$dir/{KEEPER}""#));
    }
    steps.extend(contents.iter().map(|(name, _)| format!(r#"mv -f {name} "$dir/{name}""#)));
    steps.push(format!(r#"cd /; clean; echo "{DONE}${{version##* }} $dir""#));
    steps.join("; ")
}
