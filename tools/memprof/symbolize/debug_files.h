// Finds a binary's separate debug file, where distributions and objcopy put it.
//
// Invariant: a path that a binary names is opened within that binary's root folder, such as its
//            container's. Outside it, the binary can lead only to a file in
//            /usr/lib/debug/.build-id.
#pragma once

#include "symbolize/elf_file.h"

// The path of the system's debug file for `build_id`, which is not empty. Free it with g_free().
char *system_debug_path(const char *build_id);

// The binary's debug file, or NULL if there is none that adds DWARF or a symbol table.
struct elf_file *debug_file_of(const struct elf_file *binary);

// The file with the DWARF that dwz has moved out of `file`, which names it by `path` and
// `build_id`. NULL unless there is one with that build id.
struct elf_file *shared_debug_file_of(const struct elf_file *file, const char *path,
                                      const char *build_id);

// Downloads a debug file from the debuginfod servers in DEBUGINFOD_URLS, or finds it in their
// cache. Returns its path, to be freed with g_free(), or NULL. `name` is for the progress line.
char *fetch_debug_file(const char *build_id, const char *name);
