//! One run of a child, from its start to its reap, and the notices about it.

use tokio::sync::watch;

use super::notice::Outbox;
use super::stdin::InputWriter;
use super::{Child, MAX_OUTPUT_CHUNK, News, Remnant, Running};
use crate::{Errno, Event, Exit, Presence, Process, ProcessError, StopReport};

/// The task's side of a generation that is running.
pub(super) struct Generation {
    pub(super) process: Process,
    input_writer: InputWriter,
    /// Dropped after the process, which tells a stop that the leader has been reaped.
    _unreaped: watch::Sender<()>,
}

/// Gives notices about one child. Dropping it takes the child off the supervisor's list.
pub(super) struct Reporter {
    pub(super) child: Child,
    pub(super) generation: u64,
    pub(super) outbox: Outbox,
    /// A generation has started, and its end has not been reported.
    owes_exit: bool,
}

impl Generation {
    /// Also returns the state that is shared with the supervisor's handles.
    pub(super) fn new(mut process: Process, number: u64) -> (Self, Running) {
        let (input_writer, input) = InputWriter::new(process.take_input());
        let (unreaped, reaped) = watch::channel(());
        let running = Running { generation: number, control: process.control(), input, reaped };
        (Self { process, input_writer, _unreaped: unreaped }, running)
    }

    /// Passes input and output on until the exit. If this is dropped, no output is lost.
    pub(super) async fn run(&mut self, reporter: &mut Reporter) -> Result<Exit, ProcessError> {
        let control = self.process.control();
        tokio::select! {
            ending = relay(&mut self.process, reporter) => ending,
            never = self.input_writer.run(&control) => match never {},
        }
    }

    /// Blocks until the exit that `stop` was to cause, and reports it after the last output.
    pub(super) fn finish_blocking(mut self, stop: Option<StopReport>, reporter: &mut Reporter) {
        if let Some(report) = stop.clone().filter(|report| !report.is_complete()) {
            reporter.notify(News::GaveUp(report));
        }
        let mut buffer = vec![0; MAX_OUTPUT_CHUNK];
        loop {
            let event = self.process.next_blocking(&mut buffer, stop.as_ref());
            if let Some(ending) = reporter.pass_on(event, &buffer) {
                return self.finish(ending, reporter);
            }
        }
    }

    /// Reaps the leader, and reports how it ended.
    pub(super) fn finish(self, ending: Result<Exit, ProcessError>, reporter: &mut Reporter) {
        reporter.retire(&self.process, ending.as_ref().ok());
        let lost = self.input_writer.abandon();
        if lost > 0 {
            reporter.notify(News::InputLost(lost));
        }
        reporter.notify(ending.map_or_else(News::Failed, News::Exited));
        reporter.owes_exit = false;
    }
}

/// Passes output on at the consumer's pace. What is left at the exit is bounded by the kernel's
/// buffers, and is taken at once, so that a slow consumer delays no reap.
async fn relay(process: &mut Process, reporter: &mut Reporter) -> Result<Exit, ProcessError> {
    let mut buffer = vec![0; MAX_OUTPUT_CHUNK];
    loop {
        tokio::select! {
            biased;
            () = reporter.outbox.flush() => {}
            _ = process.wait() => {}
        }
        let Some(event) = process.next(&mut buffer).await.transpose() else {
            return process.wait().await;
        };
        if let Some(ending) = reporter.pass_on(event, &buffer) {
            return ending;
        }
    }
}

impl Reporter {
    pub(super) fn new(child: Child, outbox: Outbox) -> Self {
        Self { child, generation: 0, outbox, owes_exit: false }
    }

    pub(super) fn notify(&mut self, news: News) {
        self.owes_exit |= matches!(news, News::Started(_));
        self.outbox.push(self.child.id, self.generation, news);
    }

    /// Gives a notice of the event, unless it is the generation's end, which is returned.
    fn pass_on(
        &mut self,
        event: Result<Event, ProcessError>,
        buffer: &[u8],
    ) -> Option<Result<Exit, ProcessError>> {
        self.notify(match event {
            Ok(Event::Output { stream, len }) => {
                News::Output { stream, bytes: buffer[..len].to_vec() }
            }
            Err(error @ ProcessError::Read { .. }) => News::Failed(error),
            Ok(Event::Exited(exit)) => return Some(Ok(exit)),
            Err(error) => return Some(Err(error)),
        });
        None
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
        let (child, generation, leader) = (self.child.id, self.generation, process.id());

        let mut state = self.child.shared.state.lock();
        state.children.entry(child).and_modify(|slot| slot.running = None);
        if presence != Presence::Gone
            && let Some(old) =
                state.ledger.enter(Remnant { child, generation, leader, members, presence })
        {
            self.outbox.push(old.child, old.generation, News::Forgotten(old));
        }
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        // The task has gone, and no thread could be started to wait in its place.
        if self.owes_exit {
            self.notify(News::Failed(ProcessError::Unobservable(Errno::new(libc::ECANCELED))));
        }
        self.child.shared.state.lock().children.remove(&self.child.id);
    }
}
