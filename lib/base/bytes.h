// Memory and string routines for the runtime's own use. Unlike the ones that the program sees,
// they count no accesses, and they work before start-up.
#pragma once

#include "base/compiler.h"

// Plain loops until mp_bytes_use_libc() swaps in libc's, before there is a second thread.
MP_SHARED void *(*mp_move)(void *to, const void *from, size_t size);
MP_SHARED void *(*mp_fill)(void *to, int byte, size_t size);
void mp_bytes_use_libc(void);

bool mp_bytes_equal(const void *left, const void *right, size_t size);
size_t mp_text_length(const char *text);
bool mp_text_equal(const char *left, const char *right);

// Returns what follows `prefix` in `text`, or NULL if `text` does not start with it.
const char *mp_text_after(const char *text, const char *prefix);

// The same, and equality, in any letter case.
const char *mp_text_after_word(const char *text, const char *prefix);
bool mp_text_is_word(const char *text, const char *word);

// Returns the first `wanted` in `text`, or else its terminator.
const char *mp_text_find(const char *text, char wanted);

// Reads the digits at `*text` and moves past them. Saturates.
uint64_t mp_text_read_decimal(const char **text);

// Fills all of `to`, with zeros at the end. Of a text that does not fit, the end is kept.
void mp_text_pad(char *to, size_t size, const char *text);

// Makes `pattern`, of `size` bytes, match `text` too: their common start, and * if they differ.
void mp_text_widen(char *pattern, size_t size, const char *text);

const char *mp_path_base_name(const char *path);
