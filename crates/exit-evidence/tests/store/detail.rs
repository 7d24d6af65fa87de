//! The host's own state, which shares a record with the evidence.

use super::*;

struct Claimed {
    host: Host,
    store: Store<String>,
    child: Child,
    record: Record<String>,
}

impl Claimed {
    fn with(detail: &str) -> Self {
        let (host, child) = (Host::new(), shell());
        let store = Store::open(host.dir.path()).unwrap();
        let record = store.claim(Claim::new(mint("a"), child.id(), detail.to_owned())).unwrap();
        Self { host, store, child, record }
    }

    fn amend(&self, detail: &str) {
        let mut copy = self.record.clone();
        copy.detail = detail.to_owned();
        self.store.amend(&mut copy).unwrap();
    }

    fn stored(&self) -> Record<String> {
        self.store.inspect(self.record.id()).record.unwrap()
    }
}

impl Drop for Claimed {
    fn drop(&mut self) {
        self.child.wait().unwrap();
    }
}

#[test]
fn clearing_flow_state_erases_no_exit() {
    let mut run = Claimed::with("paused");
    let exit = ObservedExit::waited(run.record.id().incarnation(), run.child.wait().unwrap());
    run.store.record_exit(&mut run.record.clone(), exit, []).unwrap();
    run.amend("");
    assert_eq!(run.stored().receipt().map(Receipt::exit), Some(exit));
    assert_eq!(run.stored().detail, "paused");
}

#[test]
fn a_stop_request_and_an_amendment_do_not_undo_each_other() {
    let run = Claimed::with("first");
    run.amend("second");
    run.store.request_stop(&mut run.record.clone(), || Ok::<_, ()>(())).unwrap();
    assert_eq!(run.stored().detail, "second");
    run.amend("third");
    assert_eq!((run.stored().detail.as_str(), run.stored().stop_requested()), ("third", true));
}

#[test]
fn the_room_for_the_receipt_grows_with_the_detail() {
    let run = Claimed::with("");
    let size = |path| fs::metadata(path).unwrap().len();
    let room =
        || size(run.host.spare(run.record.id())).checked_sub(size(run.host.file(run.record.id())));
    let at_first = room().unwrap();
    run.amend(&"x".repeat(10_000));
    assert_eq!(room(), Some(at_first));
}
