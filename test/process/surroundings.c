// Whatever the program does to its descriptors, folder and limits, it is not harmed.
//
// RUN: %cc -O1 -w %s -o program
// RUN: keeps() { rm -f memprof.profraw.*; %run ./program $1 2>&1 | cat > said && \
// RUN:   %sites count memprof.profraw.* | grep "<1301> count=1;"; }
// RUN: keeps moved && keeps exhausted && test ! -s said
// RUN: keeps closed && test "$(cat own-file)" = mine
// RUN: (ulimit -s unlimited; keeps)
//
// A failed write leaves the last good profile, and nothing else.
// RUN: keeps full && FileCheck %s --check-prefix=FULL < said && test -z "$(ls -A | grep '^\.')"
// FULL: WARNING: cannot write the profile to {{.*}}: File too large
// FULL: dump failed
// RUN: MEMPROF_OPTIONS=log_path=stdout %run ./program 2>&1 > /dev/full | grep "No space left"
//
// Stacks that there is no memory for share one entry, and their blocks still count.
// RUN: keeps starved && %python -c "import raw_profile, sys; (p,) = raw_profile.read(sys.argv[1]); \
// RUN:   assert p.run.unrecorded_blocks + sum(b.count for b in p.blocks.values() if b.min_size == 9) == 1 << 14" \
// RUN:   memprof.profraw.*
//
// RUN: keeps migrating && %sites migrated,same_alloc_cpu memprof.profraw.* | FileCheck %s -DN=$(($(nproc) > 1 ? 5 : 0))
// CHECK: <1303> migrated=[[N]] same_alloc_cpu=4;

#define _GNU_SOURCE
#include "../Inputs/expect.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static void limit(int resource, rlim_t amount) {
  EXPECT(!setrlimit(resource, &(struct rlimit){amount, amount}));
}

NOINLINE static void branch(int depth) {
  if (!depth) {
    BLIP(9);
    return;
  }
  branch(depth - 1), KEEP(1);
  branch(depth - 1), KEEP(2);
}

// To the first or the last of the CPUs that the test may use.
static void move_to(const cpu_set_t *allowed, int step) {
  int cpu = step > 0 ? 0 : CPU_SETSIZE - 1;
  while (!CPU_ISSET(cpu, allowed))
    cpu += step;
  cpu_set_t set = {0};
  CPU_SET(cpu, &set);
  EXPECT(!sched_setaffinity(0, sizeof set, &set));
}

int main(int count, char **arguments) {
  BLIP(1301);
  if (IS("moved"))
    EXPECT(!mkdir("gone", 0777) && !chdir("gone") && !rmdir("../gone"));
  if (IS("exhausted"))
    for (limit(RLIMIT_NOFILE, 20); dup(1) >= 0;) {
    }
  if (IS("closed")) {
    EXPECT(!__memprof_profile_dump());
    for (int descriptor = 3; descriptor < 1024; descriptor++)
      close(descriptor);
    EXPECT(write(creat("own-file", 0666), "mine", 4) == 4);
  }
  if (IS("full")) {
    EXPECT(!__memprof_profile_dump());
    limit(RLIMIT_FSIZE, 100);
    puts(__memprof_profile_dump() ? "dump failed" : "dump worked");
  }
  if (IS("starved"))
    limit(RLIMIT_AS, 1 << 20), branch(14);
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  for (volatile int time = 0; IS("migrating") && time < 5; time++) {
    move_to(&allowed, 1);
    void *block = KEEP(malloc(1303));
    move_to(&allowed, -1);
    free(block);
  }
  return 0;
}
