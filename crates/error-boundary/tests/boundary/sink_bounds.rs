//! Log files are bounded in size and in number.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::symlink;
use std::os::unix::process::parent_id;
use std::time::{Duration, UNIX_EPOCH};
use std::{process, thread};

use tracing::{info, warn};
use tracing_subscriber::layer::SubscriberExt;

use crate::program::{Program, entries, listing};
use crate::sink_lines::{install, sink};

const FILE_BYTES: u64 = 256 * 1024;
const ROTATED: &str = "INFO earlier lines are in the .old file, and any before those are gone";

/// Above any pid that Linux or macOS gives out.
const ENDED: u32 = 5_000_000;

fn log_kilobytes(lines: Range<usize>) {
    lines.for_each(|line| info!("{line} {}", "x".repeat(1000)));
}

fn numbers(entries: &[String]) -> Vec<usize> {
    entries.iter().flat_map(|entry| entry.split(' ').nth(1).unwrap().parse()).collect()
}

/// Runs `log` under a new sink, as each new process does.
fn as_a_new_process(log: impl FnOnce()) {
    let (layer, _) = sink().into_layer().unwrap();
    tracing::subscriber::with_default(tracing_subscriber::registry().with(layer), log);
}

fn new_processes(count: usize) {
    (0..count).for_each(|_| as_a_new_process(|| (0..2).for_each(|_| info!("a line"))));
}

/// Leaves the files of `pid`, last written `age` seconds before some fixed time.
fn leave(pid: u32, extensions: &[&str], age: u32) {
    fs::create_dir_all("logs").unwrap();
    for extension in extensions {
        let file = File::create(format!("logs/my-app-{pid}.{extension}")).unwrap();
        file.set_modified(UNIX_EPOCH + Duration::from_secs((1 << 30) - u64::from(age))).unwrap();
    }
}

/// Which of the `ENDED + n` still have a file with `extension`.
fn left(extension: &str) -> Vec<u32> {
    let has_one = |n: &u32| fs::exists(format!("logs/my-app-{}.{extension}", ENDED + n)).unwrap();
    (0..1000).filter(has_one).collect()
}

#[test]
fn a_full_file_is_set_aside_and_the_newest_lines_are_kept() {
    let ran = Program::of(|| {
        install();
        log_kilobytes(0..1000);
    })
    .run();
    let (new, old) = (ran.log(), ran.log().with_extension("log.old"));
    assert!((FILE_BYTES..FILE_BYTES + 2000).contains(&fs::metadata(&old).unwrap().len()));
    assert!(fs::metadata(&new).unwrap().len() < FILE_BYTES + 2000);
    assert_eq!(entries(&new)[0], ROTATED);
    let kept = numbers(&[entries(old), entries(new)].concat());
    assert_eq!(kept, (kept[0]..1000).collect::<Vec<_>>());
    assert_eq!(listing(ran.path("logs")).len(), 3, "the two, and the count of processes");
}

#[test]
fn writers_that_share_a_named_file_lose_and_tear_no_line() {
    let program = Program::of(|| {
        thread::scope(|scope| {
            for first in [0, 100, 200, 300] {
                scope.spawn(move || as_a_new_process(|| log_kilobytes(first..first + 100)));
            }
        });
    });
    let ran = program.env("MY_APP_LOG", "shared").run();
    let mut kept =
        numbers(&[entries(ran.path("shared.old")), entries(ran.path("shared"))].concat());
    kept.sort();
    assert_eq!(kept, (0..400).collect::<Vec<_>>());
}

#[test]
fn a_writer_does_not_wait_for_another_that_is_setting_the_file_aside() {
    let program = Program::of(|| {
        install();
        let other = File::create("shared").unwrap();
        other.lock().unwrap();
        log_kilobytes(0..300);
        assert_eq!(numbers(&entries("shared")).len(), 300);
        other.unlock().unwrap();
        info!("next");
        assert_eq!(entries("shared"), [ROTATED, "INFO next"]);
    });
    program.env("MY_APP_LOG", "shared").run();
}

#[test]
fn a_named_link_is_followed_and_never_renamed() {
    let program = Program::of(|| {
        symlink("target", "link").unwrap();
        install();
        log_kilobytes(0..300);
    });
    let ran = program.env("MY_APP_LOG", "link").run();
    assert_eq!(listing(ran.path(".")), ["link", "target"]);
    assert_eq!(entries(ran.path("target")).len(), 300);
}

#[test]
fn one_process_in_64_prunes_to_the_newest_128() {
    Program::of(|| {
        for _ in 0..2 {
            // The higher the pid, the newer, so that the order of names is no help.
            (0..200).for_each(|n| leave(ENDED + n, &["log", "log.old"], 200 - n));
            new_processes(63);
            assert_eq!(left("log").len(), 200);
            new_processes(1);
            assert_eq!(left("log"), (72..200).collect::<Vec<_>>());
            assert_eq!(left("log.old"), left("log"));
        }
    })
    .run();
}

#[test]
fn routine_logs_never_push_out_one_with_a_warning() {
    Program::of(|| {
        (0..200).for_each(|n| leave(ENDED + n, &["log"], n));
        (200..400).for_each(|n| leave(ENDED + n, &["log", "warned"], n));
        new_processes(64);
        assert_eq!(left("log"), (0..128).chain(200..328).collect::<Vec<_>>());
        assert_eq!(left("warned"), (200..328).collect::<Vec<_>>());
    })
    .run();
}

#[test]
fn the_first_warning_marks_the_log() {
    Program::of(|| {
        let marked = || fs::exists(format!("logs/my-app-{}.warned", process::id())).unwrap();
        install();
        info!("i");
        assert!(!marked());
        warn!("w");
        assert!(marked());
    })
    .run();
}

#[test]
fn pruning_spares_live_processes_and_other_peoples_files() {
    Program::of(|| {
        (0..200).for_each(|n| leave(ENDED + n, &["log"], n));
        leave(parent_id(), &["log"], 1000);
        leave(ENDED + 999, &["txt", "log.gz"], 1000);
        let others = ["notes.log", "my-app-x.log", "my-app-0.log", "my-app2-5000999.log"];
        others.iter().for_each(|name| fs::write(format!("logs/{name}"), "").unwrap());
        let before = listing("logs");

        new_processes(64);
        let after = listing("logs");
        let gone: Vec<_> = before.into_iter().filter(|name| !after.contains(name)).collect();
        assert_eq!(
            gone,
            (128..200).map(|n| format!("my-app-{}.log", ENDED + n)).collect::<Vec<_>>()
        );
    })
    .run();
}

#[test]
fn a_file_that_cannot_be_pruned_is_reported_and_saves_no_other() {
    let ran = Program::of(|| {
        (0..200).for_each(|n| leave(ENDED + n, &["log"], n));
        fs::create_dir(format!("logs/my-app-{}.log.old", ENDED + 128)).unwrap();
        new_processes(64);
        assert_eq!(left("log").len(), 128);
    })
    .run();
    assert_eq!(ran.stderr.lines().count(), 1, "{}", ran.stderr);
    assert!(ran.stderr.starts_with("my-app: warning: cannot keep the diagnostics in "));
    assert_eq!(entries(ran.log()).len(), 128);
}
