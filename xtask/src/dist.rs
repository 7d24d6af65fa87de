//! `cargo xtask dist`: a tarball, a wheel and an npm package for this platform, in `target/dist`.

pub(crate) mod build;

use std::env::consts::ARCH;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use xshell::{Shell, cmd};

use crate::sdk;
use crate::tools::{self, Toolbox};
use crate::workspace::{COMMAND, Workspace};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const PROGRAMS: [&str; 2] = [COMMAND, "exeunt-keeper"];
const LICENSES: [&str; 2] = ["LICENSE-APACHE", "LICENSE-MIT"];

struct Packer<'a> {
    /// In a scratch directory.
    sh: Shell,
    root: &'a Path,
    programs: PathBuf,
    out: PathBuf,
}

/// Gives the directory of the files.
pub(crate) fn run(workspace: &Workspace) -> Result<PathBuf> {
    let mut toolbox = Toolbox::new(workspace)?;
    ensure!(
        sdk::build(workspace, &mut toolbox)? && toolbox.provide(&tools::WHEEL)?,
        "a tool is missing"
    );
    let (programs, sh) = (build::run(workspace, &mut toolbox)?, workspace.shell()?);
    let (scratch, out) = (sh.create_temp_dir()?, workspace.target_dir().join("dist"));
    sh.remove_path(&out)?;
    sh.create_dir(&out)?;
    sh.change_dir(scratch.path());
    let packer = Packer { sh, root: workspace.root(), programs, out };
    packer.tarball()?;
    packer.wheel()?;
    packer.npm_package()?;

    let Packer { sh, out, .. } = packer;
    sh.change_dir(&out);
    let files = Vec::from_iter(
        sh.read_dir(".")?.iter().flat_map(|file| file.file_name()).map(ToOwned::to_owned),
    );
    let sums =
        if cfg!(target_os = "linux") { cmd!(sh, "sha256sum") } else { cmd!(sh, "shasum -a 256") };
    sh.write_file("SHA256SUMS", sums.args(files).read()? + "\n")?;
    println!("The files are in {}.", out.display());
    Ok(out)
}

impl Packer<'_> {
    fn tarball(&self) -> Result<()> {
        let (sh, name) = (&self.sh, format!("{COMMAND}-{VERSION}-{}", build::target()));
        let (dir, out, exeunt) = (sh.create_dir(&name)?, &self.out, self.programs.join(COMMAND));
        self.copy(&self.programs, &PROGRAMS, &dir.join("bin"))?;
        self.copy(self.root, &LICENSES, &dir.join("share/doc/exeunt"))?;
        cmd!(sh, "{exeunt} man {dir}/share/man/man1").run()?;
        for (shell, file) in [
            ("bash", "bash-completion/completions/exeunt"),
            ("zsh", "zsh/site-functions/_exeunt"),
            ("fish", "fish/vendor_completions.d/exeunt.fish"),
        ] {
            sh.write_file(
                dir.join("share").join(file),
                cmd!(sh, "{exeunt} completions {shell}").output()?.stdout,
            )?;
        }
        Ok(cmd!(sh, "tar -czf {out}/{name}.tar.gz {name}").run()?)
    }

    fn wheel(&self) -> Result<()> {
        let (sh, name, out) = (&self.sh, format!("{COMMAND}-{VERSION}"), &self.out);
        let (dir, source) = (sh.create_dir("wheel")?, self.root.join("sdk/python"));
        for file in sh.read_dir(source.join(COMMAND))?.iter().filter(|file| file.is_file()) {
            sh.copy_file(file, sh.create_dir(dir.join(COMMAND))?)?;
        }
        self.copy(&self.programs, &PROGRAMS, &dir.join(format!("{name}.data/scripts")))?;
        let info = dir.join(format!("{name}.dist-info"));
        self.copy(self.root, &LICENSES, &info.join("licenses"))?;

        let manifest: toml::Table = sh.read_file(source.join("pyproject.toml"))?.parse()?;
        let mut metadata = format!("Metadata-Version: 2.4\nName: {COMMAND}\nVersion: {VERSION}\n");
        for (field, key) in [
            ("Summary", "description"),
            ("Requires-Python", "requires-python"),
            ("License-Expression", "license"),
        ] {
            metadata +=
                &format!("{field}: {}\n", manifest["project"][key].as_str().unwrap_or_default());
        }
        sh.write_file(info.join("METADATA"), metadata)?;
        // A static program suits both families of Linux.
        let platforms = match (cfg!(target_os = "linux"), ARCH) {
            (true, _) => vec![format!("manylinux_2_17_{ARCH}"), format!("musllinux_1_1_{ARCH}")],
            (false, "aarch64") => vec!["macosx_11_0_arm64".to_owned()],
            (false, _) => vec![format!("macosx_10_12_{ARCH}")],
        };
        let tags = String::from_iter(
            platforms.iter().map(|platform| format!("Tag: py3-none-{platform}\n")),
        );
        sh.write_file(
            info.join("WHEEL"),
            format!("Wheel-Version: 1.0\nGenerator: xtask\nRoot-Is-Purelib: false\n{tags}"),
        )?;
        Ok(cmd!(sh, "python-wheel -m wheel pack --dest-dir {out} {dir}").run()?)
    }

    fn npm_package(&self) -> Result<()> {
        let (sh, source, out) = (&self.sh, self.root.join("sdk/typescript"), &self.out);
        let dir = sh.create_dir("npm")?;
        cmd!(sh, "cp -R {source}/dist {dir}").run()?;
        self.copy(&self.programs, &PROGRAMS, &dir.join("bin"))?;
        self.copy(self.root, &LICENSES, &dir)?;
        let mut manifest: serde_json::Map<String, Value> =
            serde_json::from_str(&sh.read_file(source.join("package.json"))?)?;
        manifest.retain(|key, _| !["scripts", "devDependencies", "files"].contains(&key.as_str()));
        let (os, cpu) = (
            if cfg!(target_os = "linux") { "linux" } else { "darwin" },
            if ARCH == "aarch64" { "arm64" } else { "x64" },
        );
        let more = [
            ("version", json!(VERSION)),
            ("bin", json!({COMMAND: "bin/exeunt"})),
            ("os", json!([os])),
            ("cpu", json!([cpu])),
        ];
        manifest.extend(more.map(|(key, value)| (key.to_owned(), value)));
        sh.write_file(dir.join("package.json"), serde_json::to_string_pretty(&manifest)?)?;
        let packed = cmd!(sh, "npm pack --silent {dir}").read()?;
        Ok(sh.copy_file(packed, out.join(format!("{COMMAND}-{VERSION}-{os}-{cpu}.tgz")))?)
    }

    fn copy(&self, from: &Path, names: &[&str], to: &Path) -> Result<()> {
        self.sh.create_dir(to)?;
        Ok(names.iter().try_for_each(|name| self.sh.copy_file(from.join(name), to))?)
    }
}
