// Reads facts about a module that the loader's interface gives only under the loader's lock.
//
// The facts lie in the private part of a link_map, whose layout may change. So we find each field
// by searching for its value in a module where that value is known, and check each result against
// the public part. If the search or the check fails, the result is empty.
#pragma once

#include "base/compiler.h"

#include <link.h>

struct mp_loaded_headers {
  const Elf64_Phdr *first;
  size_t count;
};

// The module's program headers, even if a tool that rewrites files has moved them to the end.
struct mp_loaded_headers mp_loaded_headers(const struct link_map *module);

// The absolute folder that the module was loaded from, as named at load time, or NULL.
const char *mp_loaded_folder(const struct link_map *module);

// The module's address range. This reads only the link_map, so the module may be unmapped.
struct mp_range mp_loaded_extent(const struct link_map *module);
