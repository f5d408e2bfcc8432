// RLIMIT_AS and RLIMIT_DATA bound the program's memory, and ours does not count.
//
// RUN: %cc -O1 -w %s -o program
// RUN: for kind in v d; do memprof run -q -o late-$kind -- ./program $kind set && \
// RUN:   %sites count late-$kind/* | grep "<2101> count=1;" && \
// RUN:   (ulimit -S -$kind 65536 && MEMPROF_OPTIONS=log_path=early/p %run ./program $kind 2> errors) && \
// RUN:   test ! -s errors || exit 1; done
// RUN: (ulimit -d 1000000 && MEMPROF_OPTIONS=log_path=hard/p %run ./program)
//
// The next program gets the limit as it was set.
// RUN: for kind in v d; do MEMPROF_OPTIONS=log_path=next/p %run ./program $kind set \
// RUN:   "ulimit -S -$kind; ulimit -H -$kind" | xargs | grep -x "65536 65536" || exit 1; done

#define _GNU_SOURCE
#include "../Inputs/expect.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { MIB = 1 << 20, LIMIT = 64 * MIB };

static int can_map(size_t size) {
  void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return start != MAP_FAILED && !munmap(start, size);
}

// Each of these stacks takes memory of ours, and none of the program's.
NOINLINE static void branch(int depth) {
  if (!depth)
    return BLIP(8);
  branch(depth - 1), (void)KEEP(0);
  branch(depth - 1), (void)KEEP(1);
}

int main(int count, char **arguments) {
  if (count == 1)
    return !KEEP(malloc(LIMIT));
  const int resource = IS("v") ? RLIMIT_AS : RLIMIT_DATA;
  struct rlimit limit = {LIMIT, LIMIT};
  if (count > 2)
    EXPECT(!setrlimit(resource, &limit));
  if (count > 3)
    return execle("/bin/sh", "sh", "-c", arguments[3], NULL, (char *[]){NULL});
  branch(16);
  BLIP(2101);
  EXPECT(!getrlimit(resource, &limit) && limit.rlim_cur == LIMIT);
  EXPECT(!syscall(SYS_prlimit64, 0, resource, NULL, &limit) && limit.rlim_cur == LIMIT);
  EXPECT(limit.rlim_max == (count > 2 ? LIMIT : RLIM_INFINITY));
  EXPECT(setrlimit(resource, &(struct rlimit){LIMIT + 1, LIMIT}) == -1 && errno == EINVAL);

  // For RLIMIT_DATA, the linked runtime's heap commits up to 16 MiB ahead, and room is also made
  // for our shared memory, which that limit does not count.
  const int spare = IS("v") ? 1 : 24;
  EXPECT(can_map(LIMIT - (IS("v") ? 6 : 20) * MIB) && !can_map(LIMIT + spare * MIB));
  int blocks = 0;
  while (blocks < 100 && KEEP(malloc(MIB)))
    blocks++;
  EXPECT(blocks >= 55 && blocks <= 64 + spare);

  // Only the privileged may raise a hard limit.
  if (count > 2 && (geteuid() || !seteuid(65534))) {
    EXPECT(setrlimit(resource, &(struct rlimit){LIMIT, LIMIT + 1}) == -1 && errno == EPERM);
    EXPECT(!seteuid(getuid()));
  }
}
