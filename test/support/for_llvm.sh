#!/usr/bin/env bash
# for_llvm.sh PROGRAM: makes a copy that claims to be for x86-64, as llvm-profdata demands, and names it.
cp "$1" "$1.for-llvm" && printf '\076' | dd of="$1.for-llvm" bs=1 seek=18 conv=notrunc status=none && echo "$1.for-llvm"
