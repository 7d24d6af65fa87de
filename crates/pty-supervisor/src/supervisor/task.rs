//! The task that owns one child, from its first generation to its last.

use std::sync::Arc;
use std::time::{Duration, Instant};

use exeunt_detached::report;
use tokio::sync::watch;

use super::generation::{Generation, Reporter};
use super::notice::Outbox;
use super::restart::Decision;
use super::{Child, News, Restart};
use crate::Spec;

pub(super) struct ChildTask {
    spec: Spec,
    restart: Restart,
    /// Becomes true when a stop forbids further generations.
    stopped: watch::Receiver<bool>,
    /// Absent between generations, and after a launch that failed.
    running: Option<Generation>,
    reporter: Reporter,
}

/// Holds a task for its future. If the future is dropped while a generation runs, this kills that
/// and has a thread report its exit. So a cancellation, an abort and a runtime's shutdown end alike.
struct KillOnDrop(Option<ChildTask>);

impl ChildTask {
    pub(super) fn new(
        child: Child,
        outbox: Outbox,
        spec: Spec,
        restart: Restart,
        stopped: watch::Receiver<bool>,
    ) -> Self {
        Self { spec, restart, stopped, running: None, reporter: Reporter::new(child, outbox) }
    }

    pub(super) fn start(mut self, first: Generation) {
        self.begin(first);
        let Child { id, shared } = self.reporter.child.clone();
        let guard = KillOnDrop(Some(self));
        shared.runner.run_detached(format!("supervise {id}"), |cancel| async move {
            tokio::select! {
                biased;
                () = cancel.cancelled() => cancel.check(),
                () = guard.run() => Ok(()),
            }
        });
    }

    fn begin(&mut self, generation: Generation) {
        self.reporter.notify(News::Started(generation.process.id()));
        self.running = Some(generation);
    }

    async fn run(&mut self) {
        let mut consecutive = 0;
        loop {
            let began = Instant::now();
            let succeeded = self.run_generation().await;
            let decide =
                |succeeded| self.restart.decide(&mut consecutive, succeeded, began.elapsed());
            match succeeded.filter(|_| !*self.stopped.borrow()).map(decide) {
                Some(Decision::After(delay)) => self.pause(delay).await,
                Some(Decision::Exhausted) => break self.reporter.notify(News::RestartsExhausted),
                Some(Decision::NoRestart) | None => break,
            }
            if !self.launch_next() {
                break;
            }
        }
        self.reporter.outbox.flush().await;
    }

    /// Runs a generation to its end. Returns whether it succeeded, or `None` if it was stopped or
    /// its exit is unknown.
    async fn run_generation(&mut self) -> Option<bool> {
        let Some(generation) = &mut self.running else { return Some(false) };
        let ending = generation.run(&mut self.reporter).await;
        let was_stopped = generation.process.control().stopping().is_some();
        let succeeded = ending.as_ref().ok().map(|exit| exit.status.success());
        self.running.take()?.finish(ending, &mut self.reporter);
        succeeded.filter(|_| !was_stopped)
    }

    async fn pause(&mut self, delay: Duration) {
        self.reporter.notify(News::Restarting(delay));
        // Waiting for the consumer too keeps the backlog to one generation's.
        let both = async { tokio::join!(self.reporter.outbox.flush(), tokio::time::sleep(delay)) };
        tokio::select! {
            _ = both => {}
            _ = self.stopped.wait_for(|&stopped| stopped) => {}
        }
    }

    /// Tries to start the next generation. Returns false if a stop has forbidden that.
    fn launch_next(&mut self) -> bool {
        let shared = Arc::clone(&self.reporter.child.shared);
        // Under the lock, so that a stop either forbids this generation or finds it.
        let mut state = shared.state.lock();
        let slot = state.children.get_mut(&self.reporter.child.id);
        let Some(slot) = slot.filter(|slot| !*slot.stopped.borrow()) else { return false };
        self.reporter.generation += 1;
        match self.spec.spawn(&shared.runner) {
            Ok(process) => {
                let (generation, running) = Generation::new(process, self.reporter.generation);
                slot.running = Some(running);
                self.begin(generation);
            }
            Err(error) => self.reporter.notify(News::LaunchFailed(error)),
        }
        true
    }
}

impl KillOnDrop {
    async fn run(mut self) {
        if let Some(task) = &mut self.0 {
            task.run().await;
        }
    }
}

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        if let Some(ChildTask { running: Some(generation), mut reporter, .. }) = self.0.take() {
            let control = generation.process.control();
            let finish = move |stop| generation.finish_blocking(stop, &mut reporter);
            report(control.kill_then(finish), "wait for a killed child");
        }
    }
}
