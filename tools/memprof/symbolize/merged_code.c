#include "symbolize/merged_code.h"

#include "symbolize/machine_step.h"
#include "types/dies.h"

// A thunk is a jump, perhaps after an instruction that marks a branch target.
enum { THUNK_SIZE_LIMIT = 12, NESTING_LIMIT = 256 };

struct merged_code {
  struct located located; // A copy, since the caller may move its own.
  struct debug_info *info;
  struct type_module *types;
  GHashTable *thunks; // From a function's symbol to a GArray of the thunks' addresses. Made on use.
  GHashTable *folded; // The symbols that have been checked: to themselves if folded, else to NULL.
  GHashTable *lost;   // From a function's DIE to a GArray of what its lost pointers point to.
};

static GHashTable *table_of_arrays(void) {
  return g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
}

struct merged_code *merged_code_new(const struct located *located, struct debug_info *info,
                                    struct type_module *types) {
  struct merged_code *self = g_new(struct merged_code, 1);
  *self = (struct merged_code){*located,         info, types, NULL, g_hash_table_new(NULL, NULL),
                               table_of_arrays()};
  return self;
}

void merged_code_free(struct merged_code *self) {
  g_clear_pointer(&self->thunks, g_hash_table_unref);
  g_hash_table_unref(self->folded);
  g_hash_table_unref(self->lost);
  g_free(self);
}

// Where the function at `address` jumps to, if it does nothing else; or 0.
static uint64_t target_of_thunk(const struct elf_file *binary, uint64_t address) {
  for (int count = 0; count < 2; count++) {
    size_t size;
    const uint8_t *bytes = bytes_at(binary, address, &size);
    const struct machine_step step = decode_step(bytes, size, address);
    if (step.kind != STEP_OTHER || step.written)
      return step.kind == STEP_JUMP ? step.target : 0;
    address += step.length;
  }
  return 0;
}

static void list_thunks(struct merged_code *self) {
  self->thunks = table_of_arrays();
  FOR_EACH_ELF_SYMBOL(symbol, (self->located.debug ?: self->located.binary)->elf, SHT_SYMTAB) {
    const GElf_Sym *entry = &symbol.entry;
    const uint64_t target =
        GELF_ST_TYPE(entry->st_info) == STT_FUNC && entry->st_size - 1 < THUNK_SIZE_LIMIT
            ? target_of_thunk(self->located.binary, entry->st_value)
            : 0;
    char *name = target ? (char *)debug_info_symbol(self->info, target) : NULL;
    if (name && !g_hash_table_contains(self->thunks, name))
      g_hash_table_insert(self->thunks, name, g_array_new(FALSE, FALSE, sizeof target));
    if (name)
      g_array_append_val(g_hash_table_lookup(self->thunks, name), entry->st_value);
  }
}

// Whether a thunk without DWARF leads to the function. A wrapper in the source code has DWARF.
static bool has_bare_thunk(struct merged_code *self, const char *symbol) {
  if (!self->thunks)
    list_thunks(self);
  const GArray *thunks = g_hash_table_lookup(self->thunks, symbol);
  g_autoptr(GArray) scopes = g_array_new(FALSE, FALSE, sizeof(Dwarf_Die));
  for (size_t index = 0; thunks && index < thunks->len; index++) {
    debug_info_scopes(self->info, g_array_index(thunks, uint64_t, index), scopes);
    if (!scopes->len)
      return true;
  }
  return false;
}

bool is_folded_function(struct merged_code *self, uint64_t address) {
  char *symbol = (char *)debug_info_symbol(self->info, address);
  if (symbol && !g_hash_table_contains(self->folded, symbol))
    g_hash_table_insert(self->folded, symbol,
                        debug_info_is_folded(self->info, address) ||
                                (debug_info_dwarf(self->info) && has_bare_thunk(self, symbol))
                            ? symbol
                            : NULL);
  return g_hash_table_lookup(self->folded, symbol);
}

// Whether a variable is nowhere, or is said to be a call's result throughout a scope without calls.
static bool is_lost(Dwarf_Die *variable, bool has_calls) {
  Dwarf_Attribute attribute;
  Dwarf_Op *location;
  size_t count;
  if (!dwarf_attr(variable, DW_AT_location, &attribute))
    return !dwarf_hasattr(variable, DW_AT_const_value) &&
           !dwarf_hasattr(variable, DW_AT_declaration);
  return !has_calls && !dwarf_getlocation(&attribute, &location, &count) && count == 1 &&
         location->atom == DW_OP_reg0 + calling_convention.result;
}

// Lists the structs that the lost pointers of a scope point to. Returns whether the scope has
// calls.
static bool list_lost(GArray *targets, Dwarf_Die *scope, int depth) {
  bool has_calls = false;
  FOR_EACH_CHILD(child, scope) {
    const int tag = dwarf_tag(&child);
    has_calls |= tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site;
    if ((tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) && depth < NESTING_LIMIT)
      has_calls |= list_lost(targets, &child, depth + 1);
  }
  FOR_EACH_CHILD(child, scope) {
    Dwarf_Die type;
    if (dwarf_tag(&child) == DW_TAG_variable && is_lost(&child, has_calls) &&
        die_follow(&child, DW_AT_type, &type) && die_peel(&type) &&
        dwarf_tag(&type) == DW_TAG_pointer_type && die_follow(&type, DW_AT_type, &type) &&
        die_peel(&type) && is_record_tag(dwarf_tag(&type)))
      g_array_append_val(targets, type);
  }
  return has_calls;
}

// clang takes the locations from both variables when it merges their code.
static bool is_from_gcc(Dwarf_Die *function) {
  Dwarf_Attribute producer;
  Dwarf_Die unit;
  return dwarf_diecu(function, &unit, NULL, NULL) &&
         g_str_has_prefix(dwarf_formstring(dwarf_attr(&unit, DW_AT_producer, &producer)) ?: "",
                          "GNU");
}

bool has_rival_type(struct merged_code *self, Dwarf_Die *function, const struct type *type) {
  GArray *targets = g_hash_table_lookup(self->lost, function->addr);
  if (!targets) {
    targets = g_array_new(FALSE, FALSE, sizeof(Dwarf_Die));
    g_hash_table_insert(self->lost, function->addr, targets);
    if (is_from_gcc(function))
      list_lost(targets, function, 0);
  }
  for (size_t index = 0; index < targets->len; index++) {
    Dwarf_Die *target = &g_array_index(targets, Dwarf_Die, index);
    const struct type *rival = die_number(target, DW_AT_byte_size, 0) == type->size
                                   ? type_of_die(self->types, target)
                                   : NULL;
    if (rival && !type_begins_with(type, rival))
      return true;
  }
  return false;
}
