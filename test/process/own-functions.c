// Blocks pass freely between malloc, free and an allocator's own functions, which stay absent where
// that allocator is.
//
// RUN: for each in JEMALLOC:libjemalloc.so.2 TCMALLOC:libtcmalloc_minimal.so.4 ${MIMALLOC:+MIMALLOC:$MIMALLOC}; do \
// RUN:   for binding in now lazy; do rm -f memprof.profraw.* && \
// RUN:   %cc -O1 -w -D${each%%:*} %s -l:${each#*:} -Wl,-z,$binding -o program && %run ./program && \
// RUN:   %sites count,live_blocks,stack memprof.profraw.* | FileCheck %s || exit 1; done; done
// RUN: %cc -w %s -o program && %run ./program
// CHECK: <2001> count=100 live_blocks=0 stack=main<_start;
// CHECK: <2003> count=100 live_blocks=0 stack=main<_start;
// CHECK: <2005> count=1 live_blocks=0 stack=main<_start;
// CHECK: <2007> count=1 live_blocks=1 stack=main<_start;
// CHECK: <9009> count=1 live_blocks=1 stack=main<_start;

#define _GNU_SOURCE
#include "../Inputs/expect.h"

#include <dlfcn.h>

#if JEMALLOC
void *mallocx(size_t, int), *rallocx(void *, size_t, int), sdallocx(void *, size_t, int);
#define MAKE mallocx
#define MAKE_ALIGNED(size) mallocx(size, 8)
#define RESIZE(block, size) rallocx(block, size, 0)
#define RELEASE(block, size) sdallocx(block, size, 0)
#elif TCMALLOC
void *tc_malloc(size_t, int), *tc_memalign(size_t, size_t), *tc_realloc(void *, size_t);
void tc_free_sized(void *, size_t);
#define MAKE tc_malloc
#define MAKE_ALIGNED(size) tc_memalign(256, size)
#define RESIZE tc_realloc
#define RELEASE tc_free_sized
#elif MIMALLOC
void *mi_malloc(size_t, int), *mi_malloc_aligned(size_t, size_t), *mi_realloc(void *, size_t);
void mi_free_size(void *, size_t), *mi_heap_new(void), *mi_heap_malloc(void *, size_t);
void mi_heap_destroy(void *);
#define MAKE mi_malloc
#define MAKE_ALIGNED(size) mi_malloc_aligned(size, 256)
#define RESIZE mi_realloc
#define RELEASE mi_free_size
#else
void *mallocx(size_t, int) __attribute__((weak));
#endif

#define TEXT(name) #name
#define NAME_OF(macro) TEXT(macro)

int main(void) {
#ifdef MAKE
  char *blocks[100];
  for (volatile int index = 0; index < 100; index++)
    blocks[index] = KEEP(malloc(2001));
  for (volatile int index = 0; index < 100; index++)
    RELEASE(blocks[index], 2001);
  for (volatile int index = 0; index < 100; index++) {
    char *block = MAKE_ALIGNED(2003);
    EXPECT((size_t)block % 256 == 0);
    free(block);
  }
  char *text = KEEP(strcpy(MAKE(2005, 0), "kept"));
  EXPECT(!strcmp(RESIZE(text, 9009), "kept"));
  EXPECT(((void *(*)(size_t, int))dlsym(RTLD_DEFAULT, NAME_OF(MAKE)))(2007, 0));
#else
  EXPECT(!mallocx && !dlsym(RTLD_DEFAULT, "mi_malloc"));
#endif
#if MIMALLOC
  void *heap = mi_heap_new();
  EXPECT(mi_heap_malloc(heap, 2001 + 8000));
  mi_heap_destroy(heap);
#endif
  return 0;
}

// CHECK-NOT: <10001> count=1 live_blocks=1
