#include "symbolize/dwarf_file.h"

#include "symbolize/debug_files.h"
#include "symbolize/sections.h"

#include <elfutils/libdwelf.h>

// DWARF without entries or strings, so that every reference into it fails.
static Dwarf *open_empty_dwarf(GPtrArray *buffers) {
  static char nothing[1];
  const struct named_contents section = {".debug_line", {.d_buf = nothing, .d_size = 1}};
  return dwarf_begin_elf(elf_of_sections(&section, 1, buffers), DWARF_C_READ, NULL);
}

struct dwarf_file dwarf_file_open(const struct elf_file *file) {
  struct dwarf_file self = {.buffers = g_ptr_array_new_with_free_func(g_free)};
  if (!(self.empty = open_empty_dwarf(self.buffers)) ||
      !(self.dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL)))
    return self;
  const char *path = NULL;
  const void *id;
  const ssize_t id_size = dwelf_dwarf_gnu_debugaltlink(self.dwarf, &path, &id);
  if (id_size > 0) {
    g_autofree char *build_id = format_build_id(id, id_size);
    self.shared_file = shared_debug_file_of(file, path, build_id);
  }
  if (self.shared_file) {
    elf_file_unpack(self.shared_file);
    self.shared = dwarf_begin_elf(self.shared_file->elf, DWARF_C_READ, NULL);
  }
  if (self.shared)
    dwarf_setalt(self.shared, self.empty);
  else if (id_size > 0)
    self.missing_path = path;
  dwarf_setalt(self.dwarf, self.shared ?: self.empty);
  return self;
}

void dwarf_file_clear(struct dwarf_file *self) {
  Elf *empty = dwarf_getelf(self->empty);
  dwarf_end(self->dwarf);
  dwarf_end(self->shared);
  dwarf_end(self->empty);
  elf_end(empty);
  elf_file_close(self->shared_file);
  g_ptr_array_unref(self->buffers);
}
