// Finds a binary's separate debug file where distributions and objcopy put it.
//
// Invariant: a file is sought in the root of the file that names it. In our own root, another
//            root's file can name nothing but an entry of the system's build id folder.
#pragma once

#include "symbolize/elf_file.h"

// Free it with g_free(). `build_id` is not empty.
char *system_debug_path(const char *build_id);

// NULL unless there is one that adds DWARF or a symbol table.
struct elf_file *debug_file_of(const struct elf_file *binary);

// The file with the DWARF that dwz has moved out of `file`, which names it by `path` and
// `build_id`. NULL unless there is one with that build id.
struct elf_file *shared_debug_file_of(const struct elf_file *file, const char *path,
                                      const char *build_id);

// From the servers in DEBUGINFOD_URLS, or their cache. Returns its path or NULL; free that with
// g_free(). `name` is for the progress line.
char *fetch_debug_file(const char *build_id, const char *name);
