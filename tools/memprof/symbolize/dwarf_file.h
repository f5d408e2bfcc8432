// A file's DWARF, with the part that dwz has moved to a shared file.
//
// Invariant: libdw opens no file by itself, since it would follow any path and wait on a pipe. It
//            seeks a shared file only if it has been given none, so it is always given one. It
//            seeks a .dwo file only when dwarf_get_units() or dwarf_cu_info() is asked for a
//            sub-DIE, so callers pass NULL for that.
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
