// Finds a binary's separate debug file where distributions and objcopy put it.
#pragma once

#include "symbolize/elf_file.h"

// Free it with g_free(). `build_id` is not empty.
char *system_debug_path(const char *build_id);

// NULL unless there is one that adds DWARF or a symbol table. `root` is as for elf_file_open_in().
struct elf_file *debug_file_of(const struct elf_file *binary, int root);

// From the servers in DEBUGINFOD_URLS, or their cache. Returns its path or NULL; free that with
// g_free(). `name` is for the progress line.
char *fetch_debug_file(const char *build_id, const char *name);
