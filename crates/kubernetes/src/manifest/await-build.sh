# shellcheck shell=sh
# Waits for the build, for `limit` tenths of a second or more. A starter that has died never sends it.
trap 'exit 143' TERM
tries=0
until [ -e /exeunt/bin/exeunt ]; do
  tries=$((tries + 1))
  [ "$tries" -le "${limit:?}" ] || exit 1
  sleep 0.1 || sleep 1
done
