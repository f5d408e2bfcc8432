// Things that the loader knows of each module and tells only under its lock.
//
// They lie in the private part of a link_map, whose layout is no interface. So each field is found
// by its value, in a module for which that is known, and each result is checked against the
// public part. The results are empty if either fails.
#pragma once

#include "base/compiler.h"

#include <link.h>

struct mp_loaded_headers {
  const Elf64_Phdr *first;
  size_t count;
};

// Wherever they are: a tool that rewrites a file may have moved them to its end.
struct mp_loaded_headers mp_loaded_headers(const struct link_map *module);

// The absolute folder that the module was loaded from, as it was named at that time.
const char *mp_loaded_folder(const struct link_map *module);

// From its lowest address to its highest. It reads nothing of the module itself.
struct mp_range mp_loaded_extent(const struct link_map *module);
