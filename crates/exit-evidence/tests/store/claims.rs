//! What may start, and how often.

use super::*;

#[test]
fn racing_claims_of_one_name_grant_one() {
    let host = Host::new();
    let outcomes: Vec<_> = std::thread::scope(|scope| {
        let racers = [(); 16].map(|()| scope.spawn(|| host.try_start(&mint("a"), |it| it)));
        racers.into_iter().map(|racer| racer.join().unwrap()).collect()
    });
    let refused = outcomes.iter().filter(|it| matches!(it, Err(ClaimError::NameInUse(_))));
    assert_eq!((refused.count(), host.store.list().unwrap().len()), (15, 1));
}

#[test]
fn a_released_id_cannot_start_again() {
    let host = Host::new();
    let id = host.run("a");
    assert!(matches!(host.refusal(&id, |it| it.pinned(true)), ClaimError::AlreadyStarted));
    host.store.consume(&id).unwrap();
    assert!(matches!(host.refusal(&id, |it| it), ClaimError::AlreadyStarted));
    assert_eq!(host.store.seal(&id).unwrap(), Seal::Unprovable);
}

#[test]
fn a_seal_finds_the_start_or_forbids_it() {
    let host = Host::new();
    for _ in 0..50 {
        let id = mint("a");
        let (started, seal) = std::thread::scope(|scope| {
            let started = scope.spawn(|| host.try_start(&id, |it| it));
            let seal = host.store.seal(&id).unwrap();
            (started.join().unwrap(), seal)
        });
        assert_eq!(host.store.seal(&id).unwrap(), seal);
        match (started, seal) {
            (Ok(run), Seal::Started(LIVE)) => drop(host.finish(run)),
            (Err(ClaimError::Sealed), Seal::Forbidden) => {}
            (started, seal) => panic!("{:?} beside {seal:?}", started.err()),
        }
    }
    assert_eq!(host.store.seal(&host.start("b").id).unwrap(), Seal::Started(LIVE));
}

#[test]
fn an_id_older_than_the_fences_neither_starts_nor_proves_anything() {
    let host = Host::new();
    let id = mint_at("a", SystemTime::now() - 1000 * HOUR);
    fs::write(host.dir.path().join("fences/horizon"), id.incarnation().to_string()).unwrap();
    assert!(matches!(host.refusal(&id, |it| it), ClaimError::TooOld));
    assert_eq!(host.store.seal(&id).unwrap(), Seal::Unprovable);
}

#[test]
fn a_key_stands_for_one_request_even_after_its_release() {
    let host = Host::new();
    let keyed = |request: &'static [u8]| move |claim: Claim| claim.key(b"key", request);
    let first = host.finish(host.try_start(&mint("a"), keyed(b"make")).unwrap());
    for _ in 0..2 {
        assert!(
            matches!(host.refusal(&mint("b"), keyed(b"make")), ClaimError::Retry(id) if id == first)
        );
        let conflict = host.refusal(&mint("b"), keyed(b"other"));
        assert!(matches!(conflict, ClaimError::KeyConflict(id) if id == first));
        host.store.consume(&first).unwrap();
        host.evict();
    }
}

#[test]
fn a_key_that_was_stored_in_an_earlier_encoding_knows_its_retry() {
    let host = Host::new();
    let first = host.finish(host.try_start(&mint("a"), |it| it.key(b"key", b"old")).unwrap());
    let retry = host.refusal(&mint("b"), |it| it.key(b"key", b"new").formerly(b"old"));
    assert!(matches!(retry, ClaimError::Retry(id) if id == first));
    let other = host.refusal(&mint("b"), |it| it.key(b"key", b"new").formerly(b"other"));
    assert!(matches!(other, ClaimError::KeyConflict(_)));
}

#[test]
fn racing_claims_of_one_key_or_one_incarnation_grant_one() {
    let host = Host::new();
    let race = |claim: &(dyn Fn(usize) -> Result<Run, ClaimError> + Sync)| {
        std::thread::scope(|scope| {
            let racers = Vec::from_iter((0..8).map(|n| scope.spawn(move || claim(n))));
            racers.into_iter().flat_map(|racer| racer.join().unwrap()).count()
        })
    };
    let run = Incarnation::mint().unwrap();
    let namesake = |n| WorkerId::new(format!("b{n}").parse().unwrap(), run);
    assert_eq!(race(&|n| host.try_start(&mint(&format!("a{n}")), |it| it.key(b"k", b""))), 1);
    assert_eq!(race(&|n| host.try_start(&namesake(n), |it| it.pinned(n % 2 == 0))), 1);
    assert_eq!((host.store.list().unwrap().len(), host.names_in("locks").len()), (2, 0));
}

#[test]
fn a_seal_takes_away_a_claim_that_has_passed_the_fences() {
    let host = Host::new();
    let id = mint("a");
    let pending = host.file(&id).with_extension("claim");
    fs::write(&pending, "").unwrap();
    assert_eq!(host.store.seal(&id).unwrap(), Seal::Forbidden);
    assert!(!pending.exists());
}

#[test]
fn a_retracted_claim_never_ran_and_frees_its_name_and_key() {
    let host = Host::new();
    let keyed = |claim: Claim| claim.key(b"key", b"make");
    let run = host.try_start(&mint("a"), keyed).unwrap();
    host.store.retract(run.record.clone()).unwrap();
    assert_eq!(host.store.seal(&run.id).unwrap(), Seal::Forbidden);

    let again = host.try_start(&mint("a"), keyed).unwrap();
    let record = again.record.clone();
    let id = host.finish(again);
    host.store.retract(record).unwrap();
    assert_eq!(host.verdict(&id).ending(), Some(Ending::Code(7)));
}

#[test]
fn pinned_starts_are_refused_at_their_limit() {
    let host = Host::new();
    let pinned = |claim: Claim| claim.pinned(true);
    let ids = ["a", "b"].map(|name| host.finish(host.try_start(&mint(name), pinned).unwrap()));
    assert!(matches!(host.refusal(&mint("c"), pinned), ClaimError::TooManyPinned(2)));
    host.run("unpinned");
    assert!(host.store.consume(&ids[0]).unwrap());
    assert!(host.try_start(&mint("c"), pinned).is_ok());
}

#[test]
fn state_is_private_and_a_directory_open_to_all_is_refused() {
    let host = Host::new();
    let file = host.file(&host.run("a"));
    let mode = |path: &std::path::Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&file), mode(file.parent().unwrap())), (0o600, 0o700));

    fs::set_permissions(host.dir.path(), fs::Permissions::from_mode(0o777)).unwrap();
    let refused = Store::<()>::open(host.dir.path()).unwrap_err();
    assert_eq!(refused.cause().to_string(), "any user may write to it");
}

#[test]
fn an_unreadable_directory_is_no_sign_of_a_start() {
    let host = Host::new();
    let dir = host.dir.path().join("pinned");
    fs::remove_dir(&dir).unwrap();
    fs::write(&dir, "").unwrap();

    let id = mint("a");
    assert_eq!(host.verdict(&id), unverifiable(Reason::Unreadable));
    assert!(host.store.seal(&id).is_err());
    assert!(matches!(host.refusal(&id, |it| it), ClaimError::Storage(_)));
}
