// malloc and its relatives under -fsanitize=alloc-token.

#include "interpose/alloc_tokens.h"

#define FUNCTIONS(FUNCTION)                                                                        \
  FUNCTION(malloc)                                                                                 \
  FUNCTION(calloc)                                                                                 \
  FUNCTION(realloc)                                                                                \
  FUNCTION(reallocarray)                                                                           \
  FUNCTION(memalign)                                                                               \
  FUNCTION(aligned_alloc) FUNCTION(posix_memalign) FUNCTION(valloc) FUNCTION(pvalloc)

#define DEFINE(name) MP_DEFINE_WITH_TOKENS(_##name, #name)
FUNCTIONS(DEFINE)
