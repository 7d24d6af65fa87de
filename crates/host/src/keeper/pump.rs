//! The output pump: from the worker to the stage, until the exit.

use std::convert::Infallible;
use std::future::poll_fn;
use std::mem;
use std::ops::Range;
use std::pin::pin;
use std::task::Context;

use exeunt_detached::{guarded, report};
use exeunt_pty_supervisor::{self as supervisor, Event, Exit, Process, ProcessError};

use super::Keeper;
use crate::{HostError, Stream, failpoint};

/// What a Linux terminal has ready for one read. The kernel refills it while we work on that, and
/// holds little more, so working on a larger batch would stall the worker.
const TERMINAL_READ: usize = 4095;
/// For pipes the buffer doubles each time that it is filled, so a quiet worker costs one page.
const MAX_PIPE_READ: usize = 64 << 10;
/// After this many panics the output is only drained and counted, so that the exit still comes.
const ATTEMPTS: usize = 3;

/// What has been read and has yet to reach the stage. It outlasts a panic of the pump.
struct InHand {
    buffer: Vec<u8>,
    /// Where in the log the start of the buffer belongs. Empty between reads.
    offsets: Range<u64>,
}

/// Gives the exit once the last output has been logged. The worker is not yet reaped.
pub(super) async fn run(keeper: &Keeper, process: &mut Process) -> Result<Exit, HostError> {
    let mut in_hand = InHand { buffer: vec![0; TERMINAL_READ], offsets: 0..0 };
    let mut attempts = 0..ATTEMPTS;
    loop {
        let pumping = pump(keeper, process, &mut in_hand, attempts.next().is_some());
        match guarded("output pump", flushing_the_log(keeper, pumping)).await {
            Ok(exit) => return exit.map_err(HostError::cannot("see the worker's exit")),
            Err(_logged) => {
                in_hand.lose(keeper);
                keeper.note(|notes| notes.log_incomplete = true);
            }
        }
    }
}

/// Whenever anything else runs in this keeper, the log's files hold all that has been read.
async fn flushing_the_log<T>(
    keeper: &Keeper,
    pump: impl Future<Output = T>,
) -> Result<T, Infallible> {
    let mut pump = pin!(pump);
    let turn = |cx: &mut Context<'_>| {
        let polled = pump.as_mut().poll(cx);
        keeper.stage.lock().log.flush();
        polled.map(Ok)
    };
    poll_fn(turn).await
}

async fn pump(
    keeper: &Keeper,
    process: &mut Process,
    in_hand: &mut InHand,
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
            event = process.next(&mut in_hand.buffer), if !held_up => event,
        };
        match event {
            Ok(Some(Event::Output { stream, len })) => {
                in_hand.offsets.end += len as u64;
                match stream {
                    _ if !keep_output => in_hand.lose(keeper),
                    supervisor::Stream::Stderr => in_hand.pass_on(keeper, Stream::Stderr, len),
                    supervisor::Stream::Stdout | supervisor::Stream::Terminal => {
                        in_hand.pass_on(keeper, Stream::Stdout, len);
                    }
                }
            }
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

impl InHand {
    fn pass_on(&mut self, keeper: &Keeper, stream: Stream, len: usize) {
        failpoint::reach("pump");
        let taken = keeper.stage.lock().take(stream, &self.buffer[..len]);
        self.offsets.start = self.offsets.end;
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
        if len == self.buffer.len() && !keeper.pty {
            self.buffer.resize(MAX_PIPE_READ.min(2 * len), 0);
        }
    }

    /// The bytes are not offered again, since they may be what caused the panic.
    fn lose(&mut self, keeper: &Keeper) {
        let end = self.offsets.end;
        let lost = mem::replace(&mut self.offsets, end..end);
        if !lost.is_empty() {
            keeper.stage.lock().lose(lost);
            keeper.progress.send_modify(|progress| progress.end = end);
        }
    }
}
