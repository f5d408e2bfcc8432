#include "detour/allocator.h"

#include "detour/closure.h"
#include "detour/inlining.h"
#include "protocol/allocator_functions.h"
#include "symbolize/sections.h"

#include <string.h>

// A family is diverted only as a whole, with a way to allocate and a way to release.
enum family {
  STANDARD,
  JE_PREFIXED,
  RUST_PREFIXED,
  MIMALLOC,
  TCMALLOC,
  TBB,
  OPERATORS,
  FAMILY_COUNT
};
static const char *const prefixes[FAMILY_COUNT] = {"",    "je_",       "_rjem_", "mi_",
                                                   "tc_", "scalable_", "_Z"};

static const struct row {
  const char *name;
  enum mp_own_action action;
} rows[MP_FUNCTION_COUNT] = {
#define OWN(name, action, ...) {#name, action},
#include "protocol/allocator_functions.def"
};

struct candidate {
  struct function symbol;
  enum mp_allocator_function function;
  enum family family;
};

struct search {
  const struct elf_file *file, *debug;
  GArray *functions, *candidates;
  bool allocates[FAMILY_COUNT], releases[FAMILY_COUNT];
  struct allocator *found;
  bool is_attaching, is_python;
};

#define FOR_EACH(type, each, array)                                                                \
  for (const type *each = (const type *)(array)->data;                                             \
       (each) < (const type *)(array)->data + (array)->len; (each)++)

static enum family family_of(const char *name) {
  enum family family = FAMILY_COUNT - 1;
  while (!g_str_has_prefix(name, prefixes[family]))
    family--;
  return family;
}

static int earlier_row_first(const void *left, const void *right) {
  return (int)((const struct candidate *)left)->function -
         (int)((const struct candidate *)right)->function;
}

static void find_candidates(struct search *search) {
  g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
  for (const struct row *row = rows; row < rows + MP_FUNCTION_COUNT; row++)
    if (row->action != MP_OWN_MEASURE && row->action != MP_OWN_TRIM_TBB)
      g_hash_table_insert(by_name, (char *)row->name, (void *)row);
  FOR_EACH(struct function, symbol, search->functions) {
    const enum family family = family_of(symbol->name);
    const bool is_prefixed = family == JE_PREFIXED || family == RUST_PREFIXED;
    const struct row *row =
        g_hash_table_lookup(by_name, symbol->name + (is_prefixed ? strlen(prefixes[family]) : 0));
    if (!row)
      continue;
    const struct candidate candidate = {*symbol, (enum mp_allocator_function)(row - rows), family};
    g_array_append_val(search->candidates, candidate);
    search->allocates[family] |= row->action == MP_OWN_ALLOCATE &&
                                 (family != STANDARD || g_str_has_prefix(row->name, "malloc"));
    search->releases[family] |= row->action == MP_OWN_RELEASE;
  }
  g_array_sort(search->candidates, earlier_row_first);
}

static bool has_family(const struct search *search, enum family family) {
  return search->allocates[family] && search->releases[family];
}

static uint64_t address_of(const struct search *search, const char *name) {
  FOR_EACH(struct function, symbol, search->functions) {
    if (g_str_equal(symbol->name, name))
      return symbol->address;
  }
  return 0;
}

static uint64_t jemalloc_address_of(const struct search *search, const char *name) {
  uint64_t address = 0;
  for (enum family family = STANDARD; !address && family <= RUST_PREFIXED; family++) {
    g_autofree char *whole = g_strconcat(prefixes[family], name, NULL);
    address = address_of(search, whole);
  }
  return address;
}

