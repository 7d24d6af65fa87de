//! What the end-to-end benchmarks share. Run them with `cargo xtask bench [NAME]`, on Linux.
//!
//! A [`Turn`] gives one [`Tool`] a private directory and the machine. Its workers are shell scripts
//! that keep step with the benchmark through two FIFOs, so each tool runs the very same work.

pub mod corpus;
pub mod family;
pub mod figures;
mod terminal;
mod tool;
mod turn;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::event::{PollFd, PollFlags, poll};

pub use terminal::Terminal;
pub use tool::Tool;
pub use turn::Turn;

/// How long anything may take before the benchmark gives up.
const TIMEOUT: Duration = Duration::from_secs(60);

/// Waits for something that sends no notice. Nothing that is timed may use this.
pub fn wait_until(what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while !holds()? {
        ensure!(began.elapsed() < TIMEOUT, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
    Ok(())
}

fn wait_readable(file: &std::fs::File, what: &str) -> Result<()> {
    let ready = poll(&mut [PollFd::new(file, PollFlags::IN)], Some(&TIMEOUT.try_into()?))?;
    ensure!(ready > 0, "gave up waiting for {what}");
    Ok(())
}
