// Which of the loader's objects lies at an address, without the loader's lock.
//
// glibc answers that from 2.35 on. Before, its list is searched, while the loader may be changing
// it. It takes an entry out before it frees it, and we stand in for that free.
//
// Invariant: a search reads no entry that has been freed, and never waits.
// Ordering:  a search counts itself in and then reads the list; the loader has unlinked and then
//            reads the count. A full fence stands between the two steps of each.
#pragma once

#include "base/compiler.h"

#include <link.h>

struct mp_loaded_object {
  const struct link_map *map; // NULL if there is none.
  struct mp_range extent;
};

struct mp_loaded_object mp_loaded_object_at(const void *address);

// What that comes down to on an older glibc. It does not see what dlmopen() has loaded.
struct mp_loaded_object mp_loaded_object_search(const void *address);

// Before a block that the loader frees is really freed.
void mp_loaded_objects_await_searches(void);

struct mp_loaded_object mp_loaded_libc(void);

// NULL if this version has none.
void *mp_libc_symbol(const char *name);
