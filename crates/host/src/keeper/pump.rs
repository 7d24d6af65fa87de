//! The output pump, which reads from the worker and its descendants and writes to the fanout.

use std::convert::Infallible;
use std::future::poll_fn;
use std::mem;
use std::ops::Range;
use std::pin::pin;
use std::task::Context;
use std::time::Duration;

use exeunt_detached::{guarded, report};
use exeunt_pty_supervisor::{self as supervisor, Event, Exit, Process, ProcessError};
use tokio::time::{Instant, sleep, sleep_until};

use super::Keeper;
use crate::{HostError, Stream, failpoint};

/// What a Linux terminal has ready for one read. The kernel refills it while we work on that, and
/// holds little more, so working on a larger batch would stall the worker.
const TERMINAL_READ: usize = 4095;
/// For pipes the buffer doubles each time that it is filled, so a quiet worker costs one page.
const MAX_PIPE_READ: usize = 64 << 10;
/// After this many panics the output is only drained and counted, so that the exit still comes.
const ATTEMPTS: usize = 3;

/// How long the verdict waits for descendants, such as a `tee`, to close the output.
const EOF_TIMEOUT: Duration = Duration::from_secs(2);
/// While a lossless viewer holds that wait up, how often we ask whether the writers have gone.
const EOF_POLL: Duration = Duration::from_millis(250);

/// The pump's state. It survives a panic, so that a read in progress can be recorded as a gap.
pub(super) struct Pump {
    buffer: Vec<u8>,
    /// Where in the log the start of the buffer belongs. Empty between reads.
    offsets: Range<u64>,
    panics: usize,
    /// Set once the exit is recorded. Later output goes only to the log.
    is_late: bool,
}

/// Runs one of the pump's loops to its end, and again after each panic.
macro_rules! restarting {
    ($pump:ident, $keeper:ident, $work:expr) => {
        loop {
            match guarded("output pump", flushing_the_log($keeper, $work)).await {
                Ok(done) => break done.map_err(HostError::cannot("see the worker's exit")),
                Err(_logged) => $pump.recover($keeper),
            }
        }
    };
}

impl Pump {
    pub(super) fn new() -> Self {
        Self { buffer: vec![0; TERMINAL_READ], offsets: 0..0, panics: 0, is_late: false }
    }

    /// Gives the exit once the leader's last output has been logged. It is not yet reaped.
    pub(super) async fn until_exit(
        &mut self,
        keeper: &Keeper,
        process: &mut Process,
    ) -> Result<Exit, HostError> {
        restarting!(self, keeper, self.read_until_exit(keeper, process))
    }

    /// After the exit, logs what descendants write until they close the output, [`EOF_TIMEOUT`] runs
    /// out or a stop begins. Says whether the output was still open then.
    ///
    /// The time for which a lossless viewer holds it up is not counted, until `time_limit`.
    pub(super) async fn until_eof(
        &mut self,
        keeper: &Keeper,
        process: &mut Process,
        time_limit: Option<Instant>,
    ) -> Result<bool, HostError> {
        let mut deadline = Instant::now() + EOF_TIMEOUT;
        let is_open = process.output_is_held()
            && restarting!(
                self,
                keeper,
                self.read_until_eof(keeper, process, &mut deadline, time_limit)
            )?;
        self.drain(keeper, process).await?;
        Ok(is_open)
    }

    /// After the exit, logs what is waiting to be read, and all that comes while a stop runs.
    pub(super) async fn drain(
        &mut self,
        keeper: &Keeper,
        process: &mut Process,
    ) -> Result<(), HostError> {
        process.drain_again();
        self.until_exit(keeper, process).await.map(drop)
    }

    /// Logs the output until its end of file. Cancel-safe.
    pub(super) async fn after_verdict(
        &mut self,
        keeper: &Keeper,
        process: &mut Process,
    ) -> Result<(), HostError> {
        restarting!(self, keeper, self.read_late(keeper, process))
    }

    /// From here on, viewers and the screen are given nothing more.
    pub(super) fn note_verdict(&mut self) {
        self.is_late = true;
    }

    async fn read_until_exit(
        &mut self,
        keeper: &Keeper,
        process: &mut Process,
    ) -> Result<Exit, ProcessError> {
        let mut has_exited = false;
        loop {
            // What is left after the exit is bounded, and no viewer may hold the receipt up for it.
            let held_up = close_unread_outputs(keeper, process) && !has_exited && !self.is_late;
            let event = tokio::select! {
                biased;
                // After the verdict, the wake-ups are for whoever waits for the viewers.
                () = keeper.fanout_changed.notified(), if !self.is_late => continue,
                exit = keeper.control.wait(), if held_up => {
                    has_exited = exit.map(|_| true)?;
                    continue;
                }
                event = process.next(&mut self.buffer), if !held_up => event,
            };
            match event {
                Ok(Some(Event::Exited(exit))) => return Ok(exit),
                Ok(None) => return process.wait().await,
                read => self.handle(keeper, read)?,
            }
        }
    }

