//! What ends with time, and what no clock can end.

use super::*;

fn keyed(claim: Claim) -> Claim {
    claim.key(b"key", b"make")
}

#[test]
fn a_key_and_a_name_last_a_whole_term_past_their_record_and_a_fence_lasts_on() {
    let host = Host::new();
    let first = host.finish(host.try_start(&mint("a"), keyed).unwrap());
    let sealed = mint("b");
    host.store.seal(&sealed).unwrap();
    for is_released in [false, false, false, true] {
        if is_released {
            assert!(host.store.consume(&first).unwrap());
        }
        assert_eq!(host.a_week_later(), []);
        assert!(matches!(host.refusal(&mint("c"), keyed), ClaimError::Retry(id) if id == first));
        assert_eq!(host.resolve("a").as_ref(), Some(&first));
    }

    host.a_week_later();
    assert_eq!((host.names_in("keys"), host.names_in("names")), (vec![], vec![]));
    assert!(host.names_in("fences").iter().all(|file| file.starts_with("day.")));
    assert!(matches!(host.refusal(&first, |it| it), ClaimError::AlreadyStarted));
    assert!(matches!(host.refusal(&sealed, |it| it), ClaimError::Sealed));
    assert_eq!(host.store.seal(&first).unwrap(), Seal::Unprovable);
    assert!(host.try_start(&mint("c"), keyed).is_ok());
}

#[test]
fn a_wall_clock_alone_expires_nothing() {
    let host = Host::new();
    let first = host.finish(host.try_start(&mint("a"), keyed).unwrap());
    host.store.consume(&first).unwrap();
    for _ in 0..3 {
        host.edit_timer(|timer| timer["wall"] = "2001-01-01T00:00:00Z".into());
        host.evict();
    }
    assert!(matches!(host.refusal(&mint("b"), keyed), ClaimError::Retry(id) if id == first));
}

#[test]
fn a_wrong_clock_blocks_no_start_even_once_its_fences_are_archived() {
    let host = Host::new();
    let (now, year) = (SystemTime::now(), 365 * 24 * HOUR);
    for time in [now + year, now, now - year, now + year, now] {
        let id = host.run_minted("a", time);
        host.store.consume(&id).unwrap();
        assert_eq!(host.store.seal(&mint_at("b", time)).unwrap(), Seal::Forbidden);
        assert_eq!([host.a_week_later(), host.a_week_later()].concat(), []);
    }
    // A horizon that lies ahead of the clock.
    let horizon = mint_at("a", now + year).incarnation().to_string();
    fs::write(host.dir.path().join("fences/horizon"), horizon).unwrap();
    host.run("a");
}

#[test]
fn what_a_crash_left_half_made_is_swept_a_term_later() {
    let host = Host::new();
    let [old, fresh] =
        [".tmpold", ".tmpfresh"].map(|name| host.dir.path().join("records").join(name));
    let [of_finished, of_nobody] = [host.run("a"), mint("b")].map(|id| host.spare(&id));
    let (claim, lock) = (of_nobody.with_extension("claim"), host.dir.path().join("locks/name.b"));
    let leftovers = [old, of_finished, of_nobody, claim, lock];
    leftovers.iter().for_each(|path| fs::write(path, "").unwrap());
    let damaged = host.start("c");
    fs::write(host.file(&damaged.id), "").unwrap();

    host.a_week_later();
    fs::File::create(&fresh).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    host.a_week_later();
    assert_eq!(leftovers.map(|path| path.exists()), [false; 5]);
    assert_eq!([fresh, host.spare(&damaged.id)].map(|path| path.exists()), [true; 2]);
}
