#include "protocol/suppression_pattern.h"

#include "base/bytes.h"

// Returns the end of the leftmost match of `piece` from `text` to `end`, or NULL.
static const char *after_match(const char *text, const char *end, const char *piece, size_t size) {
  for (; (size_t)(end - text) >= size; text++)
    if (!size || (*text == *piece && mp_bytes_equal(text, piece, size)))
      return text + size;
  return NULL;
}

// The stars cut the pattern into pieces. An anchored piece has only one possible place, and each
// other piece takes its leftmost match.
bool mp_suppression_matches(const char *pattern, size_t pattern_length, const char *text,
                            size_t length) {
  if (!text || !pattern_length)
    return false;
  const char *const end = text + length;
  const bool at_end = pattern[pattern_length - 1] == '$';
  const char *const pattern_end = pattern + pattern_length - at_end;
  bool at_start = *pattern == '^';
  for (pattern += at_start; text; at_start = false) {
    size_t size = 0;
    while (pattern + size < pattern_end && pattern[size] != '*')
      size++;
    const bool is_last = pattern + size >= pattern_end;
    if (size > (size_t)(end - text))
      return false;
    if (is_last && at_end)
      return (!at_start || text + size == end) && mp_bytes_equal(end - size, pattern, size);
    text = after_match(text, at_start ? text + size : end, pattern, size);
    if (is_last)
      return text;
    pattern += size + 1;
  }
  return false;
}
