//! The journal and its readers.

use std::fs::{self, File};
use std::io::Write;

use exeunt_attach::limits::{EVENT_BYTES, JOURNAL_BYTES};
use exeunt_attach::{Cursor, Ending, Event};

use crate::actor::Actor;
use crate::world::{World, m};

#[tokio::test]
async fn a_follower_gets_every_event_once_and_drives_nothing() {
    let world = World::new().await;
    let id = world.start(&["say 1", "gate g;tool t"]).await;
    let mut journal = world.journal(id, Cursor::default()).await.unwrap();
    assert_eq!((journal.try_next().await.unwrap(), world.asked(id)), (None, String::new()));

    let _executor: Actor = world.act("wait", id, "");
    let mut followed = Vec::new();
    while let Some(entry) = journal.next().await.unwrap() {
        if matches!(entry.event, Event::TurnStarted { turn: 2, .. }) {
            world.open_gate("g");
        }
        followed.push(entry);
        let cursor = journal.cursor().to_string().parse().unwrap();
        journal = world.journal(id, cursor).await.unwrap();
    }
    assert_eq!(followed.len(), 8);
    assert_eq!(followed, world.entries(id).await);
}

#[tokio::test]
async fn a_last_line_torn_anywhere_loses_only_itself() {
    let world = World::new().await;
    let line = r#"{"type":"notice","text":"é","at":"2020-01-01T00:00:00Z"}"#.as_bytes();
    for torn in 0..line.len() {
        let id = world.start(&["a", "b"]).await;
        world.turn(id, m(0)).await;
        let mut file = File::options().append(true).open(world.dir_of(id).join("journal")).unwrap();
        file.write_all(&line[..torn]).unwrap();
        let mut follower = world.journal(id, Cursor::default()).await.unwrap();
        while follower.try_next().await.unwrap().is_some() {}

        world.finish(id).await;
        let next = follower.next().await.unwrap().unwrap();
        assert!(matches!(next.event, Event::Attached { .. }), "{next:?}");
        assert_eq!(world.entries(id).await.len(), 7);
    }
}

#[tokio::test]
async fn long_text_is_split_and_any_other_long_event_is_cut_and_flagged() {
    let world = World::new().await;
    let id = world.start(&["say 40000;notice 40000"]).await;
    world.finish(id).await;
    let mut said = String::new();
    for entry in world.entries(id).await {
        assert!(entry.json().len() < EVENT_BYTES);
        assert_eq!(entry.truncated, matches!(entry.event, Event::Notice { .. }));
        if let Event::Text { text } = entry.event {
            said += &text;
        }
    }
    assert!(said == "\u{1}é".repeat(40000));
}

#[tokio::test]
async fn a_full_journal_says_so_once_and_the_task_goes_on() {
    let world = World::new().await;
    let id = world.start(&["say 1000", "b"]).await;
    let path = world.dir_of(id).join("journal");
    let nearly_full = JOURNAL_BYTES - 1000;
    File::options().write(true).open(&path).unwrap().set_len(nearly_full).unwrap();
    world.turn(id, m(0)).await;
    assert_eq!(world.result(id).await, "re: b");

    assert!(path.metadata().unwrap().len() <= JOURNAL_BYTES);
    let events: Vec<_> = world.entries(id).await.into_iter().map(|entry| entry.event).collect();
    assert!(matches!(
        events[..],
        [Event::Attached { .. }, Event::TurnStarted { .. }, Event::JournalFull]
    ));
}

#[tokio::test]
async fn a_journal_that_cannot_be_written_fails_no_task() {
    let world = World::new().await;
    let id = world.start(&["say 1"]).await;
    let path = world.dir_of(id).join("journal");
    fs::remove_file(&path).unwrap();
    fs::create_dir(&path).unwrap();
    assert_eq!(world.finish(id).await.ending, Ending::Succeeded);
}

#[tokio::test]
async fn an_event_of_a_newer_build_is_passed_on() {
    let world = World::new().await;
    let id = world.start(&["a"]).await;
    let line = r#"{"type":"novel","with":[1],"at":"2020-01-01T00:00:00Z"}"#;
    fs::write(world.dir_of(id).join("journal"), format!("{line}\n")).unwrap();
    let entry = world.entries(id).await.remove(0);
    assert_eq!((entry.json(), &entry.event), (line, &Event::Unknown));
}
