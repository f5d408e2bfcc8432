#include "detour/allocator.h"

#include "detour/closure.h"
#include "detour/inlining.h"
#include "protocol/allocator_functions.h"
#include "symbolize/sections.h"

#include <string.h>

// A family is the allocator functions that share a prefix. It gets detours only if it has both an
// allocating and a releasing function.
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

struct inspection {
  const struct elf_file *file, *debug;
  GArray *functions, *candidates;
  bool allocates[FAMILY_COUNT], releases[FAMILY_COUNT];
  struct allocator *found;
  bool is_attaching, is_python;
};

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

static void find_candidates(struct inspection *self) {
  g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
  for (const struct row *row = rows; row < rows + MP_FUNCTION_COUNT; row++)
    if (row->action != MP_OWN_MEASURE && row->action != MP_OWN_TRIM_TBB)
      g_hash_table_insert(by_name, (char *)row->name, (void *)row);
  FOR_EACH_IN_ARRAY(struct function, symbol, self->functions) {
    const enum family family = family_of(symbol->name);
    const bool is_prefixed = family == JE_PREFIXED || family == RUST_PREFIXED;
    const struct row *row =
        g_hash_table_lookup(by_name, symbol->name + (is_prefixed ? strlen(prefixes[family]) : 0));
    if (!row)
      continue;
    const struct candidate candidate = {*symbol, (enum mp_allocator_function)(row - rows), family};
    g_array_append_val(self->candidates, candidate);
    self->allocates[family] |= row->action == MP_OWN_ALLOCATE &&
                               (family != STANDARD || g_str_has_prefix(row->name, "malloc"));
    self->releases[family] |= row->action == MP_OWN_RELEASE;
  }
  g_array_sort(self->candidates, earlier_row_first);
}

static bool has_family(const struct inspection *self, enum family family) {
  return self->allocates[family] && self->releases[family];
}

static uint64_t address_of(const struct inspection *self, const char *name) {
  FOR_EACH_IN_ARRAY(struct function, symbol, self->functions) {
    if (g_str_equal(symbol->name, name))
      return symbol->address;
  }
  return 0;
}

static uint64_t jemalloc_address_of(const struct inspection *self, const char *name) {
  uint64_t address = 0;
  for (enum family family = STANDARD; !address && family <= RUST_PREFIXED; family++) {
    g_autofree char *whole = g_strconcat(prefixes[family], name, NULL);
    address = address_of(self, whole);
  }
  return address;
}

// Whether operator new only calls a malloc in another module. That call is recorded anyway.
static bool operators_only_wrap(const struct inspection *self) {
  for (enum family family = STANDARD; family < OPERATORS; family++)
    if (has_family(self, family))
      return false;
  FOR_EACH_IN_ARRAY(struct candidate, candidate, self->candidates) {
    const struct function symbol = candidate->symbol;
    if (candidate->function == MP_FUNCTION__Znwm) {
      FOR_EACH_INSTRUCTION(each, self->file, symbol.address, symbol.address + symbol.size) {
        const char *callee = import_called_by(self->file, &each);
        if (callee && (strstr(callee, "alloc") || strstr(callee, "memalign")) &&
            !strstr(callee, "allocate_exception") && !strstr(callee, "bad_alloc"))
          return true;
      }
      return false;
    }
  }
  // libmemprof-hints has a heap of its own, unless the preloaded runtime handles the hints.
  return !(self->is_attaching && address_of(self, "_Znwm12__hot_cold_t"));
}

// Functions with six arguments are left out, because a hook gets the trampoline as its sixth. Every
// strdup() but mimalloc's calls malloc(), and is recorded there.
static bool needs_detour(const struct inspection *self, const struct candidate *candidate) {
  return has_family(self, rows[candidate->function].action == MP_OWN_COPY_TEXT
                              ? MIMALLOC
                              : candidate->family) &&
         candidate->function != MP_FUNCTION_mi_heap_recalloc_aligned_at &&
         candidate->function != MP_FUNCTION_mi_theap_recalloc_aligned_at;
}

