//! The one image of the cluster: busybox, and no exeunt.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::json;

use super::{Cluster, read};

/// Writes it to `image.tar`, as `docker save` would. It has the libraries of `exeunt`, if that is not static.
pub(super) fn make(dir: &Path, exeunt: &Path) -> Result<()> {
    let root = dir.join("root");
    for name in ["bin", "usr", "tmp", "work"] {
        fs::create_dir_all(root.join(name))?;
    }
    let busybox = read(Command::new("sh").args(["-c", "command -v busybox"]))?;
    fs::copy(busybox.trim(), root.join("bin/busybox"))?;
    for applet in read(Command::new("busybox").arg("--list"))?.lines().filter(|&it| it != "busybox")
    {
        symlink("busybox", root.join("bin").join(applet))?;
    }
    let libraries = String::from_utf8(Command::new("ldd").arg(exeunt).output()?.stdout)?;
    for library in libraries.split_whitespace().filter_map(|word| word.strip_prefix('/')) {
        let copy = root.join(library);
        fs::create_dir_all(copy.parent().context("a library has no directory")?)?;
        fs::copy(Path::new("/").join(library), copy)?;
    }

    let run = |script: &str| read(Command::new("sh").args(["-ec", script]).current_dir(dir));
    let digest = run(
        "chmod 1777 root/tmp root/work; tar -cf layer.tar -C root .; sha256sum <layer.tar | cut -c1-64",
    )?;
    let config = json!({
        "architecture": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" },
        "os": "linux",
        "config": {"Env": ["PATH=/bin"], "Cmd": ["sleep", "1000000"], "WorkingDir": "/work"},
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", digest.trim())]},
    });
    let manifest =
        json!([{"Config": "config.json", "RepoTags": [Cluster::IMAGE], "Layers": ["layer.tar"]}]);
    fs::write(dir.join("config.json"), config.to_string())?;
    fs::write(dir.join("manifest.json"), manifest.to_string())?;
    run("tar -cf image.tar config.json manifest.json layer.tar").map(drop)
}
