#include "symbolize/elf_file.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <memprof/raw_format.h>
#include <unistd.h>

struct elf_file *elf_file_open(const char *path) {
  // A profile may name anything, and opening a pipe or a device could hang.
  int descriptor =
      g_file_test(path, G_FILE_TEST_IS_REGULAR) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
  if (descriptor < 0)
    return NULL;
  elf_version(EV_CURRENT);
  Elf *elf = elf_begin(descriptor, ELF_C_READ_MMAP, NULL);
  bool usable = elf && elf_kind(elf) == ELF_K_ELF && !elf_cntl(elf, ELF_C_FDREAD);
  close(descriptor);
  if (!usable) {
    elf_end(elf);
    return NULL;
  }
  const void *bytes;
  ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);
  GString *build_id = g_string_new(NULL);
  for (ssize_t index = 0; index < MIN(size, MEMPROF_BUILD_ID_CAPACITY); index++)
    g_string_append_printf(build_id, "%02x", ((const uint8_t *)bytes)[index]);
  struct elf_file file = {elf, g_strdup(path), g_string_free(build_id, FALSE)};
  return g_memdup2(&file, sizeof file);
}

void elf_file_close(struct elf_file *file) {
  if (!file)
    return;
  elf_end(file->elf);
  g_free(file->path);
  g_free(file->build_id);
  g_free(file);
}

bool elf_file_has_dwarf(const struct elf_file *file) {
  size_t names;
  GElf_Shdr header;
  for (Elf_Scn *section = NULL;
       !elf_getshdrstrndx(file->elf, &names) && (section = elf_nextscn(file->elf, section));) {
    const char *name =
        gelf_getshdr(section, &header) ? elf_strptr(file->elf, names, header.sh_name) : NULL;
    if (name && g_str_has_suffix(name, "debug_info") && header.sh_type != SHT_NOBITS)
      return true;
  }
  return false;
}

bool elf_file_find_header(const struct elf_file *file, uint32_t type, GElf_Phdr *header) {
  for (int index = 0; gelf_getphdr(file->elf, index, header); index++)
    if (header->p_type == type)
      return true;
  return false;
}

uint64_t elf_file_address_of_offset(const struct elf_file *file, uint64_t offset) {
  GElf_Phdr header;
  for (int index = 0; gelf_getphdr(file->elf, index, &header); index++)
    if (header.p_type == PT_LOAD && offset - header.p_offset < header.p_filesz)
      return offset - header.p_offset + header.p_vaddr;
  return offset;
}
