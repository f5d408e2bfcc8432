# shellcheck shell=bash
# start COMMAND...: starts a program that writes the file `facts`, and reads that file.
start() {
  rm -f facts
  "$@" &
  trap 'kill -KILL $(jobs -p) 2> /dev/null || true' EXIT
  until [ -e facts ]; do
    kill -0 $! && sleep 0.02 || return 1
  done
  # shellcheck source=/dev/null
  . ./facts
}
