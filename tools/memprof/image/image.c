#include "image/image.h"

#include <stdlib.h>
#include <string.h>

bool image_read(const struct process_image *image, uint64_t address, void *bytes, size_t size) {
  return image->read(image, address, bytes, size) == (ssize_t)size;
}

bool image_write(const struct process_image *image, uint64_t address, const void *from,
                 size_t size) {
  return image->write(image, address, from, size) == (ssize_t)size;
}

size_t image_read_words(const struct process_image *image, uint64_t address, uint64_t *words,
                        size_t capacity) {
  const ssize_t size =
      image->read(image, mp_round_down(address, sizeof *words), words, capacity * sizeof *words);
  return size < 0 ? 0 : (size_t)size / sizeof *words;
}

int compare_with_range(const void *key, const void *element) {
  const uint64_t address = *(const uint64_t *)key;
  const struct mp_range range = *(const struct mp_range *)element;
  return (address >= mp_range_end(range)) - (address < range.start);
}

const struct image_region *image_region_at(const struct process_image *image, uint64_t address) {
  return image->regions.count ? bsearch(&address, image->regions.items, image->regions.count,
                                        sizeof(struct image_region), compare_with_range)
                              : NULL;
}

void image_clear(struct process_image *image) {
  mp_list_drop(&image->regions);
  mp_list_drop(&image->modules);
  mp_arena_drop(&image->paths);
  image->program = NULL;
}

void image_add_region(struct process_image *image, struct image_region region) {
  static const char deleted[] = " (deleted)";
  const size_t length = strlen(region.path), stem = mp_excess(length, sizeof deleted - 1);
  char *path = mp_arena_take(&image->paths, length + 1, 1);
  struct image_region *added = path ? mp_list_add(&image->regions, 1, sizeof region) : NULL;
  if (!added)
    abort(); // As on any other lack of memory in the tool.
  region.path = memcpy(path, region.path, strcmp(region.path + stem, deleted) ? length : stem);
  *added = region;
}

// Offset 0 begins another copy of the file, except that several segments of a small file begin in
// its first page.
static bool continues_module(const struct image_region *previous, const struct image_region *next) {
  return next->inode && next->inode == previous->inode &&
         (next->offset ||
          (next->range.start == mp_range_end(previous->range) && !previous->offset));
}

void image_find_modules(struct process_image *image, uint64_t entry_point) {
  const struct image_region *regions = image->regions.items;
  for (size_t index = 0; index < image->regions.count;) {
    const struct image_region *first = &regions[index], *last = first;
    bool has_code = first->is_executable;
    while (++index < image->regions.count && continues_module(last, last + 1))
      has_code |= (++last)->is_executable;
    if (first->inode && !first->offset && has_code)
      MP_LIST_APPEND(&image->modules, struct image_module,
                     {first->range.start, mp_range_end(last->range) - first->range.start},
                     first->path, first);
  }
  FOR_EACH_MODULE(module, image) {
    if (mp_range_holds(module->range, entry_point))
      image->program = module;
  }
}
