//! `cargo xtask e2e vm`: a guest with systemd and Linux 6.1, for logouts, memory limits and an old kernel.
//!
//! It is Debian 12 in an initramfs, under QEMU's software emulation and with no network.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use cargo_metadata::Message;
use xshell::{Shell, cmd};

use crate::bounded;
use crate::tools::{self, Toolbox};
use crate::workspace::Workspace;

const PACKAGES: &str = "systemd,systemd-sysv,dbus,libpam-systemd,jq,procps";
const KERNEL: &str = "linux-image-cloud-amd64";
const GUEST: &str = include_str!("vm/guest.sh");
const UNIT: &str = "[Unit]
After=multi-user.target
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate
[Service]
ExecStart=/bin/bash /e2e/guest.sh
StandardOutput=file:/dev/ttyS0
";
const TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// `scenarios` are names of functions in the guest's script. With none, all run.
pub(super) fn run(workspace: &Workspace, program: &Path, scenarios: &[String]) -> Result<()> {
    let mut toolbox = Toolbox::new(workspace)?;
    for tool in &tools::GUEST {
        ensure!(toolbox.provide(tool)?, "no guest can be made here");
    }
    let sh = workspace.shell()?;
    let base = base_system(&sh, &workspace.tools_dir().join("guest"))?;
    let scratch = sh.create_temp_dir()?;
    let (files, initramfs) = (scratch.path().join("files"), scratch.path().join("initramfs"));

    // The tests know the command by the path that it was built at.
    let built = workspace.target_dir().join("debug");
    let bin = sh.create_dir(files.join(built.strip_prefix("/")?))?;
    for name in ["exeunt", "exeunt-keeper"] {
        let (from, to) = (program.with_file_name(name), bin.join(name));
        cmd!(sh, "strip -o {to} {from}").quiet().run()?;
    }
    let (tests, to) = (test_program(&sh)?, sh.create_dir(files.join("e2e"))?.join("tests"));
    cmd!(sh, "strip -o {to} {tests}").quiet().run()?;
    sh.write_file(files.join("e2e/guest.sh"), GUEST)?;
    sh.write_file(files.join("e2e/bin"), built.as_os_str().as_encoded_bytes())?;
    sh.write_file(files.join("e2e/scenarios"), scenarios.join(" "))?;
    sh.write_file(files.join("etc/systemd/system/e2e.service"), UNIT)?;
    // The kernel unpacks one archive after another.
    fs::copy(base.join("root.cpio"), &initramfs)?;
    pack(&sh, &files, &initramfs)?;

    let (kernel, log) = (base.join("vmlinuz"), workspace.target_dir().join("e2e-vm.log"));
    let console = format!("file:{}", log.display());
    let boot = "console=ttyS0 quiet panic=-1 rdinit=/sbin/init systemd.wants=e2e.service systemd.mask=serial-getty@ttyS0.service";
    let qemu = cmd!(
        sh,
        "qemu-system-x86_64 -nodefaults -no-reboot -display none -nic none -accel tcg -smp 2 -m 3G
         -kernel {kernel} -initrd {initramfs} -append {boot} -serial {console}"
    );
    println!("booting; the guest's console is in {}", log.display());
    let ran = bounded::run(qemu.into(), TIMEOUT)?;
    let said = String::from_utf8_lossy(&fs::read(&log)?).into_owned();
    said.lines().filter_map(|line| line.strip_prefix("e2e: ")).for_each(|line| println!("{line}"));
    ensure!(
        said.contains("e2e: all passed"),
        "the guest failed, after {:.0?} {}",
        ran.took,
        ran.output
    );
    Ok(())
}

/// Makes `root.cpio` and `vmlinuz` in `dir`, unless they are there.
fn base_system(sh: &Shell, dir: &Path) -> Result<PathBuf> {
    if dir.join("vmlinuz").exists() {
        return Ok(dir.to_owned());
    }
    let (scratch, archive) = (sh.create_temp_dir()?, sh.create_dir(dir)?.join("root.cpio"));
    let root = scratch.path().join("root");
    let unpack_kernel = format!(
        "--customize-hook=chroot \"$1\" sh -ec 'cd /tmp
        apt-get -qq download $(apt-cache depends {KERNEL} | sed -n \"s/.*Depends: //p\")
        dpkg-deb --extract *.deb kernel; mv kernel/boot/vmlinuz-* /vmlinuz; rm -r kernel *.deb'"
    );
    let slim =
        ["doc", "man", "locale"].map(|it| format!("--dpkgopt=path-exclude=/usr/share/{it}/*"));
    cmd!(sh, "mmdebstrap --quiet --variant=apt --include={PACKAGES} {slim...} {unpack_kernel} bookworm {root}").run()?;
    let kernel = sh.read_binary_file(root.join("vmlinuz"))?;
    sh.remove_path(root.join("vmlinuz"))?;
    sh.write_file(&archive, "")?;
    pack(sh, &root, &archive)?;
    sh.write_file(dir.join("vmlinuz"), kernel)?;
    Ok(dir.to_owned())
}

/// Appends the files in `dir` to an initramfs.
fn pack(sh: &Shell, dir: &Path, archive: &Path) -> Result<()> {
    let script = r#"cd "$1"; find . -mindepth 1 -print0 | cpio --quiet -0 -o -H newc >> "$2""#;
    Ok(cmd!(sh, "sh -ec {script} - {dir} {archive}").quiet().run()?)
}

fn test_program(sh: &Shell) -> Result<PathBuf> {
    let build =
        "test --workspace --all-features --locked --no-run --test black-box --message-format json"
            .split(' ');
    let said = cmd!(sh, "cargo {build...}").read()?;
    let built = Message::parse_stream(said.as_bytes()).find_map(|message| match message {
        Ok(Message::CompilerArtifact(built)) if built.target.name == "black-box" => {
            built.executable
        }
        _ => None,
    });
    Ok(built.context("cargo built no black-box tests")?.into())
}
