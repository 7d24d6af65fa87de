//! `cargo xtask install`: the command, installed as strangers do it, has to do the main job.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::dist;
use crate::outside::Outside;
use crate::tools::{self, Toolbox};
use crate::workspace::{COMMAND, Workspace};

const PYTHON_JOB: &str = "import exeunt
with exeunt.Client() as x: print(x.wait(x.run(['sh', '-c', 'exit 7'])).exit.code)";
const NODE_JOB: &str = "import { Client } from 'exeunt';
const x = new Client(); console.log(String((await x.wait(await x.run(['sh', '-c', 'exit 7']))).exit.code));";
/// Its first argument is a directory that has the two programs and busybox in `bin`.
const BUSYBOX_JOB: &str = r#"cd "$1"; mkdir proc dev tmp; mount -t proc proc proc; mount --rbind /dev dev
    for name in sh env printf; do ln -s busybox bin/$name; done
    chroot . /bin/env -i PATH=/bin HOME=/tmp sh -c '
        id=$(exeunt run -d -- sh -c "printf built; exit 7"); exeunt wait $id > /dev/null; echo $? $(exeunt logs $id)'"#;

pub(crate) fn run(workspace: &Workspace, only_dist: bool) -> Result<()> {
    if !only_dist {
        from_source(workspace)?;
    }
    from_dist(workspace)
}

fn from_dist(workspace: &Workspace) -> Result<()> {
    let (dist, sh) = (dist::run(workspace)?, workspace.shell()?);
    let (files, scratch) = (sh.read_dir(&dist)?, sh.create_temp_dir()?);
    let file = |end: &str| {
        files.iter().find(|it| it.to_string_lossy().ends_with(end)).context("a file is missing")
    };
    let (tarball, wheel, package) = (file(".tar.gz")?, file(".whl")?, file(".tgz")?);
    let dir = scratch.path();
    sh.change_dir(dir);
    sh.set_var("EXEUNT_HOME", dir.join("state"));

    cmd!(sh, "python3 -m venv venv").run()?;
    cmd!(sh, "venv/bin/pip install --quiet --no-index {wheel}").run()?;
    main_job(&sh, &dir.join("venv/bin"))?;
    ensure!(
        cmd!(sh, "venv/bin/python -c {PYTHON_JOB}").read()? == "7",
        "the Python SDK gave another status"
    );

    sh.write_file("package.json", "{}")?;
    cmd!(sh, "npm install --silent --offline {package}").run()?;
    main_job(&sh, &dir.join("node_modules/.bin"))?;
    ensure!(
        cmd!(sh, "node --input-type=module -e {NODE_JOB}").read()? == "7",
        "the TypeScript SDK gave another status"
    );

    let root = sh.create_dir("root")?;
    cmd!(sh, "tar -xzf {tarball} --strip-components=1 -C {root}").run()?;
    ensure!(root.join("share/man/man1/exeunt-run.1").is_file(), "the tarball has no man pages");
    main_job(&sh, &root.join("bin"))?;
    if cfg!(target_os = "linux") && Toolbox::new(workspace)?.provide(&tools::BUSYBOX)? {
        sh.copy_file(which::which("busybox")?, root.join("bin"))?;
        let said = cmd!(sh, "unshare -Urmpf sh -ec {BUSYBOX_JOB} - {root}").read()?;
        ensure!(said == "7 built", "beside busybox alone it said {said:?}");
    }
    Ok(())
}

fn from_source(workspace: &Workspace) -> Result<()> {
    let outside = Outside::new(workspace)?;
    let (sh, dir) = (&outside.sh, outside.dir());
    let package = workspace.published().find(|package| package.name.as_str() == COMMAND);
    let source = outside.source(package.context("the workspace has no command")?);

    // Its lock file expects our libraries in the registry, so the workspace's stands in.
    sh.copy_file(workspace.root().join("Cargo.lock"), &source)?;
    cmd!(sh, "cargo update -q --workspace --manifest-path {source}/Cargo.toml").run()?;
    cmd!(sh, "cargo install -q --locked --debug --root from-package --path {source}").run()?;
    main_job(sh, &dir.join("from-package/bin"))?;

    sh.remove_path(".cargo")?;
    let checkout = workspace.root();
    cmd!(sh, "cargo install -q --locked --debug --root from-git --git file://{checkout} {COMMAND}")
        .run()?;
    main_job(sh, &dir.join("from-git/bin"))
}

fn main_job(sh: &Shell, bin: &Path) -> Result<()> {
    let program = bin.join(COMMAND);
    ensure!(
        program.canonicalize()?.with_file_name("exeunt-keeper").is_file(),
        "exeunt-keeper was not installed"
    );
    let exeunt = || sh.cmd(&program).env("EXEUNT_HOME", bin.with_file_name("state"));
    let id = exeunt().args(["run", "-d", "--", "sh", "-c", "printf built; exit 7"]).read()?;
    let waited = exeunt().args(["wait", &id]).ignore_status().output()?.status;
    ensure!(waited.code() == Some(7), "the wait ended with {waited}");
    let log = exeunt().args(["logs", &id]).read()?;
    ensure!(log == "built", "the log is {log:?}");
    Ok(exeunt().args(["rm", &id]).run()?)
}
