//! What the host keeps in its state directory: logs within their budget, keys and events.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;

use super::*;

async fn changes(host: &LocalHost) -> Vec<Change> {
    events(host, None).await.into_iter().map(|(.., change)| change).collect()
}

#[test]
fn the_largest_log_goes_first_with_an_event() {
    let mut limits = Limits::default();
    limits.ended_logs = 1_000_000;
    with_host(limits, async |host| {
        let mut ids = Vec::new();
        for bytes in [200_000, 600_000, 300_000] {
            ids.push(run(host, sh(&format!("head -c {bytes} /dev/zero"))).await);
        }
        let mut dropped = events(host, None).await;
        dropped.retain(|(.., change)| *change == Change::LogDropped);
        assert!(matches!(&dropped[..], [(_, id, _)] if *id == ids[1]), "{dropped:?}");
        assert_eq!(log(host, &ids[0]).await.len(), 200_000);
    });
}

#[test]
fn a_key_covers_the_file_that_is_the_input() {
    check(async |host| {
        let reading = |file| sh("true").key("k").pipes_from(file);
        let first = run(host, reading("/dev/null")).await;
        assert_eq!(start(host, reading("/dev/null")).await, first);
        let refusal = host.start(reading("/dev/zero")).await.unwrap_err();
        assert_eq!(refusal, HostError::KeyConflict(first));
    });
}

#[test]
fn a_held_lock_keeps_no_event_out_of_the_journal() {
    in_dir(Limits::default(), async |host, dir| {
        let lock = File::create(dir.join("events/lock")).unwrap();
        lock.lock().unwrap();
        run(host, sh("exit 7")).await;
        assert_eq!(changes(host).await, [Change::Started, Change::Exited(Ending::Code(7))]);
    });
}

#[test]
fn an_exit_that_two_writers_raced_to_append_is_read_once() {
    in_dir(Limits::default(), async |host, dir| {
        let id = run(host, sh("exit 7")).await;
        // The loser's line is the winner's again: both had settled the journal up to the same point.
        let journal = dir.join("events/00000000000000000000.jsonl");
        let exit = fs::read_to_string(&journal).unwrap().lines().last().unwrap().to_owned();
        writeln!(File::options().append(true).open(journal).unwrap(), "{exit}").unwrap();

        let once = events(host, None).await;
        assert_eq!((once.len(), events(host, Some(once[1].0)).await), (2, vec![]));
        host.remove(&id, false).await.unwrap();
        assert_eq!(changes(host).await[1..], [Change::Exited(Ending::Code(7)), Change::Removed]);
    });
}

#[test]
fn an_event_with_a_flipped_digit_is_a_gap() {
    in_dir(Limits::default(), async |host, dir| {
        let id = run(host, sh("exit 7")).await;
        host.remove(&id, false).await.unwrap();
        let journal = dir.join("events/00000000000000000000.jsonl");
        // The start's line, since racing writers may have appended the exit's twice.
        let at = fs::read_to_string(&journal).unwrap().find(r#""at":""#).unwrap() + 6;
        File::options().write(true).open(journal).unwrap().write_all_at(b"3", at as u64).unwrap();

        let events = host.events(None, false).await.unwrap().map_ok(|it| it.entry.is_some());
        assert_eq!(events.try_collect::<Vec<_>>().await.unwrap(), [false, true, true]);
    });
}
