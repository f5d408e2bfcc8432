#include "support/root_path.h"

#include "base/bytes.h"

#include <glib.h>

const char *path_inside_root(int root, const char *path) {
  g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", root);
  g_autofree char *folder = g_file_read_link(link, NULL);
  const char *rest = folder ? mp_text_after(path, folder) : NULL;
  return rest && *rest == '/' ? rest : path;
}