// Among aliases, the function that comes first in allocator_functions.def gets the detour.
static void move_prologues(struct inspection *self, GArray *entries) {
  g_autoptr(GHashTable) taken = g_hash_table_new(NULL, NULL);
  FOR_EACH_IN_ARRAY(struct candidate, candidate, self->candidates) {
    struct prologue prologue = {.function = candidate->function};
    if (!needs_detour(self, candidate) ||
        !g_hash_table_add(taken, GSIZE_TO_POINTER(candidate->symbol.address)))
      continue;
    g_array_append_val(entries, candidate->symbol.address);
    if (prologue_move(&prologue, self->file, candidate->symbol))
      g_array_append_val(self->found->prologues, prologue);
    else
      self->found->is_incomplete = true;
  }
}

// Appends the detours for mmap() and the like, which libc and tcmalloc define. Following only some
// of them would credit memory to the wrong site, so it adds all or none. Only madvise(), the
// last, may be absent, as it is from tcmalloc.
static void move_mapping_prologues(struct inspection *self) {
#define MAPPING_NAME(name) #name,
  static const char *const names[] = {MP_MAPPING_FUNCTIONS(MAPPING_NAME)};
  struct prologue moved[G_N_ELEMENTS(names)];
  unsigned count = 0;
  for (; count < G_N_ELEMENTS(names); count++) {
    const struct function symbol = exported_symbol(self->file, names[count]);
    moved[count] = (struct prologue){.function = MP_FUNCTION_COUNT + count};
    if (!symbol.name || !prologue_move(&moved[count], self->file, symbol))
      break;
  }
  if (MP_FUNCTION_COUNT + count >= MP_MAPPING_madvise)
    g_array_append_vals(self->found->prologues, moved, count);
}

// Whether this is a slow path that an inlined malloc() would call, or a compiler's clone of an
// allocator function, such as malloc.part.0.
static bool is_inner_part(const struct inspection *self, const char *name) {
  static const char *const parts[] = {"je_malloc_default",   "je_free_default",
                                      "je_sdallocx_default", "je_hook_invoke_",
                                      "mi_malloc_generic",   "mi_free_generic"};
  for (size_t index = 0; index < G_N_ELEMENTS(parts); index++)
    if (strstr(name, parts[index]))
      return true;
  const char *dot = strchr(name, '.');
  if (!dot || strstr(dot, ".cold"))
    return false;
  FOR_EACH_IN_ARRAY(struct candidate, candidate, self->candidates) {
    if (needs_detour(self, candidate) &&
        !candidate->symbol.name[strnlen(candidate->symbol.name, (size_t)(dot - name))] &&
        !strncmp(candidate->symbol.name, name, (size_t)(dot - name)))
      return true;
  }
  return false;
}

// Whether the name marks a function as the allocator's. tcmalloc reaches its SysAllocator classes
// by virtual calls, which find_closure() cannot follow.
static bool has_private_prefix(const char *name) {
  const enum family family = family_of(name + g_str_has_prefix(name, "_mi_"));
  return (family != STANDARD && family != OPERATORS) || strstr(name, "SysAllocator5AllocE");
}

// Whether this is a public function of the allocator that we do not know, and that may allocate or
// release blocks. Python is exempt: it calls inner functions of a bundled mimalloc that it does not
// use.
static bool is_unknown_function(const struct inspection *self, const char *name) {
  const enum family family = family_of(name);
  if (family < MIMALLOC || family > TBB || !has_family(self, family) || strchr(name, '.') ||
      self->is_python)
    return false;
  return !mp_is_known_function(name) && !mp_is_harmless_function(name);
}

// Finds the allocator's code. Returns whether the program bypasses the detours: it has inlined an
// allocator function, or calls an inner or unknown one.
static bool find_code(struct inspection *self, GArray *entries) {
  g_autoptr(GHashTable) inner_parts = g_hash_table_new(NULL, NULL);
  FOR_EACH_IN_ARRAY(struct function, symbol, self->functions) {
    const bool is_inner = is_inner_part(self, symbol->name);
    if (is_inner || is_unknown_function(self, symbol->name))
      g_hash_table_add(inner_parts, GSIZE_TO_POINTER(symbol->address));
    if (is_inner || (self->found->name && has_private_prefix(symbol->name)))
      g_array_append_val(entries, symbol->address);
  }
  FOR_EACH_IN_ARRAY(struct candidate, candidate,
                    self->candidates) { // Keep aliases of known functions out.
    g_hash_table_remove(inner_parts, GSIZE_TO_POINTER(candidate->symbol.address));
  }
  g_autoptr(GArray) starts = function_starts(self->file, self->functions);
  self->found->code = find_closure(self->file, starts, entries);
  g_autoptr(GArray) detoured = g_array_new(FALSE, FALSE, sizeof(struct function));
  FOR_EACH_IN_ARRAY(struct candidate, candidate, self->candidates) {
    g_array_append_vals(detoured, &candidate->symbol, needs_detour(self, candidate));
  }
  const bool is_inlined =
      is_called_from_outside(self->file, self->found->code, inner_parts) ||
      (!self->found->name &&
       is_inlined_outside(self->file, self->debug, detoured, starts, self->found->code));
  coarsen_ranges(self->found->code, MP_CODE_CAPACITY);
  return is_inlined;
}

