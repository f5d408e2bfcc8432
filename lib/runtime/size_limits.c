#include "runtime/size_limits.h"

#include "os/process.h"
#include "runtime/errors.h"
#include "runtime/options.h"
#include "runtime/start.h"

#define LARGEST_ALLOCATION ((size_t)1 << 40) // As in LLVM's runtime.

size_t mp_allocation_limit = LARGEST_ALLOCATION;

static bool exceeds(uint64_t size, int64_t limit_mb) {
  return mp_program.is_linked && limit_mb && size > (uint64_t)limit_mb * MP_MIB;
}

size_t mp_largest_allocation(void) {
  return mp_min((size_t)mp_options.max_allocation_size_mb * MP_MIB ?: SIZE_MAX, LARGEST_ALLOCATION);
}

void mp_check_rss_limits(void) {
  const uint64_t size = mp_process_resident_size();
  if (exceeds(size, mp_options.hard_rss_limit_mb))
    mp_die_of_limit("hard rss limit exhausted (hard_rss_limit_mb)", mp_options.hard_rss_limit_mb,
                    size);
  MP_STORE(mp_allocation_limit,
           exceeds(size, mp_options.soft_rss_limit_mb) ? 0 : mp_largest_allocation());
}

void mp_check_heap_limit(uint64_t heap_size) {
  if (exceeds(heap_size, mp_options.mmap_limit_mb))
    mp_die_of_limit("heap size limit exhausted (mmap_limit_mb)", mp_options.mmap_limit_mb,
                    heap_size);
}
