//! The output pump: from the worker to the stage, until the exit.

use std::convert::Infallible;

use exeunt_detached::{guarded, report};
use exeunt_pty_supervisor::{self as supervisor, Event, Exit, Process, ProcessError};

use super::Keeper;
use crate::{HostError, Stream, failpoint};

/// A terminal gives about 4 KiB a read, and leaves the later pages of this untouched.
const BUFFER: usize = 64 << 10;
/// After this many panics the output is only drained, so that the exit still comes.
const ATTEMPTS: usize = 3;

/// Gives the exit once the last output has been logged. The worker is not yet reaped.
pub(super) async fn run(keeper: &Keeper, process: &mut Process) -> Result<Exit, HostError> {
    let mut buffer = vec![0; BUFFER];
    let mut attempts = 0..ATTEMPTS;
    loop {
        let pumping = pump(keeper, process, &mut buffer, attempts.next().is_some());
        match guarded("output pump", async { Ok::<_, Infallible>(pumping.await) }).await {
            Ok(exit) => return exit.map_err(HostError::cannot("see the worker's exit")),
            Err(_logged) => keeper.note(|notes| notes.log_incomplete = true),
        }
    }
}

async fn pump(
    keeper: &Keeper,
    process: &mut Process,
    buffer: &mut [u8],
    keep_output: bool,
) -> Result<Exit, ProcessError> {
    let mut has_exited = false;
    loop {
        let (unread, crowded) = keeper.stage.lock().orders();
        for stream in unread {
            process.close_output(match stream {
                Stream::Stdout if keeper.pty => supervisor::Stream::Terminal,
                Stream::Stdout => supervisor::Stream::Stdout,
                Stream::Stderr => supervisor::Stream::Stderr,
            });
        }
        // What is left after the exit is bounded, and no viewer may hold the receipt up.
        let held_up = crowded && !has_exited;
        let event = tokio::select! {
            biased;
            () = keeper.stage_changed.notified() => continue,
            exit = keeper.control.wait(), if held_up => {
                has_exited = exit.map(|_| true)?;
                continue;
            }
            event = process.next(buffer), if !held_up => event,
        };
        match event {
            Ok(Some(Event::Output { stream, len })) if keep_output => {
                failpoint::reach("pump");
                let is_stderr = stream == supervisor::Stream::Stderr;
                take(
                    keeper,
                    if is_stderr { Stream::Stderr } else { Stream::Stdout },
                    &buffer[..len],
                );
            }
            Ok(Some(Event::Output { .. })) => {}
            Ok(Some(Event::Exited(exit))) => return Ok(exit),
            Ok(None) => return process.wait().await,
            Err(failed @ ProcessError::Read { .. }) => {
                report(Err::<(), _>(failed), "read a worker's output");
                keeper.note(|notes| notes.log_incomplete = true);
            }
            Err(unobservable) => return Err(unobservable),
        }
    }
}

fn take(keeper: &Keeper, stream: Stream, bytes: &[u8]) {
    let taken = keeper.stage.lock().take(stream, bytes);
    keeper.progress.send_modify(|progress| {
        progress.end = taken.end;
        if taken.reported {
            progress.reported = taken.end;
        }
    });
    if taken.asked {
        keeper.asked.notify_one();
    }
    if taken.reported {
        keeper.reported.notify_one();
    }
}
