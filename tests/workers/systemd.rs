//! Workers under a real systemd user manager, which each test starts for itself.

use std::fs;

use crate::support::{Finish, Home, program, skip};

const PRELUDE: &str = r#"
    field() { exeunt status --json "$1" | python3 -c "import json, sys; print(json.load(sys.stdin)['$2'] or '')"; }
    # A manager that is slow gives the scope after the start.
    scoped() { until [ -n "$(field "$1" cgroup 2> /dev/null)" ]; do sleep .02; done; }
    cgroup_of() { echo "/sys/fs/cgroup$(sed -n 's/^0:://p' "/proc/$1/cgroup")"; }
    in_editor() { systemd-run --user -qd --unit editor -E PATH="$PATH" sh -c "$1; : > started; exec sleep 600"; until [ -e started ]; do sleep .02; done; }
    status() { local wanted=$1 got=0; shift; "$@" || got=$?; test $got = $wanted; }
"#;

#[track_caller]
fn under_a_manager(script: &str) -> Option<()> {
    let home = Home::new();
    program("systemd-run")?;
    fs::write(home.dir().join("systemd.sh"), include_str!("systemd.sh")).unwrap();
    let run = |script: &str| home.program("bash").args(["systemd.sh", script]).finish();
    // In a container's cgroups of version 1, a worker rightly stays where it is.
    let probe = run("exeunt doctor | grep 'in no systemd session'");
    if !probe.status.success() {
        return skip(&format!("no private systemd manager can run here: {}", probe.stderr));
    }
    run(&format!("{PRELUDE}\n{script}")).passes();
    Some(())
}

#[test]
fn workers_and_tasks_outlive_their_starters_unit() {
    under_a_manager(
        r#"echo 'until [ -e go ]; do sleep .02; done; echo done; exit $1' > job
        in_editor 'exeunt run -d --name w -- sh job 7; exeunt run -d --pipe --name p -- sh job 8
            exeunt task spawn --name first -- sh job 0; exeunt task spawn --name second --needs first -- echo after'
        editor=/sys/fs/cgroup$(systemctl --user show -P ControlGroup editor)
        until [ "$(wc -l < $editor/cgroup.procs)" = 1 ]; do sleep .02; done
        systemctl --user stop editor
        : > go
        status 7 exeunt wait w; status 8 exeunt wait p
        test "$(exeunt logs p)" = done; test "$(exeunt task wait second)" = after
        until [ -z "$(systemctl --user list-units -q --all 'exeunt-*')" ]; do sleep .02; done"#,
    );
}

#[test]
fn a_stop_kills_the_cgroup_even_if_the_tree_ends_within_its_grace() {
    under_a_manager(
        r#"exeunt run -d --name w -- sleep 600; scoped w
        sleep 600 & joined=$!
        echo $joined > "$(field w cgroup)/cgroup.procs"
        exeunt stop w --grace 1s
        status 137 wait $joined"#,
    );
}

#[test]
fn a_stop_kills_the_cgroup_which_holds_no_keeper_and_no_inner_worker() {
    under_a_manager(
        r#"exeunt run -d --name outer -- sh -c 'exeunt run -d --name inner -- sleep 600; trap "" TERM HUP INT; echo ready; exec sleep 600'
        exeunt wait outer --text ready; scoped outer; scoped inner
        cgroup=$(field outer cgroup)
        test "$(cat "$cgroup/cgroup.procs")" = "$(field outer pid)"
        test "$(cgroup_of "$(field outer keeper_pid)")/worker" = "$cgroup"
        # Nothing but the cgroup ties this one to the worker.
        sleep 600 & joined=$!
        echo $joined > "$cgroup/cgroup.procs"
        exeunt stop outer --grace 50ms
        status 137 wait $joined
        exeunt ls --live | grep inner@"#,
    );
}

