// Each site has an exact histogram of its sizes, whichever threads and processes allocate there.
//
// RUN: %cc -w -O1 -g %s -o program && %run ./program
// RUN: sizes() { memprof report "${@:2}" --keep-wrappers --top 0 --by allocations --json | \
// RUN:   %json "[(r['min_size'], r['max_size'], r['allocations']) for r in site('$1')['sizes']]"; }
// RUN: check() { for site in mixed alike by_threads by_processes; do sizes $site "$@"; done | FileCheck %s; }
// RUN: check memprof.profraw.* && memprof merge memprof.profraw.* -o merged && check merged
// CHECK:      [(17, 32, 920), (33, 64, 70), (8193, 16384, 9), (33554433, 40000000, 1)]
// CHECK-NEXT: [(100, 120, 21)]
// CHECK-NEXT: [(8, 8, 18000), (9, 16, 12000), (17, 32, 18000), (33, 64, 24000)]
// CHECK-NEXT: [(10, 16, 1), (513, 1000, 1)]
//
// RUN: memprof report merged --keep-wrappers --function mixed --by allocations | FileCheck %s --check-prefix=TEXT
// TEXT:      (17 B to 38.1 MiB each; 92.0% are 17 B to 32 B)
// TEXT-NEXT: 92.0% are 17 B to 32 B, 7.0% are 33 B to 64 B, 0.9% are 8.00 KiB to 16.0 KiB, 0.1% are
//
// An older profile lacks the chunk, here hidden under an unknown tag.
// RUN: %python -c 'import re, sys; sys.stdout.buffer.write(re.sub(rb"(?s)!(\0{7}.{8}\x03\0{7})", rb"~\1", open("merged", "rb").read()))' > older
// RUN: memprof report older --keep-wrappers --top 0 --by allocations --json | \
// RUN:   %json 'site("mixed")["sizes"], len(site("alike")["sizes"])' | grep -Fx '(None, 1)'

#include "../Inputs/expect.h"

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

NOINLINE static void mixed(size_t size) { BLIP(size); }
NOINLINE static void alike(size_t size) { BLIP(size); }
NOINLINE static void by_processes(size_t size) { BLIP(size); }
NOINLINE static void by_threads(size_t size) { BLIP(size); }

// Makes a different stack for each `path`, so that the threads must evict their shards.
NOINLINE static void descend(unsigned path, size_t size) {
  if (path <= 1)
    by_threads(size);
  else if (path % 2)
    descend(path / 2, size), KEEP(1);
  else
    descend(path / 2, size), KEEP(2);
  KEEP(3);
}

// The first two threads have one size each. The others change theirs between the rounds.
static void *work(void *argument) {
  static const size_t sizes[][3] = {{8, 8, 8}, {32, 32, 32}, {16, 64, 64}, {64, 64, 16}};
  for (size_t round = 0; round < KEEP((size_t)3); round++)
    for (unsigned path = 1; path <= 6000; path++)
      descend(path, sizes[(size_t)argument][round]);
  return NULL;
}

int main(void) {
  const pid_t child = fork();
  by_processes(child ? 10 : 1000);
  if (!child)
    return 0;
  EXPECT(waitpid(child, NULL, 0) == child);
  for (int index = 0; index < KEEP(1000); index++)
    mixed(index < 920 ? 17 + index % 16 : index < 990 ? 64 : index < 999 ? 12000 : 40000000);
  for (size_t size = 100; size <= KEEP((size_t)120); size++)
    alike(size);
  pthread_t threads[4];
  for (size_t index = 0; index < 4; index++)
    EXPECT(!pthread_create(&threads[index], NULL, work, (void *)index));
  for (size_t index = 0; index < 4; index++)
    EXPECT(!pthread_join(threads[index], NULL));
}
