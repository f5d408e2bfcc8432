// The forms of operator new under -fsanitize=alloc-token, with and without a hint.

#include "hints/new_forms.h"
#include "interpose/alloc_tokens.h"

#define DEFINE(symbol, is_aligned, hint)                                                           \
  MP_DEFINE_WITH_TOKENS(symbol, #symbol)                                                           \
  MP_DEFINE_WITH_TOKENS(_hinted##symbol, MP_HINTED_SYMBOL(symbol))
MP_NEW_FORMS(DEFINE)
