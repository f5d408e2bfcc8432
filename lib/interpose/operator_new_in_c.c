// operator new and operator delete for the shared runtimes. C programs load those too, so they
// cannot depend on the C++ library. Throwing and catching are left to that library's own operators,
// which are looked up when needed.
//
// As in operator_new.cc, derived forms call the base forms by name.

#include "base/print.h"
#include "interpose/for_new.h"
#include "loader/loaded_objects.h"
#include "loader/next_symbol.h"

#include <stdlib.h>

#define ALIGNED "St11align_val_t"
#define NOTHROW "RKSt9nothrow_t"

// Unused arguments are harmless in this calling convention, so one type serves all forms.
typedef void *any_new(size_t size, size_t second, size_t third);
typedef void any_delete(void *block, size_t second, size_t third);

// Whether a library replaces the operator with one that we must keep. The C++ library's operators
// and an allocator's are equivalent to malloc, so ours can take their place.
static bool is_replaced_by_library(const char *symbol) {
  const struct link_map *library = mp_loaded_object_at(mp_next_symbol(symbol)).map;
  return library && !mp_symbol_entry_in(library, "malloc") &&
         !mp_symbol_in(library, "_ZSt15get_new_handlerv");
}

// Set at start-up, from the libraries that the program was linked with.
static enum { UNDECIDED, REPLACING, FORWARDING } role;

__attribute__((constructor)) MP_COLD static void decide_role(void) {
  if (role == UNDECIDED)
    role = mp_program_defines("malloc") || is_replaced_by_library("_Znwm") ||
                   is_replaced_by_library("_Znam") || is_replaced_by_library("_Znwm" ALIGNED)
               ? FORWARDING
               : REPLACING;
}

// Not cached: this is the failure path, and the library may be unloaded.
MP_UNRECORDED MP_NOINLINE static void *leave_to_library(const char *symbol, size_t size,
                                                        size_t second, size_t third) {
  any_new *library = (any_new *)mp_next_symbol(symbol);
  if (!library) {
    mp_error("operator new failed for %zu bytes, and no shared C++ library is there to throw",
             size);
    abort();
  }
  return library(size, second, third);
}

// The next operator is reached by a tail call, so that the usual path needs no frame.
#define DEFINE_OPERATOR(kind, result, parameter, first, function, symbol, action)                  \
  MP_INTERPOSER kind function __asm__(symbol);                                                     \
  MP_UNRECORDED MP_NOINLINE static result pass_on_##function(parameter first, size_t second,       \
                                                             size_t third) {                       \
    decide_role();                                                                                 \
    return (role == FORWARDING ? MP_NEXT_AS(kind *, symbol) : function)(first, second, third);     \
  }                                                                                                \
  result function(parameter first, size_t second, size_t third) {                                  \
    return MP_LIKELY(role == REPLACING) ? (action) : pass_on_##function(first, second, third);     \
  }
#define NEW(function, symbol, action)                                                              \
  DEFINE_OPERATOR(any_new, void *, size_t, size, function, symbol, action)
#define DELETE(function, symbol, action)                                                           \
  DEFINE_OPERATOR(any_delete, void, void *, block, function, symbol, action)

#define PLAIN_BLOCK __memprof_new(size, MP_CALLER())
#define ALIGNED_BLOCK __memprof_new_aligned(size, second, MP_CALLER())
#define OR_ELSE(block, symbol) ((block) ?: leave_to_library(symbol, size, second, third))

NEW(plain_new, "_Znwm", OR_ELSE(PLAIN_BLOCK, "_Znwm"))
NEW(aligned_new, "_Znwm" ALIGNED, OR_ELSE(ALIGNED_BLOCK, "_Znwm" ALIGNED))
NEW(plain_array_new, "_Znam", plain_new(size, 0, 0))
NEW(aligned_array_new, "_Znam" ALIGNED, aligned_new(size, second, 0))
DELETE(plain_delete, "_ZdlPv", __memprof_delete(block))
DELETE(aligned_delete, "_ZdlPv" ALIGNED, __memprof_delete(block))
DELETE(plain_array_delete, "_ZdaPv", plain_delete(block, 0, 0))
DELETE(aligned_array_delete, "_ZdaPv" ALIGNED, aligned_delete(block, second, 0))

#define IS_OURS(function) mp_is_unrecorded_code((uintptr_t)(function))

// If the program has replaced a base form, only the C++ library can catch what that throws.
#define NOTHROW_NEW(alignment, kind, symbol, block)                                                \
  NEW(alignment##_##kind##nothrow, symbol,                                                         \
      IS_OURS(alignment##_new) && IS_OURS(alignment##_##kind##new)                                 \
          ? OR_ELSE(block, symbol)                                                                 \
          : MP_NEXT_AS(any_new *, symbol)(size, second, third))

#define DEFINE_DERIVED_FORMS(kind, new_symbol, delete_symbol)                                      \
  NOTHROW_NEW(plain, kind, new_symbol NOTHROW, PLAIN_BLOCK)                                        \
  NOTHROW_NEW(aligned, kind, new_symbol ALIGNED NOTHROW, ALIGNED_BLOCK)                            \
  DELETE(sized_##kind##delete, delete_symbol "m", plain_##kind##delete(block, 0, 0))               \
  DELETE(nothrow_##kind##delete, delete_symbol NOTHROW, plain_##kind##delete(block, 0, 0))         \
  DELETE(sized_aligned_##kind##delete, delete_symbol "m" ALIGNED,                                  \
         aligned_##kind##delete(block, third, 0))                                                  \
  DELETE(nothrow_aligned_##kind##delete, delete_symbol ALIGNED NOTHROW,                            \
         aligned_##kind##delete(block, second, 0))

DEFINE_DERIVED_FORMS(, "_Znwm", "_ZdlPv")
DEFINE_DERIVED_FORMS(array_, "_Znam", "_ZdaPv")
