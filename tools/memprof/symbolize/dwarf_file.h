// Opens a file's DWARF with libdw, together with any part that dwz has moved to a shared file.
//
// Invariant: libdw never opens a file by itself, since it would follow any path and block on a
//            pipe. It searches for a shared file only if it has none, so it is always given one, if
//            need be an empty one. It searches for a .dwo file only when dwarf_get_units() or
//            dwarf_cu_info() is asked for a sub-DIE, so callers pass NULL for that.
#pragma once

#include "symbolize/elf_file.h"

#include <elfutils/libdw.h>

struct dwarf_file {
  Dwarf *dwarf;             // NULL if there is none that can be read.
  const char *missing_path; // Of a shared file that was not found, or NULL.
  Dwarf *shared, *empty;
  struct elf_file *shared_file;
  GPtrArray *buffers;
};
typedef struct dwarf_file dwarf_file;

// `file` outlives the result.
struct dwarf_file dwarf_file_open(const struct elf_file *file);
void dwarf_file_clear(struct dwarf_file *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(dwarf_file, dwarf_file_clear)
