#include "interpose/unseen_allocators.h"

#include "base/bytes.h"
#include "interpose/allocator_libraries.h"
#include "interpose/own_functions.h"
#include "loader/next_symbol.h"
#include "loader/rebinding.h"
#include "runtime/missed_calls.h"
#include "runtime/options.h"

#include <dlfcn.h>

// A resolver is not told which symbol it is for, so each unknown function has its own.
#define EIGHT(EACH, high)                                                                          \
  EACH(high##0)                                                                                    \
  EACH(high##1) EACH(high##2) EACH(high##3) EACH(high##4) EACH(high##5) EACH(high##6) EACH(high##7)
#define FOR_EACH_OCTAL_INDEX(EACH)                                                                 \
  EIGHT(EACH, 00)                                                                                  \
  EIGHT(EACH, 01)                                                                                  \
  EIGHT(EACH, 02) EIGHT(EACH, 03) EIGHT(EACH, 04) EIGHT(EACH, 05) EIGHT(EACH, 06) EIGHT(EACH, 07)

static struct mp_rebinding unknown[64];
static size_t unknown_count;

#define DEFINE_RESOLVER(index)                                                                     \
  static void *resolve_##index(void) {                                                             \
    mp_note_missed_calls();                                                                        \
    return unknown[index].original;                                                                \
  }
FOR_EACH_OCTAL_INDEX(DEFINE_RESOLVER)

static void *resolver_for(size_t wanted) {
#define CHOOSE(index) wanted == (index) ? (void *)resolve_##index:
  return FOR_EACH_OCTAL_INDEX(CHOOSE) NULL;
}

static bool is_among(const char *name, const char *const *names, size_t count) {
  for (size_t index = 0; index < count; index++)
    if (mp_text_equal(name, names[index]))
      return true;
  return false;
}

// An allocator also replaces functions such as mmap() and mallopt(), which make no block.
static bool is_harmless_in_libc(const char *name) {
  static const char *const allocating[] = {"__strdup", "__strndup", "wcsdup", "realpath"};
  return !is_among(name, allocating, MP_COUNT(allocating)) && mp_libc_symbol(name);
}

// A second allocator's malloc can be reached only by a lookup that bypasses ours, unless the first
// allocator is a wrapper that forwards its calls.
static bool is_second_malloc(const struct link_map *library, const char *name) {
  static const char *const names[] = {"malloc",   "calloc",        "realloc",
                                      "memalign", "aligned_alloc", "posix_memalign"};
  const struct link_map *front = mp_allocator_libraries.front.map;
  return is_among(name, names, MP_COUNT(names)) && library != front && !mp_malloc_is_foreign &&
         (front == mp_loaded_libc().map || mp_has_allocator_signature(front));
}

// Weak C++ functions are copies of templates. tcmalloc exports all its classes, and none of them
// gives the program a block.
static bool is_unknown(const struct link_map *library, const Elf64_Sym *symbol, const char *name) {
  const int type = ELF64_ST_TYPE(symbol->st_info), binding = ELF64_ST_BIND(symbol->st_info);
  if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol->st_shndx == SHN_UNDEF ||
      binding == STB_LOCAL)
    return false;
  if (mp_text_after(name, "_Z") &&
      (binding == STB_WEAK || mp_symbol_entry_in(library, "tc_malloc")))
    return false;
  return !mp_is_known_function(name) && !mp_is_harmless_function(name) &&
         !is_harmless_in_libc(name) && mp_symbol_entry_in(library, name) == symbol;
}

// Returns false if there are too many.
static bool list_unknown_functions(const struct link_map *library) {
  const Elf64_Sym *symbols = mp_dynamic_table(library, DT_SYMTAB);
  const char *names = mp_dynamic_table(library, DT_STRTAB);
  for (size_t index = 1, count = mp_symbol_count(library); index < count; index++) {
    const char *name = names + symbols[index].st_name;
    if (!is_unknown(library, &symbols[index], name) &&
        !(symbols[index].st_shndx != SHN_UNDEF && is_second_malloc(library, name)))
      continue;
    if (unknown_count == MP_COUNT(unknown))
      return false;
    unknown[unknown_count] = (struct mp_rebinding){.name = name,
                                                   .replacement = resolver_for(unknown_count),
                                                   .library = library,
                                                   .only_observes = true};
    unknown_count++;
  }
  return true;
}

static void observe_unknown_functions(void) {
  const struct mp_allocator_libraries *libraries = &mp_allocator_libraries;
  bool are_unused = true;
  for (size_t index = 0; index < libraries->count; index++)
    are_unused &= list_unknown_functions(libraries->all[index].map);
  if (!are_unused || !mp_rebind(unknown, unknown_count, libraries->front.map))
    mp_note_missed_calls();
}

