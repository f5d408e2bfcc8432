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
MP_DEFINE_SIZE_RETURNING_FORMS(MP_INTERPOSER)
