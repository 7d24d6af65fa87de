//! Records that are damaged, or that a newer build wrote.

use std::fs;
use std::path::Path;

use exeunt_attach::{Cursor, Decision, Ending, Error, Fork, State, TaskId, Tasks, Wait};
use fastrand::Rng;

use crate::world::{Files, TIMEOUT, World, code, files, m, without_checksum};

/// Makes each call that reads or changes a task, and returns the errors.
async fn try_everything(tasks: &Tasks, id: TaskId) -> Vec<Error> {
    let wait = || Wait::new().timeout(TIMEOUT);
    let replay = async {
        let mut journal = tasks.journal(id, Cursor::default()).await?;
        while journal.try_next().await?.is_some() {}
        Ok(())
    };
    let results = [
        replay.await,
        tasks.status(id).await.map(drop),
        tasks.inbox(id).await.map(drop),
        tasks.turns(id).await.map(drop),
        tasks.children(id).await.map(drop),
        tasks.send(id, "x").await.map(drop),
        tasks.withdraw(id, &[m(4)]).await,
        tasks.answer(id, None, Decision::Deny).await.map(drop),
        tasks.reply(id, m(1), wait()).await.map(|reply| assert!(reply.done().is_some())),
        tasks.wait(id, wait()).await.map(|outcome| assert!(outcome.done().is_some())),
        tasks.interrupt(id, None).await.map(drop),
        tasks.cancel(id).await.map(drop),
        tasks.remove(id).await,
    ];
    results.into_iter().filter_map(Result::err).collect()
}

