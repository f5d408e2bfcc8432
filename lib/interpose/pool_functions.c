// What programs call to report their pools: through <memprof/pool.h>, or heaptrack's interface.

#include "recorder/pools.h"
#include "runtime/start.h"

static struct memprof_pool heaptrack = MEMPROF_POOL("heaptrack");

MP_INTERPOSER void __memprof_pool_report(struct memprof_pool *pool, int clears, const void *old,
                                         const void *block, size_t size) {
  if (mp_runtime_started && clears)
    mp_pool_clear(pool);
  else if (mp_runtime_started)
    mp_pool_replace(pool, old, block, size, MP_CALLER());
}

MP_INTERPOSER void heaptrack_malloc(void *block, size_t size) {
  if (mp_runtime_started)
    mp_pool_replace(&heaptrack, NULL, block, size, MP_CALLER());
}

// With no new block, the call failed unless it was for no bytes.
MP_INTERPOSER void heaptrack_realloc(void *old, size_t size, void *block) {
  if (mp_runtime_started && (block || !size))
    mp_pool_replace(&heaptrack, old, block, size, MP_CALLER());
}

MP_INTERPOSER void heaptrack_free(void *block) {
  if (mp_runtime_started)
    mp_pool_replace(&heaptrack, block, NULL, 0, MP_CALLER());
}
