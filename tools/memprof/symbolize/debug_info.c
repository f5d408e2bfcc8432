#include "symbolize/debug_info.h"

#include "symbolize/dwarf_file.h"
#include "symbolize/memory_need.h"
#include "symbolize/names.h"
#include "symbolize/ranges.h"
#include "symbolize/sections.h"
#include "symbolize/split_dwarf.h"

#include <dwarf.h>
#include <string.h>

enum { NESTING_LIMIT = 1000 };

// A function, or an inlined call of one.
struct scope {
  Dwarf_Die entry;
  uint32_t caller;
};

// A namespace, a class or a function, as part of the names of functions inside it.
struct enclosure {
  const char *name; // NULL for a lambda or another class without a name.
  uint32_t outer;
};

struct unit {
  Dwarf_Die entry, contents; // With split DWARF, `contents` is in the .dwo file.
  Dwarf_Addr missing_base;
  GArray *scopes, *scope_ranges; // Made on first use.
};

struct debug_info {
  struct dwarf_file file;
  Elf *mini;
  struct split_dwarf *split;
  char *gap;
  bool skips_dwarf;
  GArray *units, *unit_ranges;
  GPtrArray *symbols;
  GArray *symbol_ranges;
  GArray *enclosures;
  GHashTable *enclosure_of; // From the DIE of a function without a linkage name.
};

// Returns false if the linker has dropped the code, which it marks by an address of 0 or 1.
static bool add_ranges(GArray *ranges, Dwarf_Die *entry, Dwarf_Addr missing_base, uint32_t value) {
  Dwarf_Addr base = 0, start, end;
  const size_t earlier = ranges->len;
  for (ptrdiff_t at = 0; (at = dwarf_ranges(entry, at, &base, &start, &end)) > 0;) {
    Dwarf_Addr shift = !base && dwarf_hasattr(entry, DW_AT_ranges) ? missing_base : 0;
    if (start + shift > 1)
      ranges_add(ranges, start + shift, end + shift, value);
  }
  return ranges->len > earlier;
}

static void add_symbols(struct debug_info *info, Elf *elf, GElf_Word table_type) {
  elf_add_symbols(elf, table_type, false, info->symbol_ranges, info->symbols);
}

static void clear_unit(void *pointer) {
  struct unit *unit = pointer;
  g_clear_pointer(&unit->scopes, g_array_unref);
  g_clear_pointer(&unit->scope_ranges, g_array_unref);
}

static void check_layout(struct debug_info *info, const struct elf_file *file) {
  if (!info->file.dwarf && elf_file_has_dwarf(file))
    info->gap =
        g_strdup_printf("The DWARF in %s cannot be read: %s.", file->path, dwarf_errmsg(-1));
  else if (info->file.missing_path)
    info->gap = g_strdup_printf("dwz has moved part of the DWARF of %s to %s, which is not there. "
                                "Inlined calls may have no names.",
                                file->path, info->file.missing_path);
}

// Reads the symbol tables, and leaves the DWARF empty.
static struct debug_info *open_symbols(const struct located *located) {
  struct debug_info *info = g_new0(struct debug_info, 1);
  struct elf_file *richest = located->debug ?: located->binary;
  info->symbols = g_ptr_array_new();
  info->symbol_ranges = ranges_new();
  add_symbols(info, richest->elf, SHT_SYMTAB);
  if (!info->symbols->len)
    info->mini = open_mini_debug_info(located->binary->elf, located->binary->buffers);
  add_symbols(info, info->mini, SHT_SYMTAB);
  add_symbols(info, located->binary->elf, SHT_DYNSYM);
  ranges_finish(info->symbol_ranges);

  info->units = g_array_new(FALSE, FALSE, sizeof(struct unit));
  g_array_set_clear_func(info->units, clear_unit);
  info->unit_ranges = ranges_new();
  info->enclosures = g_array_new(FALSE, FALSE, sizeof(struct enclosure));
  info->enclosure_of = g_hash_table_new(NULL, NULL);
  info->split = split_dwarf_new(located);
  return info;
}

struct debug_info *debug_info_open_symbols(const struct located *located) {
  struct debug_info *info = open_symbols(located);
  info->file.buffers = g_ptr_array_new();
  info->skips_dwarf = elf_file_has_dwarf(located->debug ?: located->binary);
  return info;
}

