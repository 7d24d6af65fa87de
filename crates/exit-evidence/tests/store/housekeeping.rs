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
    let [old, fresh] =
        [".tmpold", ".tmpfresh"].map(|name| host.dir.path().join("records").join(name));
    let [of_finished, of_nobody] = [host.run("a"), mint("b")].map(|id| host.spare(&id));
    for (path, age) in
        [(&old, 2 * HOUR), (&fresh, HOUR / 2), (&of_finished, HOUR), (&of_nobody, HOUR)]
    {
        fs::File::create(path).unwrap().set_modified(SystemTime::now() - age).unwrap();
    }
    let damaged = host.start("c");
    fs::write(host.file(&damaged.id), "").unwrap();

    host.make_sweep_due();
    host.evict();
    assert_eq!([old, of_finished, of_nobody].map(|path| path.exists()), [false; 3]);
    assert_eq!([fresh, host.spare(&damaged.id)].map(|path| path.exists()), [true; 2]);
}

#[test]
fn age_takes_no_receipt_and_no_key_that_still_has_one() {
    let host = Host::new();
    let keyed = |claim: Claim| claim.key(b"key", b"make");
    let recent = host.finish(host.try_start(&mint("a"), keyed).unwrap());

    // No id this old can be claimed, so the run's two files are rewritten as if it had been.
    let long_ago = SystemTime::now() - 1000 * HOUR;
    let old = mint_at("a", long_ago);
    let key = fs::read_dir(host.dir.path().join("keys")).unwrap().next().unwrap().unwrap().path();
    fs::rename(host.file(&recent), host.file(&old)).unwrap();
    for path in [&key, &host.file(&old)] {
        let [from, to] = [&recent, &old].map(|id| id.incarnation().to_string());
        fs::write(path, fs::read_to_string(path).unwrap().replace(&from, &to)).unwrap();
        fs::File::open(path).unwrap().set_modified(long_ago).unwrap();
    }

    host.make_sweep_due();
    host.evict();
    assert!(matches!(host.refusal(&mint("a"), keyed), ClaimError::Retry(id) if id == old));
    assert!(host.store.consume(&old).unwrap());
    host.make_sweep_due();
    host.evict();
    assert!(!key.exists());
}
