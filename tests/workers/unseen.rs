//! A process that cannot be seen, or a scan that fails, is never counted as gone.

use std::fs;

use serde_json::json;

use crate::support::{Finish, Home, Ran, program};

/// Makes itself undumpable, as ssh-agent does, so that `hidepid` hides it from its own user.
const HIDDEN: &str = r#"
import ctypes, os, signal, time
PR_SET_DUMPABLE = 4
ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0)
signal.signal(signal.SIGHUP, signal.SIG_IGN)
signal.signal(signal.SIGTERM, signal.SIG_DFL if os.path.exists("yielding") else signal.SIG_IGN)
with open("pid.new", "w") as file:
    print(os.getpid(), file=file)
os.rename("pid.new", "pid")
time.sleep(600)
"#;

/// Runs `script` as an ordinary user, in namespaces whose `/proc` has that `hidepid`.
fn under_hidepid(home: &Home, level: u8, script: &str) -> Option<Ran> {
    home.can_unshare()?;
    home.as_other_user()?;
    program("python3")?;
    fs::write(home.dir().join("hidden.py"), HIDDEN).unwrap();
    let user = "setpriv --reuid=65534 --regid=65534 --clear-groups";
    let init = format!(
        r#"mount -t proc -o hidepid={level} proc /proc && PATH=/usr/bin:/bin {user} bash -ec "$0"; exit"#
    );
    Some(home.program("unshare").args(["-mpf", "bash", "-c", &init, script]).finish())
}

#[test]
fn a_stop_ends_a_process_that_hidepid_hides() {
    let workers = [
        "exec python3 hidden.py",
        "python3 hidden.py & wait",
        "trap \"\" TERM; setsid python3 hidden.py & wait",
        "(setsid python3 hidden.py &); sleep 600",
        "setsid python3 hidden.py >/dev/null 2>&1 & until [ -e pid ]; do sleep 0.01; done",
    ];
    // With the long grace, only a `TERM` that reaches it lets the stop return.
    for (level, mode, grace) in [(2, "--pipe", "0s"), (2, "--pty", "10m"), (1, "--pipe", "0s")] {
        for worker in workers {
            let home = Home::new();
            if grace == "10m" {
                home.open("yielding");
            }
            let exits = if worker.ends_with("done") { "./exeunt wait $id >/dev/null" } else { ":" };
            let script = format!(
                "id=$(./exeunt run -d {mode} -- sh -c '{worker}')
                until [ -e pid ]; do sleep 0.01; done; read pid < pid; {exits}
                cat /proc/$pid/stat 2>/dev/null && exit 70
                ./exeunt stop --json --grace {grace} $id
                while kill -0 $pid 2>/dev/null; do sleep 0.01; done"
            );
            let Some(ran) = under_hidepid(&home, level, &script) else { return };
            let stopped = ran.passes().json();
            assert_eq!(stopped["survivors"], json!([]), "{worker}");
        }
    }
}

#[test]
fn a_hidden_process_is_listed_as_a_survivor() {
    let home = Home::new();
    let script =
        "worker='python3 hidden.py >/dev/null 2>&1 & until [ -e pid ]; do sleep 0.01; done'
        ./exeunt wait --json $(./exeunt run -d --pipe -- sh -c \"$worker\")";
    let Some(ran) = under_hidepid(&home, 2, script) else { return };
    let pid = fs::read_to_string(home.dir().join("pid")).unwrap();
    assert_eq!(ran.passes().json()["survivors"][0]["pid"].to_string(), pid.trim());
}

#[test]
fn a_scan_that_fails_is_said_to_and_is_made_again() {
    let home = Home::new();
    let Some(()) = home.can_unshare() else { return };
    // While init's row cannot be parsed, the table cannot be read.
    let script = r#"
        echo garbage > row; mount --bind row /proc/1/stat
        id=$(exeunt run -d --pipe -- sh -c 'sleep 600 >/dev/null 2>&1 & echo $! > pid')
        exeunt wait --json $id
        exeunt stop --json --grace 0s $id; echo $?
        umount /proc/1/stat
        exeunt status --json $id
        exeunt stop --json $id; echo $?
        exeunt status --json $id
        ! grep -qs sleep /proc/$(cat pid)/cmdline"#;
    let mut inside = home.program("unshare");
    let lines = inside.args(["-Urmpf", "--mount-proc", "bash", "-c", script]).finish().passes();
    let lines = lines.json_lines();
    let left = |at: usize| {
        (lines[at]["survivors"].as_array().unwrap().len(), lines[at]["survivors_unlisted"] == true)
    };
    assert_eq!((left(0), left(1).1, &lines[2]), ((0, true), true, &json!(3)));
    assert_eq!(
        (left(3), left(4), &lines[5], left(6)),
        ((1, false), (0, false), &json!(0), (0, false))
    );
}
