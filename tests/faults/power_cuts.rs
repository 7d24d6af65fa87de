//! What was acknowledged survives a loss of power, on real file systems.
//!
//! A loop device's image holds only what its file system has sent to the disk. So a copy that is taken
//! while it is mounted, and then opened under a new boot id, is what a power cut would have left.

use crate::support::{Finish, Home, Ran, program, skip};

/// Each is a name, a script that ends with an acknowledgement, and a script that must pass after a
/// cut just then. They run in order, on one disk.
const STEPS: &[(&str, &str, &str)] = &[
    (
        "start",
        "exeunt run -d --name live --key k -- sleep 600 > live",
        r#"exeunt status live | grep -q "$(< live)" && exeunt status live | grep -q 'status unknown'
           test "$(exeunt run -d --name live --key k -- sleep 600)" = "$(< live)"
           status 3 exeunt logs live"#,
    ),
    (
        "exit",
        "exeunt run -d --name build -- sh -c 'seq 5000; exit 7'; status 7 exeunt wait build",
        r#"status 7 exeunt wait build; exeunt logs --plain build > log; seq 5000 | cmp - log
           { exeunt screen --json build || :; } | grep -Eq '"5000"|"no_screen"'
           test "$(exeunt events | grep -c 'build@.*exited')" -le 1"#,
    ),
    (
        "foreground",
        "status 4 exeunt run --name fore -- sh -c 'echo out; echo err >&2; exit 4'",
        r#"status 4 exeunt wait fore; test "$(exeunt logs --stderr fore)" = err"#,
    ),
    (
        "name",
        "exeunt run -d --name build -- sleep 600 > newer",
        r#"status 125 exeunt wait build; exeunt status build | grep -q "$(< newer)""#,
    ),
    ("stop", "exeunt stop build", "exeunt status build | grep -q 'killed by .*stop requested'"),
    (
        "removal",
        "exeunt run --rm --key once --name fore -- sh -c 'echo >> ran'",
        r#"exeunt run --rm --key once --name fore -- sh -c 'echo >> ran' || :; test $(wc -l < ran) = 1
           { exeunt wait fore || test $? = 125; }"#,
    ),
    (
        "event",
        "exeunt events --json > events",
        r#"exeunt events --json > again; head -n $(wc -l < events) again | cmp - events
           test $(grep -c '"type":"started"' again) = $(grep -c '"type":"exited"' again)"#,
    ),
    (
        "dispatch",
        "exeunt dispatch --name sent --key d -- sh -c 'until [ -e go ]; do sleep .02; done; exit 5' > sent",
        r#"exeunt recover | grep "$(< sent)" | grep -q settled"#,
    ),
    (
        "settlement",
        ": > go; status 5 exeunt wait sent; exeunt recover",
        "exeunt ledger show sent | grep -q exited; status 5 exeunt wait sent; exeunt recover",
    ),
    (
        "seal",
        "status 127 exeunt dispatch --name never -- ./missing",
        "exeunt ledger ls --state not_started | grep -q never; ls disk/state/evidence/fences/*.sealed",
    ),
    (
        "spawn",
        "exeunt task spawn --key t one -- cat > task",
        r#"test "$(exeunt task spawn --key t one -- cat)" = "$(< task)"
           test "$(exeunt task wait --quiet "$(< task)")" = one"#,
    ),
    (
        "message",
        r#"exeunt task send "$(< task)" two"#,
        r#"test "$(exeunt task wait --quiet "$(< task)")" = two"#,
    ),
    (
        "result",
        r#"exeunt task wait --quiet "$(< task)""#,
        r#"exeunt task show "$(< task)" | grep -q succeeded
           test "$(exeunt task wait --quiet "$(< task)")" = two"#,
    ),
    ("settings", "exeunt host add far -- true", "exeunt host ls | grep -q far"),
    (
        "queue",
        r#"exeunt group set g --parallel 1
           exeunt task spawn --group g --name first -- sh -c ': > begun; test -e rebooted || sleep 600'
           exeunt task spawn --group g --name second -- echo second
           exeunt task spawn --name third --needs second -- echo third
           until [ -e begun ]; do sleep .02; done"#,
        r#"test "$(exeunt ps --needs-me | grep -c 'task resume [fst]')" = 3
           : > rebooted; exeunt resume > resumed; grep -q 'restart live' resumed
           test "$(exeunt task wait third)" = third; exeunt task wait first
           exeunt status live | grep -q 'status unknown'
           exeunt restart live; exeunt ls --live | grep -q live@"#,
    ),
];

