#include "symbolize/elf_file.h"

#include "support/root_path.h"
#include "support/untrusted_path.h"
#include "symbolize/ranges.h"
#include "symbolize/sections.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <memprof/raw_format.h>
#include <unistd.h>

enum { NO_ROOT = -1 };

char *format_build_id(const void *bytes, ssize_t size) {
  GString *text = g_string_new(NULL);
  for (ssize_t index = 0; index < MIN(size, MEMPROF_BUILD_ID_CAPACITY); index++)
    g_string_append_printf(text, "%02x", ((const uint8_t *)bytes)[index]);
  return g_string_free(text, FALSE);
}

static int copy_root(int root) { return root < 0 ? root : fcntl(root, F_DUPFD_CLOEXEC, 0); }

// Takes over `descriptor`, which may be -1.
static struct elf_file *read_file(int descriptor, int root, const char *path,
                                  const char *real_path) {
  if (descriptor < 0)
    return NULL;
  elf_version(EV_CURRENT);
  Elf *elf = elf_begin(descriptor, ELF_C_READ_MMAP_PRIVATE, NULL);
  if (elf_kind(elf) != ELF_K_ELF) {
    elf_end(elf);
    close(descriptor);
    return NULL;
  }
  const void *bytes = NULL;
  const ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);
  struct elf_file file = {.elf = elf,
                          .descriptor = descriptor,
                          .root = copy_root(root),
                          .buffers = g_ptr_array_new_with_free_func(g_free),
                          .path = g_strdup(path),
                          .real_path = g_strdup(real_path),
                          .build_id = format_build_id(bytes, size)};
  return g_memdup2(&file, sizeof file);
}

struct elf_file *elf_file_open(const char *path) { return elf_file_open_in(AT_FDCWD, path); }

struct elf_file *elf_file_open_in(int root, const char *path) {
  g_autofree char *real_path = NULL;
  const int descriptor = open_untrusted_path(root, path, &real_path);
  return read_file(descriptor, root, path, real_path);
}

struct elf_file *elf_file_reopen(int descriptor, const char *path) {
  struct elf_file *file = read_file(reopen_if_regular(descriptor), NO_ROOT, path, path);
  close(descriptor);
  return file;
}

struct elf_file *elf_file_copy(const struct elf_file *file) {
  return file ? read_file(reopen_if_regular(file->descriptor), file->root, file->path,
                          file->real_path)
              : NULL;
}

static void strip_root(char *path, int root) {
  const char *rest = path_inside_root(root, path);
  memmove(path, rest, strlen(rest) + 1);
}

struct elf_file *elf_file_set_root(struct elf_file *file, int root) {
  if (!file)
    return NULL;
  if (file->root >= 0)
    close(file->root);
  file->root = copy_root(root);
  strip_root(file->path, root);
  strip_root(file->real_path, root);
  return file;
}

static void close_descriptors(struct elf_file *file) {
  if (file->descriptor >= 0)
    close(file->descriptor);
  if (file->root >= 0)
    close(file->root);
  file->descriptor = -1;
  file->root = NO_ROOT;
}

void elf_file_close(struct elf_file *file) {
  if (!file)
    return;
  elf_end(file->elf);
  close_descriptors(file);
  g_ptr_array_unref(file->buffers);
  g_free(file->path);
  g_free(file->real_path);
  g_free(file->build_id);
  g_free(file);
}

void elf_file_close_descriptors(struct elf_file *file) {
  elf_cntl(file->elf, ELF_C_FDREAD);
  close_descriptors(file);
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

const uint8_t *bytes_at(const struct elf_file *file, uint64_t address, size_t *size) {
  size_t file_size = 0;
  const uint8_t *contents = (const uint8_t *)elf_rawfile(file->elf, &file_size);
  GElf_Phdr header;
  for (int index = 0; gelf_getphdr(file->elf, index, &header); index++)
    if (header.p_type == PT_LOAD && address - header.p_vaddr < header.p_filesz &&
        header.p_offset <= file_size && header.p_filesz <= file_size - header.p_offset) {
      *size = header.p_filesz - (address - header.p_vaddr);
      return contents + header.p_offset + (address - header.p_vaddr);
    }
  *size = 0;
  return NULL;
}

uint64_t elf_file_address_of_offset(const struct elf_file *file, uint64_t offset) {
  GElf_Phdr header;
  for (int index = 0; gelf_getphdr(file->elf, index, &header); index++)
    if (header.p_type == PT_LOAD && offset - header.p_offset < header.p_filesz)
      return offset - header.p_offset + header.p_vaddr;
  return offset;
}

bool elf_next_symbol(struct elf_symbol *symbol) {
  while (!symbol->table || !gelf_getsym(symbol->table, symbol->next++, &symbol->entry)) {
    GElf_Shdr header = {.sh_link = 0};
    if (!(symbol->section = elf_nextscn(symbol->elf, symbol->section)))
      return false;
    symbol->table = gelf_getshdr(symbol->section, &header) && header.sh_type == symbol->table_type
                        ? elf_getdata(symbol->section, NULL)
                        : NULL;
    symbol->names_section = header.sh_link;
    symbol->next = 1;
  }
  symbol->name = elf_strptr(symbol->elf, symbol->names_section, symbol->entry.st_name);
  return true;
}

void elf_add_symbols(Elf *elf, GElf_Word table_type, bool wants_variables, GArray *ranges,
                     GPtrArray *names) {
  FOR_EACH_ELF_SYMBOL(symbol, elf, table_type) {
    const GElf_Sym *entry = &symbol.entry;
    const int type = GELF_ST_TYPE(entry->st_info);
    if (entry->st_shndx == SHN_UNDEF ||
        (wants_variables ? type != STT_OBJECT : type != STT_FUNC && type != STT_GNU_IFUNC))
      continue;
    ranges_add(ranges, entry->st_value, entry->st_value + entry->st_size, names->len);
    g_ptr_array_add(names, (char *)symbol.name);
  }
}
