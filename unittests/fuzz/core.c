// Whatever a core holds, opening it ends, its regions are in order, and its used memory is
// readable.

#include "image/core.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static void read_ends(void *image, struct mp_range pages) {
  char byte;
  if (!image_read(image, pages.start, &byte, 1) ||
      !image_read(image, mp_range_end(pages) - 1, &byte, 1))
    abort();
}

static void examine(struct stored_image *stored) {
  uint64_t end = 0;
  FOR_EACH_REGION(region, &stored->image) {
    char bytes[2 * MP_SMALLEST_PAGE_SIZE];
    if (region->range.start < end || mp_range_end(region->range) <= region->range.start)
      abort();
    end = mp_range_end(region->range);
    image_read(&stored->image, region->range.start, bytes, sizeof bytes);
    stored_image_for_each_used(stored, region->range, read_ends, &stored->image);
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  const int file = memfd_create("core", 0);
  char path[32];
  snprintf(path, sizeof path, "/proc/self/fd/%d", file);
  if (write(file, data, size) != (ssize_t)size)
    abort();
  struct core_image core;
  g_autoptr(GError) error = NULL;
  if (core_image_open(&core, path, &(struct search_places){.is_hurried = true}, &error)) {
    examine(&core.stored);
    core_image_close(&core);
  } else if (!error) {
    abort();
  }
  close(file);
  return 0;
}
