#include "cli/run_suppressions.h"

#include "analysis/graph/suppressions.h"
#include "profile/profile.h"

#include <unistd.h>

static char *path_of(const struct recording *recording) {
  return g_strdup_printf("%s/" RUN_SUPPRESSIONS "%lu", recording->folder, recording->run_id);
}

bool run_suppressions_write(const struct recording *recording, const GArray *suppressions,
                            GError **error) {
  g_autoptr(GString) text = g_string_new(NULL);
  FOR_EACH_IN(suppressions, suppression, each) {
    g_string_append_printf(text, "leak:%s\n", each->text);
  }
  g_autofree char *path = path_of(recording);
  return g_file_set_contents_full(path, text->str, (gssize)text->len, G_FILE_SET_CONTENTS_NONE,
                                  0666, error);
}

void run_suppressions_remove(const struct recording *recording) {
  g_autofree char *path = path_of(recording);
  unlink(path);
}
