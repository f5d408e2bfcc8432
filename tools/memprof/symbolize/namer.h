// Adds the names of its frames to each profile that the tool writes.
//
// It keeps names, and the files of the modules that it has used last, so that the many processes of
// a build cost little more than one.
//
// Ownership: any thread; they take turns.
#pragma once

#include "support/output_file.h"
#include "symbolize/locator.h"

struct namer;

// A module's files, where the profile's path may not lead to them. They may be none.
typedef struct located module_finder(void *context, const struct module *module);

// For writing `profile`, or for any number of profiles if that is NULL. `find` may be NULL too, and
// otherwise takes the place of any other search. `places` has been checked.
struct namer *namer_new(const struct search_places *places, const struct profile *profile,
                        module_finder *find, void *context);

struct named_profile {
  struct namer *namer;
  file_producer *produce; // Of one raw profile.
  const void *context;
  int program; // As for locate_in_program().
};

// A file_producer, for the above.
bool write_with_names(FILE *stream, const void *named_profile, GError **error);
