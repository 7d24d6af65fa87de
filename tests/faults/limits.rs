//! Each stated limit at its real size and far past it, with a cap on every process's memory and CPU.
//!
//! The caps are loose. They catch what grows with its input where it should not, on any machine.

use crate::support::{Home, Ran};

/// Endless input ends in a failed allocation or in `SIGXCPU`, unless a limit refuses it first.
#[track_caller]
fn capped(script: &str) -> Ran {
    Home::new().bash(&format!("set -eo pipefail; ulimit -d {} -t 60; {script}", 160 << 10))
}

#[test]
fn a_log_keeps_its_newest_64_mib_of_more_than_fits_in_memory() {
    let script = "exeunt run -d --pipe --name w -- head -c 300M /dev/zero >&2; exeunt wait w >&2
        { exeunt logs w || test $? = 3; } | wc -c; exeunt logs w --tail 1 --plain >&2 || test $? = 3
        du -sm state/workers | cut -f1";
    let sizes = capped(script).passes().says("bytes 0 to 247463936").json_lines();
    assert!(sizes[0] == 64 << 20 && sizes[1].as_u64() <= Some(74), "{sizes:?}");
}

#[test]
fn a_reader_that_lags_holds_the_worker_up_and_fills_no_memory() {
    let script = "head -c 200M /dev/zero | exeunt run --log-limit 1MiB -- cat | wc -c";
    assert_eq!(capped(script).passes().json(), 200 << 20);
}

#[test]
fn a_send_takes_16_mib_and_refuses_what_has_no_end() {
    let script = "exeunt run -d --stdin --name w -- wc -c >&2
        exeunt send w < /dev/zero || head -c 16M /dev/zero | exeunt send w --eof >&2; exeunt logs -f w";
    assert_eq!(capped(script).passes().says("16 MiB").json(), 16 << 20);
}

#[test]
fn a_relay_refuses_what_has_no_end() {
    for noise in ["cat /dev/zero", "yes"] {
        let script = format!("exeunt host add noisy -- {noise}; exeunt ls --on noisy");
        capped(&script).code(3).says("noisy");
        let ran = capped(&format!("exeunt relay < <({noise}) > /dev/null"));
        assert_eq!((ran.status.code(), ran.stderr.lines().count()), (Some(1), 1), "{ran:?}");
    }
}

#[test]
fn the_largest_screen_is_kept_and_read_back() {
    let script = r#"exeunt run -d --size 1000x1000 --name w -- sh -c 'yes | tr -d "\n" | head -c 1000000' >&2
        exeunt wait w >&2; exeunt screen w | tr -cd y | wc -c"#;
    assert_eq!(capped(script).passes().json(), 1_000_000);
}

#[test]
fn a_name_may_be_as_long_as_stated_wherever_it_is_used() {
    let script = r#"name=$(printf %0128d 0); exeunt host add $name -- exeunt relay >&2
        exeunt dispatch --on $name --name $name -- echo out >&2; exeunt wait $name/$name >&2
        exeunt logs --plain $name/$name"#;
    assert_eq!(capped(script).passes().line(), "out");
}

#[test]
fn a_stop_kills_after_five_seconds() {
    let script = r#"exeunt run -d --name w -- sh -c "trap '' TERM HUP; echo ready; sleep 600" >&2
        exeunt wait w --text ready >&2; SECONDS=0; exeunt stop --json w; test $SECONDS -ge 5"#;
    assert_eq!(capped(script).passes().json()["exit"]["name"], "SIGKILL");
}

#[test]
fn a_task_refuses_a_prompt_that_has_no_end_and_cuts_a_result_at_1_mib() {
    capped("yes | exeunt task spawn --json - -- cat").code(1).says("262144 bytes");
    let script =
        "exeunt task spawn --json --wait --quiet go -- sh -c 'yes | head -c 40M' | tail -1";
    let task = capped(script).passes().json();
    assert_eq!(task["result"].as_str().map(str::len), Some(1 << 20));
    assert_eq!(task["truncated"], true);
}
