// The contents of an ELF file's sections, uncompressed, and files made of given contents.
#pragma once

#include <gelf.h>
#include <glib.h>

// The first section of that name after `after`, which may be NULL.
Elf_Scn *section_named(Elf *elf, Elf_Scn *after, const char *name);

// Empty if `section` is NULL or unreadable. The bytes may be written to, and stay the file's.
Elf_Data section_contents(Elf_Scn *section);

// libdw would take three times as long, and in Debian 12 lacks zstd. Adds the buffers to `owned`.
void unpack_sections(Elf *elf, GPtrArray *owned);

// The symbols that Fedora and Red Hat leave in a stripped file, or NULL. Adds its bytes to `owned`.
Elf *open_mini_debug_info(Elf *elf, GPtrArray *owned);

struct named_contents {
  const char *name;
  Elf_Data contents; // Not copied.
};

Elf *elf_of_sections(const struct named_contents *sections, size_t count, GPtrArray *owned);
