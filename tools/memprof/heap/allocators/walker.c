#include "heap/allocators/walker.h"

#include <stdlib.h>

const struct allocator_walker allocator_walkers[] = {
#define WALKER(function, name) {name, function},
#include "heap/allocators/walkers.def"
#undef WALKER
    {NULL, NULL}};

bool is_static_data(const struct process_image *image, const struct image_region *region) {
  if (!region->is_writable || region->is_shared)
    return false;
  const struct image_region *file = region;
  if (!region->inode) {
    if (region == image->regions.items || mp_range_end(region[-1].range) != region->range.start)
      return false;
    file = region - 1;
  }
  return file->is_writable && image->modules.count &&
         bsearch(&file->range.start, image->modules.items, image->modules.count,
                 sizeof(struct image_module), compare_with_range);
}