static const char *name_by_symbols(const struct inspection *self) {
  return has_family(self, JE_PREFIXED) || has_family(self, RUST_PREFIXED) ||
                 address_of(self, "mallocx") || address_of(self, "je_malloc_default")
             ? "jemalloc"
         : has_family(self, MIMALLOC)               ? "mimalloc"
         : has_family(self, TCMALLOC)               ? "tcmalloc"
         : has_family(self, TBB)                    ? "tbbmalloc"
         : address_of(self, "gnu_get_libc_version") ? "glibc"
                                                    : NULL;
}

// Whether the text has `before` in front of `at`, and `after` from there on.
static bool is_between(Elf_Data text, size_t at, const char *before, const char *after) {
  const char *place = (const char *)text.d_buf + at;
  return at >= strlen(before) && text.d_size - at >= strlen(after) &&
         !memcmp(place, after, strlen(after)) &&
         !memcmp(place - strlen(before), before, strlen(before));
}

// Recognises an allocator by its error messages, if its symbols are stripped or unknown. Each
// message is stored in two parts, so that memprof's own binary does not match. They meet at ": ",
// so one pass finds them all. Python bundles a mimalloc that it does not use.
static const char *name_by_text(const struct inspection *self) {
  static const struct {
    const char *name, *before, *after;
  } messages[] = {
      {"jemalloc", "jemalloc>", ": Error in "},  {"mimalloc", "mimalloc", ": warning: "},
      {"tcmalloc", "tcmalloc", ": large alloc"}, {"tcmalloc", "tcmalloc", ": allocation failed"},
      {"TBBmalloc", "TBBmalloc", ": VERSION"},   {"Scudo", "Scudo ERROR", ": "}};
  const Elf_Data text = section_contents(section_named(self->file->elf, NULL, ".rodata"));
  const char *const start = text.d_buf;
  size_t first = G_N_ELEMENTS(messages);
  for (size_t at = 0; at + 1 < text.d_size; at++) {
    const char *colon = memchr(start + at, ':', text.d_size - 1 - at);
    if (!colon)
      break;
    at = (size_t)(colon - start);
    for (size_t index = 0; colon[1] == ' ' && index < first; index++)
      first = is_between(text, at, messages[index].before, messages[index].after) ? index : first;
  }
  return first == G_N_ELEMENTS(messages) || self->is_python ? NULL : messages[first].name;
}

static bool has_signature(const struct inspection *self) {
  for (const char *const *name = mp_allocator_signatures; *name; name++)
    if (address_of(self, *name))
      return !self->is_python;
  return false;
}

static bool imports_any(const struct elf_file *file, bool (*is_wanted)(const char *name)) {
  FOR_EACH_ELF_SYMBOL(symbol, file->elf, SHT_DYNSYM) {
    if (symbol.name && symbol.entry.st_shndx == SHN_UNDEF && is_wanted(symbol.name))
      return true;
  }
  return false;
}

// Such a program either needs no blocks, or has an allocator of its own.
static bool is_stripped_and_imports_no_allocator(const struct inspection *self) {
  return !has_local_functions(self->debug ?: self->file) &&
         !imports_any(self->file, mp_is_known_function);
}

static bool calls_a_candidate(const struct inspection *self, struct function caller) {
  FOR_EACH_INSTRUCTION(each, self->file, caller.address, caller.address + caller.size) {
    FOR_EACH_IN_ARRAY(struct candidate, candidate, self->candidates) {
      if (each.target == candidate->symbol.address && candidate->family != OPERATORS)
        return true;
    }
  }
  return false;
}

