//! Ending a process by force, from a destructor, where there may be no runtime to wait on.

use std::io;
use std::sync::Arc;

use exeunt_detached::report;

use crate::leader::Leader;
use crate::stop::Batch;
use crate::{Control, Event, Exit, LeaderState, Process, ProcessError, StopReport, Stopping};

impl Drop for Process {
    fn drop(&mut self) {
        let leader = self.control.leader();
        // If the reap fails, the pid may have been reused, so nothing is killed.
        if leader.try_reap() == Ok(None) {
            let mut batch = Batch::default();
            batch.begin_by_force(Arc::<Leader>::clone(leader));
            let (leader, adoption) = (Arc::clone(leader), self.adoption.take());
            let reap = move || {
                leader.block_until_exit()?;
                leader.try_reap().map(|_| drop(adoption))
            };
            let reaping = batch.run_without_runtime(self.control.runner(), reap);
            report(reaping, "reap a dropped process");
        }
        leader.stdio().close(&self.taken);
    }
}

impl Control {
    /// Kills the tree at once, unless the leader has ended by itself or a stop has ended all of it.
    /// `then` runs on a thread when that is over, with the report of the stop if there was one.
    pub(crate) fn kill_then(
        &self,
        then: impl FnOnce(Option<StopReport>) + Send + 'static,
    ) -> io::Result<()> {
        let (mut batch, earlier) = (Batch::default(), self.stopping());
        let is_complete = |stop: &Stopping| stop.try_report().is_some_and(|it| it.is_complete());
        let stop = match (&earlier, self.look()) {
            (Some(stop), _) if is_complete(stop) => earlier.clone(),
            (_, LeaderState::Gone | LeaderState::Unobservable(_)) => None,
            (None, LeaderState::Exited(_)) => None,
            (Some(_), _) | (None, LeaderState::Live) => {
                Some(batch.begin_by_force(Arc::<Leader>::clone(self.leader())))
            }
        };
        batch.run_without_runtime(self.runner(), move || {
            let mut report = stop.and_then(|stop| stop.try_report());
            // The leader may have died of the earlier stop, and then its exit is not its own.
            if let Some((report, earlier)) = report.as_mut().zip(earlier) {
                report.leader_had_ended = earlier.leader_had_ended();
            }
            then(report);
            io::Result::Ok(())
        })
    }
}

impl Process {
    /// Blocks until the leader has exited, and gives what is then waiting in its streams.
    /// After that it gives the exit, with `stop` in it.
    pub(crate) fn next_blocking(
        &mut self,
        buffer: &mut [u8],
        stop: Option<&StopReport>,
    ) -> Result<Event, ProcessError> {
        let leader = self.control.leader();
        loop {
            if let Some(status) = leader.status().map_err(ProcessError::Unobservable)? {
                let exited = || Ok(Event::Exited(Exit { status, stop: stop.cloned() }));
                return self.output.drain(leader.stdio(), buffer).unwrap_or_else(exited);
            }
            leader.block_until_exit().map_err(ProcessError::Unobservable)?;
        }
    }
}
