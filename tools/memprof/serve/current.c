#include "serve/current.h"

struct analysis *current_analysis(const struct source *source, const struct analysis *earlier,
                                  GError **error) {
  g_autoptr(GPtrArray) paths = source->refresh(source->context);
  if (!paths->len)
    return FAILURE_WITH(NULL, error, "no running process has recorded anything yet");
  g_ptr_array_add(paths, NULL);
  return analysis_load((char **)paths->pdata, &source->options, earlier, error);
}
