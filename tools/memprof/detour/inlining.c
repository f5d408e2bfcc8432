#include "detour/inlining.h"

#include "detour/closure.h"
#include "symbolize/dwarf_file.h"
#include "symbolize/sections.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

// The process waits while we read, so larger debug information is not used.
#define LARGEST_DWARF (64 * MP_MIB)
enum { NESTING_LIMIT = 200 };

// Whether a function in `names` is inlined below `parent`, at an address outside `code`.
static bool has_copy(Dwarf_Die *parent, GHashTable *names, const GArray *code, int depth) {
  Dwarf_Die entry;
  for (int status = dwarf_child(parent, &entry); !status && depth < NESTING_LIMIT;
       status = dwarf_siblingof(&entry, &entry)) {
    Dwarf_Attribute attribute;
    Dwarf_Addr base, start, end;
    const char *name =
        dwarf_tag(&entry) == DW_TAG_inlined_subroutine
            ? dwarf_formstring(dwarf_attr_integrate(&entry, DW_AT_linkage_name, &attribute))
                  ?: dwarf_diename(&entry)
            : NULL;
    if ((name && g_hash_table_contains(names, name) &&
         dwarf_ranges(&entry, 0, &base, &start, &end) > 0 && start > 1 &&
         !ranges_hold(code, start)) ||
        has_copy(&entry, names, code, depth + 1))
      return true;
  }
  return false;
}

// Whether the DWARF covers the allocator, which may have been built without it.
static bool is_described(Dwarf *dwarf, const GArray *entries) {
  Dwarf_Die root;
  bool is_found = false;
  for (Dwarf_CU *unit = NULL; dwarf && entries->len && !is_found &&
                              !dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &root, NULL);)
    is_found = dwarf_haschildren(&root) > 0 &&
               dwarf_haspc(&root, g_array_index(entries, struct function, 0).address) > 0;
  return is_found;
}

static bool dwarf_shows_copy(Dwarf *dwarf, const GArray *entries, const GArray *code) {
  g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
  for (size_t index = 0; index < entries->len; index++)
    g_hash_table_add(names, (char *)g_array_index(entries, struct function, index).name);
  Dwarf_Die root;
  bool is_found = false;
  for (Dwarf_CU *unit = NULL;
       !is_found && !dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &root, NULL);)
    is_found = has_copy(&root, names, code, 0);
  return is_found;
}

// Adds the global variables that the function both reads and writes. Code that only initialises or
// prints a variable does not count.
static void add_updated_variables(const struct elf_file *file, struct mp_range function,
                                  GHashTable *updated) {
  g_autoptr(GHashTable) uses = g_hash_table_new(NULL, NULL);
  FOR_EACH_INSTRUCTION(each, file, function.start, mp_range_end(function)) {
    if (!each.operand)
      continue;
    void *variable = GSIZE_TO_POINTER(each.operand);
    const unsigned use =
        GPOINTER_TO_UINT(g_hash_table_lookup(uses, variable)) | use_of_operand(&each);
    g_hash_table_insert(uses, variable, GUINT_TO_POINTER(use));
    if (use == (OPERAND_READ | OPERAND_WRITTEN))
      g_hash_table_add(updated, variable);
  }
}

static gboolean is_in(void *variable, void *unused, void *set) {
  return (void)unused, g_hash_table_contains(set, variable);
}

// Without DWARF, the sign of inlining is that code outside the allocator updates the same global
// variables as the allocator's entry points.
static bool shares_variables(const struct elf_file *file, const GArray *entries,
                             const GArray *starts, const GArray *code) {
  g_autoptr(GHashTable) own = g_hash_table_new(NULL, NULL), others = g_hash_table_new(NULL, NULL);
  FOR_EACH_IN_ARRAY(struct function, entry, entries) {
    add_updated_variables(file, (struct mp_range){entry->address, entry->size}, own);
  }
  for (size_t rank = 1; g_hash_table_size(own) && rank <= starts->len; rank++) {
    const struct mp_range extent = function_extent(file, starts, rank);
    size_t size;
    if (may_store_to_any(bytes_at(file, extent.start, &size), extent, own) &&
        !ranges_hold(code, extent.start))
      add_updated_variables(file, extent, others);
  }
  return g_hash_table_find(others, is_in, own);
}

bool is_inlined_outside(const struct elf_file *file, const struct elf_file *debug,
                        const GArray *entries, const GArray *starts, const GArray *code) {
  GElf_Shdr header;
  if (gelf_getshdr(section_named((debug ?: file)->elf, NULL, ".debug_info"), &header) &&
      header.sh_size <= LARGEST_DWARF) {
    g_auto(dwarf_file) opened = dwarf_file_open(debug ?: file);
    if (is_described(opened.dwarf, entries))
      return dwarf_shows_copy(opened.dwarf, entries, code);
  }
  return shares_variables(file, entries, starts, code);
}
