#include "loader/loader_fields.h"

#include "base/bytes.h"
#include "loader/loaded_objects.h"
#include "os/mapping.h"

#include <sys/auxv.h>

// In every glibc, the link_map is longer than this and has the wanted fields within this many
// words.
enum { SEARCHED_WORDS = 128 };

typedef bool field_test(const struct link_map *module, uintptr_t word);

// Returns a private field of `module`, or 0. The first call finds the field's `*index` as that of
// the word in `known` which passes `is_it`. Racing threads store the same index.
static uintptr_t read_field(const struct link_map *module, size_t *index,
                            const struct link_map *known, field_test *is_it) {
  for (size_t at = sizeof *known / sizeof(uintptr_t); !MP_LOAD(*index) && at < SEARCHED_WORDS; at++)
    if (is_it(known, ((const uintptr_t *)known)[at]))
      MP_STORE(*index, at);
  return MP_LOAD(*index) ? ((const uintptr_t *)module)[MP_LOAD(*index)] : 0;
}

static bool is_headers(const struct link_map *program, uintptr_t word) {
  return (void)program, word == getauxval(AT_PHDR);
}

// Returns the loader's pointer to the program headers, or 0 unless those headers agree with the
// loader on where the dynamic section is.
static uintptr_t moved_headers(const struct link_map *module, size_t count) {
  static size_t index;
  const Elf64_Phdr *first =
      (const Elf64_Phdr *)read_field(module, &index, _r_debug.r_map, is_headers);
  for (size_t at = 0; at < count && mp_is_readable((uintptr_t)first + at * sizeof *first) &&
                      mp_is_readable((uintptr_t)&first[at].p_align);
       at++)
    if (first[at].p_type == PT_DYNAMIC &&
        module->l_addr + first[at].p_vaddr == (uintptr_t)module->l_ld)
      return (uintptr_t)first;
  return 0;
}

struct mp_loaded_headers mp_loaded_headers(const struct link_map *module) {
  if (module == _r_debug.r_map)
    return (struct mp_loaded_headers){(const Elf64_Phdr *)getauxval(AT_PHDR), getauxval(AT_PHNUM)};
  // The loader's own mapping may have holes, and glibc then reports each part as an object.
  const Elf64_Ehdr *file =
      (const Elf64_Ehdr *)(module->l_addr == _r_debug.r_ldbase
                               ? module->l_addr
                               : mp_loaded_object_at(module->l_ld).extent.start);
  if (!file || !mp_bytes_equal(file->e_ident, ELFMAG, SELFMAG))
    return (struct mp_loaded_headers){NULL, 0};
  uintptr_t first = file->e_phoff + file->e_phnum * sizeof(Elf64_Phdr) <= MP_PAGE_SIZE
                        ? (uintptr_t)file + file->e_phoff
                        : moved_headers(module, file->e_phnum);
  return (struct mp_loaded_headers){(const Elf64_Phdr *)first, first ? file->e_phnum : 0};
}

// Whether `word` points to the folder part of the module's absolute name.
static bool is_folder(const struct link_map *module, uintptr_t word) {
  const char *name = module->l_name, *folder = (const char *)word;
  size_t length = (size_t)(mp_path_base_name(name) - name);
  return length > 1 && word && mp_is_readable(word) && mp_is_readable(word + length) &&
         mp_bytes_equal(folder, name, length - 1) && !folder[length - 1];
}

const char *mp_loaded_folder(const struct link_map *module) {
  static size_t index;
  const struct link_map *libc = mp_loaded_libc().map;
  const uintptr_t folder = libc ? read_field(module, &index, libc, is_folder) : 0;
  // The loader's "unknown" is -1, which is not readable.
  return folder && mp_is_readable(mp_round_down(folder, sizeof folder)) &&
                 *(const char *)folder == '/'
             ? (const char *)folder
             : NULL;
}

// The bounds are two adjacent fields, recognised in a library whose start equals its load bias.
struct mp_range mp_loaded_extent(const struct link_map *module) {
  static size_t index; // Found at start-up.
  for (const struct link_map *known = _r_debug.r_map->l_next; known && !index;
       known = known->l_next) {
    const uintptr_t *words = (const uintptr_t *)known, dynamic = (uintptr_t)known->l_ld;
    for (size_t at = sizeof *known / sizeof *words; !index && at + 1 < SEARCHED_WORDS; at++)
      if (words[at] && words[at] == known->l_addr && words[at + 1] > dynamic &&
          words[at + 1] - dynamic < 1024 * MP_MIB)
        index = at;
  }
  const uintptr_t *bounds = (const uintptr_t *)module + index;
  const struct mp_range extent = {bounds[0], mp_excess(bounds[1], bounds[0])};
  return index && mp_range_holds(extent, (uintptr_t)module->l_ld) ? extent
                                                                  : (struct mp_range){0, 0};
}
