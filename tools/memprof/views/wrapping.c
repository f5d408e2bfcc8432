#include "views/wrapping.h"

#include <string.h>

// Moves `*at` past one character or escape sequence, and returns its columns.
static size_t step(const char **at) {
  if (**at == '\033') {
    *at += strcspn(*at, "m");
    *at += **at != '\0';
    return 0;
  }
  const gunichar letter = g_utf8_get_char_validated(*at, -1);
  if (!g_unichar_validate(letter))
    return ++*at, 1;
  *at = g_utf8_next_char(*at);
  return g_unichar_iswide(letter) ? 2 : !g_unichar_iszerowidth(letter);
}

size_t columns_of(const char *text, size_t size) {
  size_t columns = 0;
  for (const char *at = text; *at && (size_t)(at - text) < size;)
    columns += step(&at);
  return columns;
}

// The end of the longest start of `text` that fits in `width` columns.
static const char *end_within(const char *text, size_t width) {
  size_t columns = 0;
  for (const char *next = text; *next && (columns += step(&next)) <= width;)
    text = next;
  return text;
}

// Where to break a line that fits up to `end`. Two spaces separate the fields of a site's line, so
// they are the best place. A number stays with its unit.
static const char *break_before(const char *line, const char *end) {
  const char *earliest = line + (end - line) / 3, *space = NULL;
  for (const char *at = end; at > earliest; at--) {
    if (*at == ' ' && at[-1] == ' ')
      return at - 1;
    if (*at == ' ' && !space && !(g_ascii_isdigit(at[-1]) && at[1] && strchr("BKMGT", at[1])))
      space = at;
  }
  return space ?: end;
}

void append_wrapped(GString *output, const char *line, size_t width, size_t indent) {
  indent = MIN(indent, width / 2);
  for (size_t room = width; *end_within(line, room); room = width - indent) {
    const char *end = break_before(line, end_within(line, room));
    g_string_append_len(output, line, end - line);
    line = end + strspn(end, " ");
    if (*line)
      g_string_append_printf(output, "\n%*s", (int)indent, "");
  }
  g_string_append_c(g_string_append(output, line), '\n');
}

char *shortened(const char *text, size_t width) {
  if (!*end_within(text, width))
    return g_strdup(text);
  return g_strdup_printf("%.*s...", (int)(end_within(text, width - strlen("...")) - text), text);
}
