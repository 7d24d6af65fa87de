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
    let [older, newer] = ["a", "a"].map(|name| host.run(name));
    host.store.consume(&newer).unwrap();
    assert_eq!(host.verdict(&newer), unverifiable(Reason::NoRecord));
    assert_eq!(host.store.resolve(older.name()).unwrap(), Some(older));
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
fn a_minter_s_fast_clock_delays_eviction_but_misdates_no_exit() {
    let host = Host::holding(1);
    let ahead = host.run_minted("ahead", SystemTime::now() + HOUR);
    assert!(host.receipt(&ahead).seen_at() < ahead.incarnation().minted_at());
    let plain = host.run("plain");
    assert_eq!(host.evict(), [plain]);
}

#[test]
fn housekeeping_writes_no_death() {
    let host = Host::holding(1);
    let mut unwatched = host.start("unwatched");
    host.orphan(&unwatched.id);
    unwatched.child.wait().unwrap();
    let before = fs::read(host.file(&unwatched.id)).unwrap();

    let [older, _] = ["a", "b"].map(|name| host.run(name));
    host.make_sweep_due();
    assert_eq!(host.evict(), [older]);
    assert_eq!(fs::read(host.file(&unwatched.id)).unwrap(), before);
    assert!(host.spare(&unwatched.id).exists());
}

#[test]
fn what_a_crash_left_half_made_is_swept() {
    let host = Host::new();
    let records = host.dir.path().join("records");
    let stray_spare = host.spare(&host.run("a"));
    let [old, fresh] = [".tmpold", ".tmpfresh"].map(|name| records.join(name));
    for path in [&stray_spare, &fresh] {
        fs::write(path, "").unwrap();
    }
    let yesterday = SystemTime::now() - Duration::from_secs(86_400);
    fs::File::create(&old).unwrap().set_modified(yesterday).unwrap();

    host.make_sweep_due();
    host.evict();
    assert_eq!([&stray_spare, &old, &fresh].map(|path| path.exists()), [false, false, true]);
}
