// Adds function names and source lines to each profile that the tool writes, so that the profile
// can be read without its binaries.
//
// A namer caches the names, and keeps the most recently used modules open, so that the many
// processes of a build cost little more than one.
//
// Terms:     file_producer: a callback that writes a file's contents (support/output_file.h).
// Threads:   thread-safe; a mutex serialises the calls.
#pragma once

#include "profile/source.h"
#include "support/output_file.h"
#include "symbolize/locator.h"
#include "symbolize/perf_map.h"

struct namer;

// Finds a module's files where its recorded path may not lead to them. The result may be empty.
typedef struct located module_finder(void *context, const struct module *module);

// Makes a namer for writing `profile`, or any number of profiles if that is NULL. `find` may be
// NULL; if given, it replaces every other search. `places` must be usable, as locator_new() checks.
struct namer *namer_new(const struct search_places *places, const struct profile *profile,
                        module_finder *find, void *context);

// Frees the memory of the modules that are open. The names stay cached.
void namer_close_modules(struct namer *namer);

struct named_profile {
  struct namer *namer;
  profile_producer *produce;
  const void *context;
  int program;                     // As for locate_in_program().
  const struct perf_map *perf_map; // The process's, or NULL.
  bool skips_dwarf; // Take names that are not cached from the symbol tables, to be quick.
};

// A file_producer, for a `struct named_profile`.
bool write_with_names(FILE *stream, const void *named_profile, GError **error);
