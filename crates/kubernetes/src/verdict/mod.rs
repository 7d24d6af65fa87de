//! What a claim and a pod prove. Nothing here does any IO, and the time is an argument.

#[cfg(test)]
mod tests;

use std::num::NonZeroU8;
use std::time::Duration;

use exeunt_exit_evidence::{Ending, Reason, Receipt, Timestamp, Verdict, WorkerId};
use exeunt_host::{HostError, Run, Worker};
use serde::{Deserialize, Serialize};

use crate::claim::{Claim, State};
use crate::objects::{Container, Pod, Terminated, annotation};

/// How long a starter that lives may take over a step that waits for nobody else.
const STARTER_TIMEOUT: Duration = Duration::from_secs(60);
/// The reasons for which a container waits that no retry of the kubelet's can mend.
const HOPELESS: &[&str] = &["InvalidImageName", "ErrImageNeverPull"];
const SIGKILL: NonZeroU8 = NonZeroU8::new(9).unwrap();

/// What the cluster's objects say of one run.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Standing {
    /// It was never claimed, or has been sealed or released.
    Unknown,
    Unreadable(Reason),
    /// It has not started, for this reason.
    Pending(String),
    /// Its pod has said that it never ran there.
    NeverStarted,
    /// Its container runs, and only the relay in there can say more.
    InPod,
    Live(Box<Run>),
    Ended(Box<Worker>),
    /// Its node does not report.
    Silent(String),
    /// Its pod is gone, or has ended with no evidence about the worker.
    Gone(String),
}

/// How near a pod is to taking its work.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Progress {
    Waiting(String),
    Running,
    Failed(String),
}

/// A termination message.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Report {
    /// `at_shutdown` if it was stopped because its pod was.
    Exited {
        worker: Box<Worker>,
        at_shutdown: bool,
    },
    NeverStarted(WorkerId),
}

pub(crate) fn standing(claim: &Claim, pod: Option<&Pod>) -> Standing {
    match &claim.record.state {
        State::Sealed | State::Released => Standing::Unknown,
        State::Unreadable(reason) => Standing::Unreadable(*reason),
        State::Held(worker) => Standing::Ended(worker.clone()),
        State::Claimed => Standing::Pending(match pod.map(progress) {
            Some(Progress::Waiting(why) | Progress::Failed(why)) => why,
            Some(Progress::Running) => "its pod runs, and has not been given the work".to_owned(),
            None => "it has no pod".to_owned(),
        }),
        State::Granted(_) => match granted(claim, pod) {
            Some(pod) => in_granted(claim.id(), claim.record.run.as_ref(), pod),
            None => Standing::Gone(format!("its pod, {}, is gone", claim.meta.name)),
        },
    }
}

/// The pod, if it is the very one that was granted the run.
pub(crate) fn granted<'a>(claim: &Claim, pod: Option<&'a Pod>) -> Option<&'a Pod> {
    pod.filter(|pod| matches!(&claim.record.state, State::Granted(uid) if *uid == pod.metadata.uid))
}

/// The standing of a run in the pod that was granted it.
pub(crate) fn in_granted(id: &WorkerId, requested: Option<&Run>, pod: &Pod) -> Standing {
    let is_exit = |worker: &Worker| matches!(&worker.verdict, Verdict::Exited(it) if it.exit().of() == id.incarnation());
    if let Some(worker) = noted(pod, annotation::EXITED).filter(is_exit) {
        return Standing::Ended(with_current_survivors(worker, pod));
    }
    let started = noted(pod, annotation::STARTED).and_then(|worker| worker.run);
    let ends = [pod.reporter(), pod.work()].into_iter().flatten().filter_map(Container::end);
    for report in ends.filter_map(|end| serde_json::from_str(&end.words.message).ok()) {
        match report {
            Report::Exited { mut worker, at_shutdown } if is_exit(&worker) => {
                if let (Some(run), Some(whole)) = (&mut worker.run, started.as_ref().or(requested))
                {
                    let notes = whole.notes.clone();
                    (run.notes.command, run.notes.cwd, run.notes.labels) =
                        (notes.command, notes.cwd, notes.labels);
                }
                let worker = if at_shutdown { disrupted(*worker, pod) } else { *worker };
                return Standing::Ended(with_current_survivors(worker, pod));
            }
            Report::NeverStarted(of) if of == *id && started.is_none() => {
                return Standing::NeverStarted;
            }
            Report::Exited { .. } | Report::NeverStarted(_) => {}
        }
    }
    // The kubelet makes this status up for a container that it cannot find, which may still run.
    let end = pod
        .work()
        .and_then(Container::end)
        .filter(|it| it.words.reason != "ContainerStatusUnknown");
    match (trouble(pod), end, started) {
        (Some(Standing::Gone(why)), Some(end), Some(run)) => {
            Standing::Ended(ended_with_container(id, run, end, why).into())
        }
        (Some(trouble), ..) => trouble,
        (None, _, Some(run)) if pod.condition("ContainersReady", true).is_some() => {
            Standing::Live(run.into())
        }
        (None, ..) => Standing::InPod,
    }
}

