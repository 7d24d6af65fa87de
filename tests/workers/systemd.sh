#!/bin/bash
# Runs the script in $1 beside a systemd user manager that sees only a cgroup, mounts and processes of its own.
set -eu

inside() {
    set -eu
    mount -t cgroup2 none /sys/fs/cgroup
    mount -t tmpfs none /run
    mkdir -p /run/systemd/system /run/user /sys/fs/cgroup/{manager,outside} "$HOME/units"
    echo 0 > /sys/fs/cgroup/outside/cgroup.procs
    echo '[Unit]' | tee "$HOME"/units/{default,basic}.target > /dev/null
    export XDG_RUNTIME_DIR=/run/user SYSTEMD_UNIT_PATH=$HOME/units
    (echo 0 > /sys/fs/cgroup/manager/cgroup.procs; exec /lib/systemd/systemd --user) &
    export MANAGER=$!
    until systemctl --user is-active -q default.target 2> /dev/null; do
        kill -0 $MANAGER
        sleep .02
    done
    bash -euxc "$1"
}

own=$(findmnt -nfo TARGET -t cgroup2)$(sed -n 's/^0:://p' /proc/self/cgroup)
private=$own/$(basename "$HOME")
mkdir "$private"
trap 'find "$private" -depth -type d -delete' EXIT
(
    echo 0 > "$private/cgroup.procs"
    exec unshare -Cmnpf --mount-proc --kill-child bash -c "$(declare -f inside); inside \"\$1\"" - "$1"
)
