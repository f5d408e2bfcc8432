// RUN: %clang -O0 -w %s -o program
// RUN: dies() { rm -f memprof.profraw.*; MEMPROF_OPTIONS=$1 %status $2 ./program $3 2> said && \
// RUN:   grep -F "$4" said && %sites count memprof.profraw.* | grep "<1013> count=1"; }
// RUN: dies "" 134 twice "double free" && grep "#0 .* in free " said && grep "#1 .* in main .*errors.c" said
// RUN: dies "" 134 twice-large "double free"
// RUN: dies "" 134 realloc-freed "double free"
// RUN: dies "" 134 inside "inside a block"
// RUN: dies "" 134 stack "malloc did not return"
// RUN: dies "" 134 global "malloc did not return"
// RUN: dies "" 134 unmapped "malloc did not return"
// RUN: ./program foreign
//
// RUN: strict=allocator_may_return_null=0
// RUN: dies $strict:max_allocation_size_mb=1 1 large "SUMMARY: MemProfiler: allocation-size-too-big"
// RUN: grep "size 0x200000 exceeds maximum supported size of 0x100000" said && grep farewell said
// RUN: dies $strict:exitcode=7 7 overflow calloc-overflow
// RUN: dies $strict:abort_on_error=1 134 alignment invalid-posix-memalign-alignment
// RUN: MEMPROF_OPTIONS=max_allocation_size_mb=1 %status 3 ./program large
// RUN: dies hard_rss_limit_mb=50 1 grow hard_rss_limit_mb
// RUN: dies mmap_limit_mb=50 1 grow mmap_limit_mb
// RUN: MEMPROF_OPTIONS=soft_rss_limit_mb=50 %status 4 ./program grow
// RUN: MEMPROF_OPTIONS=allocator_frees_and_returns_null_on_realloc_zero=0 %status 5 ./program zero
//
// RUN: (ulimit -v 4000000; %status 1 ./program 2>&1) | grep "ulimit -v"

#include "../Inputs/expect.h"

#include <sanitizer/common_interface_defs.h>

void *__libc_malloc(size_t size);

static void say_farewell(void) { fputs("farewell\n", stderr); }

// Returns 4 if allocations failed for a while and then worked again.
static int grow(void) {
  static char *blocks[200];
  int made = 0;
  while (made < 200 && (blocks[made] = malloc(1 << 20)))
    memset(blocks[made++], 1, 1 << 20);
  for (int index = 0; index < made; index++)
    free(blocks[index]);
  return made > 30 && made < 60 && malloc(10) ? 4 : 0;
}

int main(int count, char **arguments) {
  static long global;
  char *block = malloc(1013), *large = IS("twice-large") ? malloc(1 << 20) : NULL;
  __sanitizer_set_death_callback(say_farewell);
  if (IS("twice"))
    free(block), free(block);
  if (IS("realloc-freed"))
    free(block), KEEP(realloc(block, 5));
  free(large), free(large);
  free(IS("inside") ? block + 64 : IS("stack") ? (void *)&block : IS("global") ? &global : NULL);
  free(IS("unmapped") ? (void *)0x10000 : IS("foreign") ? realloc(__libc_malloc(9), 99) : NULL);
  if (IS("overflow"))
    KEEP(calloc((size_t)1 << 40, (size_t)1 << 40));
  if (IS("alignment"))
    posix_memalign((void **)&block, 24, 1);
  if (IS("large"))
    return malloc(2 << 20) ? 0 : 3;
  if (IS("zero"))
    return realloc(block, 0) ? 5 : 0;
  return IS("grow") ? grow() : 0;
}