// Such an operator new is seen by its calls to malloc.
static bool operators_only_wrap(const struct search *search) {
  for (enum family family = STANDARD; family < OPERATORS; family++)
    if (has_family(search, family))
      return false;
  FOR_EACH(struct candidate, candidate, search->candidates) {
    const struct function symbol = candidate->symbol;
    if (candidate->function == MP_FUNCTION__Znwm) {
      FOR_EACH_INSTRUCTION(each, search->file, symbol.address, symbol.address + symbol.size) {
        const char *callee = import_called_by(search->file, &each);
        if (callee && (strstr(callee, "alloc") || strstr(callee, "memalign")) &&
            !strstr(callee, "allocate_exception") && !strstr(callee, "bad_alloc"))
          return true;
      }
      return false;
    }
  }
  // The library for hints has a heap of its own, unless the preloaded runtime takes the hints.
  return !(search->is_attaching && address_of(search, "_Znwm12__hot_cold_t"));
}

// A hook has no room for a sixth argument. Any strdup but mimalloc's is seen by its call to malloc.
static bool is_to_be_diverted(const struct search *search, const struct candidate *candidate) {
  return has_family(search, rows[candidate->function].action == MP_OWN_COPY_TEXT
                                ? MIMALLOC
                                : candidate->family) &&
         candidate->function != MP_FUNCTION_mi_heap_recalloc_aligned_at &&
         candidate->function != MP_FUNCTION_mi_theap_recalloc_aligned_at;
}

// Of aliases, the first in the table stands for all.
static void move_prologues(struct search *search, GArray *entries) {
  g_autoptr(GHashTable) taken = g_hash_table_new(NULL, NULL);
  FOR_EACH(struct candidate, candidate, search->candidates) {
    struct prologue prologue = {.function = candidate->function};
    if (!is_to_be_diverted(search, candidate) ||
        !g_hash_table_add(taken, GSIZE_TO_POINTER(candidate->symbol.address)))
      continue;
    g_array_append_val(entries, candidate->symbol.address);
    if (prologue_move(&prologue, search->file, candidate->symbol))
      g_array_append_val(search->found->prologues, prologue);
    else
      search->found->is_incomplete = true;
  }
}

// What a function that is inlined goes on to call, and the copies that compilers make of one.
static bool is_inner_part(const struct search *search, const char *name) {
  static const char *const parts[] = {"je_malloc_default",   "je_free_default",
                                      "je_sdallocx_default", "je_hook_invoke_",
                                      "mi_malloc_generic",   "mi_free_generic"};
  for (size_t index = 0; index < G_N_ELEMENTS(parts); index++)
    if (strstr(name, parts[index]))
      return true;
  const char *dot = strchr(name, '.');
  if (!dot || strstr(dot, ".cold"))
    return false;
  FOR_EACH(struct candidate, candidate, search->candidates) {
    if (is_to_be_diverted(search, candidate) &&
        !candidate->symbol.name[strnlen(candidate->symbol.name, (size_t)(dot - name))] &&
        !strncmp(candidate->symbol.name, name, (size_t)(dot - name)))
      return true;
  }
  return false;
}

// tcmalloc gets its memory by virtual calls, which lead to its SysAllocator classes.
static bool has_private_prefix(const char *name) {
  const enum family family = family_of(name + g_str_has_prefix(name, "_mi_"));
  return (family != STANDARD && family != OPERATORS) || strstr(name, "SysAllocator5AllocE");
}

// One with the prefix of the allocator's public functions, which may make or release blocks for all
// we know. Python calls the inner functions of a mimalloc that it does not use.
static bool is_unknown_function(const struct search *search, const char *name) {
  const enum family family = family_of(name);
  if (family < MIMALLOC || family > TBB || !has_family(search, family) || strchr(name, '.') ||
      search->is_python)
    return false;
  return !mp_is_known_function(name) && !mp_is_harmless_function(name);
}

