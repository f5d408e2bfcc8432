#include "heap/allocators/walker.h"

#include <stdlib.h>
#include <sys/syscall.h>

const struct allocator_walker allocator_walkers[] = {
#define WALKER(function, name) {name, function},
#include "heap/allocators/walkers.def"
#undef WALKER
    {NULL, NULL}};

// Returns the module whose global variables the region may hold, or NULL.
static const struct image_module *owner_of(const struct process_image *image,
                                           const struct image_region *region) {
  const struct image_region *file = region;
  if (!region->inode) {
    if (region == image->regions.items || mp_range_end(region[-1].range) != region->range.start)
      return NULL;
    file = region - 1;
  }
  return file->is_writable && image->modules.count
             ? bsearch(&file->range.start, image->modules.items, image->modules.count,
                       sizeof(struct image_module), compare_with_range)
             : NULL;
}

bool is_static_data(const struct process_image *image, const struct image_region *region) {
  return region->is_writable && !region->is_shared && owner_of(image, region);
}

uint64_t resident_pages_in(const struct process_image *image, struct mp_range range,
                           uint64_t page_size) {
  const uint64_t start = mp_round_up(range.start, page_size);
  const struct mp_range pages = {start,
                                 mp_excess(mp_round_down(mp_range_end(range), page_size), start)};
  return start < range.start                   ? 0
         : pages.size && image->resident_bytes ? image->resident_bytes(image, pages)
                                               : pages.size;
}

uint64_t walk_step_limit(const struct process_image *image) {
  uint64_t words = 0;
  FOR_EACH_REGION(region, image) {
    words += region->is_writable ? region->range.size / sizeof(uint64_t) : 0;
  }
  return words;
}

uint64_t guess_page_size(const struct process_image *image) {
  uint64_t bits = 64 * MP_KIB;
  FOR_EACH_REGION(region, image) { bits |= region->range.start; }
  return mp_max(bits & -bits, MP_SMALLEST_PAGE_SIZE);
}

bool may_be_in_allocator(const struct process_image *image) {
  static const long calls[] = {-1,         SYS_brk,      SYS_mmap,   SYS_munmap,
                               SYS_mremap, SYS_mprotect, SYS_madvise};
  if (!image->stopped || !image->stopped->count)
    return true;
  FOR_EACH_THREAD(thread, image) {
    for (size_t index = 0; index < MP_COUNT(calls); index++)
      if (thread->call == calls[index])
        return true;
  }
  return false;
}

bool is_in_use_by_thread(const struct process_image *image, const struct image_region *region,
                         struct mp_range variable) {
  const struct image_module *module = owner_of(image, region);
  FOR_EACH_THREAD(thread, image) {
    if (!module || thread->call >= 0 || !mp_range_holds(module->range, thread->pc))
      continue;
    const uint64_t *words = image->registers->items;
    for (size_t index = thread->first_register;
         index < thread->first_register + thread->general_count; index++)
      if (mp_range_holds(variable, words[index]))
        return true;
  }
  return false;
}
