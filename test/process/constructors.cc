// RUN: clang++-%{llvm} -fPIC -shared -DBASE=2000 -DLIBRARY %s -o library.so
// RUN: %cxx -DBASE=3000 %s ./library.so -o program && %run ./program
// RUN: %sites count,live_blocks memprof.profraw.* > sites
// RUN: for size in 200{1..5} 300{1..5}; do grep "<$size> count=1 live_blocks=0;" sites || exit 1; done
// RUN: FileCheck %s < sites && %sites cut memprof.profraw.* | grep "<2001> cut=0"
// RUN: %sites alloc_time,lifetime memprof.profraw.* | FileCheck %s --check-prefix=TIME
//
// Started through its loader, a program has its arguments elsewhere.
// RUN: rm memprof.profraw.* && %run $(readelf -l program | sed -n 's/.*interpreter: \(.*\)]/\1/p') ./program
// RUN: %sites count,live_blocks memprof.profraw.* | FileCheck %s
// RUN: memprof report --full memprof.profraw.* > report && grep '^Command .*program$' report && grep 'at .*constructors.cc' report
// CHECK: <3006> count=2 live_blocks=0;
// CHECK: <3007> count=4 live_blocks=0;
// TIME: <3008> alloc_time={{[0-9]{1,3} }}lifetime={{([2-9][0-9][0-9]|[0-9]{4});}}

#include "../Inputs/expect.h"

#include <thread>
#include <unistd.h>

namespace {
__attribute__((constructor)) void first() { BLIP(BASE + 1); }
__attribute__((destructor)) void last() { BLIP(BASE + 2); }

struct Global {
  Global() noexcept {
    BLIP(BASE + 3), atexit([] { BLIP(BASE + 4); });
  }
  ~Global() { BLIP(BASE + 5); }
} global;
} // namespace

#ifndef LIBRARY
static void *early;
__attribute__((section(".preinit_array"), used)) static void (*const before_libc)() = [] {
  early = malloc(3008);
};

struct Local {
  ~Local() { BLIP(3006); }
};
static thread_local Local local;
static pthread_key_t key;

int main() {
  KEEP(&local);
  // This destructor runs in every round, so also after the runtime's own.
  pthread_key_create(&key, [](void *value) { BLIP(3007), pthread_setspecific(key, value); });
  std::thread([] { pthread_setspecific(key, &local); }).join();
  usleep(220 * 1000);
  free(early);
}
#endif