struct debug_info *debug_info_open(const struct located *located) {
  struct elf_file *richest = located->debug ?: located->binary;
  const bool has_room = has_room_for_dwarf(richest);
  struct debug_info *info = (has_room ? open_symbols : debug_info_open_symbols)(located);
  if (!has_room) {
    info->gap =
        g_strdup_printf("Too little is left under the memory limit to read the DWARF in %s, "
                        "so its frames have no lines. Run the report elsewhere.",
                        richest->path);
    return info;
  }
  elf_file_unpack(richest);
  info->file = dwarf_file_open(richest);
  check_layout(info, richest);
  struct unit unit = {0};
  for (Dwarf_CU *at = NULL; info->file.dwarf && !dwarf_get_units(info->file.dwarf, at, &at, NULL,
                                                                 NULL, &unit.entry, NULL);) {
    add_ranges(info->unit_ranges, &unit.entry, 0, info->units->len);
    g_array_append_val(info->units, unit);
  }
  ranges_finish(info->unit_ranges);
  return info;
}

const char *debug_info_gap(const struct debug_info *info) { return info->gap; }

bool debug_info_skips_dwarf(const struct debug_info *info) { return info->skips_dwarf; }

void debug_info_close(struct debug_info *info) {
  split_dwarf_free(info->split);
  elf_end(info->mini);
  g_free(info->gap);
  dwarf_file_clear(&info->file);
  g_array_unref(info->units);
  g_array_unref(info->unit_ranges);
  g_ptr_array_unref(info->symbols);
  g_array_unref(info->symbol_ranges);
  g_array_unref(info->enclosures);
  g_hash_table_unref(info->enclosure_of);
  g_free(info);
}

static const char *text_of(Dwarf_Die *entry, unsigned name) {
  Dwarf_Attribute attribute;
  return dwarf_formstring(dwarf_attr_integrate(entry, name, &attribute));
}

// Returns the enclosure of what is inside `entry`.
static uint32_t note_enclosure(struct debug_info *info, Dwarf_Die *entry, int tag, uint32_t outer) {
  if (tag == DW_TAG_subprogram && outer != NO_RANGE && !dwarf_hasattr(entry, DW_AT_linkage_name))
    g_hash_table_insert(info->enclosure_of, entry->addr, GSIZE_TO_POINTER(outer));
  bool holds = tag == DW_TAG_subprogram || tag == DW_TAG_class_type ||
               tag == DW_TAG_structure_type ||
               (tag == DW_TAG_namespace && dwarf_hasattr(entry, DW_AT_name));
  if (!holds || dwarf_haschildren(entry) <= 0)
    return outer;
  g_array_append_vals(info->enclosures, (&(struct enclosure){text_of(entry, DW_AT_name), outer}),
                      1);
  return info->enclosures->len - 1;
}

struct position {
  uint32_t caller, enclosure;
  int nesting;
  bool is_dropped;
};

static void add_scopes(struct debug_info *info, struct unit *unit, Dwarf_Die *parent,
                       struct position outer) {
  Dwarf_Die entry;
  for (int status = outer.nesting < NESTING_LIMIT ? dwarf_child(parent, &entry) : 1; !status;
       status = dwarf_siblingof(&entry, &entry)) {
    int tag = dwarf_tag(&entry);
    struct position inner = {outer.caller, note_enclosure(info, &entry, tag, outer.enclosure),
                             outer.nesting + 1, outer.is_dropped && tag != DW_TAG_subprogram};
    if ((tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine) &&
        (dwarf_hasattr(&entry, DW_AT_low_pc) || dwarf_hasattr(&entry, DW_AT_ranges))) {
      struct scope scope = {entry, tag == DW_TAG_subprogram ? NO_RANGE : outer.caller};
      inner.caller = unit->scopes->len;
      g_array_append_val(unit->scopes, scope);
      // The calls inside a dropped function lie at small addresses, which other code may have.
      if (!inner.is_dropped &&
          !add_ranges(unit->scope_ranges, &entry, unit->missing_base, inner.caller) &&
          tag == DW_TAG_subprogram)
        inner.is_dropped = true;
    }
    add_scopes(info, unit, &entry, inner);
  }
}

static Dwarf_Word number_of(Dwarf_Die *entry, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  return dwarf_formudata(dwarf_attr(entry, name, &attribute), &number) ? 0 : number;
}

// The lines of a dropped function start at address 0, and libdw would sort them in among the lines
// of real code. So the instruction that sets that address is made to set one beyond all code.
static void move_dropped_lines(Dwarf *dwarf, Dwarf_Word offset) {
  static const char set_zero[] = {0, 9, DW_LNE_set_address, 0, 0, 0, 0, 0, 0, 0, 0};
  Elf *elf = dwarf_getelf(dwarf);
  const Elf_Data lines = section_contents(section_named(elf, NULL, ".debug_line")
                                              ?: section_named(elf, NULL, ".zdebug_line"));
  uint32_t size;
  if (offset >= lines.d_size || lines.d_size - offset < sizeof size)
    return;
  char *at = (char *)lines.d_buf + offset + sizeof size;
  memcpy(&size, at - sizeof size, sizeof size);
  const char *end = at + MIN(size, lines.d_size - offset - sizeof size);
  while ((at = memmem(at, (size_t)(end - at), set_zero, sizeof set_zero)))
    at[sizeof set_zero - 1] = 0x40;
}

