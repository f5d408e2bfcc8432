#!/usr/bin/env bash
expected=$1
shift
"$@"
status=$?
((status == expected)) || { echo "status $status instead of $expected from: $*" >&2; exit 1; }
