// The allocation functions that clang calls under -fsanitize=alloc-token. Each is the usual
// function with a token for the block's type, which an allocator may use to keep types apart. Ours
// ignore the token, and call the usual function by name, so a program's replacement of that still
// applies.
//
// The token is a last argument, or with -fsanitize-alloc-token-fast-abi a number in the name.
#pragma once

#include "base/compiler.h"

// No function has more than four arguments besides the token, and each is an integer or a pointer.
// Unused arguments are harmless in this calling convention, so one type serves all.
typedef void *mp_any_allocation(size_t first, size_t second, size_t third, size_t fourth);

#define MP_TOKEN_ALIAS(id, symbol, number)                                                         \
  MP_PUBLIC __attribute__((weak, alias("__alloc_token_" symbol))) mp_any_allocation                \
      token##number##id __asm__("__alloc_token_" #number "_" symbol);

// Defines the forms of `symbol`, a string. `id` makes their C names unique. The fast ABI is for a
// few tokens, and each needs a symbol; these cover -falloc-token-max=8.
#define MP_DEFINE_WITH_TOKENS(id, symbol)                                                          \
  MP_PUBLIC mp_any_allocation usual##id __asm__(symbol);                                           \
  MP_INTERPOSER mp_any_allocation token##id __asm__("__alloc_token_" symbol);                      \
  void *token##id(size_t first, size_t second, size_t third, size_t fourth) {                      \
    return usual##id(first, second, third, fourth);                                                \
  }                                                                                                \
  MP_TOKEN_ALIAS(id, symbol, 0)                                                                    \
  MP_TOKEN_ALIAS(id, symbol, 1)                                                                    \
  MP_TOKEN_ALIAS(id, symbol, 2)                                                                    \
  MP_TOKEN_ALIAS(id, symbol, 3)                                                                    \
  MP_TOKEN_ALIAS(id, symbol, 4)                                                                    \
  MP_TOKEN_ALIAS(id, symbol, 5)                                                                    \
  MP_TOKEN_ALIAS(id, symbol, 6)                                                                    \
  MP_TOKEN_ALIAS(id, symbol, 7)
