#!/bin/bash
# Runs as root in the guest. Each scenario is a function, and each result a line that begins with "e2e: ".

# Logs in as ada through PAM, on a terminal, runs the command, and logs out.
login() {
    su - ada -c "script -qec $(printf %q "$1") /dev/null" < /dev/null
}

eventually() {
    local _
    for _ in $(seq 600); do
        "$@" && return
        sleep .2
    done
    return 1
}

has_no_session() {
    test -z "$(loginctl list-sessions --no-legend)"
}

# Requires that a jq expression holds of a worker. It opens no session.
holds() {
    setpriv --reuid ada --regid ada --clear-groups env HOME=/home/ada exeunt status --json "$1" | tee /dev/stderr | jq -e "$2"
}

logout_without_linger() {
    loginctl disable-linger ada
    login 'exeunt run -d --name first -- sleep 600; exeunt run -d -- true' | tee said
    test "$(grep -c 'logout.*loginctl enable-linger' said)" = 1
    eventually holds first '.verdict == "exited"'
    # Its keeper outlives the signal that ends it.
    holds first '.exit.kind == "signal"'
}

logout_with_linger() {
    loginctl enable-linger ada
    login 'exeunt run -d --name second -- sh -c "until [ -e go ]; do sleep .2; done; exit 7"
        until exeunt status second | grep ^cgroup; do sleep .2; done' | tee said
    test "$(grep -c logout said)" = 0
    eventually has_no_session
    holds second '.verdict == "live" and (.cgroup | endswith(".scope/worker"))'
    touch /home/ada/go
    eventually holds second '.exit.code == 7 and .oom_kills == 0'
}

out_of_memory() {
    loginctl enable-linger ada
    login 'exeunt run --name big --memory 40MiB -- tail /dev/zero; echo status $?; exeunt status big' | tee said
    grep 'status 137' said
    grep 'SIGKILL.*the kernel killed for memory' said
    holds big '.oom_kills == 1 and .usage.peak_memory > 30e6 and .usage.peak_memory < 60e6'
    login 'exeunt run --name small --memory 40MiB -- sh -c "kill -KILL \$\$"' || test $? = 137
    holds small '.exit.name == "SIGKILL" and .oom_kills == 0'
}

# This script is a system service, whose limits its workers keep.
limit_refused() {
    HOME=/root exeunt run --memory 40MiB -- touch ran 2> said && return 1
    grep "cannot limit the worker's memory" said
    test ! -e ran
}

kills() {
    uname -r | grep '^6\.1\.'
    /e2e/tests --test-threads 1 workers::kills workers::successors
}

ln -s "$(< /e2e/bin)/exeunt" /usr/local/bin
useradd --create-home --shell /bin/bash ada
printf '[Login]\nKillUserProcesses=yes\nUserStopDelaySec=0\n' > /etc/systemd/logind.conf
systemctl restart systemd-logind
cd /tmp || exit

read -ra scenarios < /e2e/scenarios
[ ${#scenarios[@]} != 0 ] || scenarios=(logout_without_linger logout_with_linger out_of_memory limit_refused kills)
verdict="all passed"
for scenario in "${scenarios[@]}"; do
    (set -exo pipefail; "$scenario")
    # Within `if` or before `||`, `set -e` would do nothing.
    case $? in
        0) printf '\ne2e: %s: ok\n' "$scenario" ;;
        *) printf '\ne2e: %s: FAILED\n' "$scenario"; verdict=failed ;;
    esac
done
echo "e2e: $verdict"
# The console must have sent it all before the power goes.
stty -F /dev/ttyS0 drain -echo
