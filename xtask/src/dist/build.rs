//! The release build. On Linux it is static, with musl, so that it runs whatever the machine's libc.

use std::env::consts::ARCH;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::targets;
use crate::tools::{self, Toolbox};
use crate::workspace::{COMMAND, Workspace};

pub(super) fn target() -> String {
    format!(
        "{ARCH}-{}",
        if cfg!(target_os = "linux") { "unknown-linux-musl" } else { "apple-darwin" }
    )
}

/// Gives the directory of the programs.
pub(crate) fn run(workspace: &Workspace, toolbox: &mut Toolbox) -> Result<PathBuf> {
    let (sh, target) = (workspace.shell()?, target());
    let mut build = cmd!(sh, "cargo build --release --locked -p {COMMAND} --target {target}");
    if cfg!(target_os = "linux") {
        ensure!(toolbox.provide(&tools::MUSL)?, "there is no C compiler for musl");
        build = build.env(format!("CC_{target}"), "musl-gcc");
        if let Err(error) = targets::add(&sh, &target) {
            eprintln!("warning: {error:#}; building the standard library from its source instead");
            let sysroot = targets::sysroot_with_source(workspace, toolbox)?;
            let unwinder = unwinder(&sh, &sysroot)?;
            // The wrapper's start-up files are not those of a static program that can be relocated.
            let flags =
                ["-Clinker=musl-gcc", "-Clink-self-contained=no", "-Crelocation-model=static"]
                    .map(String::from);
            let libraries = [unwinder, format!("/usr/lib/{ARCH}-linux-musl").into()]
                .map(|dir| format!("-Lnative={}", dir.display()));
            build = build
                .arg("-Zbuild-std=std,panic_unwind")
                .env("RUSTC_BOOTSTRAP", "1")
                .env("RUSTC", sysroot.join("bin/rustc"))
                .env("CARGO_ENCODED_RUSTFLAGS", [&flags[..], &libraries].concat().join("\x1f"));
        }
    }
    build.run()?;
    Ok(workspace.target_dir().join(target).join("release"))
}

/// Builds LLVM's `libunwind.a`, which comes with the standard library's source. Gives its directory.
fn unwinder(sh: &Shell, sysroot: &Path) -> Result<PathBuf> {
    let (source, dir) =
        (sysroot.join("lib/rustlib/src/rust/src/llvm-project/libunwind"), sysroot.join("unwind"));
    if !dir.join("libunwind.a").exists() {
        let _inside = sh.push_dir(sh.create_dir(&dir)?);
        let flags = "-c -w -O2 -DNDEBUG -D_LIBUNWIND_IS_NATIVE_ONLY -funwind-tables -fno-exceptions -fno-rtti".split(' ');
        let files = [
            "libunwind.cpp",
            "UnwindLevel1.c",
            "UnwindLevel1-gcc-ext.c",
            "UnwindRegistersRestore.S",
            "UnwindRegistersSave.S",
        ];
        let files = files.map(|file| source.join("src").join(file));
        cmd!(sh, "musl-gcc {flags...} -I {source}/include {files...}").run()?;
        let objects = sh.read_dir(".")?;
        cmd!(sh, "ar rcs libunwind.a {objects...}").run()?;
    }
    Ok(dir)
}
