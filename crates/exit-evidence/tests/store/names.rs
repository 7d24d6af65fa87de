//! Which run a name means.

use super::*;

#[test]
fn a_name_means_its_newest_run_even_once_consumed() {
    let host = Host::new();
    let older = host.run("a");
    let newer = host.run_minted("a", SystemTime::now() - HOUR);
    host.store.consume(&newer).unwrap();
    for _ in 0..3 {
        assert_eq!(host.resolve("a").as_ref(), Some(&newer));
        host.a_week_later();
    }
    assert_eq!(host.verdict(&older).ending(), Some(Ending::Code(7)));
}

#[test]
fn a_lost_record_or_link_does_not_hand_the_name_to_an_older_run() {
    let host = Host::new();
    let [_, newer] = ["a", "a"].map(|name| host.run(name));
    fs::remove_file(host.file(&newer)).unwrap();
    assert_eq!(host.resolve("a"), Some(newer));
    fs::remove_file(host.dir.path().join("names/a")).unwrap();
    assert_eq!(host.resolve("a"), None);
}

#[test]
fn a_claim_that_never_ran_does_not_take_the_name() {
    let host = Host::new();
    let retract = || host.store.retract(host.start("a").record.clone()).unwrap();
    retract();
    assert_eq!(host.resolve("a"), None);
    let ran = host.run("a");
    for _ in 0..2 {
        retract();
        assert_eq!(host.resolve("a").as_ref(), Some(&ran));
    }

    // As a crash leaves it just before the claim is granted.
    let crashed = host.start("a");
    fs::rename(host.file(&crashed.id), host.file(&crashed.id).with_extension("claim")).unwrap();
    assert_eq!(host.resolve("a"), Some(ran));
}
