// mremap() works across mappings that lie side by side, as it does without --idle. That also holds in
// a forked child, and after detaching.
//
// RUN: rm -rf %t && mkdir %t && cd %t && gcc %s -o remap && ./remap
// RUN: memprof run -q --sample 4K --idle 1 -- ./remap
// RUN: %root ./remap 'exec memprof attach -q --sample 4K --idle 1 $PPID 2>&1'

#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAGE = 4096, BYTES = 50 * PAGE, DONTUNMAP = 4 };
#define MAP(start, size, flags)                                                                    \
  ((char *)mmap(start, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | (flags), -1, 0))

static char *fill(char *start, size_t size) {
  for (size_t page = 0; page < size / PAGE; page++)
    start[page * PAGE] = (char)(page + 1);
  return start;
}

static char *check(char *start, size_t size) {
  assert(start != MAP_FAILED);
  for (size_t page = 0; page < size / PAGE; page++)
    assert(start[page * PAGE] == (char)(page + 1));
  return start;
}

// Three mappings of different stacks that the kernel has placed side by side, or NULL.
static char *map_three(void) {
  for (int round = 0; round < 20; round++) {
    char *high = fill(MAP(NULL, BYTES, 0), BYTES);
    char *middle = fill(MAP(NULL, BYTES, 0), BYTES);
    char *low = fill(MAP(NULL, BYTES, 0), BYTES);
    if (low + BYTES == middle && middle + BYTES == high)
      return fill(low, 3 * BYTES);
  }
  return NULL;
}

static void grow_twice(char *start) {
  errno = 0;
  start = fill(check(mremap(start, 3 * BYTES, 90 * BYTES, MREMAP_MAYMOVE), 3 * BYTES), 90 * BYTES);
  start = check(mremap(start, 90 * BYTES - 1, 200 * BYTES - 1, MREMAP_MAYMOVE), 90 * BYTES);
  assert(!errno && !start[200 * BYTES - 1] && !munmap(start, 200 * BYTES));
}

static void remap_in_each_way(void) {
  grow_twice(map_three());

  char *start = map_three();
  assert(mremap(start, 3 * BYTES - PAGE, 3 * BYTES, 0) == MAP_FAILED && errno == ENOMEM);
  assert(mremap(start, 3 * BYTES, (size_t)1 << 46, MREMAP_MAYMOVE) == MAP_FAILED &&
         errno == ENOMEM);
  assert(!munmap(check(start, 3 * BYTES) + 3 * BYTES - PAGE, PAGE));
  assert(mremap(start, 3 * BYTES - PAGE, 3 * BYTES, 0) == start);

  for (size_t size = 2 * BYTES; size <= 4 * BYTES; size += BYTES) {
    char *place = MAP(NULL, size, MAP_NORESERVE);
    start = map_three();
    assert(mremap(start, 3 * BYTES, size, MREMAP_MAYMOVE | MREMAP_FIXED, place) == place);
    check(place, 2 * BYTES)[size - 1] = 1;
    assert(msync(start, PAGE, 0) && msync(start + 3 * BYTES - PAGE, PAGE, 0));
  }

  start = map_three();
  char *moved = mremap(start, 3 * BYTES, 3 * BYTES, MREMAP_MAYMOVE | DONTUNMAP, NULL);
  assert(moved == MAP_FAILED ? errno == EINVAL : check(moved, 3 * BYTES) && !start[2 * BYTES]);

  start = map_three();
  assert(!munmap(start + BYTES, PAGE));
  assert(mremap(start, 3 * BYTES, 4 * BYTES, MREMAP_MAYMOVE) == MAP_FAILED && errno == EFAULT);
}

static char *map_in_place(char *start) {
  assert(MAP(start + 2 * BYTES, BYTES, MAP_FIXED) == start + 2 * BYTES);
  return fill(start, 3 * BYTES);
}

// A watched block's pages can be remapped too, as glibc's realloc() does.
static void remap_blocks(void) {
  char *block = fill(valloc(3 * BYTES), 3 * BYTES);
  check(mremap(block, 3 * BYTES, 9 * BYTES, MREMAP_MAYMOVE), 3 * BYTES);
  block = fill(malloc(200 * BYTES), 100 * BYTES);
  free(check(realloc(block, 400 * BYTES), 100 * BYTES));
}

static void remap_after_detaching(const char *command) {
  char *older = MAP(NULL, 3 * BYTES, 0), line[256];
  int said[2], status;
  assert(!pipe(said));
  const pid_t tool = fork();
  if (!tool && dup2(said[1], 1) == 1)
    execlp("bash", "bash", "-c", command, NULL);
  close(said[1]);
  assert(fgets(line, sizeof line, fdopen(said[0], "r")) && strstr(line, "attached to"));
  char *placed = map_in_place(older), *three = map_three();
  assert(!kill(tool, SIGTERM) && waitpid(tool, &status, 0) == tool && !status);
  grow_twice(placed);
  grow_twice(three ?: map_three());
}

int main(int count, char **arguments) {
  if (count > 1) {
    remap_after_detaching(arguments[1]);
    return 0;
  }
  grow_twice(map_in_place(MAP(NULL, 3 * BYTES, 0)));
  remap_in_each_way();
  remap_blocks();
  char *inherited = map_three(), *block = fill(malloc(500 * BYTES), 3 * BYTES);
  int status = 0;
  const pid_t child = fork();
  grow_twice(inherited);
  check(realloc(block, 900 * BYTES), 3 * BYTES);
  return child && (waitpid(child, &status, 0) != child || status);
}
