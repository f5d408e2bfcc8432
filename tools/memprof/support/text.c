#include "support/text.h"

#include <stdbool.h>
#include <string.h>

static bool is_printable_ascii(const char *text) {
  while (*text >= ' ' && *text <= '~')
    text++;
  return !*text;
}

char *printable(const char *text) {
  if (is_printable_ascii(text))
    return g_strdup(text);
  g_autofree char *valid = g_utf8_make_valid(text, -1);
  GString *result = g_string_new(NULL);
  for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
    gunichar letter = g_utf8_get_char(at);
    if (g_unichar_iscntrl(letter))
      g_string_append_printf(result, "\\x%02x", letter);
    else
      g_string_append_unichar(result, letter);
  }
  return g_string_free(result, FALSE);
}

const char *printable_interned(const char *text) {
  g_autofree char *shown = printable(text);
  return g_intern_string(shown);
}

void print_without(FILE *stream, const char *text, const char *special) {
  while (*text) {
    size_t length = strcspn(text, special);
    fwrite(text, 1, length, stream);
    text += length;
    if (*text)
      fprintf(stream, "\\x%02x", *text++);
  }
}
