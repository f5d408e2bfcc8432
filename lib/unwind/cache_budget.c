#include "unwind/cache_budget.h"

#include "os/mapping.h"

#define BUDGET (12 * MP_MIB)

static size_t used;

static size_t charge_for(size_t size) { return size > MP_SMALL_CACHE_SIZE ? size : 0; }

void *mp_cache_map(size_t size, const char *name) {
  size_t charge = charge_for(size);
  if (charge && MP_LOAD(used) + charge > BUDGET)
    return NULL;
  void *cache = mp_map(size, name, size > MP_HUGE_PAGE_SIZE ? MP_MAP_GROWING : 0);
  if (cache)
    MP_FETCH_ADD(used, charge);
  return cache;
}

void mp_cache_unmap(void *cache, size_t size) {
  mp_unmap(cache, size);
  MP_FETCH_ADD(used, -charge_for(size));
}
