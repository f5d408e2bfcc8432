// Finds the binary and the debug file of each module in a profile.
//
// Invariant: a file is used only if it has the module's build id. If the module has none, the file
//            must have the module's fingerprint (loader/fingerprint.h) and be unchanged since the
//            run; a file that the user names is used unchecked, with a note.
#pragma once

#include "profile/profile.h"
#include "symbolize/elf_file.h"

struct search_places {
  char **binaries; // Both lists end in NULL, or are NULL.
  char **folders;
  bool is_hurried;           // If true, search no folder and ask no debuginfod server.
  bool trusts_carried_names; // If true, seek no file for a module whose frames all have names.
};

// The files that were found for one module.
struct located {
  struct elf_file *binary;
  struct elf_file *debug; // A separate debug file, if the binary has no DWARF.
  char *problem;          // Why there is no binary, or why it may be the wrong one.
};

struct locator;

// Fails if a place that the user named is unusable.
struct locator *locator_new(const struct search_places *places, const struct profile *profile,
                            GError **error);
void locator_free(struct locator *locator);
typedef struct locator owned_locator;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(owned_locator, locator_free)

struct located locator_find(struct locator *locator, const struct module *module);

// Finds the module by its recorded path, within the root folder of a process. `problem` is never
// set.
struct located locate_in_root(int root, const struct module *module);

// Finds the module in the file that a process was started from, even if that has been moved or
// deleted. `program` is a descriptor for it, as from O_PATH, or -1; it stays open. The process must
// have our root folder.
struct located locate_in_program(int program, const struct module *module);

void located_clear(struct located *located);
