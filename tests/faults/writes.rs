//! Each write to the state directory fails in turn, and has its writer crash in turn.
//!
//! A story is a script that prints JSON. Its workers note in `ran` that they ran. Afterwards the disk
//! works again, and all that was said and all that is held must agree with those notes.

use std::collections::BTreeSet;
use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::saboteur::{Fault, sabotage};
use crate::support::{Home, in_parallel};

const AT_ONCE: usize = 8;

/// `start NAME VERB OPTION...` notes in `refused` a start that is said not to have happened.
const PRELUDE: &str = r#"
    exeunt() { command exeunt --json "$@"; }
    arm() { : > armed; }
    work='echo $EXEUNT_WORKER_ID >> ran; echo out; eval "$PAUSE"; echo err >&2; exit 5'
    start() { exeunt "${@:2}" --pipe --name $1 -- sh -c "$work"; [ $? != 1 ] || echo $1 >> refused; }
    turn() { exeunt task spawn --wait --quiet --key k go -- sh -c "($work); true"; }
    [ -p pipe ] || mkfifo pipe
"#;

#[derive(Default)]
struct Story {
    script: &'static str,
    settings: &'static str,
    /// What a user would do about a failure, once the disk works again.
    mend: &'static str,
    /// The name whose receipt may be gone.
    released: Option<&'static str>,
    kills_keeper: bool,
    /// Its workers are turns, whose receipts are the task's business.
    is_task: bool,
}

impl Story {
    /// Fails and crashes each step in turn. A disk that stays broken begins at every third.
    fn tell(&self) {
        for (fault, stride) in [(Fault::Fail, 1), (Fault::KeepFailing, 3), (Fault::Crash, 1)] {
            let next = AtomicUsize::new(0);
            let has_more = || self.tell_once(fault, next.fetch_add(stride, Ordering::Relaxed));
            // Most of the time goes in waiting for keepers, which try a receipt again after a second.
            in_parallel(AT_ONCE, AT_ONCE, |_| while has_more() {});
            assert!(next.into_inner() > AT_ONCE * stride + 3, "the saboteur saw too few steps");
        }
    }

    /// Says whether there was such a step.
    fn tell_once(&self, fault: Fault, at: usize) -> bool {
        let home = Home::with_settings(self.settings);
        let (told, step) = sabotage(&home, &format!("{PRELUDE}{}", self.script), fault, at);
        let scene = format!("after {fault:?} of {step:?}, which is step {at}:\n{}", told.stderr);
        assert!(!told.stderr.contains("panicked"), "a panic, {scene}");
        let notes = |file| fs::read_to_string(home.dir().join(file)).unwrap_or_default();
        for refused in notes("refused").lines() {
            assert!(!notes("ran").contains(&format!("{refused}@")), "a refused start ran, {scene}");
        }
        if !self.mend.is_empty() {
            let mended = home.bash(&format!("rm -f refused\n{PRELUDE}{}", self.mend));
            assert!(mended.status.success(), "no mending: {}, {scene}", mended.stderr);
        }
        self.audit(&home, &notes("ran"), told.json_lines(), &scene);
        step.is_some()
    }

    fn audit(&self, home: &Home, ran: &str, mut said: Vec<Value>, scene: &str) {
        let names: BTreeSet<_> = ran.lines().map(|id| id.split_once('@').unwrap().0).collect();
        assert!(names.len() == ran.lines().count(), "a double start, {scene}");
        let (events, held) = (home.events(), home.run(&["ls", "--json"]).passes().json_lines());
        assert!(events.iter().all(|it| it["type"] != "gap"), "a damaged event, {scene}");
        assert!(held.iter().all(|it| it["verdict"] == "exited"), "an unsettled worker, {scene}");
        said.extend(events.iter().chain(&held).cloned());

        for id in ran.lines().filter(|_| !self.is_task) {
            let about = |it: &&Value| it["id"] == id && !it["exit"].is_null();
            assert_eq!(events.iter().filter(about).count(), 1, "events of the exit, {scene}");
            let mut exits = Vec::from_iter(said.iter().filter(about).map(|it| &it["exit"]));
            exits.dedup();
            let is_lost = exits == [&json!({"kind": "status_unknown"})];
            let is_own = exits == [&json!({"kind": "code", "code": 5})];
            assert!(is_own || is_lost && self.kills_keeper, "{exits:?}, {scene}");

            if !held.iter().any(|it| it["id"] == id) {
                assert_eq!(id.split('@').next(), self.released, "a lost receipt, {scene}");
            } else if is_own {
                let log = home.run(&["logs", id]);
                let is_whole = log.stdout.len() == "out\nerr\n".len() && log.status.success();
                assert!(is_whole || log.status.code() == Some(3), "an unannounced gap, {scene}");
            }
        }
        let sockets = fs::read_dir(home.state().join("live")).unwrap().count();
        assert_eq!(sockets, 0, "a socket is left behind, {scene}");
    }
}