#[test]
fn with_its_keeper_killed_a_stop_finds_a_daemon_by_its_cgroup() {
    under_a_manager(
        r#"exeunt run -d --pipe --name w -- sh -c 'until [ -e go ]; do sleep .02; done; (env -i setsid sleep 600 & echo $! > pid); echo ready; exec sleep 600'
        scoped w; : > go; exeunt wait w --text ready
        keeper=$(field w keeper_pid); kill -KILL -$(cut -d' ' -f5 /proc/$keeper/stat)
        while grep -qs '^State:.[^Z]' /proc/$keeper/status; do sleep .02; done
        exeunt stop w
        status 1 grep -q '^State:.[^Z]' <(cat /proc/$(< pid)/status)"#,
    );
}

#[test]
fn a_manager_that_hangs_holds_up_no_worker_and_moves_it_later() {
    under_a_manager(
        r#"kill -STOP $MANAGER
        status 7 exeunt run -- sh -c 'exit 7'
        exeunt run -d --name w -- sh -c '(setsid sleep 600 & echo $! > pid); echo ready; exec sleep 600'
        exeunt wait w --text ready; test -z "$(field w cgroup)"
        kill -CONT $MANAGER
        scoped w
        test "$(cgroup_of "$(field w pid)")" = "$(field w cgroup)"
        test "$(cgroup_of "$(< pid)")" = "$(field w cgroup)"
        exeunt stop w"#,
    );
}

#[test]
fn a_worker_keeps_the_limits_of_a_system_service_a_job_or_a_container() {
    under_a_manager(
        r#"for unit in system.slice/ci.service slurm/job_7 machine.slice/libpod-1f.scope; do
            mkdir -p /sys/fs/cgroup/$unit; echo $$ > /sys/fs/cgroup/$unit/cgroup.procs
            test "$(exeunt run -- grep ^0:: /proc/self/cgroup)" = "0::/$unit"
        done"#,
    );
}

#[test]
fn a_terminal_is_told_once_that_a_logout_would_end_its_workers() {
    under_a_manager(
        r#"unit=/sys/fs/cgroup/user.slice/user@0.service/terminal.scope
        mkdir -p $unit; echo $$ > $unit/cgroup.procs
        mount -t tmpfs none /var/lib; mkdir -p /var/lib/systemd/linger
        export LOGNAME=ada
        on_a_terminal() { python3 -c 'import pty, sys; pty.spawn(sys.argv[1:])' exeunt run -d -- true > said; }

        : > /var/lib/systemd/linger/ada
        on_a_terminal; status 1 grep logout said
        rm /var/lib/systemd/linger/ada
        exeunt run -d -- true 2> said; test ! -s said
        on_a_terminal; grep 'logout.*loginctl enable-linger' said
        on_a_terminal; status 1 grep logout said"#,
    );
}

#[test]
fn a_memory_limit_is_set_or_refused() {
    let home = Home::new();
    home.run(&["run", "--memory", "64MiB", "--", "touch", "ran"])
        .code(125)
        .says("gets no systemd scope");
    assert!(!home.dir().join("ran").exists());
    under_a_manager(
        r#"if exeunt run -d --name w --memory 64MiB -- sleep 600 2> said; then
            test "$(< "$(field w cgroup)/memory.max")" = 67108864; exeunt stop w
        else
            grep 'no memory controller' said; test -z "$(exeunt ls)"
        fi"#,
    );
}

#[test]
fn a_late_scope_waits_for_an_inner_worker_to_leave_it() {
    under_a_manager(
        r#"kill -STOP $MANAGER
        exeunt run -d --name outer -- sh -c 'exeunt run -d --name inner -- sleep 600; echo ready; exec sleep 600'
        exeunt wait outer --text ready
        kill -CONT $MANAGER; scoped outer; scoped inner
        for name in outer inner; do test "$(cat "$(field $name cgroup)/cgroup.procs")" = "$(field $name pid)"; done"#,
    );
}
