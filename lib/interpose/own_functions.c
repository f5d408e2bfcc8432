#include "interpose/own_functions.h"

#include "interpose/allocator_libraries.h"
#include "loader/next_symbol.h"
#include "loader/rebinding.h"
#include "runtime/missed_calls.h"
#include "runtime/start.h"

static struct mp_rebinding rebindings[MP_FUNCTION_COUNT];

#define OWN(name, action, block, size, alignment, traits)                                          \
  MP_UNRECORDED static size_t own_##name(size_t a, size_t b, size_t c, size_t d, size_t e,         \
                                         size_t f) {                                               \
    const struct mp_own_call call = {(mp_own_function *)rebindings[MP_FUNCTION_##name].original,   \
                                     {a, b, c, d, e, f},                                           \
                                     action,                                                       \
                                     (void *)(block),                                              \
                                     size,                                                         \
                                     alignment,                                                    \
                                     traits};                                                      \
    return mp_own_call_serve(&call, MP_CALLER());                                                  \
  }
#include "protocol/allocator_functions.def"

// The library whose definition is to be rebound, or NULL.
static const struct link_map *library_for(enum mp_allocator_function function, const char *name) {
  if (function > MP_FUNCTION___libc_cfree) {
    const void *next = mp_allocator_libraries.count ? mp_next_symbol(name) : NULL;
    return mp_is_in_allocator_library((uintptr_t)next) ? mp_loaded_object_at(next).map : NULL;
  }
  // If the program's malloc precedes ours, it may forward its calls through any standard name.
  if (mp_malloc_is_foreign)
    return NULL;
  // The preload runtime calls malloc_usable_size for itself, and sends lookups of glibc's usual
  // names straight to its own functions.
  const struct link_map *front = mp_allocator_libraries.front.map;
  if (!mp_program.is_linked &&
      (function == MP_FUNCTION_malloc_usable_size ||
       (function < MP_FUNCTION___libc_malloc && front == mp_loaded_libc().map)))
    return NULL;
  return front;
}

// Unused elements of `rebindings` stay untouched, and so take no memory.
MP_COLD static void prepare(enum mp_allocator_function function, const char *name,
                            void *replacement) {
  const struct link_map *library = library_for(function, name);
  if (library)
    rebindings[function] =
        (struct mp_rebinding){.name = name, .replacement = replacement, .library = library};
}

mp_own_function *mp_own_function_original(enum mp_allocator_function function) {
  return (mp_own_function *)rebindings[function].original;
}

void mp_own_functions_start(void) {
  static bool has_started;
  if (MP_EXCHANGE(has_started, true))
    return;
  mp_allocator_libraries_find();
#define OWN(name, ...) prepare(MP_FUNCTION_##name, #name, own_##name);
#include "protocol/allocator_functions.def"
  if (!mp_rebind(rebindings, MP_FUNCTION_COUNT, mp_allocator_libraries.front.map))
    mp_note_missed_calls();
}