/// Why nothing in the pod's container can be asked, as [`Gone`](Standing::Gone) or [`Silent`](Standing::Silent).
pub(crate) fn trouble(pod: &Pod) -> Option<Standing> {
    let because = |what: String| match disruption(pod) {
        Some(why) => format!("{why}; {what}"),
        None => what,
    };
    if let Some(end) = pod.work().and_then(Container::end) {
        let (reason, code) = (&end.words.reason, end.exit_code);
        return Some(Standing::Gone(because(format!(
            "its container ended: {reason}, code {code}"
        ))));
    }
    if pod.is_over() {
        return Some(Standing::Gone(because("its node never said how it ended".to_owned())));
    }
    // The kubelet sets both conditions at once. Only the node controller lowers `Ready` alone.
    let is_node_silent = pod.condition("ContainersReady", true).is_some()
        && pod
            .condition("Ready", false)
            .is_some_and(|it| it.words.reason != "ReadinessGatesNotReady");
    (is_node_silent || pod.status.phase == "Unknown")
        .then(|| Standing::Silent(because("its node does not report".to_owned())))
}

/// Nothing outlives its container, so the worker has ended. The code is our own process's, and not the worker's.
fn ended_with_container(id: &WorkerId, mut run: Run, end: &Terminated, why: String) -> Worker {
    let is_oom = end.words.reason == "OOMKilled";
    let ending = if is_oom { Ending::Signal(SIGKILL) } else { Ending::StatusUnknown };
    let at = end.finished_at.map_or(run.started_at, |at| at.max(run.started_at));
    let receipt = Receipt::reported(id.incarnation(), ending, at).caused_by(why);
    // With no holder on record, nobody looks for daemons that may have outlived it.
    (run.notes.log_incomplete, run.notes.holder) = (true, None);
    let mut worker = Worker::new(id.clone(), Verdict::Exited(receipt));
    worker.run = Some(run);
    worker
}

/// What a worker left running has ended with its container.
fn with_current_survivors(mut worker: Worker, pod: &Pod) -> Box<Worker> {
    if pod.work().and_then(Container::end).is_some() {
        (worker.survivors, worker.survivors_unlisted) = (Vec::new(), false);
    }
    worker.into()
}

/// Names the eviction or the deletion for which a worker was stopped.
pub(crate) fn disrupted(mut worker: Worker, pod: &Pod) -> Worker {
    if let (Verdict::Exited(receipt), Some(why)) = (&worker.verdict, disruption(pod))
        && receipt.stop_requested()
    {
        worker.verdict = Verdict::Exited(receipt.clone().caused_by(why));
    }
    worker
}

fn disruption(pod: &Pod) -> Option<String> {
    let target = || pod.condition("DisruptionTarget", true)?.words.text();
    let deleted = || pod.metadata.deletion_timestamp.map(|_| "its pod was deleted".to_owned());
    pod.status.words.text().or_else(target).or_else(deleted)
}

pub(crate) fn noted(pod: &Pod, annotation: &str) -> Option<Worker> {
    serde_json::from_str(pod.metadata.annotations.get(annotation)?).ok()
}

