#include "analysis/graph/suppressions.h"

#include "protocol/suppression_pattern.h"
#include "support/text.h"
#include "support/text_file.h"

#include <string.h>

static void clear_suppression(void *pointer) {
  struct suppression *suppression = pointer;
  g_free(suppression->text);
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
  char *text = printable(pattern);
  g_array_append_vals(suppressions, (&(struct suppression){text, strlen(text)}), 1);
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

// A line_reader for a `struct stored_suppressions`.
static bool add_stored_line(void *context, char *line, GError **error) {
  struct stored_suppressions *stored = context;
  g_autofree char *whole = g_strdup(line), *mistake = NULL;
  g_autoptr(GError) cause = NULL;
  if (g_str_has_prefix(line, MP_LEAK_CHECK_OFF))
    stored->off_by = stored->off_by ?: printable_interned(line + strlen(MP_LEAK_CHECK_OFF));
  else if (g_str_has_prefix(line, MP_SUPPRESSIONS_UNREAD))
    mistake = g_strdup(line + strlen(MP_SUPPRESSIONS_UNREAD));
  else if (!add_line(stored->patterns, line, &cause))
    mistake = g_strdup_printf("'%.80s': %s", whole, cause->message);
  if (mistake && !stored->mistake)
    stored->mistake = printable_interned(mistake);
  return (void)error, true;
}

struct stored_suppressions suppressions_from_profile(const char *text) {
  struct stored_suppressions stored = {suppressions_new(), NULL, NULL};
  read_lines(text, strlen(text), add_stored_line, &stored, NULL);
  return stored;
}

bool suppression_matches(const struct suppression *suppression, const char *text) {
  return text && mp_suppression_matches(suppression->text, suppression->length, text, strlen(text));
}
