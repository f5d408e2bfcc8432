#include "symbolize/memory_need.h"

#include "os/cgroup.h"
#include "symbolize/sections.h"

enum {
  ROOM_DIVISOR = 4,  // One module may take this fraction of the room, since the process grows too.
  SYMBOL_FACTOR = 2, // Our tables of symbols, relative to the file's.
  INDEX_DIVISOR = 4, // The indexes of libdw and ours, relative to the entries.
};

// A need of a few pages is not worth reading the limit.
static bool has_room_for(uint64_t bytes) {
  if (bytes < 256 * MP_KIB)
    return true;
  const struct mp_memory_limit limit = mp_own_memory_limit("");
  return bytes <= mp_room_under(&limit) / ROOM_DIVISOR;
}

// Returns the size of a section once it is decompressed, or 0 if there is no such section. With
// `only_compressed` a plain one gives 0 too, since its pages are the file's and can be reclaimed.
static uint64_t size_of(Elf_Scn *section, bool only_compressed) {
  GElf_Shdr header;
  GElf_Chdr packing;
  if (!section || !gelf_getshdr(section, &header))
    return 0;
  const uint64_t size = header.sh_flags & SHF_COMPRESSED && gelf_getchdr(section, &packing)
                            ? packing.ch_size
                        : only_compressed ? 0
                                          : header.sh_size;
  return MIN(size, (uint64_t)1 << 40); // No sum of them overflows.
}

bool has_room_for_symbols(const struct elf_file *file) {
  return has_room_for(SYMBOL_FACTOR * (size_of(section_named(file->elf, NULL, ".symtab"), false) +
                                       size_of(section_named(file->elf, NULL, ".dynsym"), false)));
}

bool has_room_for_dwarf(const struct elf_file *file) {
  uint64_t need = size_of(section_named(file->elf, NULL, ".debug_info"), false) / INDEX_DIVISOR;
  for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));)
    need += size_of(section, true);
  return has_room_for(need);
}
