#include "symbolize/sections.h"

#include <libdeflate.h>
#include <lzma.h>
#include <stdbool.h>
#include <string.h>
#include <zstd.h>

#define SECTION_SIZE_LIMIT ((size_t)16 << 30)
#define MINI_DEBUG_INFO_LIMIT ((size_t)256 << 20)
enum { COMPRESSED_BY_ZSTD = 2 };

Elf_Scn *section_named(Elf *elf, Elf_Scn *after, const char *name) {
  size_t names;
  GElf_Shdr header;
  while (!elf_getshdrstrndx(elf, &names) && (after = elf_nextscn(elf, after)))
    if (gelf_getshdr(after, &header) && header.sh_type != SHT_NOBITS &&
        !g_strcmp0(elf_strptr(elf, names, header.sh_name), name))
      return after;
  return NULL;
}

Elf_Data section_contents(Elf_Scn *section) {
  GElf_Shdr header;
  bool is_plain = gelf_getshdr(section, &header) &&
                  (!(header.sh_flags & SHF_COMPRESSED) || elf_compress(section, 0, 0) > 0);
  const Elf_Data *data = is_plain ? elf_getdata(section, NULL) : NULL;
  return data && data->d_buf ? *data : (Elf_Data){0};
}

static bool unpack(uint32_t method, const char *packed, size_t packed_size, void *plain,
                   size_t size) {
  if (method == COMPRESSED_BY_ZSTD)
    return ZSTD_decompress(plain, size, packed, packed_size) == size;
  struct libdeflate_decompressor *state = libdeflate_alloc_decompressor();
  const bool is_done = state && method == ELFCOMPRESS_ZLIB &&
                       !libdeflate_zlib_decompress(state, packed, packed_size, plain, size, NULL);
  libdeflate_free_decompressor(state);
  return is_done;
}

// Sections on the locations of variables and on macros are not needed for names.
static bool is_needless(Elf *elf, const GElf_Shdr *header) {
  size_t names;
  const char *name =
      elf_getshdrstrndx(elf, &names) ? NULL : elf_strptr(elf, names, header->sh_name);
  return name && (g_str_has_prefix(name, ".debug_loc") || g_str_has_prefix(name, ".debug_mac"));
}

// libelf describes a section twice, and libdw reads one or the other, depending on its version.
static void replace_contents(Elf_Scn *section, void *contents, size_t size) {
  Elf_Data *const descriptions[] = {elf_getdata(section, NULL), elf_rawdata(section, NULL)};
  for (size_t index = 0; index < G_N_ELEMENTS(descriptions); index++) {
    if (!descriptions[index])
      continue;
    descriptions[index]->d_buf = contents;
    descriptions[index]->d_size = size;
    descriptions[index]->d_type = ELF_T_BYTE;
  }
}

void unpack_sections(Elf *elf, GPtrArray *owned) {
  GElf_Shdr header;
  GElf_Chdr packing;
  for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
    if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_COMPRESSED) ||
        !gelf_getchdr(section, &packing) || packing.ch_size > SECTION_SIZE_LIMIT)
      continue;
    const Elf_Data *data = elf_getdata(section, NULL);
    const size_t skipped = gelf_fsize(elf, ELF_T_CHDR, 1, EV_CURRENT),
                 size = is_needless(elf, &header) ? 0 : packing.ch_size;
    g_autofree void *plain = g_try_malloc(size);
    if (size && (!plain || !unpack(packing.ch_type, (char *)data->d_buf + skipped,
                                   data->d_size - skipped, plain, size)))
      continue;
    replace_contents(section, plain, size);
    header.sh_flags &= ~(GElf_Xword)SHF_COMPRESSED;
    gelf_update_shdr(section, &header);
    g_ptr_array_add(owned, g_steal_pointer(&plain));
  }
}

Elf *open_mini_debug_info(Elf *elf, GPtrArray *owned) {
  const Elf_Data packed = section_contents(section_named(elf, NULL, ".gnu_debugdata"));
  g_autofree uint8_t *plain = packed.d_size ? g_try_malloc(MINI_DEBUG_INFO_LIMIT) : NULL;
  uint64_t memory_limit = MINI_DEBUG_INFO_LIMIT;
  size_t taken = 0, size = 0;
  if (!plain ||
      lzma_stream_buffer_decode(&memory_limit, 0, NULL, packed.d_buf, &taken, packed.d_size, plain,
                                &size, MINI_DEBUG_INFO_LIMIT) != LZMA_OK)
    return NULL;
  g_ptr_array_add(owned, plain);
  return elf_memory((char *)g_steal_pointer(&plain), size);
}

// libelf cannot create a file in memory. It can read one whose sections are empty, and those can
// then be filled.
Elf *elf_of_sections(const struct named_contents *sections, size_t count, GPtrArray *owned) {
  enum { FIRST = 2 }; // After the null section and the names.
  const size_t names_offset = sizeof(Elf64_Ehdr) + (FIRST + count) * sizeof(Elf64_Shdr);
  size_t size = names_offset + 1;
  for (size_t index = 0; index < count; index++)
    size += strlen(sections[index].name) + 1;
  char *image = g_malloc0(size), *name = image + names_offset + 1;
  g_ptr_array_add(owned, image);
  *(Elf64_Ehdr *)image = (Elf64_Ehdr){
      .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
      .e_version = EV_CURRENT,
      .e_shoff = sizeof(Elf64_Ehdr),
      .e_shentsize = sizeof(Elf64_Shdr),
      .e_shnum = (Elf64_Half)(FIRST + count),
      .e_shstrndx = 1};
  Elf64_Shdr *headers = (Elf64_Shdr *)(image + sizeof(Elf64_Ehdr));
  headers[1] = (Elf64_Shdr){
      .sh_type = SHT_STRTAB, .sh_offset = names_offset, .sh_size = size - names_offset};
  for (size_t index = 0; index < count; index++) {
    headers[FIRST + index] =
        (Elf64_Shdr){.sh_name = (Elf64_Word)(name - image - names_offset), .sh_type = SHT_PROGBITS};
    name = stpcpy(name, sections[index].name) + 1;
  }
  Elf *elf = elf_memory(image, size);
  for (size_t index = 0; index < count; index++)
    replace_contents(elf_getscn(elf, FIRST + index), sections[index].contents.d_buf,
                     sections[index].contents.d_size);
  return elf;
}
