// Finds the files that describe a profile's modules.
//
// Invariant: a file is used only if its build id is the module's. One without is used if it has
//            the module's fingerprint and has not changed since it ran, or with a note if the user
//            gives it.
#pragma once

#include "profile/profile.h"
#include "symbolize/elf_file.h"

struct search_places {
  char **binaries; // Both lists end in NULL, or are NULL.
  char **folders;
  bool is_hurried;           // It searches no folder, and asks no server.
  bool trusts_carried_names; // No file is sought for a module whose frames all have names.
};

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

struct located locator_find(struct locator *locator, const struct module *module);

// By the recorded path, in the root of a process. It explains no absence.
struct located locate_in_root(int root, const struct module *module);

// In the file that a process of our root was started from, which its path may no longer lead to.
// `program` is a descriptor as from O_PATH, or -1; it stays open.
struct located locate_in_program(int program, const struct module *module);

void located_clear(struct located *located);