#define FOR_EACH_LIBC_ENTRY_POINT(EACH)                                                            \
  EACH(malloc)                                                                                     \
  EACH(calloc)                                                                                     \
  EACH(realloc)                                                                                    \
  EACH(memalign)                                                                                   \
  EACH(aligned_alloc)                                                                              \
  EACH(posix_memalign)                                                                             \
  EACH(valloc)                                                                                     \
  EACH(pvalloc)                                                                                    \
  EACH(__libc_malloc)                                                                              \
  EACH(__libc_calloc)                                                                              \
  EACH(__libc_realloc) EACH(__libc_memalign) EACH(__libc_valloc) EACH(__libc_pvalloc)

// The next malloc may forward to libc's, and after a tail call our code appears as the caller. When
// sampling, not even our frame remains, so the caller cannot be judged.
static void check_caller_of_libc(const void *caller) {
  if (mp_is_unrecorded_code((uintptr_t)caller) || mp_is_in_allocator_library((uintptr_t)caller) ||
      mp_options.sample_interval)
    return;
  const struct link_map *module = mp_loaded_object_at(caller).map;
  if (!module || module == _r_debug.r_map || !mp_symbol_entry_in(module, "malloc"))
    mp_note_missed_calls();
}

#define NAME_INDEX(name) LIBC_##name,
enum { FOR_EACH_LIBC_ENTRY_POINT(NAME_INDEX) LIBC_COUNT };
static struct mp_rebinding in_libc[LIBC_COUNT];

#define DEFINE_OBSERVER(name)                                                                      \
  MP_UNRECORDED static size_t observe_##name(size_t a, size_t b, size_t c) {                       \
    check_caller_of_libc(__builtin_return_address(0));                                             \
    return ((mp_own_function *)in_libc[LIBC_##name].original)(a, b, c, 0, 0, 0);                   \
  }
FOR_EACH_LIBC_ENTRY_POINT(DEFINE_OBSERVER)

static void observe_libc(const struct link_map *libc) {
#define PREPARE(function)                                                                          \
  in_libc[LIBC_##function] = (struct mp_rebinding){                                                \
      .name = #function, .replacement = observe_##function, .library = libc};
  FOR_EACH_LIBC_ENTRY_POINT(PREPARE)
  if (!mp_rebind(in_libc, LIBC_COUNT, mp_allocator_libraries.front.map))
    mp_note_missed_calls();
}

// The loader takes the search path from the caller, so this must end in a tail call. The build
// always optimises this file for that.
MP_INTERPOSER void *dlmopen(Lmid_t namespace, const char *path, int flags) {
  if (namespace != LM_ID_BASE)
    mp_note_missed_calls();
  return MP_NEXT(dlmopen)(namespace, path, flags);
}

static const struct mp_detour_plan *plan;

static bool is_suspected(uintptr_t address) {
  for (size_t index = 0; plan && index < plan->suspect_count; index++)
    if (mp_range_holds(plan->suspects[index], address))
      return true;
  return false;
}

// An operator new that calls a known allocator function is recorded in that function. libc and the
// runtime appear as the caller when a function that they call ends in a tail call to mmap().
static bool exports_allocator(const struct link_map *library) {
  return (mp_has_allocator_signature(library) || mp_symbol_entry_in(library, "malloc") ||
          (mp_symbol_entry_in(library, "_Znwm") &&
           !mp_imports_any(library, mp_is_known_function))) &&
         library != mp_loaded_libc().map && !mp_is_runtime(library);
}

void mp_unseen_allocators_check_mapper(uintptr_t caller) {
  const struct link_map *module = mp_loaded_object_at((const void *)caller).map;
  if (is_suspected(caller) || (module && module != _r_debug.r_map && exports_allocator(module)))
    mp_note_missed_calls();
}

void mp_unseen_allocators_start(const struct mp_detour_plan *from_tool) {
  // A runtime that was loaded after libc sees no malloc at all, and may not be the only thread.
  if (MP_EXCHANGE(plan, from_tool) || !mp_next_symbol("malloc"))
    return;
  if (plan->is_incomplete)
    mp_note_missed_calls();
  if (mp_allocator_libraries.count)
    observe_unknown_functions();
  // A malloc that precedes ours is either recorded by detours or already known to be missed.
  if (mp_allocator_libraries.front.map != mp_loaded_libc().map && !mp_malloc_is_foreign)
    observe_libc(mp_loaded_libc().map);
}
