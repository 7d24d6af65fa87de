//! Embeds a shell: types a command, shows the answer, and ends the shell with all that it started.

use std::io::{self, Write};

use exeunt_pty_supervisor::detached::Owner;
use exeunt_pty_supervisor::{Event, Mode, Size, Spec, StopOptions};
use tokio::io::AsyncWriteExt;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let owner = Owner::new("shell example");
    let mut shell = Spec::new("sh").pty(Size::default(), Mode::Canonical).spawn(&owner.runner())?;
    let mut input = shell.take_input().ok_or("a PTY always has an input")?;
    input.write_all(b"sleep 600 & echo the answer is $((6 * 7))\n").await?;

    let (mut buffer, mut transcript) = ([0; 4096], String::new());
    while let Some(event) = shell.next(&mut buffer).await? {
        match event {
            Event::Output { len, .. } => {
                io::stdout().write_all(&buffer[..len])?;
                transcript += &String::from_utf8_lossy(&buffer[..len]);
                if transcript.contains("is 42") {
                    shell.control().stop(StopOptions::new())?;
                }
            }
            Event::Exited(exit) => {
                let all_gone = exit.stop.is_some_and(|report| report.is_complete());
                println!(
                    "\nthe shell ended with {}; its whole tree is gone: {all_gone}",
                    exit.status
                );
            }
        }
    }
    Ok(())
}
