#include "symbolize/split_dwarf.h"

#include "symbolize/sections.h"

#include <dwarf.h>
#include <string.h>

// Columns of a .dwp index. GNU's format and DWARF 5 agree, except that GNU's uses COLUMN_RANGES for
// macros.
enum {
  COLUMN_INFO = 1,
  COLUMN_ABBREVIATIONS = 3,
  COLUMN_LOCATIONS = 5,
  COLUMN_STRING_OFFSETS = 6,
  COLUMN_RANGES = 8
};

struct split_dwarf {
  struct located located; // A copy, since the caller may move its own.
  struct elf_file *package;
  GPtrArray *files, *units, *buffers;
};

static void close_unit(void *dwarf) {
  Elf *elf = dwarf_getelf(dwarf);
  dwarf_end(dwarf);
  elf_end(elf);
}

static struct elf_file *open_package(const struct elf_file *beside) {
  g_autofree char *path = beside ? g_strconcat(beside->path, ".dwp", NULL) : NULL;
  return path ? elf_file_open_in(beside->root, path) : NULL;
}

struct split_dwarf *split_dwarf_new(const struct located *located) {
  struct split_dwarf split = {
      *located, open_package(located->binary) ?: open_package(located->debug),
      g_ptr_array_new_with_free_func((GDestroyNotify)elf_file_close),
      g_ptr_array_new_with_free_func(close_unit), g_ptr_array_new_with_free_func(g_free)};
  if (split.package)
    elf_file_unpack(split.package);
  return g_memdup2(&split, sizeof split);
}

void split_dwarf_free(struct split_dwarf *split) {
  g_ptr_array_unref(split->units);
  g_ptr_array_unref(split->files);
  g_ptr_array_unref(split->buffers);
  elf_file_close(split->package);
  g_free(split);
}

// Zero outside the contents.
static uint64_t number_at(Elf_Data contents, uint64_t offset, size_t size) {
  uint64_t value = 0;
  if (offset < contents.d_size && size <= contents.d_size - offset)
    memcpy(&value, (const char *)contents.d_buf + offset, size);
  return value;
}

static Elf_Data part_of(Elf_Data contents, uint64_t offset, uint64_t size) {
  return offset < contents.d_size ? (Elf_Data){.d_buf = (char *)contents.d_buf + offset,
                                               .d_size = MIN(size, contents.d_size - offset)}
                                  : (Elf_Data){0};
}

// After a header come a hash table of ids, its row numbers, a row of column names, the rows of
// offsets and the rows of sizes.
void narrow_to_unit(Elf_Data *section, Elf_Data index, uint64_t unit_id, uint32_t column) {
  enum { HEADER = 16, ID = 8, CELL = 4, COLUMN_LIMIT = 16 };
  const uint64_t columns = MIN(number_at(index, 4, CELL), COLUMN_LIMIT),
                 rows = number_at(index, 8, CELL),
                 slots = MIN(number_at(index, 12, CELL), index.d_size);
  const uint64_t names = HEADER + slots * (ID + CELL);
  uint64_t row = 0;
  for (uint64_t tried = 0, slot = unit_id; tried < slots; tried++, slot += unit_id >> 32 | 1) {
    uint64_t found = number_at(index, HEADER + slots * ID + (slot & (slots - 1)) * CELL, CELL);
    if (!found || number_at(index, HEADER + (slot & (slots - 1)) * ID, ID) == unit_id) {
      row = found;
      break;
    }
  }
  const Elf_Data whole = *section;
  *section = (Elf_Data){0};
  for (uint64_t at = 0; row && at < columns; at++)
    if (number_at(index, names + at * CELL, CELL) == column)
      *section = part_of(whole, number_at(index, names + (row * columns + at) * CELL, CELL),
                         number_at(index, names + ((rows + row) * columns + at) * CELL, CELL));
}

static Elf_Data contents_of(Elf *elf, const char *name) {
  return section_contents(section_named(elf, NULL, name));
}

// The unit's part of a section that stayed in the binary. The attribute `base`, or else
// `other_base`, gives its offset.
static Elf_Data skeleton_part(Dwarf_Die *skeleton, const char *name, unsigned base,
                              unsigned other_base) {
  Dwarf_Attribute attribute;
  Dwarf_Word offset = 0;
  if (dwarf_attr(skeleton, base, &attribute) || dwarf_attr(skeleton, other_base, &attribute))
    dwarf_formudata(&attribute, &offset);
  return part_of(contents_of(dwarf_getelf(dwarf_cu_getdwarf(skeleton->cu)), name), offset,
                 UINT64_MAX);
}

