//! Each module's rules, against a real disk and real processes.
#![cfg(test)]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use exeunt_sys::fs::{LockKind, PrivateDir};
use exeunt_sys::process::{ProcessId, probe};
use exeunt_sys::record::{self, DecodeError};
use exeunt_sys::time::Timestamp;
use exeunt_sys::{Backoff, digest};

fn scratch() -> (tempfile::TempDir, PrivateDir) {
    let scratch = tempfile::tempdir().unwrap();
    let dir = PrivateDir::open(scratch.path().join("state")).unwrap();
    (scratch, dir)
}

#[test]
fn any_flipped_digit_is_damage() {
    let sound = record::encode(&(7, "exit 130")).unwrap();
    assert_eq!(record::decode::<(u8, String)>(&sound).unwrap(), (7, "exit 130".into()));
    for at in (0..sound.len()).filter(|&at| sound[at].is_ascii_digit()) {
        for digit in (b'0'..=b'9').filter(|&digit| digit != sound[at]) {
            let mut flipped = sound.clone();
            flipped[at] = digit;
            let read = record::decode::<(u8, String)>(&flipped);
            assert!(matches!(read, Err(DecodeError::Damaged(_))), "{}", flipped.escape_ascii());
        }
    }
}

#[test]
fn the_checksum_is_an_ordinary_last_field() {
    assert_eq!(
        record::encode(&7).unwrap(),
        b"{\"format\":1,\"value\":7,\"checksum\":\"1617b019\"}\n"
    );
}

#[test]
fn a_record_without_a_checksum_opens() {
    for stored in [r#"{"format":1,"value":7}"#, "{ \"value\": 7, \"format\": 1 }\n"] {
        assert_eq!(record::decode::<u8>(stored.as_bytes()).unwrap(), 7);
    }
}

#[test]
fn a_newer_format_is_named_whatever_it_holds() {
    let sealed = record::encode_flat(&serde_json::json!({"format": 12, "other": []})).unwrap();
    for stored in [&sealed[..], br#"{"format":12}"#] {
        assert!(matches!(record::decode::<u8>(stored), Err(DecodeError::Newer(12))));
    }
}

#[test]
fn a_timestamp_keeps_its_precision() {
    for fraction in ["120", "120000", "123456", "120000000", "123456789"] {
        let text = format!("2026-01-05T09:14:03.{fraction}Z");
        assert_eq!(text.parse::<Timestamp>().unwrap().to_string(), text);
    }
    assert_eq!(Timestamp::now().to_string().len(), "2026-01-05T09:14:03.120Z".len());
}

#[test]
fn an_unpublished_file_leaves_nothing_and_a_new_one_replaces_nothing() {
    let (_scratch, dir) = scratch();
    drop(dir.stage(b"never").unwrap());
    dir.write_new("file", b"first").unwrap();
    dir.write_new("file", b"second").unwrap();
    assert_eq!(dir.names().unwrap(), ["file"]);
    assert_eq!(dir.read("file").unwrap().unwrap(), b"first");
}

#[test]
fn only_the_strict_check_refuses_a_sticky_directory() {
    let (_scratch, dir) = scratch();
    for (mode, expected) in [(0o755, [true, true]), (0o1777, [true, false]), (0o777, [false; 2])] {
        fs::set_permissions(dir.path(), fs::Permissions::from_mode(mode)).unwrap();
        let opened = [PrivateDir::open(dir.path()), PrivateDir::open_strict(dir.path())];
        assert_eq!(opened.map(|it| it.is_ok()), expected, "{mode:o}");
    }
}

#[test]
fn each_kind_of_lock_excludes_until_it_is_dropped() {
    let (_scratch, dir) = scratch();
    use LockKind::{Flock, Ofd, Temporary};
    for (name, kind) in [("flock", Flock), (".", Flock), ("temporary", Temporary), ("ofd", Ofd)] {
        let lock = dir.try_lock_as(name, kind).unwrap().unwrap();
        let refused = dir.lock_as(name, kind, Duration::from_millis(1)).unwrap_err();
        assert_eq!(refused.cause().kind(), std::io::ErrorKind::TimedOut);
        assert_eq!(dir.is_locked("ofd").unwrap(), kind == Ofd);
        drop(lock);
        assert!(dir.try_lock_as(name, kind).unwrap().is_some());
        assert_eq!(dir.has(name).unwrap(), kind != Temporary);
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_write_wakes_its_watch() {
    use exeunt_sys::watch::{FileEvents, Interest};
    let ((_scratch, dir), events) = (scratch(), FileEvents::new().unwrap());
    let id = events.add(dir.path(), Interest::Writes).unwrap();
    dir.append("log", b"line").unwrap();
    assert_eq!(events.next().await.unwrap(), [Some(id)]);
}

#[test]
fn a_child_is_found_until_it_is_reaped() {
    let mut child = std::process::Command::new("true").spawn().unwrap();
    let found = probe(child.id());
    child.wait().unwrap();
    let found = found.unwrap().unwrap();
    assert_eq!(found.parent, std::process::id());
    assert_ne!(ProcessId::of(child.id()).unwrap(), Some(found.id()));
    assert!(probe(0).is_err());
}

#[test]
fn stored_digests_keep_their_encodings() {
    assert!(digest::sha256(b"abc").starts_with("ba7816bf8f01cfea"));
    assert_eq!(digest::sha256_of_parts(&[b"ab"]), digest::sha256(b"\x02\0\0\0\0\0\0\0ab"));
}

#[test]
fn delays_double_up_to_their_cap() {
    let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(5));
    assert_eq!([(); 5].map(|()| backoff.next_delay().as_secs()), [1, 2, 4, 5, 5]);
    backoff.reset();
    assert_eq!([backoff.peek(), backoff.delay(u32::MAX)].map(|it| it.as_secs()), [1, 5]);
}
