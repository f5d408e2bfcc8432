// What a walker can learn about the module that contains an allocator, without symbols: the words
// of its global variables, and the values that threads inside its code are working with.
#pragma once

#include "heap/allocators/walker.h"
#include "image/cache.h"

#include <glib.h>

// An iterator over the words of a module's .data and .bss that are not zero.
struct static_scan {
  struct image_cache *cache;
  const struct image_module *module;
  uint64_t address, value; // Of the current word.

  // Private.
  const struct image_region *region;
  uint64_t next, end;
};

// Moves to the next word. Returns false at the end.
bool static_scan_next(struct static_scan *scan);

#define FOR_EACH_STATIC_WORD(word, image_cache, image_module)                                      \
  for (struct static_scan word = {.cache = (image_cache), .module = (image_module)};               \
       static_scan_next(&(word));)

// Whether the address is in a writable mapping.
bool is_writable_address(const struct process_image *image, uint64_t address);

// Whether the module's file name contains `text`.
bool module_name_has(const struct image_module *module, const char *text);

// Returns, sorted, the registers and the top `stack_size` bytes of each thread that may be in the
// middle of the module's code. A thread in a system call counts only if `includes_waiting`.
GArray *words_in_use(struct image_cache *cache, const struct image_module *module,
                     size_t stack_size, bool includes_waiting);

// Whether one of the sorted `words` points into `range`.
bool points_into(const GArray *words, struct mp_range range);

// For sorting: compares two elements that begin with a uint64_t.
int compare_first_words(const void *left, const void *right);

// Calls `walk` for each module, since several may have a copy of the allocator built in, and
// combines the results.
enum walk_status walk_each_module(const struct process_image *image,
                                  const struct walk_output *output,
                                  enum walk_status (*walk)(struct image_cache *cache,
                                                           const struct image_module *module,
                                                           const struct walk_output *output));
