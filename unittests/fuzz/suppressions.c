// A pattern matches what GLib's own matcher says, which differs only over question marks.

#include "analysis/graph/suppressions.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  g_autoptr(GArray) list = suppressions_new();
  g_autoptr(GError) error = NULL;
  if (suppressions_add_text(list, (const char *)data, size, &error) == (error != NULL))
    abort();
  const struct suppression *all = (const struct suppression *)list->data;
  for (size_t index = 0; index < list->len; index++) {
    const char *text = all[index].text;
    const bool at_start = *text == '^', at_end = g_str_has_suffix(text, "$");
    g_autofree char *glob =
        g_strdup_printf("%s%.*s%s", at_start ? "" : "*", (int)strlen(text) - at_start - at_end,
                        text + at_start, at_end ? "" : "*");
    if (strlen(glob) < 16 && !strchr(glob, '?') &&
        suppression_matches(&all[index], all->text) != g_pattern_match_simple(glob, all->text))
      abort();
  }
  return 0;
}