pub(crate) fn progress(pod: &Pod) -> Progress {
    let status = &pod.status;
    let all = || status.init_container_statuses.iter().chain(&status.container_statuses);
    let failed_init = status.init_container_statuses.iter().filter(|_| pod.is_over());
    let mut ended = failed_init
        .filter(|it| it.end().is_some_and(|end| end.exit_code != 0))
        .chain([pod.work(), pod.reporter()].into_iter().flatten());
    if let Some((name, end)) = ended.find_map(|it| Some((&it.name, it.end()?))) {
        let words = end.words.text().unwrap_or_default();
        let why = format!("container {name} ended with code {}: {words}", end.exit_code);
        return Progress::Failed(disruption(pod).unwrap_or(why));
    }
    if pod.is_over() || pod.metadata.deletion_timestamp.is_some() {
        return Progress::Failed(disruption(pod).unwrap_or("its pod has ended".to_owned()));
    }
    let waits = || all().filter_map(|it| it.state.waiting.as_ref());
    if let Some(why) = waits().find(|it| HOPELESS.contains(&&*it.reason)).and_then(|it| it.text()) {
        return Progress::Failed(why);
    }
    if pod.work().is_some_and(Container::is_running) && trouble(pod).is_none() {
        return Progress::Running;
    }
    let unscheduled = pod.condition("PodScheduled", false).map(|it| &it.words);
    let why = unscheduled.or_else(|| waits().max_by_key(|it| it.message.len()));
    Progress::Waiting(why.and_then(|it| it.text()).unwrap_or("its pod is pending".to_owned()))
}

/// Whether somebody may still be making a start that is not granted yet. A seal then leaves it alone, or a
/// sweep would undo every start that waits for room. Safety does not depend on this.
pub(crate) fn is_awaited(claim: &Claim, pod: Option<&Pod>, now: Timestamp) -> bool {
    let ran_for = |pod: &Pod| Some(now.since(pod.work()?.state.running.as_ref()?.started_at?));
    match pod.map(|pod| (progress(pod), ran_for(pod))) {
        None => claim.age(now) < STARTER_TIMEOUT,
        Some((Progress::Waiting(_), _)) => claim.age(now) < claim.record.wait,
        // Its starter may have many other pods to send the build to first.
        Some((Progress::Running, ran_for)) => {
            claim.age(now) < claim.record.wait || ran_for.is_some_and(|it| it < STARTER_TIMEOUT)
        }
        Some((Progress::Failed(_), _)) => false,
    }
}

/// Whether a claim gives way to another of the same name or key. Each is made before its maker lists the
/// others, and is not written again until it is granted. So the later one sees the earlier, and they agree.
pub(crate) fn yields(ours: &Claim, other: &Claim) -> bool {
    other.meta.name != ours.meta.name
        && match other.record.state {
            State::Sealed => false,
            State::Claimed => other.meta.version() < ours.meta.version(),
            State::Granted(_) | State::Held(_) | State::Released | State::Unreadable(_) => true,
        }
}

impl Standing {
    /// The worker, without asking its pod.
    pub(crate) fn into_worker(self, id: &WorkerId, requested: Option<&Run>) -> Worker {
        let unverifiable = |reason, detail: Option<String>| {
            let mut worker = Worker::unverifiable(id.clone(), reason);
            (worker.run, worker.detail) = (requested.cloned(), detail);
            worker
        };
        match self {
            Self::Unknown | Self::NeverStarted => {
                Worker::unverifiable(id.clone(), Reason::NoRecord)
            }
            Self::Unreadable(reason) => unverifiable(reason, None),
            Self::Pending(why) => unverifiable(Reason::Pending, Some(why)),
            Self::InPod => unverifiable(Reason::HostUnreachable, None),
            Self::Silent(why) => unverifiable(Reason::HostUnreachable, Some(why)),
            Self::Gone(why) => unverifiable(Reason::HostGone, Some(why)),
            Self::Ended(worker) => *worker,
            Self::Live(run) => {
                let mut worker = Worker::new(id.clone(), Verdict::Live { orphaned: false });
                worker.run = Some(*run);
                worker
            }
        }
    }
}

/// The error for a request that needs this worker's relay, and cannot have it.
pub(crate) fn error_for(mut worker: Worker) -> HostError {
    match (&worker.verdict, worker.detail.take()) {
        (Verdict::Unverifiable(Reason::Pending), Some(why)) => HostError::Pending(why),
        (Verdict::Unverifiable(Reason::HostGone), Some(why)) => HostError::HostGone(why),
        _ => worker.without_keeper(),
    }
}