static uint64_t id_of(Dwarf_CU *unit) {
  uint64_t id = 0;
  dwarf_cu_info(unit, NULL, NULL, NULL, NULL, &id, NULL, NULL);
  return id;
}

static bool find_in_section(struct split_dwarf *split, Elf *file, Elf_Scn *info,
                            Dwarf_Die *skeleton, Dwarf_Die *contents) {
  static const uint32_t columns[] = {COLUMN_INFO, COLUMN_ABBREVIATIONS, COLUMN_STRING_OFFSETS,
                                     COLUMN_RANGES, COLUMN_LOCATIONS};
  struct named_contents sections[] = {
      {".debug_info", section_contents(info)},
      {".debug_abbrev", contents_of(file, ".debug_abbrev.dwo")},
      {".debug_str_offsets", contents_of(file, ".debug_str_offsets.dwo")},
      {".debug_rnglists", contents_of(file, ".debug_rnglists.dwo")},
      {".debug_loclists", contents_of(file, ".debug_loclists.dwo")},
      {".debug_str", contents_of(file, ".debug_str.dwo")},
      {".debug_addr", skeleton_part(skeleton, ".debug_addr", DW_AT_addr_base, DW_AT_GNU_addr_base)},
      {".debug_ranges", skeleton_part(skeleton, ".debug_ranges", DW_AT_GNU_ranges_base, 0)}};
  const Elf_Data index = contents_of(file, ".debug_cu_index");
  const uint64_t id = id_of(skeleton->cu);
  for (size_t at = 0; index.d_size && at < G_N_ELEMENTS(columns); at++)
    narrow_to_unit(&sections[at].contents, index, id, columns[at]);

  Elf *elf = elf_of_sections(sections, G_N_ELEMENTS(sections), split->buffers);
  Dwarf *dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
  if (!dwarf)
    return elf_end(elf), false;
  g_ptr_array_add(split->units, dwarf);
  for (Dwarf_CU *unit = NULL; !dwarf_get_units(dwarf, unit, &unit, NULL, NULL, contents, NULL);)
    if (id_of(unit) == id)
      return true;
  return false;
}

static bool find_in(struct split_dwarf *split, const struct elf_file *file, Dwarf_Die *skeleton,
                    Dwarf_Die *contents) {
  for (Elf_Scn *info = NULL; file && (info = section_named(file->elf, info, ".debug_info.dwo"));)
    if (find_in_section(split, file->elf, info, skeleton, contents))
      return true;
  return false;
}

const char *split_file_name(Dwarf_Die *unit) {
  Dwarf_Attribute attribute;
  return dwarf_formstring(dwarf_attr(unit, DW_AT_dwo_name, &attribute)
                              ?: dwarf_attr(unit, DW_AT_GNU_dwo_name, &attribute));
}

bool split_dwarf_find(struct split_dwarf *split, Dwarf_Die *skeleton, Dwarf_Die *contents) {
  if (find_in(split, split->package, skeleton, contents))
    return true;
  Dwarf_Attribute attribute;
  const char *name = split_file_name(skeleton);
  const char *compiled_in = dwarf_formstring(dwarf_attr(skeleton, DW_AT_comp_dir, &attribute));
  g_autofree char *relative = g_path_get_dirname(split->located.binary->path);
  g_autofree char *beside = g_canonicalize_filename(relative, NULL);
  g_autofree char *from_beside = g_canonicalize_filename(compiled_in ?: ".", beside);
  g_autofree char *from_here = g_canonicalize_filename(compiled_in ?: ".", NULL);
  g_autofree char *base = g_path_get_basename(name);
  const char *const places[][2] = {
      {name, from_beside}, {name, beside}, {base, beside}, {name, from_here}};
  for (size_t index = 0; index < G_N_ELEMENTS(places); index++) {
    g_autofree char *path = g_canonicalize_filename(places[index][0], places[index][1]);
    struct elf_file *file = elf_file_open_in(split->located.binary->root, path);
    if (!file)
      continue;
    elf_file_unpack(file);
    g_ptr_array_add(split->files, file);
    elf_file_close_descriptors(file); // There may be thousands.
    if (find_in(split, file, skeleton, contents))
      return true;
  }
  return false;
}
