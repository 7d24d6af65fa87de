//! The output pump, which reads from the worker and its descendants, through the log, to the fanout.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use exeunt_detached::{guarded, report};
use exeunt_pty_supervisor::{self as supervisor, Event, Exit, Process, ProcessError};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

use super::Keeper;
use super::fanout::Written;
use crate::holder::{Field, Slot};
use crate::log::Intake;
use crate::{HostError, Stream};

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
    panics: usize,
    /// Set once the exit is recorded. Later output goes only to the log.
    is_late: bool,
}

/// Runs one of the pump's loops to its end, and again after each panic.
macro_rules! restarting {
    ($pump:ident, $keeper:ident, $work:expr) => {
        loop {
            match guarded("output pump", async { Ok::<_, Infallible>($work.await) }).await {
                Ok(done) => break done.map_err(HostError::cannot("see the worker's exit")),
                Err(_logged) => $pump.recover($keeper),
            }
        }
    };
}

impl Pump {
    pub(super) fn new(keeper: &Keeper) -> Self {
        let is_late = keeper.shared.get(Field::Recorded) == 1;
        Self { buffer: vec![0; TERMINAL_READ], panics: 0, is_late }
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

    pub(super) fn is_late(&self) -> bool {
        self.is_late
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
        close_output(keeper, process, supervisor::Stream::Terminal);
        Ok(())
    }

    fn handle(
        &mut self,
        keeper: &Keeper,
        read: Result<Option<Event>, ProcessError>,
    ) -> Result<(), ProcessError> {
        match read {
            Ok(Some(Event::Output { stream, len })) => self.pass_on(keeper, logged_as(stream), len),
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
        if self.panics >= ATTEMPTS {
            self.lose(keeper);
        } else if !self.is_late {
            let written = keeper.fanout.lock().write(stream, &self.buffer[..len]);
            keeper.publish(&written);
        }
        if len == self.buffer.len() {
            self.buffer.resize(longest_read(keeper.pty).min(2 * len), 0);
        }
    }

    /// The bytes are not offered again, since they may be what caused the panic.
    fn recover(&mut self, keeper: &Keeper) {
        self.panics += 1;
        let mut log = keeper.log.lock();
        log.lose_read();
        log.only_counts = self.panics >= ATTEMPTS;
        drop(log);
        self.lose(keeper);
        keeper.note(|notes| notes.log_incomplete = true);
    }

    fn lose(&self, keeper: &Keeper) {
        if !self.is_late {
            let end = keeper.log.lock().writer.end();
            keeper.fanout.lock().lose_to(end);
            keeper.progress.send_modify(|progress| progress.end = end);
        }
    }
}

impl Keeper {
    /// Wakes whoever has to act on that output.
    pub(super) fn publish(&self, written: &Written) {
        self.progress.send_modify(|progress| {
            progress.end = written.end;
            if written.reported {
                progress.reported = written.end;
            }
        });
        let wanted = [
            (written.asked, &self.query_seen),
            (written.notified, &self.notified),
            (written.reported, &self.status_changed),
        ];
        wanted
            .into_iter()
            .filter(|(is_wanted, _)| *is_wanted)
            .for_each(|(_, task)| task.notify_one());
    }
}

pub(super) fn longest_read(is_terminal: bool) -> usize {
    if is_terminal { TERMINAL_READ } else { MAX_PIPE_READ }
}

/// Has each read from the process go to the log first.
pub(super) fn connect(process: &mut Process, log: &Arc<Mutex<Intake>>) {
    let log = Arc::clone(log);
    process.read_with(move |stream, source, buffer| {
        log.lock().read(logged_as(stream), source, buffer)
    });
}

/// Closes all of its streams.
pub(super) fn close(keeper: &Keeper, process: Process) {
    [Slot::Terminal, Slot::Stdout, Slot::Stderr]
        .into_iter()
        .for_each(|slot| keeper.handover.release(slot));
    drop(process);
}

fn logged_as(stream: supervisor::Stream) -> Stream {
    match stream {
        supervisor::Stream::Stderr => Stream::Stderr,
        supervisor::Stream::Stdout | supervisor::Stream::Terminal => Stream::Stdout,
    }
}

/// Closes the outputs whose readers have left. Says whether a lossless viewer needs us to wait.
fn close_unread_outputs(keeper: &Keeper, process: &mut Process) -> bool {
    let (unread, must_wait) = keeper.fanout.lock().pump_requests();
    for stream in unread {
        let stream = match stream {
            Stream::Stdout if keeper.pty => supervisor::Stream::Terminal,
            Stream::Stdout => supervisor::Stream::Stdout,
            Stream::Stderr => supervisor::Stream::Stderr,
        };
        close_output(keeper, process, stream);
    }
    must_wait
}

fn close_output(keeper: &Keeper, process: &mut Process, stream: supervisor::Stream) {
    keeper.handover.release(match stream {
        supervisor::Stream::Terminal => Slot::Terminal,
        supervisor::Stream::Stdout => Slot::Stdout,
        supervisor::Stream::Stderr => Slot::Stderr,
    });
    process.close_output(stream);
}
