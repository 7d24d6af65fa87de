//! A machine of the test's own, and the short ways to use one.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use exeunt_detached::Owner;
use exeunt_exit_evidence::{Ending, Name, Verdict, WorkerId};
use exeunt_host::{Condition, Feed, Host, Keepers, Limits, LocalHost, Piece, Shown, Start};
use exeunt_relay::{Attendant, Notice};
use futures_util::TryStreamExt;
use parking_lot::Mutex;
use tempfile::TempDir;

pub(crate) const LIVE: Verdict = Verdict::Live { orphaned: false };
const DEADLINE: Duration = Duration::from_secs(120);

/// A host whose workers end with the test.
pub(crate) struct Machine {
    pub host: Arc<LocalHost>,
    pub owner: Owner,
    dir: TempDir,
}

impl Machine {
    pub(crate) fn new() -> Self {
        let (dir, owner) = (tempfile::tempdir().unwrap(), Owner::new("machine"));
        let keepers = Keepers::InProcess(owner.runner());
        let host = LocalHost::open(dir.path().join("state"), keepers, Limits::default()).unwrap();
        Self { host: Arc::new(host), owner, dir }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.dir.path().canonicalize().unwrap().join(name)
    }

    /// A script in this machine's directory, in which `gate NAME` waits for [`open`](Self::open).
    pub(crate) fn sh(&self, script: &str) -> Start {
        sh(&format!("gate() {{ until [ -e $1 ]; do sleep 0.01; done; }}; {script}"))
            .cwd(self.path(""))
    }

    pub(crate) fn open(&self, gate: &str) {
        std::fs::write(self.path(gate), "").unwrap();
    }

    pub(crate) async fn wrote(&self, id: &WorkerId, text: &str) {
        soon(self.host.wait_for(id, Condition::text(text).unwrap())).await.unwrap();
    }
}

pub(crate) fn sh(script: &str) -> Start {
    Start::new("sh").unwrap().args(["-c", script])
}

pub(crate) fn name(text: &str) -> Name {
    text.parse().unwrap()
}

pub(crate) async fn start(host: &impl Host, start: Start) -> WorkerId {
    soon(host.start(start)).await.unwrap().worker.id
}

pub(crate) async fn ending(host: &impl Host, id: &WorkerId) -> Option<Ending> {
    soon(host.wait(id)).await.unwrap().verdict.ending()
}

pub(crate) async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(DEADLINE, future).await.expect("it hung")
}

pub(crate) async fn until(mut holds: impl FnMut() -> bool) {
    soon(async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    })
    .await;
}

pub(crate) async fn text_of(log: Feed<Piece>) -> String {
    let bytes = log.map_ok(|piece| match piece {
        Piece::Output { bytes, .. } => bytes,
        Piece::Gap { range: gap, .. } => panic!("a gap at {gap:?}"),
    });
    String::from_utf8(soon(bytes.try_concat()).await.unwrap()).unwrap()
}

/// What a viewer has been shown.
#[derive(Debug, Default)]
pub(crate) struct Viewed {
    pub text: String,
    pub repaints: usize,
    pub missed: Vec<std::ops::Range<u64>>,
    pub ending: Option<Ending>,
}

impl Viewed {
    /// Reads until the text has that in it, or with `None` to the end.
    pub(crate) async fn read(&mut self, output: &mut Feed<Shown>, up_to: Option<&str>) {
        while up_to.is_none_or(|text| !self.text.contains(text)) {
            match soon(output.try_next()).await.unwrap() {
                Some(Shown::Output(_, bytes)) => self.text += str::from_utf8(&bytes).unwrap(),
                Some(Shown::Repaint) => self.repaints += 1,
                Some(Shown::Missed(gap)) => self.missed.push(gap),
                Some(Shown::Ended(worker)) => self.ending = worker.verdict.ending(),
                Some(other) => panic!("nobody asked for {other:?}"),
                None => return assert_eq!(up_to, None, "it ended with {:?}", self.text),
            }
        }
    }
}

#[derive(Default)]
pub(crate) struct Notices(pub Mutex<Vec<Notice>>);

impl Notices {
    pub(crate) fn has(&self, notice: &Notice) -> bool {
        self.0.lock().contains(notice)
    }

    pub(crate) fn has_a_loss(&self) -> bool {
        self.0.lock().iter().any(|notice| matches!(notice, Notice::Lost(_)))
    }
}

impl Attendant for Notices {
    fn notice(&self, _host: &str, notice: Notice) {
        self.0.lock().push(notice);
    }
}