// The runtime's operators lie in a section of their own.
static bool has_own_operator_new(const struct inspection *self) {
  GElf_Shdr ours = {.sh_size = 0};
  gelf_getshdr(section_named(self->file->elf, NULL, "memprof_unrecorded"), &ours);
  FOR_EACH_IN_ARRAY(struct candidate, candidate, self->candidates) {
    if (candidate->function == MP_FUNCTION__Znwm)
      return candidate->symbol.address - ours.sh_addr >= ours.sh_size &&
             !calls_a_candidate(self, candidate->symbol);
  }
  return false;
}

// The linked runtime defines the standard functions and makes no detours, so it misses the calls to
// any other allocator in the program.
static void find_beside_linked_runtime(const struct inspection *self) {
  self->found->is_incomplete = name_by_text(self);
  for (enum family family = JE_PREFIXED; family < OPERATORS; family++)
    self->found->is_incomplete |= has_family(self, family) && !self->is_python;
  self->found->is_suspected = has_signature(self) || has_own_operator_new(self);
}

static bool is_mapping_function(const char *name) {
  return g_strv_contains((const char *const[]){"mmap", "mmap64", "sbrk", "__sbrk", "syscall", NULL},
                         name);
}

// Whether allocator functions may have lost their symbols. `strip -x` removes those of hidden
// functions, but leaves some others.
static bool may_lack_names(const struct inspection *self) {
  if (has_local_functions(self->debug ?: self->file))
    return false;
  for (enum family family = STANDARD; family < OPERATORS; family++) {
    g_autofree char *name = g_strconcat(prefixes[family], "malloc", NULL);
    if (exported_address(self->file, name))
      return false;
  }
  return true;
}

static void find_and_follow(struct inspection *self, bool is_program) {
  g_autoptr(GArray) entries = g_array_new(FALSE, FALSE, sizeof(uint64_t));
  struct allocator *found = self->found;
  self->allocates[OPERATORS] &= !operators_only_wrap(self);
  move_prologues(self, entries);
  found->name = name_by_symbols(self);
  if (self->is_attaching && found->name && entries->len && !is_program)
    move_mapping_prologues(self);
  if (is_program && (entries->len || found->name) && find_code(self, entries)) {
    found->control = jemalloc_address_of(self, "mallctl");
    found->is_incomplete |= !found->control;
  }
  if (is_program && !found->name) {
    found->name = name_by_text(self);
    found->is_incomplete |= found->name && !has_family(self, STANDARD);
  }
  found->is_incomplete |= is_program && found->name && may_lack_names(self);
  found->is_present = entries->len || found->is_incomplete;
  found->is_suspected = is_program && !self->is_attaching && !found->is_present &&
                        (has_signature(self) || is_stripped_and_imports_no_allocator(self));
  found->class_size = jemalloc_address_of(self, "nallocx") ?: address_of(self, "mi_good_size");
  found->visit_blocks = address_of(self, "mi_heap_visit_blocks");
}

// An allocator that the library exports matches too. The runtime knows which of those it
// interposes.
bool library_may_have_allocator(const struct elf_file *file) {
  return imports_any(file, is_mapping_function) &&
         name_by_text(&(struct inspection){.file = file,
                                           .is_python = exported_address(file, "Py_Initialize")});
}

struct allocator *allocator_find(const struct elf_file *file, const struct elf_file *debug,
                                 bool is_program, bool is_attaching) {
  g_autoptr(GArray) functions = g_array_new(FALSE, FALSE, sizeof(struct function)),
                    candidates = g_array_new(FALSE, FALSE, sizeof(struct candidate));
  struct allocator *found = g_new0(struct allocator, 1);
  struct inspection self = {file,       debug,          functions,
                            candidates, .found = found, .is_attaching = is_attaching};
  found->prologues = g_array_new(FALSE, FALSE, sizeof(struct prologue));
  add_functions(file, functions);
  if (debug)
    add_functions(debug, functions);
  find_candidates(&self);
  self.is_python = address_of(&self, "Py_Initialize");
  if (!is_attaching && address_of(&self, "__memprof_init"))
    find_beside_linked_runtime(&self);
  else
    find_and_follow(&self, is_program);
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
