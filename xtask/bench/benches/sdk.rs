//! The Python SDK beside a subprocess for each call, and many waits on one connection.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use exeunt_bench::figures::Target::{AtLeast, AtMost};
use exeunt_bench::{Tool, Turn};

fn main() -> Result<()> {
    let bench = Turn::new(Tool::Exeunt)?;
    let exeunt = bench.command(&[""; 0])?;
    let ran = Command::new("python3")
        .args(["-B", "-c", include_str!("sdk.py")])
        .arg(exeunt.get_program())
        .envs(exeunt.get_envs().filter_map(|(name, value)| Some((name, value?))))
        .env("PYTHONPATH", concat!(env!("CARGO_MANIFEST_DIR"), "/../../sdk/python"))
        .current_dir(bench.path())
        .output()?;
    ensure!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    let figures = String::from_utf8(ran.stdout)?;
    let figures: Vec<f64> = figures.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
    let [sdk, subprocess, waits, threads] =
        figures.try_into().ok().context("a figure is missing")?;

    println!("\nOne `status`: {sdk:.3} ms through the SDK, {subprocess:.3} through a subprocess");
    AtLeast(5.0).judge("times as fast", subprocess / sdk);
    println!("{waits} waits on one connection: {threads} threads in the client and the server");
    AtMost(0.1).judge("threads for each", threads / waits);
    Ok(())
}
