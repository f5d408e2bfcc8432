// A growable array in its own mapping, for temporary data.
//
// Invariant: new items are zeros. Growing beyond the reserved room moves the items.
// Threads:   for use by one thread only. A zero-initialised struct is empty.
// Context:   safe inside malloc and signal handlers.
#pragma once

#include "base/compiler.h"

struct mp_list {
  void *items;
  size_t count;
  size_t room;     // The capacity in bytes.
  bool has_failed; // True once memory has run out. The list then never grows again.
};

// Reserves room for a total of `count` items of `size` bytes. Untouched pages take no memory.
bool mp_list_reserve(struct mp_list *list, size_t count, size_t size);

// Returns the first of `count` new items, or NULL when out of memory.
static inline void *mp_list_add(struct mp_list *list, size_t count, size_t size) {
  if ((list->count + count) * size > list->room &&
      !mp_list_reserve(list, mp_max(2 * list->count, list->count + count), size))
    return NULL;
  list->count += count;
  return (char *)list->items + (list->count - count) * size;
}

#define MP_LIST_APPEND(list, type, ...)                                                            \
  do {                                                                                             \
    __typeof__(type) *place_ = mp_list_add(list, 1, sizeof(type));                                 \
    if (place_)                                                                                    \
      *place_ = (type){__VA_ARGS__};                                                               \
  } while (0)

// Unmaps the list's memory, and leaves the list empty.
void mp_list_drop(struct mp_list *list);
