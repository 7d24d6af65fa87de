//! Coordinators that are killed, and ledgers that fail.

use std::fs;
use std::time::Instant;

use super::{dispatch, ended, on_both, recover, server, sharing};
use crate::support::{Finish, Home, wait_until};

/// The library's tests stop a coordinator between any two steps. This also kills it within them.
#[test]
fn a_coordinator_killed_at_any_moment_loses_and_repeats_nothing() {
    const ROUNDS: u32 = 24;
    on_both(|home| {
        dispatch(home, &[], "exit 9");
        let began = Instant::now();
        dispatch(home, &[], "exit 9");
        let lifetime = began.elapsed();

        for round in 0..ROUNDS {
            let (key, script) = (round.to_string(), format!("echo {round} >> runs; exit 9"));
            for args in [&["dispatch", "--key", &key, "--", "sh", "-c", &script][..], &["recover"]]
            {
                let _kill_guard = home.command(args).begin();
                std::thread::sleep(lifetime * round / ROUNDS);
            }
            dispatch(home, &["--key", &key], &script);
        }
        home.wait_until_nothing_runs();
        recover(home, 0);

        let runs = fs::read_to_string(home.dir().join("runs")).unwrap();
        let mut runs: Vec<u32> = runs.lines().map(|line| line.parse().unwrap()).collect();
        runs.sort_unstable();
        assert_eq!(runs, Vec::from_iter(0..ROUNDS));
        let all = home.run(&["ledger", "ls", "--json"]).passes().json_lines();
        let ran: Vec<_> = all.iter().filter(|it| it["state"] != "not_started").collect();
        assert_eq!(ran.len(), ROUNDS as usize + 2);
        assert!(ran.iter().all(|it| it["exit"]["code"] == 9 && it["pinned"] == false));
        assert_eq!(home.run(&["ls"]).passes().text(), "");
    });
}

#[test]
fn a_full_ledger_starts_nothing_and_loses_no_receipt() {
    let home = Home::new();
    let Some(()) = home.can_unshare() else { return };
    let script = r#"
        mkdir small && mount -t tmpfs -o size=1m tmpfs small || exit 99
        export EXEUNT_LEDGER=$PWD/small/ledger
        exeunt wait "$(exeunt dispatch --name w -- sh -c 'exit 5')" > /dev/null
        cat /dev/zero > small/filler 2> /dev/null
        exeunt dispatch --json -- touch ran; exeunt recover --json; echo $?
        rm small/filler; exeunt recover --json"#;
    let lines =
        home.program("unshare").args(["-Urm", "bash", "-c", script]).finish().passes().json_lines();
    assert_eq!(lines[0]["error"]["code"], "ledger_full");
    assert_eq!((super::gist(&lines[1]), &lines[2]), ("w deferred ledger_full".into(), &3.into()));
    assert_eq!(lines[3]["exit"]["code"], 5);
    assert!(!home.dir().join("ran").exists());
}

#[test]
fn a_damaged_ledger_is_named_and_loses_no_receipt() {
    let home = Home::new();
    let id = ended(&home, &["--name", "w"], "exit 5");
    let path = home.state().join("ledger.sqlite");
    let sound = fs::read(&path).unwrap();
    let mut scribbled = sound.clone();
    scribbled[4096..].fill(0xff);

    for damaged in [b"not a database".repeat(100), scribbled, sound[..6000].to_vec()] {
        fs::write(&path, damaged).unwrap();
        let ran = home.run(&["recover", "--json"]).code(1).says("ledger.sqlite");
        assert_eq!(ran.json()["error"]["code"], "ledger_damaged");
        home.run(&["dispatch", "--", "true"]).code(1).says("the ledger is damaged");
        home.run(&["wait", &id]).code(5);
    }
    fs::write(&path, sound).unwrap();
    assert_eq!(recover(&home, 0), ["w settled exited"]);
}

#[test]
fn a_server_that_is_down_loses_no_receipt_and_a_watch_outlasts_it() {
    let Some(mut server) = server() else { return };
    let home = sharing(&server);
    let id = dispatch(&home, &["--name", "w"], &format!("{}; exit 5", home.gate("go")));
    let watch = home.command(&["recover", "--watch"]).begin();
    wait_until("the adoption", || watch.stdout().contains("adopted"));

    server.crash();
    home.open("go");
    home.run(&["wait", &id]).code(5);
    assert_eq!(
        home.run(&["recover", "--json"]).code(1).json()["error"]["code"],
        "ledger_unreachable"
    );
    wait_until("the complaint", || watch.stderr().contains("cannot be reached"));

    server.start(&["fsync=off"]);
    wait_until("the settlement", || watch.stdout().contains("exited with code 5"));
}

#[test]
fn a_password_is_never_printed_or_logged() {
    let home = Home::new();
    let nowhere = format!("postgres://me:s3cret@/db?host={}", home.dir().display());
    for (url, cause) in [
        (&*nowhere, "cannot be reached"),
        (&nowhere.replace("s3", "@s3"), "%40"),
        (&nowhere.replace("postgres", "postgress"), "postgres:// URL"),
    ] {
        for args in [&["recover", "--json"][..], &["wait", "nobody"]] {
            let ran = home.command(args).env("EXEUNT_LEDGER", url).finish().says(cause);
            assert!(!(ran.text() + &ran.stderr).contains("s3cret"), "{ran:?}");
        }
    }
    let unquoted = Home::with_settings(&format!("ledger = {nowhere}"));
    assert!(!unquoted.run(&["recover"]).code(1).stderr.contains("s3cret"));
    assert!(!home.diagnostics().contains("s3cret"));
}
