// Gives every frame of a profile its function, file and line, ready to be shown. A frame is a code
// address, and has one call for its function and one more for each function inlined there.
//
// Terms:     retainer: a root, or one stack's blocks, that points to blocks (profile/retainers.h).
// Invariant: every string is printable and interned (see support/text.h), so equal texts are equal
//            pointers. Every frame has at least one call.
#pragma once

#include "symbolize/locator.h"

struct call {
  const char *name;        // The short function name, or else module+offset.
  const char *full_name;   // NULL if the function is unknown.
  const char *file;        // May be NULL.
  const char *module;      // The path, or a description.
  const char *module_name; // For people: its file name, or that by which a program was started.
  int line;
  int function_line; // Where the function begins; 0 if unknown.
  uint32_t frame;
  bool is_inlined;
  bool is_label;     // It stands for blocks without a stack (profile/labels.h).
  bool is_generated; // It is in generated code, and a perf map has named it.
  bool is_builtin;   // It is generated code of a language's runtime, such as an interpreter.
};

// The module of the artificial call that stands for a process.
#define PROCESS_MODULE "[process]"
// The modules of generated code, with and without a name.
#define GENERATED_MODULE "[generated]"
#define UNKNOWN_MODULE "[unknown]"

struct symbols {
  const struct profile *profile;
  GArray *calls;
  struct call_range {
    uint32_t first, count;
  } *calls_of_frame;
  const char **global_names; // By retainer; NULL unless that is a global.
  GPtrArray *notes;          // Sentences on what is missing and how to get it.
  const char *missing_file;  // The first note on a file that was not found, or NULL.
  const char *without_lines; // The one of `notes` on missing debug information, or NULL.
  bool has_generated_names;
};

// Fills in each of `list`, in which only `profile` is set. The profiles after the first are its
// pools. Adds the names that it finds to their symbol table. Fails only if one of `places` is
// unusable.
bool symbols_resolve(struct symbols *const *list, size_t count, const struct search_places *places,
                     GError **error);

// Names the frames of labels that have been added since, from `first_frame` on.
void symbols_add_labels(struct symbols *symbols, uint32_t first_frame);
void symbols_clear(struct symbols *symbols);

static inline const struct call *symbols_call(const struct symbols *symbols, size_t number) {
  return &g_array_index(symbols->calls, struct call, number);
}

typedef bool call_test(const char *pattern, const struct call *call);
typedef bool path_test(const char *path);

// Whether `is_wanted` accepts any function in the modules' files, even one that is on no stack. It
// reads every module except those that `is_left_out`, which may be NULL, accepts.
bool modules_have_function(const struct profile *profile, const struct search_places *places,
                           path_test *is_left_out, call_test *is_wanted, const char *pattern);

// An elf_file for each binary that the user gave and that belongs to neither profile. `baseline`
// may be NULL.
GPtrArray *find_unused_binaries(const struct search_places *places, const struct profile *profile,
                                const struct profile *baseline);

// The name of a module for people; `label` is its path or a description. Printable and interned.
const char *module_name(const struct module *module, const char *label);

const char *base_name(const char *path);
