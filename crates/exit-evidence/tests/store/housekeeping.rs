//! How records leave the store.

use super::*;

#[test]
fn consuming_is_exact_and_idempotent() {
    let host = Host::new();
    let old = host.run("a");
    let new = host.start("a");
    assert!(host.store.consume(&old).unwrap());
    assert!(!host.store.consume(&old).unwrap());
    assert_eq!(host.verdict(&old), unverifiable(Reason::NameReused));

    for id in [&new.id, &mint("a")] {
        assert!(!host.store.consume(id).unwrap());
        assert!(!host.store.forget(id).unwrap());
    }
    assert_eq!(host.verdict(&new.id), LIVE);
    assert!(matches!(host.refusal(&mint("a"), |it| it), ClaimError::NameInUse(_)));
}

#[test]
fn a_consumed_receipt_leaves_no_copy() {
    let host = Host::new();
    let id = host.run("a");
    host.store.consume(&id).unwrap();
    assert_eq!(host.verdict(&id), unverifiable(Reason::NoRecord));
    let fences = fs::read_dir(host.dir.path().join("fences")).unwrap();
    let sizes: Vec<_> = fences.map(|fence| fence.unwrap().metadata().unwrap().len()).collect();
    assert_eq!(sizes, [0]);
}

#[test]
fn the_oldest_exit_is_evicted_first() {
    let host = Host::holding(2);
    let [first, second, third, fourth] = ["a", "b", "c", "d"].map(|name| host.start(name));
    let [third, second] = [third, second].map(|run| host.finish(run));
    assert_eq!(host.evict(), []);
    let [first, fourth] = [first, fourth].map(|run| host.finish(run));
    assert_eq!(host.evict(), [third.clone(), second]);

    assert_eq!(host.verdict(&third), unverifiable(Reason::NoRecord));
    assert!(matches!(host.refusal(&third, |it| it), ClaimError::AlreadyStarted));
    assert!([first, fourth].iter().all(|id| host.verdict(id).ending().is_some()));
}

#[test]
fn live_and_pinned_records_neither_count_nor_go() {
    let host = Host::holding(1);
    let live = host.start("live");
    let pinned = host.finish(host.try_start(&mint("pinned"), |it| it.pinned(true)).unwrap());
    let plain = host.run("plain");
    assert_eq!(host.evict(), []);
    host.run("next");
    assert_eq!(host.evict(), [plain]);
    assert_eq!(host.verdict(&live.id), LIVE);
    assert_eq!(host.verdict(&pinned).ending(), Some(Ending::Code(7)));
}

#[test]
fn a_live_record_stays_even_if_its_spare_was_deleted() {
    let host = Host::holding(0);
    let live = host.start("live");
    fs::remove_file(host.spare(&live.id)).unwrap();
    assert_eq!(host.evict(), []);
    assert_eq!(host.verdict(&host.finish(live)).ending(), Some(Ending::Code(7)));
}

#[test]
fn damaged_records_crowd_out_no_receipt() {
    let host = Host::holding(1);
    let damaged = ["a", "b"].map(|name| host.run_minted(name, SystemTime::now() - HOUR));
    for id in &damaged {
        fs::write(host.file(id), "").unwrap();
    }
    let sound = host.run("c");
    assert_eq!(host.evict(), []);
    host.run("d");
    assert_eq!(host.evict(), [sound]);
    assert!(damaged.iter().all(|id| host.verdict(id) == unverifiable(Reason::Damaged)));
}

#[test]
fn no_clock_decides_which_exit_is_the_oldest() {
    let host = Host::holding(1);
    let ahead = host.run_minted("ahead", SystemTime::now() + HOUR);
    host.edit(&ahead, |record| record["receipt"]["seen_at"] = "2999-01-01T00:00:00Z".into());
    let plain = host.run("plain");
    assert_eq!(host.evict(), [ahead]);
    host.run_minted("behind", SystemTime::now() - 9000 * HOUR);
    assert_eq!(host.evict(), [plain]);
}

#[test]
fn a_consumed_receipt_makes_room_for_another() {
    let host = Host::holding(2);
    let unread = host.run("unread");
    for _ in 0..5 {
        let read = host.run("read");
        assert_eq!(host.evict(), []);
        host.store.consume(&read).unwrap();
    }
    for name in ["b", "c"] {
        host.run(name);
    }
    assert_eq!(host.evict(), [unread]);
}

#[test]
fn delivered_exits_crowd_out_only_each_other() {
    let host = Host::holding(4);
    let unread = host.run("unread");
    let pinned = host.finish(host.try_start(&mint("pinned"), |it| it.pinned(true)).unwrap());
    let live = host.start("live");
    [&pinned, &live.id].iter().for_each(|id| host.store.mark_delivered(id).unwrap());
    let mut evicted = Vec::new();
    let delivered = [(); 6].map(|()| {
        let id = host.run("read");
        host.store.mark_delivered(&id).unwrap();
        evicted.extend(host.evict());
        id
    });
    assert_eq!(evicted, delivered[..4]);
    assert!([unread, pinned].iter().all(|id| host.verdict(id).ending().is_some()));
    assert_eq!(host.store.receipts_held().unwrap(), 3);
}

#[test]
fn receipts_from_before_the_queue_go_first_and_those_that_it_missed_go_last() {
    let host = Host::holding(3);
    let queue = host.dir.path().join("order/exits");
    let before = ["a", "b"].map(|name| host.run(name));
    fs::remove_file(&queue).unwrap();
    let first = host.run("c");
    assert_eq!(host.evict(), []);

    let whole = fs::read(&queue).unwrap();
    let missed = host.run("d");
    fs::write(&queue, whole).unwrap();
    let second = host.run("e");
    assert_eq!(host.a_week_later(), before);
    for name in ["f", "g", "h"] {
        host.run(name);
    }
    assert_eq!(host.evict(), [first, second, missed]);
}

#[test]
fn the_queue_does_not_grow_with_exits_that_have_gone() {
    let host = Host::holding(1);
    let (gone, queue) = (host.run("a"), host.dir.path().join("order/exits"));
    host.store.consume(&gone).unwrap();
    fs::write(&queue, fs::read(&queue).unwrap().repeat(5000)).unwrap();
    let held = host.run("b");
    assert_eq!((host.evict(), fs::read_to_string(&queue).unwrap().lines().count()), (vec![], 1));
    host.run("c");
    assert_eq!(host.evict(), [held]);
}

#[test]
fn housekeeping_writes_no_death() {
    let host = Host::holding(1);
    let mut unwatched = host.start("unwatched");
    host.orphan(&unwatched.id);
    unwatched.child.wait().unwrap();
    let before = fs::read(host.file(&unwatched.id)).unwrap();

    let [older, _] = ["a", "b"].map(|name| host.run(name));
    assert_eq!([host.a_week_later(), host.a_week_later()].concat(), [older]);
    assert_eq!(fs::read(host.file(&unwatched.id)).unwrap(), before);
    assert!(host.spare(&unwatched.id).exists());
}
