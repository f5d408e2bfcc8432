// The forms of operator new that clang emits for a profile's hints. The hint is recorded, and the
// block comes from the plain form, called by name.

#include "hints/new_forms.h"
#include "unwind/hint_marks.h"

#define DEFINE(symbol, is_aligned, hint)                                                           \
  MP_PUBLIC mp_any_new plain##symbol __asm__(#symbol);                                             \
  MP_INTERPOSER void *hinted##symbol(size_t size, size_t second, size_t third,                     \
                                     size_t fourth) __asm__(MP_HINTED_SYMBOL(symbol));             \
  void *hinted##symbol(size_t size, size_t second, size_t third, size_t fourth) {                  \
    (void)fourth;                                                                                  \
    return mp_call_with_hint((uint8_t)(hint), plain##symbol, size, second, third);                 \
  }
MP_NEW_FORMS(DEFINE)

struct sized_block {
  void *block;
  size_t size;
};

MP_INTERPOSER struct sized_block __size_returning_new_hot_cold(size_t size, uint8_t hint) {
  return (struct sized_block){hinted_Znwm(size, hint, 0, 0), size};
}

MP_INTERPOSER struct sized_block
__size_returning_new_aligned_hot_cold(size_t size, size_t alignment, uint8_t hint) {
  return (struct sized_block){hinted_ZnwmSt11align_val_t(size, alignment, hint, 0), size};
}
