// The scan's access to the memory of a process image. It knows which pages are *used*, which means
// resident or in swap, and reads them in large windows.
//
// Invariant: unused pages are never read, except by memory_read() and memory_word(), so the kernel
//            allocates nothing for the process. All reads together are limited to a multiple of the
//            used memory, so data that refers to the same pages again and again cannot hang a scan.
#pragma once

#include "heap/spill.h"
#include "image/image.h"

struct heap_memory {
  const struct process_image *image;
  struct mp_list regions; // Of image_region_details, by address.
  // MEMPROF_MARKING_DONE, until the process has gone, its pages cannot be listed or the limit is
  // reached. From then on no memory counts as used.
  enum memprof_marking outcome;
  bool has_closed_pages; // Some memory that the program can still open could not be read.

  // The rest is private.
  struct spill_array slices, pages; // For each region its part of `pages`, which has mp_ranges.
  struct mp_range last_used;
  struct mp_range window, page; // What `buffers` has now.
  struct spill_array buffers;
  size_t bytes_left;
};

// Lists the image's regions. Returns `outcome`. Call memory_close() in any case.
enum memprof_marking memory_open(struct heap_memory *memory, const struct process_image *image,
                                 struct spill_space *space);
void memory_close(struct heap_memory *memory);

// NULL if nothing is mapped at `address`.
const struct image_region_details *memory_region_at(const struct heap_memory *memory,
                                                    uintptr_t address);

// Takes the first stretch of used memory off `rest`. It is empty if there is none.
struct mp_range memory_take_used(struct heap_memory *memory, struct mp_range *rest);

// A copy of some memory, which is valid until the next memory_take_view().
struct memory_view {
  struct mp_range range;
  const char *bytes;
  size_t following; // How many more bytes of the copy follow it.
};

// The slow path of memory_take_view().
struct memory_view memory_take_new_view(struct heap_memory *memory, struct mp_range *rest,
                                        uintptr_t read_limit);

// Takes the first stretch that is used and can be read off `rest`. It is empty if there is none.
// Memory after `rest` is read ahead as far as `read_limit`. If a stretch ends only because the
// window does, at least a word follows it.
MP_INLINE struct memory_view memory_take_view(struct heap_memory *memory, struct mp_range *rest,
                                              uintptr_t read_limit) {
  const struct mp_range whole = *rest;
  const size_t offset = whole.start - memory->window.start;
  if (offset >= memory->window.size || whole.size > memory->window.size - offset ||
      whole.size > memory->bytes_left)
    return memory_take_new_view(memory, rest, read_limit);
  memory->bytes_left -= whole.size;
  rest->size = 0;
  return (struct memory_view){whole, (const char *)memory->buffers.items + offset,
                              memory->window.size - offset - whole.size};
}

// Copies the used parts of `range`, and leaves the rest of `to` alone. Returns the offset of the
// end of the last such part, or 0 if there is none.
size_t memory_copy_used(struct heap_memory *memory, struct mp_range range, void *to);

// Reads bytes that must be there. Returns false if any is not.
bool memory_read(struct heap_memory *memory, uintptr_t address, void *to, size_t size);

// Reads single words, through a cache of one page.
struct mp_word_source memory_words(struct heap_memory *memory);

// Returns 0 if the word cannot be read.
static inline uintptr_t memory_word(struct heap_memory *memory, uintptr_t address) {
  return mp_word_at(memory_words(memory), address);
}
