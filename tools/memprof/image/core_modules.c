#include "image/core_modules.h"

#include <elfutils/libdwelf.h>
#include <string.h>
#include <sys/stat.h>

// The largest programs have a few thousand modules. The limit bounds the files that a core can make
// us open, and the requests to a debuginfod server.
enum { SEARCH_LIMIT = 8192 };

bool module_header_read(struct module_header *header, const struct process_image *image,
                        uint64_t address) {
  const Elf64_Ehdr *elf = &header->elf;
  header->load_count = 0;
  if (!image_read(image, address, header->bytes, sizeof header->bytes) ||
      memcmp(elf->e_ident, ELFMAG, SELFMAG) != 0 || elf->e_ident[EI_CLASS] != ELFCLASS64 ||
      (elf->e_type != ET_EXEC && elf->e_type != ET_DYN) || elf->e_phoff > sizeof header->bytes ||
      elf->e_phoff % sizeof(uint64_t) ||
      elf->e_phnum > (sizeof header->bytes - elf->e_phoff) / sizeof(Elf64_Phdr))
    return false;
  const Elf64_Phdr *segments = (const Elf64_Phdr *)(header->bytes + elf->e_phoff);
  for (size_t index = 0; index < elf->e_phnum; index++)
    if (segments[index].p_type == PT_LOAD && header->load_count < G_N_ELEMENTS(header->loads))
      header->loads[header->load_count++] = segments[index];
  if (header->load_count)
    header->bias = address - (header->loads[0].p_vaddr - header->loads[0].p_offset);
  return header->load_count;
}

// The page has no section headers, and libelf must not look for them.
static char *read_build_id(struct module_header header) {
  header.elf.e_shoff = header.elf.e_shnum = header.elf.e_shstrndx = 0;
  Elf *elf = elf_memory(header.bytes, sizeof header.bytes);
  const void *bytes = NULL;
  const ssize_t size = elf ? dwelf_elf_gnu_build_id(elf, &bytes) : 0;
  char *build_id = format_build_id(bytes, size);
  elf_end(elf);
  return build_id;
}

// A separate debug file has the build id of its binary, and sometimes its segments, but no code.
static bool has_contents_of(const struct elf_file *file, const struct module_header *header) {
  GElf_Shdr section;
  for (Elf_Scn *at = NULL; (at = elf_nextscn(file->elf, at));)
    if (gelf_getshdr(at, &section) && section.sh_flags & SHF_EXECINSTR &&
        section.sh_type == SHT_NOBITS)
      return false;
  size_t count = 0;
  GElf_Phdr segment;
  for (int index = 0; count < header->load_count && gelf_getphdr(file->elf, index, &segment);
       index++)
    if (segment.p_type == PT_LOAD && memcmp(&segment, &header->loads[count++], sizeof segment) != 0)
      return false;
  return count == header->load_count;
}

struct search {
  struct search_places places;
  struct locator *locator;
  struct timespec date;
};

// Looks in the quick places first, since the locator would go on to seek debug information.
static struct elf_file *find_by_id(struct search *search, const struct module *module,
                                   const struct module_header *header, char **problem) {
  const bool is_hurried = search->places.is_hurried;
  struct elf_file *binary = NULL;
  for (int round = 0; round < 2 - is_hurried && !binary; round++) {
    search->places.is_hurried = !round;
    struct located located = locator_find(search->locator, module);
    g_clear_pointer(problem, g_free);
    if (located.binary && has_contents_of(located.binary, header))
      binary = g_steal_pointer(&located.binary);
    else
      *problem = g_steal_pointer(&located.problem);
    located_clear(&located);
  }
  search->places.is_hurried = is_hurried;
  if (!binary && !*problem)
    *problem = g_strdup_printf("The binary of %s (build id %.12s) was not found. Give it with "
                               "--binary or --search.",
                               module->path, module->build_id);
  return binary;
}

// Opens `path` if its first page is the header's, and it has not changed after `date`, unless that
// is NULL.
static struct elf_file *open_if_equal(const char *path, const struct module_header *header,
                                      const struct timespec *date) {
  g_autoptr(elf_file) file = elf_file_open(path);
  size_t size = 0;
  struct stat status;
  const char *bytes = file ? elf_rawfile(file->elf, &size) : NULL;
  if (!bytes || memcmp(bytes, header->bytes, MIN(size, sizeof header->bytes)) != 0 ||
      fstat(file->descriptor, &status))
    return NULL;
  const bool is_newer =
      date && (status.st_ctim.tv_sec != date->tv_sec ? status.st_ctim.tv_sec > date->tv_sec
                                                     : status.st_ctim.tv_nsec > date->tv_nsec);
  return is_newer ? NULL : g_steal_pointer(&file);
}

static struct elf_file *find_without_id(const struct search *search, const char *path,
                                        const struct module_header *header, char **problem) {
  struct elf_file *binary = NULL;
  for (char **given = search->places.binaries; given && *given && !binary; given++)
    binary = open_if_equal(*given, header, NULL);
  binary = binary ?: open_if_equal(path, header, &search->date);
  if (!binary)
    *problem = g_strdup_printf("%s has no build id, and is gone or has changed since the core was "
                               "written. Give the file that ran with --binary.",
                               path);
  return binary;
}

static struct core_module find_binary(struct stored_image *stored, struct search *search,
                                      const struct image_module *module, bool may_search) {
  struct module_header header;
  if (!module_header_read(&header, &stored->image, module->range.start))
    return (struct core_module){
        g_strdup(""), module->range.start,
        g_strdup_printf("The core lacks the first page of %s, so its binary cannot be identified.",
                        module->path)};
  struct core_module found = {read_build_id(header), header.bias, NULL};
  const struct module wanted = {.path = (char *)module->path,
                                .build_id = found.build_id,
                                .is_program = module == stored->image.program};
  if (!may_search)
    found.problem = g_strdup_printf("%s was not sought: the core has more than %d modules.",
                                    module->path, SEARCH_LIMIT);
  else
    stored_image_add_binary(stored, module,
                            *found.build_id
                                ? find_by_id(search, &wanted, &header, &found.problem)
                                : find_without_id(search, module->path, &header, &found.problem));
  return found;
}

static void clear_module(void *element) {
  struct core_module *module = element;
  g_free(module->build_id);
  g_free(module->problem);
}

GArray *find_core_binaries(struct stored_image *stored, const struct search_places *places,
                           struct timespec date, GError **error) {
  struct search search = {*places, NULL, date};
  if (!(search.locator = locator_new(&search.places, NULL, error)))
    return NULL;
  GArray *modules = g_array_new(FALSE, FALSE, sizeof(struct core_module));
  g_array_set_clear_func(modules, clear_module);
  FOR_EACH_MODULE(module, &stored->image) {
    const struct core_module found =
        find_binary(stored, &search, module, modules->len < SEARCH_LIMIT);
    g_array_append_val(modules, found);
  }
  locator_free(search.locator);
  return modules;
}
