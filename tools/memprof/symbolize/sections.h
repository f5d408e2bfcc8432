// Reads an ELF file's sections, decompressing them, and builds ELF files in memory from given
// sections.
#pragma once

#include <gelf.h>
#include <glib.h>

// The first section of that name after `after`, which may be NULL.
Elf_Scn *section_named(Elf *elf, Elf_Scn *after, const char *name);

// The section's bytes, or none if `section` is NULL or unreadable. The file owns them, and they may
// be written to.
Elf_Data section_contents(Elf_Scn *section);

// Decompresses all sections, and adds the buffers to `owned`. libdw could, but takes three times as
// long, and in Debian 12 lacks zstd.
void unpack_sections(Elf *elf, GPtrArray *owned);

// Opens MiniDebugInfo, the compressed symbols that Fedora and Red Hat leave in a stripped file.
// Returns NULL if there is none. Adds its bytes to `owned`.
Elf *open_mini_debug_info(Elf *elf, GPtrArray *owned);

struct named_contents {
  const char *name;
  Elf_Data contents; // Not copied.
};

// Builds an ELF file in memory with these sections, and adds its headers to `owned`.
Elf *elf_of_sections(const struct named_contents *sections, size_t count, GPtrArray *owned);