#[tokio::test]
async fn a_newer_format_is_refused_by_name_and_left_alone() {
    let world = World::new().await;
    let (unfinished, finished) = (world.start(&["a", "b"]).await, world.finished(&["a"]).await);
    for id in [unfinished, finished] {
        world.edit(id, "task", r#"{"format":1,"value":{"#, r#"{"format":3,"value":{"prompt":[],"#);
        let before = files(&world.home());
        let errors = try_everything(&world, id).await;
        assert_eq!(errors.iter().map(Error::code).collect::<Vec<_>>(), ["newer_format"; 13]);
        assert!(errors[0].to_string().contains("format 3"));
        assert_eq!(world.fork(Fork::of(id).unwrap()).await.name(), "rejected");
        assert!(files(&world.home()) == before);
    }
}

#[tokio::test]
async fn a_task_that_a_newer_build_began_to_settle_is_left_alone() {
    let world = World::new().await;
    let id = world.start(&["a"]).await;
    world.crash(id, "settled=kill").await;
    world.edit(id, "completion", r#""format":1"#, r#""format":2"#);
    let before = files(&world.home());
    assert_eq!(world.wait_error(id).await, "newer_format");
    assert!(files(&world.home()) == before);
}

#[tokio::test]
async fn an_unknown_outcome_fails_the_task_and_a_broken_one_is_damage() {
    let world = World::new().await;
    let id = world.start(&["a"]).await;
    world.crash(id, "settled=kill").await;
    world.edit(id, "completion", "succeeded", "transcended");
    let outcome = world.finish(id).await;
    assert_eq!((outcome.ending, outcome.result), (Ending::Failed, None));
    assert!(outcome.error.unwrap().contains("transcended"));
    world.edit(id, "outcome", r#""truncated":false"#, r#""truncated":7"#);
    assert_eq!(world.wait_error(id).await, "damaged");
}

#[tokio::test]
async fn a_flipped_digit_is_damage() {
    let world = World::new().await;
    let id = world.finished(&["7"]).await;
    let path = world.dir_of(id).join("outcome");
    fs::write(&path, fs::read_to_string(&path).unwrap().replace("re: 7", "re: 1")).unwrap();
    assert_eq!(world.wait_error(id).await, "damaged");

    // Release 0.1.0 wrote no checksum.
    fs::write(&path, without_checksum(&fs::read_to_string(&path).unwrap())).unwrap();
    assert_eq!(world.result(id).await, "re: 1");
}

#[tokio::test]
async fn a_lost_message_is_damage_and_no_empty_inbox() {
    let world = World::new().await;
    for lost in 1..=4 {
        let id = world.start(&["a", "b", "c", "d", "e", "f"]).await;
        fs::remove_file(world.dir_of(id).join(format!("message.m{lost}"))).unwrap();
        assert_eq!(world.wait_error(id).await, "damaged", "m{lost}");
    }
}

#[tokio::test]
async fn one_damaged_task_harms_no_other() {
    let world = World::new().await;
    let (bad, good) = (world.start(&["a"]).await, world.start(&["child c"]).await);
    fs::write(world.dir_of(bad).join("task"), [0xff, 0]).unwrap();
    fs::write(world.home().join("tasks/all/stray"), "").unwrap();
    assert_eq!(code(world.status(bad).await), "damaged");
    assert_eq!(world.finish(good).await.ending, Ending::Succeeded);
    let listing = world.list().await.unwrap();
    assert_eq!((listing.tasks.len(), listing.unreadable[0].0), (2, bad));
    assert_eq!(world.overview().await.unwrap().next().await.unwrap().unreadable.len(), 1);
    assert_eq!(code(world.remove(bad).await), "damaged");
    world.remove_by_force(bad).await.unwrap();
    assert!(world.list().await.unwrap().unreadable.is_empty());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn settling_a_tree_reads_no_other_task() {
    let world = World::new().await;
    let (other, root) = (world.start(&["a"]).await, world.start(&["b"]).await);
    let child = world.child(root, "c").await;
    let strace = ["strace", "-f", "-o", "calls", "-e", "trace=%file"];
    assert_eq!(world.act_under(&strace, "wait", root, "").end().await, "Succeeded");
    let calls = fs::read_to_string(world.dir.path().join("calls")).unwrap();
    assert!(calls.contains(&format!("{child}/task")) && !calls.contains(&other.to_string()));
    assert_eq!(world.state(other).await, State::Resumable);
}

fn mangle(bytes: &mut Vec<u8>, rng: &mut Rng) {
    const ODD: [&str; 8] =
        ["4294967295", "18446744073709551615", "-1", "0", "null", "[]", "\"m4294967295\"", "\"\""];
    let at = rng.usize(..bytes.len());
    match rng.u8(..8) {
        0 => bytes.truncate(at),
        1 => bytes[at] = rng.u8(..),
        2 => drop(bytes.drain(at..rng.usize(at..=bytes.len()))),
        3 => drop(bytes.splice(at..at, [b'['; 300])),
        // The rest leave the JSON whole, and so reach what lies behind the parser.
        _ => {
            let colons = (1..bytes.len()).filter(|&at| bytes[at - 1..=at] == *b"\":");
            let start = rng.choice(colons.collect::<Vec<_>>()).unwrap() + 1;
            let length = bytes[start..].iter().position(|byte| b",}".contains(byte)).unwrap();
            drop(bytes.splice(start..start + length, rng.choice(ODD).unwrap().bytes()));
        }
    }
}

fn restore(home: &Path, saved: &Files) {
    for old in ["all", "conversations"].map(|name| home.join("tasks").join(name)) {
        fs::remove_dir_all(old).unwrap();
    }
    for (path, (bytes, _)) in saved {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
}

#[tokio::test]
async fn no_mangled_record_or_journal_makes_a_call_panic_or_hang() {
    let world = World::new().await;
    let resumable = world.start(&["say 1;tool t;tokens 3", "remember r", "c", "d", "e"]).await;
    world.withdraw(resumable, &[m(3)]).await.unwrap();
    world.crash(resumable, "turn=kill@3").await;
    let (failed, bystander) = (world.finished(&["a", "fail"]).await, world.finished(&["a"]).await);
    let settling = world.start(&["a"]).await;
    world.crash(settling, "settled=kill").await;

    let saved = files(&world.home());
    let mut rng = Rng::with_seed(8);
    let mut refusals = 0;
    for round in 0..400 {
        let id = rng.choice([resumable, resumable, failed, settling]).unwrap();
        let is_own = |path: &Path| path.to_str().unwrap().contains(&id.to_string());
        let own = saved.iter().filter(|(path, (bytes, _))| is_own(path) && !bytes.is_empty());
        let (path, (bytes, _)) = rng.choice(own.collect::<Vec<_>>()).unwrap();
        // Without its checksum, so that the damage reaches the parser and what lies behind it.
        let mut bytes = without_checksum(str::from_utf8(bytes).unwrap()).into_bytes();
        mangle(&mut bytes, &mut rng);
        restore(&world.home(), &saved);
        fs::write(path, &bytes).unwrap();

        assert_ne!(world.fork(Fork::of(id).unwrap()).await.name(), "indeterminate");
        for error in try_everything(&world, id).await {
            let record = String::from_utf8_lossy(&bytes);
            assert_ne!(error.code(), "internal", "round {round}: {path:?} {record}: {error:?}");
            refusals += usize::from(error.code() == "damaged");
        }
        assert_eq!(world.state(bystander).await, State::Succeeded);
    }
    assert!(refusals > 400);
}