/// `boot IMAGE ID` mounts the disk on a machine that has that boot id.
const PRELUDE: &str = r#"
    set -eu
    export EXEUNT_HOME=$PWD/disk/state
    status() { local wanted=$1 got=0; shift; "$@" || got=$?; test $got = $wanted; }
    boot() {
        echo 0123456789abcdef0123456789abcdef > machine; echo $2 > boot
        mount --bind boot /proc/sys/kernel/random/boot_id
        mkdir -p etc/{upper,work}
        mount -t overlay -o lowerdir=/etc,upperdir=etc/upper,workdir=etc/work overlay /etc
        cp --remove-destination machine /etc/machine-id
        mkdir -p disk; mount -o loop,$OPTIONS $1 disk
    }
    # This shell is the init of a pid namespace, so the others there are its descendants.
    test $$ = 1
    signal() { for pid in /proc/[0-9]*; do [ $pid = /proc/1 ] || kill -$1 ${pid#/proc/} || :; done; }
    cut() {
        local counts=/sys/block/$(basename $(findmnt -no SOURCE disk))/stat before
        signal STOP
        until before=$(< $counts); cp --sparse=always image $1.image; [ "$before" = "$(< $counts)" ]
        do :; done
        signal CONT
    }
"#;

/// Runs a script in namespaces of its own, beside an `image` of that kind of file system.
fn with_image(kind: &str, options: &'static str) -> Option<impl Fn(&str) -> Ran + use<>> {
    if !rustix::process::geteuid().is_root() {
        return skip("it takes root to mount a loop device");
    }
    let (home, mkfs) = (Home::new(), program(&format!("mkfs.{kind}"))?);
    home.bash(&format!("truncate -s 320M image && {} -q image", mkfs.display())).passes();
    let inside = move |script: &str| {
        let mut unshare = home.program("unshare");
        unshare.args(["-mpf", "--mount-proc", "--kill-child", "bash", "-c"]);
        unshare.arg(format!("{PRELUDE}\nset -x\n{script}")).env("OPTIONS", options).finish()
    };
    match inside("boot image probe").status.success() {
        true => Some(inside),
        false => skip(&format!("this kernel cannot mount {kind} from a loop device")),
    }
}

#[track_caller]
fn check(kind: &str, options: &'static str) {
    let Some(inside) = with_image(kind, options) else { return };
    let acts = STEPS.iter().map(|(name, act, _)| format!("{act}\ncut {name}\n"));
    inside(&format!("boot image first\n{}", String::from_iter(acts))).passes();
    for (name, _, holds) in STEPS {
        let usable = "exeunt ls > /dev/null; status 6 exeunt run -- sh -c 'exit 6'";
        inside(&format!("boot {name}.image second\n{holds}\n{usable}\nrm {name}.image")).passes();
    }
}

#[test]
fn what_was_acknowledged_survives_on_ext4() {
    check("ext4", "commit=300");
}

#[test]
fn what_was_acknowledged_survives_on_xfs() {
    check("xfs", "nouuid");
}

#[test]
fn what_was_acknowledged_survives_on_btrfs() {
    check("btrfs", "commit=300");
}

#[test]
fn a_full_btrfs_delays_a_receipt_and_does_not_lose_it() {
    let Some(inside) = with_image("btrfs", "max_inline=0") else { return };
    let script = r#"
        boot image only
        exeunt run -d --name w -- sh -c 'until [ -e go ]; do sleep .02; done; exit 7'
        for size in 1M 4k 4k; do sync -f disk; dd if=/dev/zero bs=$size >> disk/filler || :; done
        : > go
        status 7 exeunt wait w; status 7 exeunt wait w
        rm disk/filler; sync -f disk
        until grep -qs '"code":7' disk/state/evidence/records/??????????????????????????; do sleep .02; done"#;
    inside(script).passes();
}
