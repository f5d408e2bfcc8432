// The forms of operator new that clang emits for a profile's hints. The hint is recorded, and the
// block comes from the plain form, called by name.

#include "unwind/hint_marks.h"

#define DEFINE(name, symbol, hint)                                                                 \
  MP_PUBLIC mp_any_new plain_##name __asm__(symbol);                                               \
  MP_INTERPOSER void *name(size_t size, size_t second, size_t third,                               \
                           size_t fourth) __asm__(symbol "12__hot_cold_t");                        \
  void *name(size_t size, size_t second, size_t third, size_t fourth) {                            \
    (void)fourth;                                                                                  \
    return mp_call_with_hint((uint8_t)(hint), plain_##name, size, second, third);                  \
  }
#define DEFINE_FORMS(kind, symbol)                                                                 \
  DEFINE(kind, symbol, second)                                                                     \
  DEFINE(nothrow_##kind, symbol "RKSt9nothrow_t", third)                                           \
  DEFINE(aligned_##kind, symbol "St11align_val_t", third)                                          \
  DEFINE(aligned_nothrow_##kind, symbol "St11align_val_tRKSt9nothrow_t", fourth)

DEFINE_FORMS(single, "_Znwm")
DEFINE_FORMS(array, "_Znam")

struct sized_block {
  void *block;
  size_t size;
};

MP_INTERPOSER struct sized_block __size_returning_new_hot_cold(size_t size, uint8_t hint) {
  return (struct sized_block){single(size, hint, 0, 0), size};
}

MP_INTERPOSER struct sized_block
__size_returning_new_aligned_hot_cold(size_t size, size_t alignment, uint8_t hint) {
  return (struct sized_block){aligned_single(size, alignment, hint, 0), size};
}