// Returns whether the program calls into the middle of it, or a function that we do not know.
static bool find_code(struct search *search, GArray *entries) {
  g_autoptr(GHashTable) inner_parts = g_hash_table_new(NULL, NULL);
  FOR_EACH(struct function, symbol, search->functions) {
    const bool is_inner = is_inner_part(search, symbol->name);
    if (is_inner || is_unknown_function(search, symbol->name))
      g_hash_table_add(inner_parts, GSIZE_TO_POINTER(symbol->address));
    if (is_inner || (search->found->name && has_private_prefix(symbol->name)))
      g_array_append_val(entries, symbol->address);
  }
  FOR_EACH(struct candidate, candidate, search->candidates) { // It may be an alias of one we know.
    g_hash_table_remove(inner_parts, GSIZE_TO_POINTER(candidate->symbol.address));
  }
  g_autoptr(GArray) starts = function_starts(search->file, search->functions);
  search->found->code = find_closure(search->file, starts, entries);
  g_autoptr(GArray) diverted = g_array_new(FALSE, FALSE, sizeof(struct function));
  FOR_EACH(struct candidate, candidate, search->candidates) {
    g_array_append_vals(diverted, &candidate->symbol, is_to_be_diverted(search, candidate));
  }
  const bool is_inlined =
      is_called_from_outside(search->file, search->found->code, inner_parts) ||
      (!search->found->name &&
       is_inlined_outside(search->file, search->debug, diverted, starts, search->found->code));
  coarsen_ranges(search->found->code, MP_CODE_CAPACITY);
  return is_inlined;
}

static const char *name_by_symbols(const struct search *search) {
  return has_family(search, JE_PREFIXED) || has_family(search, RUST_PREFIXED) ||
                 address_of(search, "mallocx") || address_of(search, "je_malloc_default")
             ? "jemalloc"
         : has_family(search, MIMALLOC)               ? "mimalloc"
         : has_family(search, TCMALLOC)               ? "tcmalloc"
         : has_family(search, TBB)                    ? "tbbmalloc"
         : address_of(search, "gnu_get_libc_version") ? "glibc"
                                                      : NULL;
}

// By its messages, for one whose symbols are gone or unknown. The words are joined here so that
// this tool does not seem to have one. Python has a mimalloc that it does not use.
static const char *name_by_text(const struct search *search) {
  static const char *const messages[][2] = {
      {"jemalloc", ">: Error in "},  {"mimalloc", ": warning: "},
      {"tcmalloc", ": large alloc"}, {"tcmalloc", ": allocation failed"},
      {"TBBmalloc", ": VERSION"},    {"Scudo", " ERROR: "}};
  const Elf_Data text = section_contents(section_named(search->file->elf, NULL, ".rodata"));
  for (size_t index = 0; text.d_size && index < G_N_ELEMENTS(messages); index++) {
    g_autofree char *message = g_strconcat(messages[index][0], messages[index][1], NULL);
    if (memmem(text.d_buf, text.d_size, message, strlen(message)))
      return search->is_python ? NULL : messages[index][0];
  }
  return NULL;
}

static bool has_signature(const struct search *search) {
  for (const char *const *name = mp_allocator_signatures; *name; name++)
    if (address_of(search, *name))
      return !search->is_python;
  return false;
}

static bool imports_any(const struct elf_file *file, bool (*is_wanted)(const char *name)) {
  g_autoptr(GPtrArray) imports = imported_names(file);
  for (size_t index = 0; index < imports->len; index++)
    if (is_wanted(imports->pdata[index]))
      return true;
  return false;
}

// Such a program either needs no blocks, or has an allocator of its own.
static bool is_stripped_and_imports_no_allocator(const struct search *search) {
  return !has_local_functions(search->debug ?: search->file) &&
         !imports_any(search->file, mp_is_known_function);
}

static bool calls_a_candidate(const struct search *search, struct function caller) {
  FOR_EACH_INSTRUCTION(each, search->file, caller.address, caller.address + caller.size) {
    FOR_EACH(struct candidate, candidate, search->candidates) {
      if (each.target == candidate->symbol.address && candidate->family != OPERATORS)
        return true;
    }
  }
  return false;
}

// The runtime's operators lie in a section of their own.
static bool has_own_operator_new(const struct search *search) {
  GElf_Shdr ours = {.sh_size = 0};
  gelf_getshdr(section_named(search->file->elf, NULL, "memprof_unrecorded"), &ours);
  FOR_EACH(struct candidate, candidate, search->candidates) {
    if (candidate->function == MP_FUNCTION__Znwm)
      return candidate->symbol.address - ours.sh_addr >= ours.sh_size &&
             !calls_a_candidate(search, candidate->symbol);
  }
  return false;
}

