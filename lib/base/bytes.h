// Memory and string routines for the runtime's own use. The runtime interposes libc's versions to
// count accesses. These count nothing, and work before libc has started.
#pragma once

#include "base/compiler.h"

// memmove() and memset(). They are plain loops until mp_bytes_use_libc(), in loader/next_symbol.h,
// switches them to libc's.
MP_SHARED void *(*mp_move)(void *to, const void *from, size_t size);
MP_SHARED void *(*mp_fill)(void *to, int byte, size_t size);

// As mp_fill() with zeros, but up to 64 bytes take two stores that may overlap, and no call.
MP_INLINE void mp_zero(char *start, size_t size) {
  if (size - 32 <= 32)
    __builtin_memset(start, 0, 32), __builtin_memset(start + size - 32, 0, 32);
  else if (size - 16 < 16)
    __builtin_memset(start, 0, 16), __builtin_memset(start + size - 16, 0, 16);
  else if (size - 8 < 8)
    __builtin_memset(start, 0, 8), __builtin_memset(start + size - 8, 0, 8);
  else
    mp_fill(start, 0, size);
}

bool mp_bytes_equal(const void *left, const void *right, size_t size);
// tolower() for ASCII, whatever the locale.
static inline char mp_lower(char letter) {
  return (char)(letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter);
}

size_t mp_text_length(const char *text);
bool mp_text_equal(const char *left, const char *right);

// Returns what follows `prefix` in `text`, or NULL if `text` does not start with it.
const char *mp_text_after(const char *text, const char *prefix);

// As mp_text_after(), ignoring letter case.
const char *mp_text_after_word(const char *text, const char *prefix);
// As mp_text_equal(), ignoring letter case.
bool mp_text_is_word(const char *text, const char *word);

// Returns the first `wanted` in `text`, or else its terminator.
const char *mp_text_find(const char *text, char wanted);

// Whether `letter` is in `set`. The terminator is not.
static inline bool mp_is_one_of(char letter, const char *set) { return *mp_text_find(set, letter); }

// Reads the decimal number at `*text` and moves `*text` past it. Overflow gives UINT64_MAX.
uint64_t mp_text_read_decimal(const char **text);

// Copies `text` and fills the rest of `to` with zeros. If `text` is too long, its end is kept.
void mp_text_pad(char *to, size_t size, const char *text);

// Generalises `pattern`, a buffer of `size` bytes, so that it matches `text` too. If the two
// differ, the result is their common prefix followed by *.
void mp_text_widen(char *pattern, size_t size, const char *text);

const char *mp_path_base_name(const char *path);
