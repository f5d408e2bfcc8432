// Profile, merge, rebuild: the cold site gets the hint and the busy one does not.
//
// RUN: for version in 19 22; do rm -f memprof.profraw.* && \
// RUN:   clang++-$version $(memprof flags clang++-$version) -O2 %s -o program && ./program && \
// RUN:   llvm-profdata-$version merge memprof.profraw.* --profiled-binary program -o profile && \
// RUN:   clang++-$version -O2 -gmlt -fdebug-info-for-profiling -fmemory-profile-use=profile \
// RUN:     -mllvm -memprof-ave-lifetime-cold-threshold=1 -S -emit-llvm %s -o - | FileCheck %s \
// RUN:   || exit 1; done
//
// A profile without access counts never makes a site cold.
// RUN: clang++-%{llvm} -O2 -gmlt -fdebug-info-for-profiling %s -o plain
// RUN: MEMPROF_OPTIONS=log_path=uncounted LD_PRELOAD=%preload ./plain
// RUN: llvm-profdata-%{llvm} merge uncounted.* --profiled-binary plain -o profile
// RUN: clang++-%{llvm} -O2 -gmlt -fdebug-info-for-profiling -fmemory-profile-use=profile \
// RUN:   -mllvm -memprof-ave-lifetime-cold-threshold=1 -S -emit-llvm %s -o - \
// RUN:   | FileCheck %s --check-prefix=UNCOUNTED --implicit-check-not='"memprof"="cold"'

#include "../Inputs/expect.h"

#include <unistd.h>

int main() {
  char *idle = KEEP(new char[4001]);
  char *busy = KEEP(new char[4003]);
  touch(busy, 0, 4000);
  usleep(1200 * 1000);
  delete[] idle;
  delete[] busy;
}

// CHECK: @_Znam(i64 noundef 4001) #[[IDLE:[0-9]+]]
// CHECK: @_Znam(i64 noundef 4003) #[[BUSY:[0-9]+]]
// CHECK-DAG: attributes #[[IDLE]] = {{.*}}"memprof"="cold"
// CHECK-DAG: attributes #[[BUSY]] = {{.*}}"memprof"="notcold"
// UNCOUNTED: "memprof"="notcold"
