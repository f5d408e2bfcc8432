// operator new and operator delete for the shared runtimes, which C programs load too and which
// therefore cannot need the C++ library. What only C++ can do, throwing and catching, is left to
// that library's own operators, found wherever and however it was loaded.
//
// As in operator_new.cc, derived forms call the base forms by name.

#include "common/next_symbol.h"
#include "common/print.h"
#include "interpose/for_new.h"

#include <stdlib.h>

#define ALIGNED "St11align_val_t"
#define NOTHROW "RKSt9nothrow_t"

#define OPERATOR(type, function, symbol, ...)                                                      \
  MP_INTERPOSER type function(__VA_ARGS__) __asm__(symbol);                                        \
  type function(__VA_ARGS__)

// Unused arguments are harmless in this calling convention, so one type serves all forms.
typedef void *any_new(size_t size, size_t second, size_t third);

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

OPERATOR(void *, plain_new, "_Znwm", size_t size) {
  void *block = __memprof_new(size, MP_CALLER());
  return MP_LIKELY(block) ? block : leave_to_library("_Znwm", size, 0, 0);
}

OPERATOR(void *, aligned_new, "_Znwm" ALIGNED, size_t size, size_t alignment) {
  void *block = __memprof_new_aligned(size, alignment, MP_CALLER());
  return MP_LIKELY(block) ? block : leave_to_library("_Znwm" ALIGNED, size, alignment, 0);
}

OPERATOR(void, plain_delete, "_ZdlPv", void *block) { __memprof_delete(block); }

OPERATOR(void, aligned_delete, "_ZdlPv" ALIGNED, void *block, size_t alignment) {
  (void)alignment;
  __memprof_delete(block);
}

OPERATOR(void *, plain_array_new, "_Znam", size_t size) { return plain_new(size); }

OPERATOR(void *, aligned_array_new, "_Znam" ALIGNED, size_t size, size_t alignment) {
  return aligned_new(size, alignment);
}

OPERATOR(void, plain_array_delete, "_ZdaPv", void *block) { plain_delete(block); }

OPERATOR(void, aligned_array_delete, "_ZdaPv" ALIGNED, void *block, size_t alignment) {
  aligned_delete(block, alignment);
}

#define IS_OURS(function) mp_is_unrecorded_code((uintptr_t)(function))

#define DEFINE_DERIVED_FORMS(kind, NEW, DELETE)                                                    \
  OPERATOR(void *, plain_##kind##_nothrow, NEW NOTHROW, size_t size, size_t tag) {                 \
    if (!IS_OURS(plain_new) || !IS_OURS(plain_##kind##new))                                        \
      return MP_NEXT_AS(any_new *, NEW NOTHROW)(size, tag, 0);                                     \
    void *block = __memprof_new(size, MP_CALLER());                                                \
    return block ? block : leave_to_library(NEW NOTHROW, size, tag, 0);                            \
  }                                                                                                \
  OPERATOR(void *, aligned_##kind##_nothrow, NEW ALIGNED NOTHROW, size_t size, size_t alignment,   \
           size_t tag) {                                                                           \
    if (!IS_OURS(aligned_new) || !IS_OURS(aligned_##kind##new))                                    \
      return MP_NEXT_AS(any_new *, NEW ALIGNED NOTHROW)(size, alignment, tag);                     \
    void *block = __memprof_new_aligned(size, alignment, MP_CALLER());                             \
    return block ? block : leave_to_library(NEW ALIGNED NOTHROW, size, alignment, tag);            \
  }                                                                                                \
  OPERATOR(void, sized_##kind##delete, DELETE "m", void *block) { plain_##kind##delete(block); }   \
  OPERATOR(void, nothrow_##kind##delete, DELETE NOTHROW, void *block) {                            \
    plain_##kind##delete(block);                                                                   \
  }                                                                                                \
  OPERATOR(void, sized_aligned_##kind##delete, DELETE "m" ALIGNED, void *block, size_t size,       \
           size_t alignment) {                                                                     \
    (void)size;                                                                                    \
    aligned_##kind##delete(block, alignment);                                                      \
  }                                                                                                \
  OPERATOR(void, nothrow_aligned_##kind##delete, DELETE ALIGNED NOTHROW, void *block,              \
           size_t alignment) {                                                                     \
    aligned_##kind##delete(block, alignment);                                                      \
  }

DEFINE_DERIVED_FORMS(, "_Znwm", "_ZdlPv")
DEFINE_DERIVED_FORMS(array_, "_Znam", "_ZdaPv")