// Sets the unit's `contents`, unless that has been done.
static void find_contents(struct debug_info *info, struct unit *unit) {
  if (unit->contents.addr)
    return;
  const char *split_file = split_file_name(&unit->entry);
  if (split_file && split_dwarf_find(info->split, &unit->entry, &unit->contents)) {
    dwarf_lowpc(&unit->entry, &unit->missing_base);
  } else {
    unit->contents = unit->entry;
    if (split_file && !info->gap)
      info->gap = g_strdup_printf("Split DWARF is missing: no %s of this build, and no .dwp beside "
                                  "the binary. Inlined calls are not shown.",
                                  split_file);
  }
}

static void read_unit(struct debug_info *info, struct unit *unit) {
  if (unit->scopes)
    return;
  move_dropped_lines(info->file.dwarf, number_of(&unit->entry, DW_AT_stmt_list));
  find_contents(info, unit);
  unit->scopes = g_array_new(FALSE, FALSE, sizeof(struct scope));
  unit->scope_ranges = ranges_new();
  add_scopes(info, unit, &unit->contents, (struct position){NO_RANGE, NO_RANGE, 0, false});
  ranges_finish(unit->scope_ranges);
}

static void prepend_without_arguments(GString *text, const char *name) {
  const char *arguments = g_str_has_prefix(name, "operator") ? NULL : strchr(name, '<');
  g_string_prepend(text, arguments ? "<>" : "");
  g_string_prepend_len(text, name, arguments ? arguments - name : -1);
}

static const char *qualified_name(const struct debug_info *info, Dwarf_Die entry) {
  const char *name = text_of(&entry, DW_AT_name);
  if (!name)
    return NULL;
  Dwarf_Attribute attribute;
  if (dwarf_attr(&entry, DW_AT_abstract_origin, &attribute))
    dwarf_formref_die(&attribute, &entry);
  if (dwarf_attr_integrate(&entry, DW_AT_specification, &attribute))
    dwarf_formref_die(&attribute, &entry);
  g_autoptr(GString) text = g_string_new(NULL);
  prepend_without_arguments(text, name);
  void *found;
  uint32_t number = g_hash_table_lookup_extended(info->enclosure_of, entry.addr, NULL, &found)
                        ? (uint32_t)GPOINTER_TO_SIZE(found)
                        : NO_RANGE;
  while (number != NO_RANGE) {
    const struct enclosure *enclosure = &g_array_index(info->enclosures, struct enclosure, number);
    g_string_prepend(text, "::");
    prepend_without_arguments(text, enclosure->name && *enclosure->name != '<' ? enclosure->name
                                                                               : "{lambda}");
    number = enclosure->outer;
  }
  return g_intern_string(text->str);
}

// gcc gives no linkage name to a C++ function that is local to its file. If it was not inlined,
// the symbol has that name.
static const char *name_of(const struct debug_info *info, Dwarf_Die *entry, const char *symbol) {
  const char *name = text_of(entry, DW_AT_linkage_name);
  if (!name && symbol && g_str_has_prefix(symbol, "_Z"))
    name = symbol;
  return name ?: qualified_name(info, *entry) ?: symbol;
}

// gcc -g1 leaves out classes and namespaces, so only a linkage name tells where a function belongs.
static bool has_unknown_scope(struct unit *unit, Dwarf_Die *function) {
  return !text_of(function, DW_AT_linkage_name) &&
         g_pattern_match_simple("GNU C++* -g1 *", text_of(&unit->contents, DW_AT_producer) ?: "");
}

// dwarf_decl_file() aborts on split DWARF in older versions of libdw. The attribute may come from
// another unit, as after LTO, and then counts among that one's files.
static const char *file_of(const struct unit *unit, Dwarf_Die *function) {
  Dwarf_Attribute attribute;
  Dwarf_Word number;
  Dwarf_Die owner = unit->entry;
  Dwarf_Files *files;
  return dwarf_attr_integrate(function, DW_AT_decl_file, &attribute) &&
                 !dwarf_formudata(&attribute, &number) &&
                 (attribute.cu == unit->contents.cu ||
                  dwarf_cu_die(attribute.cu, &owner, NULL, NULL, NULL, NULL, NULL, NULL)) &&
                 !dwarf_getsrcfiles(&owner, &files, NULL)
             ? dwarf_filesrc(files, number, NULL, NULL)
             : NULL;
}

