#include "image/address_space.h"

#include "base/compiler.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DELETED " (deleted)"

static void clear_mapping(void *mapping) { g_free(((struct mapping *)mapping)->path); }

bool address_space_open(struct address_space *space, int folder, int mode) {
  const int memory = openat(folder, "mem", mode | O_CLOEXEC);
  if (memory < 0)
    return false;
  *space = (struct address_space){folder, memory, g_array_new(FALSE, FALSE, sizeof(struct mapping)),
                                  g_array_new(FALSE, FALSE, sizeof(struct loaded_module))};
  g_array_set_clear_func(space->mappings, clear_mapping);
  address_space_update(space);
  return true;
}

void address_space_close(struct address_space *space) {
  if (!space->mappings)
    return;
  close(space->memory);
  g_array_unref(space->modules);
  g_clear_pointer(&space->mappings, g_array_unref);
}

// START-END PERMISSIONS OFFSET DEVICE INODE PATH
static struct mapping parse_mapping(char *line) {
  struct mapping mapping = {.start = strtoull(line, &line, 16)};
  mapping.end = strtoull(line + 1, &line, 16);
  mapping.is_executable = line[3] == 'x';
  mapping.offset = strtoull(line + 5, &line, 16);
  mapping.inode = strtoull(strchrnul(line + 1, ' '), &line, 10);
  g_strstrip(line);
  mapping.path =
      g_strndup(line, strlen(line) - (g_str_has_suffix(line, DELETED) ? strlen(DELETED) : 0));
  return mapping;
}

static void find_modules(struct address_space *space) {
  const struct mapping *first = (const struct mapping *)space->mappings->data,
                       *const end = first + space->mappings->len;
  for (const struct mapping *next; first < end; first = next) {
    bool has_code = first->is_executable;
    // In a small file, several segments begin in the first page.
    for (next = first + 1;
         first->inode && next < end && next->inode == first->inode &&
         (next->offset || next->start == next[-1].end) && (next->offset || next[-1].offset == 0);
         next++)
      has_code |= next->is_executable;
    if (first->inode && !first->offset && has_code)
      g_array_append_vals(space->modules, &(struct loaded_module){first, next[-1].end}, 1);
  }
}

void address_space_update(struct address_space *space) {
  const int descriptor = openat(space->folder, "maps", O_RDONLY | O_CLOEXEC);
  FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "r");
  g_autofree char *line = NULL;
  g_array_set_size(space->mappings, 0);
  g_array_set_size(space->modules, 0);
  for (size_t room = 0; file && getline(&line, &room, file) > 0;) {
    const struct mapping mapping = parse_mapping(line);
    g_array_append_val(space->mappings, mapping);
  }
  if (file)
    fclose(file);
  find_modules(space);
}

bool memory_read(const struct address_space *space, uint64_t address, void *bytes, size_t size) {
  return pread(space->memory, bytes, size, (off_t)address) == (ssize_t)size;
}

bool memory_write(const struct address_space *space, uint64_t address, const void *bytes,
                  size_t size) {
  return pwrite(space->memory, bytes, size, (off_t)address) == (ssize_t)size;
}

static int compare_with_mapping(const void *key, const void *element) {
  const uint64_t address = *(const uint64_t *)key;
  const struct mapping *mapping = element;
  return (address >= mapping->end) - (address < mapping->start);
}

const struct mapping *mapping_at(const struct address_space *space, uint64_t address) {
  return space->mappings->len ? bsearch(&address, space->mappings->data, space->mappings->len,
                                        sizeof(struct mapping), compare_with_mapping)
                              : NULL;
}

const struct loaded_module *module_at(const struct address_space *space, uint64_t address) {
  FOR_EACH_MODULE(module, space) {
    if (address >= module->first->start && address < module->end)
      return module;
  }
  return NULL;
}

const struct loaded_module *module_of_kind(const struct address_space *space, uint64_t type) {
  Elf64_auxv_t vector[64] = {{0}};
  const int file = openat(space->folder, "auxv", O_RDONLY | O_CLOEXEC);
  const ssize_t size = file < 0 ? 0 : read(file, vector, sizeof vector);
  if (file >= 0)
    close(file);
  for (ssize_t index = 0; index < size / (ssize_t)sizeof *vector; index++)
    if (vector[index].a_type == type)
      return module_at(space, vector[index].a_un.a_val);
  return NULL;
}

// The headers and the build id are in the first page.
static struct elf_file *keep_if_mapped(struct elf_file *file, const struct address_space *space,
                                       const struct loaded_module *module) {
  char mapped[MP_KIB];
  size_t size = 0;
  const char *bytes = file ? elf_rawfile(file->elf, &size) : NULL;
  if (size >= sizeof mapped && memory_read(space, module->first->start, mapped, sizeof mapped) &&
      !memcmp(mapped, bytes, sizeof mapped))
    return file;
  elf_file_close(file);
  return NULL;
}

static struct elf_file *open_by_link(const struct address_space *space, const char *link,
                                     const struct loaded_module *module) {
  const int found = openat(space->folder, link, O_PATH | O_CLOEXEC);
  return keep_if_mapped(found < 0 ? NULL : elf_file_reopen(found, module->first->path), space,
                        module);
}

// A mapping's path is shown from our root, or from that of the process's mount namespace.
static const char *path_inside_root(const struct address_space *space, const char *path) {
  char root_path[PATH_MAX] = "";
  const ssize_t length = readlinkat(space->folder, "root", root_path, sizeof root_path - 1);
  return length > 1 && g_str_has_prefix(path, root_path) && path[length] == '/' ? path + length
                                                                                : path;
}

// Only root may follow the first link.
struct elf_file *open_module(const struct address_space *space, const struct loaded_module *module,
                             uint64_t *bias) {
  g_autofree char *link =
      g_strdup_printf("map_files/%lx-%lx", module->first->start, module->first->end);
  const int root = openat(space->folder, "root", O_PATH | O_CLOEXEC);
  struct elf_file *file =
      open_by_link(space, link, module)
          ?: open_by_link(space, "exe", module)
          ?: keep_if_mapped(elf_file_open_in(root, path_inside_root(space, module->first->path)), space, module)
          ?: keep_if_mapped(elf_file_open(module->first->path), space, module);
  GElf_Phdr first = {.p_vaddr = 0};
  elf_file_set_root(file, root);
  close(root);
  if (file)
    elf_file_find_header(file, PT_LOAD, &first);
  *bias = module->first->start - mp_round_down(first.p_vaddr, MP_PAGE_SIZE);
  return file;
}