// The linked runtime has the standard functions, and diverts nothing.
static void find_beside_linked_runtime(const struct search *search) {
  search->found->is_incomplete = name_by_text(search);
  for (enum family family = JE_PREFIXED; family < OPERATORS; family++)
    search->found->is_incomplete |= has_family(search, family) && !search->is_python;
  search->found->is_suspected = has_signature(search) || has_own_operator_new(search);
}

static bool is_mapping_function(const char *name) {
  return g_strv_contains((const char *const[]){"mmap", "mmap64", "sbrk", "__sbrk", "syscall", NULL},
                         name);
}

// `strip -x` takes the names of hidden functions away, and leaves those of some others.
static bool may_lack_names(const struct search *search) {
  if (has_local_functions(search->debug ?: search->file))
    return false;
  for (enum family family = STANDARD; family < OPERATORS; family++) {
    g_autofree char *name = g_strconcat(prefixes[family], "malloc", NULL);
    if (exported_address(search->file, name))
      return false;
  }
  return true;
}

static void find_and_follow(struct search *search, bool is_program) {
  g_autoptr(GArray) entries = g_array_new(FALSE, FALSE, sizeof(uint64_t));
  struct allocator *found = search->found;
  search->allocates[OPERATORS] &= !operators_only_wrap(search);
  move_prologues(search, entries);
  found->name = name_by_symbols(search);
  if (is_program && (entries->len || found->name) && find_code(search, entries)) {
    found->control = jemalloc_address_of(search, "mallctl");
    found->is_incomplete |= !found->control;
  }
  if (is_program && !found->name) {
    found->name = name_by_text(search);
    found->is_incomplete |= found->name && !has_family(search, STANDARD);
  }
  found->is_incomplete |= is_program && found->name && may_lack_names(search);
  found->is_present = entries->len || found->is_incomplete;
  found->is_suspected = is_program && !search->is_attaching && !found->is_present &&
                        (has_signature(search) || is_stripped_and_imports_no_allocator(search));
  found->class_size = jemalloc_address_of(search, "nallocx") ?: address_of(search, "mi_good_size");
  found->visit_blocks = address_of(search, "mi_heap_visit_blocks");
}

// One that it exports is suspected too, but the runtime knows which of those it follows.
bool library_may_have_allocator(const struct elf_file *file) {
  return imports_any(file, is_mapping_function) &&
         name_by_text(
             &(struct search){.file = file, .is_python = exported_address(file, "Py_Initialize")});
}

struct allocator *allocator_find(const struct elf_file *file, const struct elf_file *debug,
                                 bool is_program, bool is_attaching) {
  g_autoptr(GArray) functions = g_array_new(FALSE, FALSE, sizeof(struct function)),
                    candidates = g_array_new(FALSE, FALSE, sizeof(struct candidate));
  struct allocator *found = g_new0(struct allocator, 1);
  struct search search = {file,       debug,          functions,
                          candidates, .found = found, .is_attaching = is_attaching};
  found->prologues = g_array_new(FALSE, FALSE, sizeof(struct prologue));
  add_functions(file, functions);
  if (debug)
    add_functions(debug, functions);
  find_candidates(&search);
  search.is_python = address_of(&search, "Py_Initialize");
  if (!is_attaching && address_of(&search, "__memprof_init"))
    find_beside_linked_runtime(&search);
  else
    find_and_follow(&search, is_program);
  if (found->is_present || found->is_incomplete || found->is_suspected)
    return found;
  allocator_free(found);
  return NULL;
}

void allocator_free(struct allocator *allocator) {
  if (!allocator)
    return;
  g_array_unref(allocator->prologues);
  g_clear_pointer(&allocator->code, g_array_unref);
  g_free(allocator);
}
