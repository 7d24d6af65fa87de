//! The task that owns one child, from its first generation to its last.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::notice::Outbox;
use super::restart::Decision;
use super::stdin::InputWriter;
use super::{ChildId, MAX_OUTPUT_CHUNK, News, Remnant, Restart, Running, Shared};
use crate::{Event, Exit, Presence, Process, ProcessError, Spec};

pub(super) struct ChildTask {
    pub(super) id: ChildId,
    pub(super) generation: u64,
    pub(super) spec: Spec,
    pub(super) restart: Restart,
    pub(super) shared: Arc<Shared>,
    pub(super) outbox: Outbox,
    /// Becomes true when a stop forbids further generations.
    pub(super) stopped: watch::Receiver<bool>,
}

/// The task's side of a generation that is running.
pub(super) struct Generation {
    process: Process,
    input_writer: InputWriter,
    /// Dropped after the process, which tells a stop that the leader has been reaped.
    _unreaped: watch::Sender<()>,
}

impl Generation {
    /// Also returns the state that is shared with the supervisor's handles.
    pub(super) fn new(mut process: Process, number: u64) -> (Self, Running) {
        let (input_writer, input) = InputWriter::new(process.take_input());
        let (unreaped, reaped) = watch::channel(());
        let running = Running { generation: number, control: process.control(), input, reaped };
        (Self { process, input_writer, _unreaped: unreaped }, running)
    }
}

impl ChildTask {
    pub(super) async fn run(mut self, first: Generation) {
        let (mut next, mut consecutive) = (Ok(first), 0);
        loop {
            let began = Instant::now();
            let succeeded = match next {
                Ok(generation) => self.run_generation(generation).await,
                Err(error) => {
                    self.notify(News::LaunchFailed(error));
                    Some(false)
                }
            };
            let decide =
                |succeeded| self.restart.decide(&mut consecutive, succeeded, began.elapsed());
            match succeeded.filter(|_| !*self.stopped.borrow()).map(decide) {
                Some(Decision::After(delay)) => self.pause(delay).await,
                Some(Decision::Exhausted) => break self.notify(News::RestartsExhausted),
                Some(Decision::NoRestart) | None => break,
            }

            // Under the lock, so that a stop either forbids this generation or finds it.
            let mut state = self.shared.state.lock();
            let Some(slot) =
                state.children.get_mut(&self.id).filter(|slot| !*slot.stopped.borrow())
            else {
                break;
            };
            self.generation += 1;
            next = self.spec.spawn(&self.shared.runner).map(|process| {
                let (generation, running) = Generation::new(process, self.generation);
                slot.running = Some(running);
                generation
            });
        }
        self.outbox.flush().await;
    }

    async fn pause(&mut self, delay: Duration) {
        self.notify(News::Restarting(delay));
        // Waiting for the consumer too keeps the backlog to one generation's.
        let both = async { tokio::join!(self.outbox.flush(), tokio::time::sleep(delay)) };
        tokio::select! {
            _ = both => {}
            _ = self.stopped.wait_for(|&stopped| stopped) => {}
        }
    }

    /// Runs a generation to its end. Returns whether it succeeded, or `None` if it was stopped or
    /// its exit is unknown.
    async fn run_generation(&mut self, mut generation: Generation) -> Option<bool> {
        let Generation { process, input_writer, .. } = &mut generation;
        let control = process.control();
        self.notify(News::Started(process.id()));
        let ending = tokio::select! {
            ending = self.relay(process) => ending,
            never = input_writer.run(&control) => match never {},
        };
        self.retire(process, ending.as_ref().ok());

        let lost = generation.input_writer.abandon();
        if lost > 0 {
            self.notify(News::InputLost(lost));
        }
        let succeeded = ending.as_ref().ok().map(|exit| exit.status.success());
        self.notify(ending.map_or_else(News::Failed, News::Exited));
        succeeded.filter(|_| control.stopping().is_none())
    }

    /// Passes output on at the consumer's pace. What is left at the exit is bounded by the kernel's
    /// buffers, and is taken at once, so that a slow consumer delays no reap.
    async fn relay(&mut self, process: &mut Process) -> Result<Exit, ProcessError> {
        let mut buffer = vec![0; MAX_OUTPUT_CHUNK];
        loop {
            tokio::select! {
                biased;
                () = self.outbox.flush() => {}
                _ = process.wait() => {}
            }
            match process.next(&mut buffer).await {
                Ok(Some(Event::Output { stream, len })) => {
                    self.notify(News::Output { stream, bytes: buffer[..len].to_vec() });
                }
                Ok(Some(Event::Exited(exit))) => return Ok(exit),
                Ok(None) => return process.wait().await,
                Err(error @ ProcessError::Read { .. }) => self.notify(News::Failed(error)),
                Err(error) => return Err(error),
            }
        }
    }

    /// Moves what the leader left running to the ledger, under the lock so that a stop cannot miss it.
    fn retire(&mut self, process: &Process, exit: Option<&Exit>) {
        let left = match exit.and_then(|exit| exit.stop.as_ref()) {
            // What a stop has spared is not ours to keep track of.
            Some(report) => match report.unverified {
                Some(errno) if report.survivors.is_empty() => Err(errno),
                Some(_) | None => Ok(report.survivors.iter().map(|left| left.id).collect()),
            },
            None => process.survivors(|_| false),
        };
        let (members, presence) = match left {
            Ok(members) if members.is_empty() => (members, Presence::Gone),
            Ok(members) => (members, Presence::Present),
            Err(errno) => (Vec::new(), Presence::Unknown(errno)),
        };
        let (child, generation, leader) = (self.id, self.generation, process.id());

        let mut state = self.shared.state.lock();
        state.children.entry(child).and_modify(|slot| slot.running = None);
        if presence != Presence::Gone
            && let Some(old) =
                state.ledger.enter(Remnant { child, generation, leader, members, presence })
        {
            self.outbox.push(old.child, old.generation, News::Forgotten(old));
        }
    }

    fn notify(&mut self, news: News) {
        self.outbox.push(self.id, self.generation, news);
    }
}

impl Drop for ChildTask {
    fn drop(&mut self) {
        self.shared.state.lock().children.remove(&self.id);
    }
}
