/* Lets a program tell memprof-rt about the blocks of its own pools and arenas.
 *
 *   static struct memprof_pool nodes = MEMPROF_POOL("nodes");
 *   memprof_pool_allocated(&nodes, node, sizeof *node);
 *
 * It needs no library. Where no runtime is loaded, each call is a test and a branch.
 * Any thread may call. The blocks are never read, and a null block is ignored. */
#ifndef MEMPROF_POOL_H
#define MEMPROF_POOL_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Pools of one name are reported together, but cleared separately. The struct may be moved. */
struct memprof_pool {
  const char *name;       /* Read at the first call. Up to 63 bytes count. */
  unsigned long identity; /* Set by the runtime. It must start as 0. */
};
#define MEMPROF_POOL(name) {name, 0}

/* Internal: the runtime's entry point. Call the memprof_pool_ functions below instead. */
typedef void memprof_pool_hook(struct memprof_pool *pool, int clears, const void *old_block,
                               const void *block, size_t size);
extern memprof_pool_hook __memprof_pool_report __attribute__((weak, visibility("default")));

#define MEMPROF_POOL_CALL static __inline__ __attribute__((always_inline, unused)) void

MEMPROF_POOL_CALL memprof_pool_report(struct memprof_pool *pool, int clears, const void *old_block,
                                      const void *block, size_t size) {
  memprof_pool_hook *hook;
#if defined(__x86_64__) && !defined(__PIC__)
  /* Without position-independent code, the linker would decide that there is no runtime. */
  __asm__(".weak __memprof_pool_report\n\t"
          "{movq __memprof_pool_report@GOTPCREL(%%rip), %0"
          "|mov %0, QWORD PTR [rip + __memprof_pool_report@GOTPCREL]}"
          : "=r"(hook));
#else
  hook = __memprof_pool_report;
#endif
  if (__builtin_expect(hook != 0, 0)) {
    hook(pool, clears, old_block, block, size);
    __asm__ __volatile__(""); /* A tail call would take the caller off the stack. */
  }
}

MEMPROF_POOL_CALL memprof_pool_allocated(struct memprof_pool *pool, const void *block,
                                         size_t size) {
  memprof_pool_report(pool, 0, 0, block, size);
}

/* Reports a free. Call it before another thread can get the address. */
MEMPROF_POOL_CALL memprof_pool_freed(struct memprof_pool *pool, const void *block) {
  memprof_pool_report(pool, 0, block, 0, 0);
}

/* Reports a successful resize, like realloc. The two addresses may be the same. */
MEMPROF_POOL_CALL memprof_pool_resized(struct memprof_pool *pool, const void *old_block,
                                       const void *block, size_t size) {
  memprof_pool_report(pool, 0, old_block, block, size);
}

/* Reports that all of the pool's blocks have been freed. */
MEMPROF_POOL_CALL memprof_pool_cleared(struct memprof_pool *pool) {
  memprof_pool_report(pool, 1, 0, 0, 0);
}

#undef MEMPROF_POOL_CALL

#ifdef __cplusplus
}
#endif

#endif
