//! Running a short program of the user's, such as git or a hook, to its end.

use std::time::Duration;

use exeunt_detached::{Owner, describe, ignore};
use exeunt_pty_supervisor::{Event, Grouping, Process, Spec, Stdin, Stream};
use tokio::io::AsyncWriteExt;

/// The most standard output that is taken.
const MAX_OUTPUT: usize = 64 << 20;
/// How much of the end of standard error is quoted.
const QUOTED: usize = 1000;

#[derive(Debug)]
pub(crate) struct Ran {
    pub status: std::process::ExitStatus,
    pub stdout: Vec<u8>,
    stderr: Vec<u8>,
}

impl Ran {
    /// Its output if it succeeded, and otherwise how it failed, as a verb phrase.
    pub(crate) fn output(self) -> Result<Vec<u8>, String> {
        match (self.status.success(), String::from_utf8_lossy(&self.stderr).trim()) {
            (true, _) => Ok(self.stdout),
            (false, "") => Err(format!("ended with {}", self.status)),
            (false, said) => Err(format!("ended with {}: {said}", self.status)),
        }
    }
}

/// Runs it with no terminal. At the time limit it is killed with all that it has started. The error is
/// a verb phrase.
pub(crate) async fn run(spec: Spec, input: &[u8], limit: Duration) -> Result<Ran, String> {
    let owner = Owner::new("program");
    let spawned = spec.pipes(Stdin::Piped, Grouping::OwnSession).spawn(&owner.runner());
    let mut process = spawned.map_err(|error| format!("did not start: {}", describe(&error)))?;
    let stdin = process.take_input();
    let feed = async {
        if let Some(mut stdin) = stdin {
            ignore(stdin.write_all(input).await, "it need not read its input");
        }
        std::future::pending().await
    };
    let (stdout, stderr) = tokio::select! {
        output = read(&mut process) => output?,
        never = feed => never,
        () = tokio::time::sleep(limit) => {
            return Err(format!("was stopped after {}", humantime::format_duration(limit)));
        }
    };
    let status = process.reap().await.map_err(|error| format!("was lost: {}", describe(&error)))?;
    Ok(Ran { status, stdout, stderr })
}

async fn read(process: &mut Process) -> Result<(Vec<u8>, Vec<u8>), String> {
    let (mut buffer, mut stdout, mut stderr) = (vec![0; 64 << 10], Vec::new(), Vec::new());
    let unreadable = |error| format!("could not be read: {}", describe(&error));
    while let Some(Event::Output { stream, len }) =
        process.next(&mut buffer).await.map_err(unreadable)?
    {
        if stream == Stream::Stderr {
            stderr.extend_from_slice(&buffer[..len]);
            stderr.drain(..stderr.len().saturating_sub(QUOTED));
        } else if stdout.len() + len > MAX_OUTPUT {
            return Err(format!("printed more than {} MiB", MAX_OUTPUT >> 20));
        } else {
            stdout.extend_from_slice(&buffer[..len]);
        }
    }
    Ok((stdout, stderr))
}
