#include "support/units.h"

#include <glib.h>
#include <stdio.h>
#include <string.h>

struct words words_of(const char *format, ...) {
  struct words words;
  va_list arguments;
  va_start(arguments, format);
  g_vsnprintf(words.text, sizeof words.text, format, arguments);
  va_end(arguments);
  return words;
}

static struct words three_digits(double value, const char *unit) {
  return words_of("%.*f %s", value < 9.995 ? 2 : value < 99.95 ? 1 : 0, value, unit);
}

struct words bytes_in_words(uint64_t bytes) {
  static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  if (bytes < 1024)
    return words_of("%lu B", bytes);
  double value = (double)bytes / 1024;
  size_t unit = 0;
  for (; value >= 1023.5; unit++)
    value /= 1024;
  return three_digits(value, units[unit]);
}

struct words count_in_words(uint64_t count) {
  return count < 1000 ? words_of("%lu", count)
                      : words_of("%s,%03lu", count_in_words(count / 1000).text, count % 1000);
}

struct words count_of(uint64_t count, const char *noun) {
  const char *plural = g_str_has_suffix(noun, "s") ? "es" : "s";
  return words_of("%s %s%s", count_in_words(count).text, noun, count == 1 ? "" : plural);
}

struct words time_in_words(double milliseconds) {
  double seconds = milliseconds / 1000;
  if (seconds < 1)
    return words_of("%.0f ms", milliseconds);
  if (seconds < 1000)
    return three_digits(seconds, "s");
  return seconds < 7200 ? three_digits(seconds / 60, "min") : three_digits(seconds / 3600, "h");
}

struct words share_in_words(uint64_t part, uint64_t whole) {
  return words_of("%.1f%%", whole ? 100.0 * (double)part / (double)whole : 0.0);
}

bool parse_amount(const char *text, bool is_bytes, uint64_t *amount) {
  static const char prefixes[] = "kmgt";
  size_t length = strspn(text, "0123456789.");
  char *end;
  long double value = strtold(text, &end);
  if (!length || end != text + length)
    return false;
  const char *unit = end + strspn(end, " \t");
  const char *prefix = *unit ? strchr(prefixes, g_ascii_tolower(*unit)) : NULL;
  unit += prefix != NULL;
  bool in_bytes = !g_ascii_strcasecmp(unit, "b") || (!prefix && !g_ascii_strcasecmp(unit, "bytes"));
  if (*unit && !(is_bytes && (in_bytes || (prefix && !g_ascii_strcasecmp(unit, "ib")))))
    return false;
  if (!prefix && memchr(text, '.', length)) // In many locales, 1.000 means a thousand.
    return false;
  for (const char *step = prefixes; prefix && step <= prefix; step++)
    value *= is_bytes && !in_bytes ? 1024 : 1000;
  *amount = value < 0x1p63L ? (uint64_t)(value + 0.5L) : 0;
  return value < 0x1p63L;
}
