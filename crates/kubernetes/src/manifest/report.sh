# shellcheck shell=sh
# Ends with the receipt as its termination message. If none comes, it stays so that the log can be copied.
trap 'ending=1' TERM
(read -r receipt </exeunt/exit && printf %s "$receipt" >/dev/termination-log) && exit 0
until [ -n "${ending:-}" ]; do sleep 1; done
exit 1
