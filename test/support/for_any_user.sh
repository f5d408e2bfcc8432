# shellcheck shell=bash
# source for_any_user.sh BUILD: moves to a temporary folder that every user can write, and puts a copy of the tool
# on PATH, since other users may not reach the build.
place=$(mktemp -d -p /tmp) && chmod 777 "$place" && cd "$place" || exit 1
trap 'cd / && { rm -rf "$place" 2> /dev/null || sudo rm -rf "$place"; }' EXIT
mkdir -p bin lib/memprof && cp "$1/bin/memprof" bin && cp "$1"/lib/memprof/*.so lib/memprof && chmod -R a+rX bin lib || exit 1
PATH=$place/bin:$PATH