#[test]
fn a_first_start_and_its_exit_are_told_truly() {
    Story { script: "arm; start w run -d; exeunt wait w", ..Story::default() }.tell();
}

#[test]
fn a_start_with_a_key_runs_once_however_it_is_retried() {
    let script = "exeunt ls; arm; start w run -d --key k";
    let mend = "start w run -d --key k; exeunt wait w; test ! -e refused";
    Story { script, mend, ..Story::default() }.tell();
}

#[test]
fn a_stop_leaves_nothing_running() {
    let script = r#"export PAUSE="trap 'echo err; exit 5' TERM; sleep 600 & echo > pipe; wait"
        start w run -d; read < pipe; arm; exeunt stop w || { rm armed; exeunt stop w; }"#;
    Story { script, ..Story::default() }.tell();
}

#[test]
fn a_removal_can_be_repeated_until_nothing_is_left() {
    let script = "start w run -d; exeunt wait w; arm; exeunt rm w";
    let mend = r#"exeunt rm $(< ran) && test -z "$(exeunt ls; find state/workers -name 'w@*')""#;
    Story { script, mend, released: Some("w"), ..Story::default() }.tell();
}

#[test]
fn an_eviction_loses_no_exit_that_a_dead_keeper_left_unannounced() {
    let script = r#"EXEUNT_FAILPOINT=after-receipt=kill-group exeunt run --name old -- sh -c "$work" &> /dev/null
        PAUSE='read _ < pipe' start w run -d; arm; echo > pipe; exeunt wait w"#;
    Story { script, settings: "receipts = 1", released: Some("old"), ..Story::default() }.tell();
}

#[test]
fn an_exit_whose_keeper_died_is_recovered_once_though_the_journal_turns_over() {
    let script = r#"PAUSE='read _ < pipe' EXEUNT_FAILPOINT=before-receipt=kill-group start w run -d
        journal=$(echo state/events/*.jsonl); line=$(< $journal)
        for _ in {1..8}; do printf '%s%131072s\n' "$line"; done > $journal
        arm; echo > pipe; exeunt wait w; exeunt wait w"#;
    Story { script, kills_keeper: true, ..Story::default() }.tell();
}

#[test]
fn a_start_that_is_sealed_stays_sealed() {
    let script = ": > doomed; exeunt recover; arm; start w dispatch";
    let mend = "exeunt recover && ! exeunt ledger ls | grep -v not_started";
    Story { script, mend, ..Story::default() }.tell();
}

#[test]
fn a_dispatch_is_settled_on_its_own_exit() {
    let script = "exeunt recover; arm; start w dispatch --key k; exeunt wait w; exeunt recover";
    let mend =
        r#"start w dispatch --key k; exeunt wait w; exeunt recover && test -z "$(exeunt ls)""#;
    Story { script, mend, released: Some("w"), ..Story::default() }.tell();
}

#[test]
fn a_task_s_turn_runs_once_whatever_fails() {
    let script = "exeunt task ls; arm; turn";
    // A log that could not be written fails the task, which says so.
    let mend = r#"turn | tail -1 |
        grep -Eq '"state":"succeeded","result":("out\\n"|.*"truncated":true)|result was lost' &&
        test -z "$(exeunt ls)""#;
    Story { script, mend, is_task: true, ..Story::default() }.tell();
}