    async fn read_until_eof(
        &mut self,
        keeper: &Keeper,
        process: &mut Process,
        deadline: &mut Instant,
        time_limit: Option<Instant>,
    ) -> Result<bool, ProcessError> {
        let had_stop = keeper.control.stopping().is_some();
        loop {
            let held_up = close_unread_outputs(keeper, process);
            if keeper.control.stopping().is_some() {
                // A stop that began during this wait has cut the output short, whatever is left now.
                return Ok(!had_stop || process.output_is_held());
            }
            if held_up {
                let (since, is_held) = (Instant::now(), process.output_is_held());
                if !is_held || since >= *deadline {
                    return Ok(is_held);
                }
                tokio::select! {
                    () = keeper.fanout_changed.notified() => {}
                    () = sleep(EOF_POLL) => {}
                }
                if time_limit.is_none_or(|limit| since < limit) {
                    *deadline += since.elapsed();
                }
                continue;
            }
            let event = tokio::select! {
                biased;
                () = keeper.fanout_changed.notified() => continue,
                () = sleep_until(*deadline) => return Ok(process.output_is_held()),
                event = process.next_after_exit(&mut self.buffer) => event,
            };
            match event {
                Ok(None) => return Ok(false),
                read => self.handle(keeper, read)?,
            }
        }
    }

    async fn read_late(
        &mut self,
        keeper: &Keeper,
        process: &mut Process,
    ) -> Result<(), ProcessError> {
        loop {
            match process.next_after_exit(&mut self.buffer).await {
                Ok(None) => break,
                read => self.handle(keeper, read)?,
            }
        }
        // A machine has only so many terminals, and a daemon may run for years.
        process.close_output(supervisor::Stream::Terminal);
        Ok(())
    }

    fn handle(
        &mut self,
        keeper: &Keeper,
        read: Result<Option<Event>, ProcessError>,
    ) -> Result<(), ProcessError> {
        match read {
            Ok(Some(Event::Output { stream, len })) => {
                self.offsets.end += len as u64;
                match stream {
                    _ if self.panics >= ATTEMPTS => self.lose(keeper),
                    supervisor::Stream::Stderr => self.pass_on(keeper, Stream::Stderr, len),
                    supervisor::Stream::Stdout | supervisor::Stream::Terminal => {
                        self.pass_on(keeper, Stream::Stdout, len);
                    }
                }
            }
            Ok(Some(Event::Exited(_)) | None) => {}
            Err(failed @ ProcessError::Read { .. }) => {
                report(Err::<(), _>(failed), "read a worker's output");
                keeper.note(|notes| notes.log_incomplete = true);
            }
            Err(unobservable) => return Err(unobservable),
        }
        Ok(())
    }

    fn pass_on(&mut self, keeper: &Keeper, stream: Stream, len: usize) {
        failpoint::reach("pump");
        if self.is_late {
            keeper.fanout.lock().log.append_late(stream, &self.buffer[..len]);
            self.offsets.start = self.offsets.end;
        } else {
            self.show(keeper, stream, len);
        }
        if len == self.buffer.len() && !keeper.pty {
            self.buffer.resize(MAX_PIPE_READ.min(2 * len), 0);
        }
    }

    fn show(&mut self, keeper: &Keeper, stream: Stream, len: usize) {
        let written = keeper.fanout.lock().write(stream, &self.buffer[..len]);
        self.offsets.start = self.offsets.end;
        keeper.progress.send_modify(|progress| {
            progress.end = written.end;
            if written.reported {
                progress.reported = written.end;
            }
        });
        if written.asked {
            keeper.query_seen.notify_one();
        }
        if written.notified {
            keeper.notified.notify_one();
        }
        if written.reported {
            keeper.status_changed.notify_one();
        }
    }

    fn recover(&mut self, keeper: &Keeper) {
        self.panics += 1;
        self.lose(keeper);
        keeper.note(|notes| notes.log_incomplete = true);
    }

    /// The bytes are not offered again, since they may be what caused the panic.
    fn lose(&mut self, keeper: &Keeper) {
        let end = self.offsets.end;
        let lost = mem::replace(&mut self.offsets, end..end);
        if !lost.is_empty() {
            keeper.fanout.lock().lose(lost);
            keeper.progress.send_modify(|progress| progress.end = end);
        }
    }
}

/// Closes the outputs whose readers have left. Says whether a lossless viewer needs us to wait.
fn close_unread_outputs(keeper: &Keeper, process: &mut Process) -> bool {
    let (unread, must_wait) = keeper.fanout.lock().pump_requests();
    for stream in unread {
        process.close_output(match stream {
            Stream::Stdout if keeper.pty => supervisor::Stream::Terminal,
            Stream::Stdout => supervisor::Stream::Stdout,
            Stream::Stderr => supervisor::Stream::Stderr,
        });
    }
    must_wait
}

/// Flushes the log each time that `pump` yields, so other tasks find every byte read in its files.
async fn flushing_the_log<T>(
    keeper: &Keeper,
    pump: impl Future<Output = T>,
) -> Result<T, Infallible> {
    let mut pump = pin!(pump);
    let turn = |cx: &mut Context<'_>| {
        let polled = pump.as_mut().poll(cx);
        keeper.fanout.lock().log.flush();
        polled.map(Ok)
    };
    poll_fn(turn).await
}
