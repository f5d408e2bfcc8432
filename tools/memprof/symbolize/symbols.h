// Names for all the frames of a profile.
//
// Invariant: every string is printable and interned (see support/text.h), so equal texts are equal
//            pointers. A frame has at least one call: more where functions were inlined.
#pragma once

#include "symbolize/locator.h"

struct call {
  const char *name;      // The short function name, or else module+offset.
  const char *full_name; // NULL if the function is unknown.
  const char *file;      // May be NULL.
  const char *module;    // The path, or a description.
  int line;
  int function_line; // Where the function begins; 0 if unknown.
  uint32_t frame;
  bool is_inlined;
};

// That of the call which stands for a process.
#define PROCESS_MODULE "[process]"

struct symbols {
  const struct profile *profile;
  GArray *calls;
  struct call_range {
    uint32_t first, count;
  } *calls_of_frame;
  const char **global_names; // By holder number; NULL for other kinds.
  GPtrArray *notes;          // Sentences on what is missing and how to get it.
  const char *missing_file;  // The first note on a file that was not found, or NULL.
};

// Fills in each of `list`, in which only `profile` is set. The profiles after the first are its
// pools. Adds the names that it finds to their symbol table. Fails only if one of `places` is
// unusable.
bool symbols_resolve(struct symbols *const *list, size_t count, const struct search_places *places,
                     GError **error);
void symbols_clear(struct symbols *symbols);

static inline const struct call *symbols_call(const struct symbols *symbols, size_t number) {
  return &g_array_index(symbols->calls, struct call, number);
}

typedef bool call_test(const char *pattern, const struct call *call);
typedef bool path_test(const char *path);

// Whether a function in the modules' files is wanted, though it may be on no stack. It reads them
// all, but for those that `is_left_out`, which may be NULL.
bool modules_have_function(const struct profile *profile, const struct search_places *places,
                           path_test *is_left_out, call_test *is_wanted, const char *pattern);

// An elf_file for each binary that the user gave and that belongs to neither profile. `baseline`
// may be NULL.
GPtrArray *find_unused_binaries(const struct search_places *places, const struct profile *profile,
                                const struct profile *baseline);

const char *base_name(const char *path);
