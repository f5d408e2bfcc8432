// mlockall() locks the program's memory, and ours neither counts nor is filled.
//
// RUN: %cc -O1 -w %s -o program
// RUN: for how in current future both raw over; do memprof run -q -o $how -- ./program $how && \
// RUN:   memprof report --json $how > report && not grep -i "unrecorded.*[1-9]" report && \
// RUN:   MEMPROF_OPTIONS=log_path=alone/p %run ./program $how 2> errors && test ! -s errors || exit 1; done
// RUN: %sites count both/* | grep "<2101> count=200;"
// RUN: %root memprof run -q -o privileged -- ./program privileged && %root rm -r privileged

#define _GNU_SOURCE
#include "../Inputs/expect.h"

#include <errno.h>
#include <linux/capability.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { LIMIT = 8 << 20 };
static char global[1 << 16];

// The kernel refuses to invalidate locked pages, and leaves others as they are.
static int is_locked(const void *address) {
  return msync((void *)((long)address & -PAGE), PAGE, MS_INVALIDATE) && errno == EBUSY;
}

static void *map(size_t size) {
  return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static long locked_kib(void) {
  char line[200];
  long size = -1;
  FILE *file = fopen("/proc/self/status", "r");
  while (fgets(line, sizeof line, file))
    sscanf(line, "VmLck: %ld", &size);
  EXPECT(size >= 0 && !fclose(file));
  return size;
}

// Each of these stacks takes memory of ours, and none of the program's.
NOINLINE static void branch(int depth) {
  if (!depth)
    return BLIP(8);
  branch(depth - 1), (void)KEEP(0);
  branch(depth - 1), (void)KEEP(1);
}

static void drop_privilege(void) {
  struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
  struct __user_cap_data_struct sets[2];
  EXPECT(!syscall(SYS_capget, &header, sets));
  sets[0].effective &= ~(1u << CAP_IPC_LOCK);
  EXPECT(!syscall(SYS_capset, &header, sets));
}

int main(int count, char **arguments) {
  char *early = KEEP(malloc(100)), *secret = map(PAGE);
  EXPECT(!madvise(secret, PAGE, MADV_DONTDUMP));
  EXPECT(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){LIMIT, LIMIT}));
  if (IS("over") || IS("privileged"))
    EXPECT(map(LIMIT / 2) != MAP_FAILED && KEEP(malloc(LIMIT / 2)));
  if (!IS("privileged"))
    drop_privilege();
  if (IS("over")) {
    EXPECT(mlockall(MCL_CURRENT | MCL_FUTURE) == -1 && errno == ENOMEM);
    EXPECT(!is_locked(early) && !is_locked(map(PAGE)));
    EXPECT(mlockall(0) == -1 && errno == EINVAL);
    return 0;
  }
  const int current = !IS("future"), future = !IS("current");
  const int flags = (current ? MCL_CURRENT : 0) | (future ? MCL_FUTURE : 0);
  EXPECT(!(IS("raw") ? syscall(SYS_mlockall, flags) : mlockall(flags)));
  EXPECT(is_locked(early) == current && is_locked(secret) == current);
  EXPECT(is_locked(global + sizeof global / 2) == current && is_locked(&count) == current);
  EXPECT(resident_mib() < 64);
  const long locked = (locked_kib(), locked_kib());
  branch(14);
  EXPECT(locked_kib() - locked <= 128);

  // All of this fits in the limit, again and again.
  for (int round = 0; round < 200; round++)
    BLIP(2101);
  for (int round = 0; round < 8; round++) {
    char *block = KEEP(malloc(1 << 20)), *mapping = map(1 << 20);
    EXPECT(block && mapping != MAP_FAILED && is_locked(mapping) == future);
    EXPECT(!future || is_locked(block + (1 << 19)));
    free(block), munmap(mapping, 1 << 20);
  }
  if (future && !IS("privileged"))
    EXPECT(!KEEP(malloc(2 * LIMIT)));
  int status;
  if (!fork())
    _exit(is_locked(KEEP(malloc(1 << 20))));
  EXPECT(wait(&status) > 0 && !status);
  if (IS("raw"))
    EXPECT(!munlockall() && !is_locked(early) && !is_locked(KEEP(malloc(2 * LIMIT))));
}
