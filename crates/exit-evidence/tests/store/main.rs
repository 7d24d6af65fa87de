//! The store's rules, against real processes and a real disk.
#![cfg(test)]

use std::{
    fs,
    io::{BufRead, BufReader},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::{Child, Command, Stdio},
    time::{Duration, SystemTime},
};

use exeunt_exit_evidence::{
    Claim, ClaimError, Ending, ExitSource, Incarnation, Limits, ObservedExit, ProcessId, Reason,
    Receipt, Record, Seal, Store, Verdict, WorkerId,
};
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

const HOUR: Duration = Duration::from_secs(60 * 60);
const LIVE: Verdict = Verdict::Live { orphaned: false };

fn unverifiable(reason: Reason) -> Verdict {
    Verdict::Unverifiable(reason)
}

fn mint(name: &str) -> WorkerId {
    WorkerId::new(name.parse().unwrap(), Incarnation::mint().unwrap())
}

fn mint_at(name: &str, time: SystemTime) -> WorkerId {
    let millis = time.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_millis();
    let ulid = ulid::Ulid::from_parts(millis.try_into().unwrap(), getrandom::u64().unwrap().into());
    format!("{name}@{ulid}").parse().unwrap()
}

/// A shell that exits with code 7 when its input closes.
fn shell() -> Child {
    Command::new("sh").args(["-c", "read go; exit 7"]).stdin(Stdio::piped()).spawn().unwrap()
}

struct Host {
    dir: tempfile::TempDir,
    store: Store,
}

struct Run {
    id: WorkerId,
    child: Child,
    record: Record,
}

impl Drop for Run {
    fn drop(&mut self) {
        self.child.wait().unwrap();
    }
}

impl Host {
    fn new() -> Self {
        Self::holding(1024)
    }

    fn holding(receipts: usize) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let mut limits = Limits::default();
        (limits.receipts, limits.delivered, limits.pinned) = (receipts, 2, 2);
        Self { store: Store::open(dir.path()).unwrap().with_limits(limits), dir }
    }

    fn try_start(
        &self,
        id: &WorkerId,
        configure: impl Fn(Claim) -> Claim,
    ) -> Result<Run, ClaimError> {
        let mut child = shell();
        match self.store.claim(configure(Claim::new(id.clone(), child.id(), ()))) {
            Ok(record) => Ok(Run { id: id.clone(), child, record }),
            Err(refused) => child.wait().map(|_| Err(refused)).unwrap(),
        }
    }

    fn refusal(&self, id: &WorkerId, configure: impl Fn(Claim) -> Claim) -> ClaimError {
        self.try_start(id, configure).err().expect("the claim was granted")
    }

    fn start(&self, name: &str) -> Run {
        self.try_start(&mint(name), |claim| claim).unwrap()
    }

    fn finish(&self, mut run: Run) -> WorkerId {
        let exit = ObservedExit::waited(run.id.incarnation(), run.child.wait().unwrap());
        self.store.record_exit(&mut run.record, exit, []).unwrap();
        run.id.clone()
    }

    fn run(&self, name: &str) -> WorkerId {
        self.finish(self.start(name))
    }

    /// Runs a worker whose id came from a clock that showed `time`.
    fn run_minted(&self, name: &str, time: SystemTime) -> WorkerId {
        self.finish(self.try_start(&mint_at(name, time), |claim| claim).unwrap())
    }

    fn verdict(&self, id: &WorkerId) -> Verdict {
        self.store.inspect(id).verdict
    }

    fn receipt(&self, id: &WorkerId) -> Receipt {
        match self.verdict(id) {
            Verdict::Exited(receipt) => receipt,
            other => panic!("{id} is {other:?}"),
        }
    }

    fn evict(&self) -> Vec<WorkerId> {
        self.store.tidy().unwrap().iter().map(|record| record.id().clone()).collect()
    }

    fn file(&self, id: &WorkerId) -> PathBuf {
        self.dir.path().join("records").join(id.incarnation().to_string())
    }

    fn spare(&self, id: &WorkerId) -> PathBuf {
        self.file(id).with_extension("spare")
    }

    fn edit(&self, id: &WorkerId, change: impl Fn(&mut serde_json::Value)) {
        let mut record = serde_json::from_slice(&fs::read(self.file(id)).unwrap()).unwrap();
        change(&mut record);
        record.as_object_mut().unwrap().remove("checksum");
        fs::write(self.file(id), record.to_string()).unwrap();
    }

    /// Makes it look as if the observer had died and another process had got its pid.
    fn orphan(&self, id: &WorkerId) {
        let recycled = serde_json::json!({"pid": std::os::unix::process::parent_id(), "start": 0});
        self.edit(id, |record| record["observer"] = recycled.clone());
    }

    fn edit_timer(&self, change: impl Fn(&mut serde_json::Value)) {
        self.store.sweep().unwrap();
        let path = self.dir.path().join("sweep");
        let mut timer = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        change(&mut timer);
        fs::write(path, timer.to_string()).unwrap();
    }

    /// Tidies as if seven days had passed since the last sweep.
    fn a_week_later(&self) -> Vec<WorkerId> {
        self.edit_timer(|timer| timer["elapsed"]["secs"] = (7 * 24 * HOUR).as_secs().into());
        self.evict()
    }

    fn names_in(&self, dir: &str) -> Vec<String> {
        let files = fs::read_dir(self.dir.path().join(dir)).unwrap();
        files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect()
    }

    fn resolve(&self, name: &str) -> Option<WorkerId> {
        self.store.resolve(&name.parse().unwrap()).unwrap()
    }
}

mod claims;
mod detail;
mod housekeeping;
mod names;
mod retention;
mod verdicts;
