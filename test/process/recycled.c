// A table is freed without the rows that it points to, and its memory comes back as a block that is
// barely written. The stale pointers there must not hide the rows.
//
// RUN: %cc -O1 -w -fno-builtin %s -o program
// RUN: memprof run -q -o out -- ./program && memprof report out --json | %json 'totals["lost"]' | grep -x 50000
// RUN: memprof run -q -o harmless -- ./program harmless

#define _GNU_SOURCE
#include "../Inputs/expect.h"

#include <malloc.h>
#include <sys/mman.h>

enum { ROWS = 20, ROW_SIZE = 100, WORD = sizeof(void *) };
static void *volatile kept[100];
static int kept_count;

static void *plain(size_t size) { return KEEP(malloc(size)); }
static void *aligned(size_t size) { return KEEP(aligned_alloc(64, size)); }
static void *grown(size_t size) { return KEEP(realloc(KEEP(malloc(8)), size)); }

static void *stored(size_t size) {
  void *block;
  EXPECT(!posix_memalign(&block, 16, size));
  return block;
}

static void *resized_null(size_t size) { return KEEP(realloc(KEEP(NULL), size)); }

// The rows lie in the table's third quarter, away from what an allocator writes in a free block.
NOINLINE static void recycle(void *(*make)(size_t), size_t size) {
  void *volatile *table = make(size);
  kept[kept_count++] = malloc(size);
  for (int row = 0; row < ROWS; row++)
    table[size / WORD / 2 + row * (size / WORD / 4 / ROWS)] = calloc(1, ROW_SIZE);
  free((void *)table);
  kept[kept_count++] = make(size);
}

NOINLINE static void wipe_stack(void) { memset(KEEP(&(char[16384]){0}[0]), 0, 16384); }

// Clearing keeps all that realloc keeps, and survives a page that was freed while protected.
static void expect_no_harm(void) {
  for (size_t size = 10; size < 300000; size = size * 3 / 2) {
    char *block = memset(malloc(size), 1, size);
    const size_t usable = malloc_usable_size(block);
    for (size_t at = 0; at < usable; at++)
      block[at] = (char)(at % 251);
    block = realloc(block, 2 * usable + 5000);
    for (size_t at = 0; at < usable; at++)
      EXPECT(block[at] == (char)(at % 251));
    free(block);
  }
  for (int round = 0; round < 6; round++) {
    char *stack = malloc(8 * PAGE), *guard = (char *)(((size_t)stack + 2 * PAGE) & -PAGE);
    kept[kept_count++] = malloc(PAGE * 9);
    EXPECT(!mprotect(guard, PAGE, PROT_READ | PROT_WRITE));
    touch(guard, 0, 1), ((volatile char *)guard)[1] = 2;
    EXPECT(!mprotect(guard, PAGE, round % 2 ? PROT_READ : PROT_NONE));
    free(stack);
    kept[kept_count++] = malloc(8 * PAGE);
  }
}

int main(int count, char **arguments) {
  static void *(*const makers[])(size_t) = {plain, aligned, grown, stored, resized_null};
  static const size_t sizes[] = {640, 3200, 8000, 48000, 112000};
  if (IS("harmless"))
    expect_no_harm();
  else
    for (int maker = 0; maker < 5; maker++)
      for (int size = 0; size < 5; size++)
        recycle(makers[maker], sizes[size]);
  wipe_stack();
}
