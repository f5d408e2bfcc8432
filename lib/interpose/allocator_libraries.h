// Finds the allocators among the shared libraries that the program starts with.
//
// Invariant: they are found once, at start-up, before any symbol is rebound, and are never
//            unloaded.
#pragma once

#include "loader/loaded_objects.h"

struct mp_allocator_libraries {
  struct mp_loaded_object front; // Defines the next malloc after ours. It may be libc.
  // Contains the heap behind that malloc. It differs from `front` if that is a proxy, as oneTBB's
  // is.
  struct mp_loaded_object back;
  struct mp_loaded_object all[8]; // `front`, `back` and any others, but never libc.
  size_t count;
};

MP_SHARED struct mp_allocator_libraries mp_allocator_libraries;

// Does nothing after the first time.
void mp_allocator_libraries_find(void);

// Whether the address lies in one of the libraries in `all`.
bool mp_is_in_allocator_library(uintptr_t address);

// Whether the module defines one of mp_allocator_signatures.
bool mp_has_allocator_signature(const struct link_map *module);

// Whether the module contains one of our runtimes, which define malloc but are not allocator
// libraries.
bool mp_is_runtime(const struct link_map *module);