bool debug_info_has_function(struct debug_info *info, symbol_test *is_wanted, const void *context) {
  for (size_t index = 0; index < info->symbols->len; index++)
    if (info->symbols->pdata[index] && is_wanted(info->symbols->pdata[index], NULL, context))
      return true;
  for (size_t index = 0; index < info->units->len; index++) {
    struct unit *unit = &g_array_index(info->units, struct unit, index);
    read_unit(info, unit);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (size_t scope = 0; scope < unit->scopes->len; scope++) {
      Dwarf_Die *entry = &g_array_index(unit->scopes, struct scope, scope).entry;
      const char *name = name_of(info, entry, NULL);
      if (name && g_hash_table_add(seen, (char *)name) &&
          is_wanted(name, file_of(unit, entry), context))
        return true;
    }
  }
  return false;
}

void debug_info_lookup(struct debug_info *info, uint64_t address, GArray *calls) {
  uint32_t found = ranges_find(info->symbol_ranges, address), scope = NO_RANGE;
  const char *symbol = found == NO_RANGE ? NULL : info->symbols->pdata[found];
  struct source_call call = {.symbol = symbol};
  struct unit *unit = NULL;
  Dwarf_Files *files = NULL;
  if ((found = ranges_find(info->unit_ranges, address)) != NO_RANGE) {
    unit = &g_array_index(info->units, struct unit, found);
    read_unit(info, unit);
    Dwarf_Line *line = dwarf_getsrc_die(&unit->entry, address);
    call.folder = text_of(&unit->entry, DW_AT_comp_dir);
    call.file = dwarf_linesrc(line, NULL, NULL);
    dwarf_lineno(line, &call.line);
    dwarf_getsrcfiles(&unit->entry, &files, NULL);
    scope = ranges_find(unit->scope_ranges, address);
  }

  g_array_set_size(calls, 0);
  while (scope != NO_RANGE) {
    struct scope *inner = &g_array_index(unit->scopes, struct scope, scope);
    scope = inner->caller;
    call.symbol = name_of(info, &inner->entry, scope == NO_RANGE ? symbol : NULL);
    call.function_line = 0;
    dwarf_decl_line(&inner->entry, &call.function_line);
    if (scope == NO_RANGE)
      break;
    if (has_unknown_scope(unit, &inner->entry)) // clang's line tables show this in the same way.
      call.function_line = 0;
    g_array_append_val(calls, call);
    call.file =
        files ? dwarf_filesrc(files, number_of(&inner->entry, DW_AT_call_file), NULL, NULL) : NULL;
    call.line = (int)number_of(&inner->entry, DW_AT_call_line);
  }
  g_array_append_val(calls, call);
}

void debug_info_scopes(struct debug_info *info, uint64_t address, GArray *scopes) {
  const uint32_t found = ranges_find(info->unit_ranges, address);
  g_array_set_size(scopes, 0);
  if (found == NO_RANGE)
    return;
  struct unit *unit = &g_array_index(info->units, struct unit, found);
  read_unit(info, unit);
  for (uint32_t scope = ranges_find(unit->scope_ranges, address); scope != NO_RANGE;
       scope = g_array_index(unit->scopes, struct scope, scope).caller)
    g_array_append_val(scopes, g_array_index(unit->scopes, struct scope, scope).entry);
}

uint64_t debug_info_missing_base(struct debug_info *info, uint64_t address) {
  const uint32_t found = ranges_find(info->unit_ranges, address);
  struct unit *unit = found == NO_RANGE ? NULL : &g_array_index(info->units, struct unit, found);
  return unit ? find_contents(info, unit), unit->missing_base : 0;
}

const char *debug_info_symbol(const struct debug_info *info, uint64_t address) {
  const uint32_t found = ranges_find(info->symbol_ranges, address);
  return found == NO_RANGE ? NULL : info->symbols->pdata[found];
}

// The variants of a constructor, and a function's local alias, have one demangled name.
bool debug_info_is_folded(const struct debug_info *info, uint64_t address) {
  enum { ALIAS_LIMIT = 8 }; // One function has up to three symbols, each in two tables.
  uint32_t found[ALIAS_LIMIT];
  const size_t count = ranges_find_equal(info->symbol_ranges, address, found, ALIAS_LIMIT);
  for (size_t index = 1; index < count; index++) {
    const char *first = info->symbols->pdata[found[0]], *other = info->symbols->pdata[found[index]];
    if (!first || !other || g_str_equal(first, other))
      continue;
    g_autofree char *first_name = full_name(first), *other_name = full_name(other);
    if (!g_str_equal(first_name, other_name))
      return true;
  }
  return false;
}

bool debug_info_unit(void *context, size_t index, Dwarf_Die *root) {
  struct debug_info *info = context;
  if (index >= info->units->len)
    return false;
  struct unit *unit = &g_array_index(info->units, struct unit, index);
  find_contents(info, unit);
  *root = unit->contents;
  return true;
}

uint64_t debug_info_unit_base(const struct debug_info *info, size_t index) {
  return g_array_index(info->units, struct unit, index).missing_base;
}

Dwarf *debug_info_dwarf(const struct debug_info *info) { return info->file.dwarf; }
