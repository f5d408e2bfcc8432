#include "base/bytes.h"

// The volatile accesses in this file keep the compiler from turning a loop into a call to libc.

static void *move_slowly(void *to, const void *from, size_t size) {
  volatile char *target = to;
  const char *source = from;
  bool backwards = (uintptr_t)to > (uintptr_t)from;
  for (size_t step = 0; step < size; step++) {
    size_t index = backwards ? size - 1 - step : step;
    target[index] = source[index];
  }
  return to;
}

static void *fill_slowly(void *to, int byte, size_t size) {
  for (size_t index = 0; index < size; index++)
    ((volatile char *)to)[index] = (char)byte;
  return to;
}

void *(*mp_move)(void *, const void *, size_t) = move_slowly;
void *(*mp_fill)(void *, int, size_t) = fill_slowly;

bool mp_bytes_equal(const void *left, const void *right, size_t size) {
  for (size_t index = 0; index < size; index++)
    if (((const volatile char *)left)[index] != ((const char *)right)[index])
      return false;
  return true;
}

const char *mp_text_find(const char *text, char wanted) {
  while (*(const volatile char *)text && *text != wanted)
    text++;
  return text;
}

size_t mp_text_length(const char *text) { return (size_t)(mp_text_find(text, '\0') - text); }

const char *mp_text_after(const char *text, const char *prefix) {
  for (; *prefix; text++, prefix++)
    if (*text != *prefix)
      return NULL;
  return text;
}

bool mp_text_equal(const char *left, const char *right) {
  const char *rest = mp_text_after(left, right);
  return rest && !*rest;
}

const char *mp_text_after_word(const char *text, const char *prefix) {
  for (; *prefix; text++, prefix++)
    if (mp_lower(*text) != mp_lower(*prefix))
      return NULL;
  return text;
}

bool mp_text_is_word(const char *text, const char *word) {
  const char *rest = mp_text_after_word(text, word);
  return rest && !*rest;
}

uint64_t mp_text_read_decimal(const char **text) {
  uint64_t value = 0;
  for (; **text >= '0' && **text <= '9'; ++*text)
    if (__builtin_mul_overflow(value, 10, &value) ||
        __builtin_add_overflow(value, **text - '0', &value))
      value = UINT64_MAX;
  return value;
}

const char *mp_path_base_name(const char *path) {
  const char *name = path;
  for (; *path; path++)
    if (*path == '/')
      name = path + 1;
  return name;
}

void mp_text_pad(char *to, size_t size, const char *text) {
  const size_t length = mp_text_length(text), kept = mp_min(length, size - 1);
  mp_move(to, text + length - kept, kept);
  mp_fill(to + kept, 0, size - kept);
}

void mp_text_widen(char *pattern, size_t size, const char *text) {
  size_t same = 0;
  while (same < size - 2 && pattern[same] && pattern[same] == text[same])
    same++;
  if (pattern[same] == text[same] && (!text[same] || !text[same + 1]))
    return;
  mp_fill(pattern + same, 0, size - same);
  pattern[same] = '*';
}
