// RUN: %clang -O2 %s -o program && ./program
// RUN: for version in 19 22; do llvm-profdata-$version show --memory memprof.profraw.* \
// RUN:   --profiled-binary program | FileCheck %s || exit 1; done

#include "../Inputs/expect.h"

__attribute__((always_inline)) static inline void inner(void) { BLIP(77); }
NOINLINE static void outer(void) { inner(); }

int main(void) {
  outer();
  return 0;
}

// CHECK: Callstack:
// CHECK: SymbolName: inner
// CHECK: Inline: 1
// CHECK: SymbolName: outer
// CHECK: Inline: 0
// CHECK: SymbolName: main
// CHECK: TotalSize: 77
