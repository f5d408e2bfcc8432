#include "symbolize/elf_file.h"

#include "symbolize/ranges.h"
#include "symbolize/sections.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <memprof/raw_format.h>
#include <sys/syscall.h>
#include <unistd.h>

struct elf_file *elf_file_open(const char *path) {
  // A profile may name anything, and opening a pipe or a device could hang.
  int descriptor =
      g_file_test(path, G_FILE_TEST_IS_REGULAR) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
  if (descriptor < 0)
    return NULL;
  elf_version(EV_CURRENT);
  Elf *elf = elf_begin(descriptor, ELF_C_READ_MMAP_PRIVATE, NULL);
  if (elf_kind(elf) != ELF_K_ELF) {
    elf_end(elf);
    close(descriptor);
    return NULL;
  }
  const void *bytes;
  ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);
  GString *build_id = g_string_new(NULL);
  for (ssize_t index = 0; index < MIN(size, MEMPROF_BUILD_ID_CAPACITY); index++)
    g_string_append_printf(build_id, "%02x", ((const uint8_t *)bytes)[index]);
  struct elf_file file = {elf, descriptor, g_ptr_array_new_with_free_func(g_free), g_strdup(path),
                          g_string_free(build_id, FALSE)};
  return g_memdup2(&file, sizeof file);
}

struct elf_file *elf_file_open_in(int root, const char *path) {
  if (root == AT_FDCWD)
    return elf_file_open(path);
  const struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
  const int found = (int)syscall(SYS_openat2, root, path, &how, sizeof how);
  return found < 0 ? NULL : elf_file_reopen(found, path);
}

struct elf_file *elf_file_reopen(int descriptor, const char *path) {
  g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", descriptor);
  struct elf_file *file = elf_file_open(link);
  close(descriptor);
  if (file) {
    g_free(file->path);
    file->path = g_strdup(path);
  }
  return file;
}

void elf_file_close(struct elf_file *file) {
  if (!file)
    return;
  elf_end(file->elf);
  if (file->descriptor >= 0)
    close(file->descriptor);
  g_ptr_array_unref(file->buffers);
  g_free(file->path);
  g_free(file->build_id);
  g_free(file);
}

void elf_file_let_go(struct elf_file *file) {
  elf_cntl(file->elf, ELF_C_FDREAD);
  close(file->descriptor);
  file->descriptor = -1;
}

void elf_file_unpack(struct elf_file *file) { unpack_sections(file->elf, file->buffers); }

bool elf_file_has_dwarf(const struct elf_file *file) {
  return section_named(file->elf, NULL, ".debug_info") ||
         section_named(file->elf, NULL, ".zdebug_info");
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

void elf_add_symbols(Elf *elf, GElf_Word table_type, bool wants_variables, GArray *ranges,
                     GPtrArray *names) {
  GElf_Shdr header;
  GElf_Sym symbol;
  for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
    Elf_Data *table = gelf_getshdr(section, &header) && header.sh_type == table_type
                          ? elf_getdata(section, NULL)
                          : NULL;
    for (int index = 0; table && gelf_getsym(table, index, &symbol); index++) {
      const int type = GELF_ST_TYPE(symbol.st_info);
      if (symbol.st_shndx == SHN_UNDEF ||
          (wants_variables ? type != STT_OBJECT : type != STT_FUNC && type != STT_GNU_IFUNC))
        continue;
      ranges_add(ranges, symbol.st_value, symbol.st_value + symbol.st_size, names->len);
      g_ptr_array_add(names, elf_strptr(elf, header.sh_link, symbol.st_name));
    }
  }
}
