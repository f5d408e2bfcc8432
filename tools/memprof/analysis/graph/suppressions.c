#include "analysis/graph/suppressions.h"

#include "support/text.h"
#include "support/text_file.h"

#include <string.h>

static void clear_suppression(void *pointer) {
  struct suppression *suppression = pointer;
  g_free(suppression->text);
  g_free(suppression->glob);
}

GArray *suppressions_new(void) {
  GArray *suppressions = g_array_new(FALSE, FALSE, sizeof(struct suppression));
  g_array_set_clear_func(suppressions, clear_suppression);
  return suppressions;
}

static bool add_line(void *context, char *line, GError **error) {
  GArray *suppressions = context;
  if (!*g_strstrip(line) || *line == '#')
    return true;
  char *colon = strchr(line, ':');
  if (colon)
    *colon = '\0';
  if (!colon || g_ascii_strcasecmp(g_strchomp(line), "leak"))
    return FAILURE(error, "expected leak:PATTERN%s",
                   *line == '{' ? "; this looks like valgrind's format, not LeakSanitizer's" : "");
  const char *pattern = g_strchug(colon + 1);
  const bool at_start = *pattern == '^', at_end = g_str_has_suffix(pattern, "$");
  const int length = (int)strlen(pattern) - at_start - at_end;
  if (length <= 0)
    return FAILURE(error, "the pattern is empty; leak:* would suppress everything");
  if (suppressions->len == SUPPRESSION_LIMIT)
    return FAILURE(error, "more than %d suppressions", SUPPRESSION_LIMIT);
  g_autofree char *glob = g_strdup_printf("%s%.*s%s", at_start ? "" : "*", length,
                                          pattern + at_start, at_end ? "" : "*");
  g_array_append_vals(suppressions, (&(struct suppression){printable(pattern), printable(glob)}),
                      1);
  return true;
}

bool suppressions_add_text(GArray *suppressions, const char *text, size_t size, GError **error) {
  return read_lines(text, size, add_line, suppressions, error);
}

bool suppressions_add_file(GArray *suppressions, const char *path, GError **error) {
  const bool added = read_lines_of_file(path, add_line, suppressions, error);
  g_prefix_error(error, "%s: ", path);
  return added;
}

// The stars cut the glob into pieces. The first piece must begin the text and the last must end it.
// Each piece between them takes its leftmost match.
bool suppression_matches(const struct suppression *suppression, const char *text) {
  for (const char *piece = suppression->glob; text; piece++) {
    const size_t length = strcspn(piece, "*");
    if (!piece[length])
      return piece == suppression->glob ? g_str_equal(text, piece) : g_str_has_suffix(text, piece);
    text = piece == suppression->glob ? (strncmp(text, piece, length) ? NULL : text)
                                      : memmem(text, strlen(text), piece, length);
    text = text ? text + length : NULL;
    piece += length;
  }
  return false;
}
