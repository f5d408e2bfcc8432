// Finds the loaded object (executable or shared library) at an address, without the loader's lock.
//
// From 2.35 on, glibc has _dl_find_object() for this. On older versions we search the loader's
// list, while the loader may be changing it. The loader unlinks an entry before it frees it, and
// our free() waits until running searches have finished.
//
// Invariant: a search never reads a freed entry, and never waits.
// Ordering:  a search increments a counter and then reads the list. The loader unlinks an entry and
//            then reads the counter in our free(). Each side has a full fence between its two
//            steps.
#pragma once

#include "base/compiler.h"

#include <link.h>

struct mp_loaded_object {
  const struct link_map *map; // NULL if there is none.
  struct mp_range extent;     // The addresses that the object occupies.
};

struct mp_loaded_object mp_loaded_object_at(const void *address);

// The fallback of mp_loaded_object_at() on older glibc. It misses objects loaded by dlmopen().
struct mp_loaded_object mp_loaded_object_search(const void *address);

// Waits for running searches. Call before releasing a block that the loader frees.
void mp_loaded_objects_await_searches(void);

struct mp_loaded_object mp_loaded_libc(void);

// Returns the address of one of libc's symbols, or NULL if this version lacks it.
void *mp_libc_symbol(const char *name);

// As strerror(), but without a locale, so it never allocates or locks.
const char *mp_error_text(int error);
