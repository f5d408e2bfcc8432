// The forms of operator new that clang can give a hot or cold hint. The hints library, the runtimes
// and the table of allocator functions all expand this one list.
#pragma once

// FORM(symbol, is_aligned, hint): `symbol` is the mangled name of the form without a hint. An
// aligned form has the alignment as its second argument. `hint` names the hinted form's last
// argument: `second`, `third` or `fourth`. `base` is _Znwm for new, or _Znam for new[].
#define MP_NEW_FORMS_OF(FORM, base)                                                                \
  FORM(base, false, second)                                                                        \
  FORM(base##RKSt9nothrow_t, false, third)                                                         \
  FORM(base##St11align_val_t, true, third)                                                         \
  FORM(base##St11align_val_tRKSt9nothrow_t, true, fourth)

#define MP_NEW_FORMS(FORM) MP_NEW_FORMS_OF(FORM, _Znwm) MP_NEW_FORMS_OF(FORM, _Znam)

// The mangled name of the hinted form, as a string.
#define MP_HINTED_SYMBOL(symbol) #symbol "12__hot_cold_t"

// Defines the two hinted forms that also return the block's size. They call the hinted forms of
// MP_NEW_FORMS, which the file must have defined under the C names hinted##symbol.
#define MP_DEFINE_SIZE_RETURNING_FORMS(attributes)                                                 \
  struct sized_block {                                                                             \
    void *block;                                                                                   \
    size_t size;                                                                                   \
  };                                                                                               \
  attributes struct sized_block __size_returning_new_hot_cold(size_t size, uint8_t hint) {         \
    return (struct sized_block){hinted_Znwm(size, hint, 0, 0), size};                              \
  }                                                                                                \
  attributes struct sized_block __size_returning_new_aligned_hot_cold(                             \
      size_t size, size_t alignment, uint8_t hint) {                                               \
    return (struct sized_block){hinted_ZnwmSt11align_val_t(size, alignment, hint, 0), size};       \
  }
