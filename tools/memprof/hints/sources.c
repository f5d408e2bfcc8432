#include "hints/sources.h"

#include "analysis/sites/origins.h"
#include "launch/cache.h"
#include "support/untrusted_path.h"

#include <fcntl.h>
#include <glib/gstdio.h>
#include <unistd.h>

static char *checksum_of(const char *path) {
  const int file = open_untrusted_path(AT_FDCWD, path, NULL);
  if (file < 0)
    return NULL;
  g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
  guchar piece[1 << 16];
  ssize_t size;
  while ((size = read(file, piece, sizeof piece)) > 0)
    g_checksum_update(checksum, piece, size);
  close(file);
  return size ? NULL : g_strdup(g_checksum_get_string(checksum));
}

bool list_sources(const struct profile *profile, const struct module *module,
                  const struct search_places *places, const char *binary, const char *list,
                  GError **error) {
  struct symbols symbols = {.profile = profile};
  if (!symbols_resolve((struct symbols *[]){&symbols}, 1, places, error))
    return false;
  g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
  g_autoptr(GString) lines = g_string_new(NULL);
  GStatBuf built, source;
  FOR_EACH_IN(symbols.calls, call, call) {
    if (!call->file || profile_frame(profile, call->frame)->module != module ||
        origin_of(call, &symbols) != ORIGIN_USER || !g_hash_table_add(seen, (char *)call->file))
      continue;
    g_autofree char *checksum = checksum_of(call->file);
    if (checksum && !g_stat(call->file, &source) && !g_stat(binary, &built))
      g_string_append_printf(lines, "%s %s\n", source.st_mtime > built.st_mtime ? "-" : checksum,
                             call->file);
  }
  symbols_clear(&symbols);
  return cache_make_file(list, lines->str, error);
}

char *first_changed_source(const char *list, size_t *count) {
  g_autofree char *text = NULL;
  g_auto(GStrv) lines =
      g_strsplit(g_file_get_contents(list, &text, NULL, NULL) ? text : "", "\n", 0);
  const char *first = NULL;
  *count = 0;
  for (char **line = lines; *line && strchr(*line, ' '); line++) {
    const char *path = strchr(*line, ' ') + 1;
    g_autofree char *checksum = checksum_of(path);
    if (checksum && !g_str_has_prefix(*line, checksum))
      first = first ?: path, ++*count;
  }
  return g_strdup(first);
}
