//! Turning a worker's exit into the answer of its turn.

use std::time::{Duration, SystemTime};

use exeunt_attach::{Answer, Fault, Stop, StoppedBy, Turn};
use exeunt_host_api::Worker;
use exeunt_host_api::evidence::{Ending, Verdict};

use super::output::Output;
use crate::failure::ended;
use crate::retire;

/// The longest that a keeper may take to record an exit, since it first waits for the end of the
/// output.
///
/// An exit that is recorded later than this after the deadline was late itself. That happens only if
/// a suspend or a step of the wall clock delayed the keeper's timer.
const RECORDING_DELAY: Duration = Duration::from_secs(5);

/// `None` if the worker's exit status is unknown, and the turn should be run again.
pub(super) fn answer_for_exit(
    turn: &Turn,
    worker: Worker,
    output: Output,
) -> Result<Option<Answer>, Fault> {
    let Verdict::Exited(receipt) = &worker.verdict else {
        return Err(Fault::Lack(retire::with_advice(turn.task().id(), retire::not_ended(worker))));
    };
    let notes = worker.run.map(|run| run.notes).unwrap_or_default();
    let seen_at = SystemTime::from(receipt.seen_at());
    let overdue = turn.task().deadline().and_then(|deadline| seen_at.duration_since(deadline).ok());

    let (ending, stop_requested) = (receipt.exit().ending(), receipt.stop_requested());
    let is_unobserved = ending == Ending::StatusUnknown;
    // A turn that failed by itself has failed, whatever it was told afterwards.
    let was_stopped = turn.stop().is_some_and(|stop| {
        stop_requested || is_unobserved || stop == Stop::Deadline && overdue.is_some()
    });
    let Output { text, truncated, is_lost, stderr, .. } = output;
    let failed = |how: String| Err(Fault::failed(stderr.failure(format!("the command {how}"))));
    // A command may answer a stop with 0, and has not finished for that.
    let answer = match (ending, stop_requested) {
        _ if notes.timed_out => Answer::stopped_by(StoppedBy::Deadline, text),
        (Ending::Code(0), false) if is_lost => {
            return failed(
                "exited with code 0, but some of its result was lost, as on a full disk".into(),
            );
        }
        (Ending::Code(0), false) => {
            Answer::complete(text).in_time(overdue.is_none_or(|by| by <= RECORDING_DELAY))
        }
        _ if was_stopped => Answer::stopped(text),
        (_, true) => return failed(format!("was stopped, and {}", ended(ending))),
        (Ending::StatusUnknown, false) => return Ok(None),
        (_, false) => return failed(ended(ending)),
    };
    Ok(Some(answer.truncated(truncated || is_lost || is_unobserved || notes.output_open)))
}
