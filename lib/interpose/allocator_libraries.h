// The shared libraries, of those that the program starts with, that are allocators.
//
// Invariant: they are found once, at start-up, before any symbol is rebound, and are never
//            unloaded.
#pragma once

#include "loader/loaded_objects.h"

struct mp_allocator_libraries {
  struct mp_loaded_object front; // It has the next malloc after ours, and may be libc.
  // It has the heap behind that malloc. It differs from `front` if that is a proxy, as oneTBB's is.
  struct mp_loaded_object back;
  struct mp_loaded_object all[8]; // Those two and any others, but never libc.
  size_t count;
};

MP_SHARED struct mp_allocator_libraries mp_allocator_libraries;

// Does nothing after the first time.
void mp_allocator_libraries_find(void);

// Whether it lies in one of `all`.
bool mp_is_in_allocator_library(uintptr_t address);

// Whether the module defines one of mp_allocator_signatures.
bool mp_has_allocator_signature(const struct link_map *module);

// Whether it has one of our runtimes, which define malloc and are no allocator library.
bool mp_is_runtime(const struct link_map *module);
