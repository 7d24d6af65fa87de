#!/bin/sh
# The SSH_ASKPASS of an ssh that runs away from the terminal. Its prompt is $1.
#
# When its askpass fails, ssh sends an empty password and asks again. So where there is no answer,
# this ends the whole transport, which has a process group of its own.
dir=${0%/*}
prompt=$1

refuse() {
    case $prompt in
    # Neither answer reaches the server: ssh tries its next key, or gives up on the host.
    "Enter passphrase for "* | *"(yes/no"*) exit 1 ;;
    esac
    printf '%s' "$prompt" >"$dir/refused"
    kill -s KILL 0
}

# A notice or a confirmation is no password.
case $SSH_ASKPASS_PROMPT in
none | confirm)
    [ -n "$EXEUNT_ASKPASS" ] || { printf '%s\n' "$prompt" >&2; exit 1; }
    [ "$SSH_ASKPASS_PROMPT" = confirm ] || exec "$EXEUNT_ASKPASS" "$@"
    ;;
esac

if [ -z "$EXEUNT_ASKPASS_FIRST" ] && modes=$({ stty -g </dev/tty; } 2>/dev/null); then
    # A program such as sshpass has given this ssh a terminal, and answers there.
    stty -echo </dev/tty
    printf '%s' "$prompt" >/dev/tty
    IFS= read -r answer </dev/tty
    status=$?
    stty "$modes" </dev/tty
elif [ -n "$EXEUNT_ASKPASS" ]; then
    true >"$dir/asking"
    answer=$("$EXEUNT_ASKPASS" "$@")
    status=$?
    rm -f "$dir/asking"
else
    refuse
fi

[ "$SSH_ASKPASS_PROMPT" != confirm ] || [ "$status" = 0 ] || exit "$status"
[ "$status" = 0 ] || refuse
case $prompt in
*[Pp]assword*) [ -n "$answer" ] || [ "$SSH_ASKPASS_PROMPT" = confirm ] || refuse ;;
esac
printf '%s\n' "$answer"
