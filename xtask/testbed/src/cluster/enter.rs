//! The namespaces in which a cluster runs. Its root is an unprivileged user outside them.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::{env, fs};

use anyhow::{Context, Result};

pub(super) const DIR_VARIABLE: &str = "CLUSTER_DIR";
const ID_MAP: &str = "0 200000 65536";
pub(super) const OUTER_ROOT: u32 = 200_000;

/// Waits in the new user namespace until its ids are mapped, and then makes the other namespaces.
const BECOME_ROOT: &str = r#"echo >&2; read -r _; exec 2>&1 </dev/null
exec setpriv --reuid=0 --regid=0 --clear-groups --pdeathsig=KILL \
  unshare --net --mount --uts --ipc --pid --fork --kill-child --mount-proc "$@""#;

/// The init of those. What the kubelet and containerd would change of the machine is private or read-only.
const INIT: &str = r#"set -e; ip link set lo up; hostname localhost; mount --make-rshared /
for dir in /run /var/lib /var/log /usr/libexec; do mount -t tmpfs private "$dir"; done
mount --bind /proc/sys /proc/sys
for dir in /proc/sys $(awk '$3 ~ /^cgroup/ { print $2 }' /proc/mounts); do
  mount -o remount,bind,ro "$dir"
done
"$@"; exit"#;

/// Runs this program again in there, with its arguments and none of its environment but what names programs.
pub(super) fn again_inside(dir: &Path) -> Result<ExitStatus> {
    let tools =
        env::var_os("CLUSTER_PATH").context("no CLUSTER_PATH: run this through `cargo xtask`")?;
    let system = ["/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"].map(Into::into);
    let mut command = Command::new("unshare");
    command.args([
        "--user",
        "--keep-caps",
        "sh",
        "-c",
        BECOME_ROOT,
        "sh",
        "sh",
        "-c",
        INIT,
        "init",
    ]);
    command.arg(env::current_exe()?).args(env::args_os().skip(1)).current_dir(dir).env_clear();
    command.envs(env::vars_os().filter(|(name, _)| name == "EXEUNT_BIN" || name == "AGENTS_BIN"));
    command.env("PATH", env::join_paths(env::split_paths(&tools).chain(system))?);
    command.env("HOME", dir).env(DIR_VARIABLE, dir);

    let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let mut complaint = String::new();
    BufReader::new(child.stderr.take().context("no pipe")?).read_line(&mut complaint)?;
    anyhow::ensure!(complaint == "\n", "a cluster runs only in namespaces of its own: {complaint}");
    for map in ["uid_map", "gid_map"] {
        fs::write(format!("/proc/{}/{map}", child.id()), ID_MAP)?;
    }
    writeln!(child.stdin.take().context("no pipe")?)?;
    Ok(child.wait()?)
}
