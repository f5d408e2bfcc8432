#include "typing/reader.h"

#include <string.h>

// Implements the `read` of the guarded image. The cache asks for pages of one region.
static ssize_t read_guarded(const struct process_image *image, uint64_t at, void *to, size_t size) {
  struct heap_memory *memory = ((const struct object_reader *)image)->memory;
  const struct process_image *real = memory->image;
  const struct image_region_details *details = memory_region_at(memory, at);
  if (!details || details->region.is_device)
    return -1;
  if (!details->region.is_writable && details->region.is_private && details->region.inode)
    return real->read(real, at, to, size);
  size_t done = 0;
  for (struct mp_range rest = {at, size}, used; (used = memory_take_used(memory, &rest)).size;) {
    memset((char *)to + done, 0, used.start - at - done);
    done = used.start - at;
    const ssize_t got = real->read(real, used.start, (char *)to + done, used.size);
    done += (size_t)MAX(got, 0);
  }
  memset((char *)to + done, 0, size - done);
  return (ssize_t)size;
}

void object_reader_open(struct object_reader *self, struct heap_memory *memory) {
  *self = (struct object_reader){{.read = read_guarded, .regions = memory->image->regions},
                                 memory,
                                 image_cache_new(&self->guarded),
                                 g_byte_array_new()};
}

void object_reader_close(struct object_reader *self) {
  g_clear_pointer(&self->cache, image_cache_free);
  g_clear_pointer(&self->assembled, g_byte_array_unref);
}

uint64_t read_number(struct object_reader *self, uint64_t address, size_t size) {
  uint64_t number = 0;
  size = MIN(size, sizeof number);
  if (address < ASSEMBLED_START)
    cached_read(self->cache, address, &number, size);
  else if (size && address - ASSEMBLED_START + size <= self->assembled->len)
    memcpy(&number, self->assembled->data + (address - ASSEMBLED_START), size);
  return number;
}
