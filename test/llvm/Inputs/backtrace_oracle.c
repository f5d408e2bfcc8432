// Tallies glibc's backtrace() at every allocation, and writes the tallies to `backtraces` at exit.

#include <execinfo.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DEPTH = 200, PLACES = 1 << 15 };

static struct tally {
  long count;
  int depth;
  void *frames[DEPTH];
} tallies[PLACES];
static int listening;

void __sanitizer_malloc_hook(const volatile void *block, size_t size) {
  (void)block, (void)size;
  if (!listening)
    return;
  void *frames[DEPTH];
  int depth = backtrace(frames, DEPTH);
  uintptr_t hash = 0;
  for (int index = 0; index < depth; index++)
    hash = hash * 31 + (uintptr_t)frames[index];
  struct tally *tally;
  while ((tally = &tallies[hash++ % PLACES])->count &&
         (tally->depth != depth || memcmp(tally->frames, frames, depth * sizeof *frames) != 0)) {
  }
  tally->count++;
  tally->depth = depth;
  memcpy(tally->frames, frames, depth * sizeof *frames);
}

static void write_tallies(void) {
  listening = 0;
  FILE *file = fopen("backtraces", "w");
  for (const struct tally *tally = tallies; file && tally < tallies + PLACES; tally++) {
    for (int index = 1; index < tally->depth; index++) // The first is the hook.
      fprintf(file, "%lu ", (uintptr_t)tally->frames[index]);
    if (tally->count)
      fprintf(file, "%ld\n", tally->count);
  }
  if (!file || fclose(file))
    abort();
}

__attribute__((constructor)) static void start(void) {
  void *frame;
  backtrace(&frame, 1); // The first call loads a library.
  atexit(write_tallies);
  listening = 1;
}
