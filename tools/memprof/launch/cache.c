#include "launch/cache.h"

#include <errno.h>
#include <glib/gstdio.h>
#include <string.h>
#include <unistd.h>

static bool fail_at(const char *path, GError **error) {
  return FAILURE(error, "%s: %s; set XDG_CACHE_HOME to a folder that you can write", path,
                 g_strerror(errno));
}

bool cache_make_folder(const char *path, GError **error) {
  return !g_mkdir_with_parents(path, 0777) || fail_at(path, error);
}

bool cache_make_link(const char *target, const char *path, GError **error) {
  return !symlink(target, path) || errno == EEXIST || fail_at(path, error);
}

// An unchanged file keeps its time, which build tools may be watching.
bool cache_make_file(const char *path, const char *contents, GError **error) {
  g_autofree char *present = NULL;
  return (g_file_get_contents(path, &present, NULL, NULL) && g_str_equal(present, contents)) ||
         g_file_set_contents(path, contents, -1, error);
}

static bool is_one_word(const char *path) { return !strpbrk(path, " \t\n*?[]'\"\\$`;&|<>()#:"); }

// Builds often run with no usable home; they get a private folder in /tmp.
static char *cache_folder(GError **error) {
  g_autofree char *usual = g_build_filename(g_get_user_cache_dir(), "memprof", NULL);
  if (g_path_is_absolute(usual) && is_one_word(usual) && !g_mkdir_with_parents(usual, 0777) &&
      !access(usual, W_OK))
    return g_steal_pointer(&usual);
  g_autofree char *spare = g_strdup_printf("/tmp/memprof-cache-%u", geteuid());
  GStatBuf status;
  if ((g_mkdir(spare, 0700) && errno != EEXIST) || g_lstat(spare, &status))
    return fail_at(spare, error), NULL;
  if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || status.st_mode & 0022)
    return FAILURE_WITH(NULL, error, "%s: not a private folder of yours; set XDG_CACHE_HOME",
                        spare);
  return g_steal_pointer(&spare);
}

char *cache_place(const char *inputs, GError **error) {
  g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, inputs, -1);
  g_autofree char *cache = cache_folder(error);
  g_autofree char *place = cache ? g_strdup_printf("%s/%.16s", cache, hash) : NULL;
  return place && cache_make_folder(place, error) ? g_steal_pointer(&place) : NULL;
}
