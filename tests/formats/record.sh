#!/usr/bin/env bash
# Usage: record.sh DIR. Makes the fixtures of a release from the `exeunt` on the PATH, which must be
# the one that `cargo xtask check test` builds: only that can kill its own keeper.
# shellcheck disable=SC2016 # The quoted scripts are for the shells that exeunt starts.
set -euo pipefail
mkdir "$1"
out=$(realpath "$1") work=$(mktemp -d)
export out work EXEUNT_HOME=$work/state EXEUNT_LOG=off

store() {
    echo 0123456789abcdef0123456789abcdef > "$work/machine"
    mount --bind "$work/machine" /etc/machine-id
    echo 01234567-89ab-cdef-0123-456789abcdef > "$work/boot"
    mount --bind "$work/boot" /proc/sys/kernel/random/boot_id
    hostname example
    cd /
    exeunt run --name pty --label team=a --pty -- printf '\033]7501;state=done\007\033[1mbold 世界'
    exeunt run -d --name pipes --key k --pipe -- sh -c 'echo out; echo err >&2; exit 7'
    exeunt wait pipes
    exeunt run --name cut --log-limit 4KiB -- seq 3000
    EXEUNT_FAILPOINT=before-receipt=kill exeunt run --name unknown -- true
    exeunt wait unknown
    exeunt run -d --name stopped -- sleep 600
    exeunt stop stopped
    exeunt run --name removed --rm -- true

    exeunt wait "$(exeunt dispatch --name settled --key d --label team=a -- sh -c 'exit 3')"
    exeunt recover
    exeunt ledger abandon "$(exeunt dispatch --name abandoned -- sleep 600)" --reason 'given up'
    exeunt stop abandoned
    exeunt wait "$(exeunt dispatch --name open -- sh -c 'exit 4')"

    done=$(exeunt task spawn --key t one -- cat)
    exeunt task ask "$done" two
    exeunt task wait "$done"
    exeunt task fork "$done" --at 1
    exeunt task spawn --wait fail -- sh -c 'exeunt task spawn child -- cat; exit 1'
    open=$(exeunt task spawn --continue "$done" three -- sh -c 'cat; grep -c . "$EXEUNT_HISTORY"')
    exeunt task send "$open" four
    echo "done=$done open=$open" > "$work/ids"
}
unshare -Urmupf --mount-proc bash -c "$(declare -f store); store" < /dev/null > /dev/null
tar -C "$work" --owner=0 --group=0 -czf "$out/state.tar.gz" state

# Each line is run, and written down with what it printed.
transcribe() {
    while read -r command; do echo "\$ $command"; eval "$command" < /dev/null || true; done
}
cp -a "$work/state" "$work/far"
transcribe > "$out/transcript" <<END
$(< "$work/ids")
exeunt ls --json
exeunt events --json
exeunt logs --json pipes
exeunt logs cut | cksum
exeunt screen --json pty
exeunt ledger ls --json
exeunt wait --json settled
exeunt task ls --json
exeunt task turns --json \$done
exeunt task watch --json \$done
exeunt task inbox --json \$open
exeunt run -d --cwd / --name pipes --key k --pipe -- sh -c 'echo out; echo err >&2; exit 7'
(cd /; exeunt task spawn --key t one -- cat)
exeunt recover --json | grep -o '"outcome":"[a-z]*"'
exeunt wait open > /dev/null; echo \$?
exeunt task wait --quiet \$open
END

mkdir "$work/exchange"
export EXEUNT_HOME=$work/near
tap='n=$0/$(ls $0 | wc -l); tee $n.up | EXEUNT_HOME=$0/../far HOME=/ exeunt relay | tee $n.down'
exeunt host add far -- sh -c "$tap" "$work/exchange" > /dev/null
transcribe > "$out/remote-transcript" <<'END'
exeunt ls --json --on far
exeunt events --json --on far
exeunt screen --json far/pty
exeunt run -d --on far --name job --env K=v --stdin -- cat > /dev/null; echo $?
exeunt signal --json far/job CONT
exeunt send --json far/job hello --eof
exeunt wait --json far/job
exeunt logs --json far/job
exeunt stop --json far/job
exeunt rm --json far/job
END
tar -C "$work" --owner=0 --group=0 -czf "$out/exchange.tar.gz" exchange
rm -r "$work"
