#include "launch/overlay.h"

#include <errno.h>
#include <glib/gstdio.h>
#include <string.h>
#include <unistd.h>

#define RUNTIME_PREFIX "libclang_rt.memprof"

// Every clang from 14 looks here, at least when its own layout has no such file.
#define RUNTIME_PLACE "lib/linux"

static bool fail_at(const char *path, GError **error) {
  return FAILURE(error, "%s: %s; set XDG_CACHE_HOME to a folder that you can write", path,
                 g_strerror(errno));
}

static bool make_folder(const char *path, GError **error) {
  return !g_mkdir_with_parents(path, 0777) || fail_at(path, error);
}

static bool make_link(const char *target, const char *path, GError **error) {
  return !symlink(target, path) || errno == EEXIST || fail_at(path, error);
}

// An unchanged file keeps its time, which build tools may be watching.
static bool make_file(const char *path, const char *contents, GError **error) {
  g_autofree char *present = NULL;
  return (g_file_get_contents(path, &present, NULL, NULL) && g_str_equal(present, contents)) ||
         g_file_set_contents(path, contents, -1, error);
}

// Links all but LLVM's memprof runtime. `lib` and the folders in it are made anew instead.
static bool mirror(const char *from, const char *to, int depth, GError **error) {
  g_autoptr(GDir) folder = g_dir_open(from, 0, error);
  if (!folder || !make_folder(to, error))
    return false;
  for (const char *name; (name = g_dir_read_name(folder));) {
    g_autofree char *source = g_build_filename(from, name, NULL);
    g_autofree char *copy = g_build_filename(to, name, NULL);
    bool enter = (depth == 1 || (depth == 0 && g_str_equal(name, "lib"))) &&
                 g_file_test(source, G_FILE_TEST_IS_DIR);
    if (!g_str_has_prefix(name, RUNTIME_PREFIX) &&
        !(enter ? mirror(source, copy, depth + 1, error) : make_link(source, copy, error)))
      return false;
  }
  return true;
}

// Through a linker script, a program comes to need the installed library and not the cache.
static bool add_shared_runtime(const char *library, const char *path, GError **error) {
  if (strchr(library, '"')) // A script cannot say that.
    return make_link(library, path, error);
  g_autofree char *script = g_strdup_printf("INPUT(\"%s\")\n", library);
  return make_file(path, script, error);
}

static bool add_runtime(const char *runtime_folder, const char *overlay, GError **error) {
  g_autofree char *place = g_build_filename(overlay, RUNTIME_PLACE, NULL);
  g_autoptr(GDir) folder = g_dir_open(runtime_folder, 0, error);
  if (!folder || !make_folder(place, error))
    return false;
  for (const char *name; (name = g_dir_read_name(folder));) {
    g_autofree char *ours = g_build_filename(runtime_folder, name, NULL);
    g_autofree char *path = g_build_filename(place, name, NULL);
    if (g_str_has_prefix(name, RUNTIME_PREFIX) &&
        !(g_str_has_suffix(name, ".so") ? add_shared_runtime : make_link)(ours, path, error))
      return false;
  }
  return true;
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

static char *cached_place(const char *inputs, GError **error) {
  g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, inputs, -1);
  g_autofree char *cache = cache_folder(error);
  return cache ? g_strdup_printf("%s/%.16s", cache, hash) : NULL;
}

char *overlay_prepare(const struct compiler *compiler, const char *runtime_folder, GError **error) {
  // A linker flag breaks the building of a precompiled header, so it is added only where needed.
  g_autofree char *flags = g_strconcat("-fmemory-profile\n-gmlt\n-fdebug-info-for-profiling\n",
                                       "-resource-dir=<CFGDIR>/resources\n",
                                       compiler->adds_build_id ? "" : "-Wl,--build-id\n", NULL);
  g_autofree char *inputs = g_strjoin("\n", compiler->resource_folder, runtime_folder, flags, NULL);
  g_autofree char *place = cached_place(inputs, error);
  if (!place)
    return NULL;
  g_autofree char *overlay = g_build_filename(place, "resources", NULL);
  g_autofree char *configuration = g_build_filename(place, "memprof.cfg", NULL);
  bool made = mirror(compiler->resource_folder, overlay, 0, error) &&
              add_runtime(runtime_folder, overlay, error) && make_file(configuration, flags, error);
  return made ? g_steal_pointer(&configuration) : NULL;
}

char *preloadable_path(const char *folder, const char *name, GError **error) {
  g_autofree char *library = g_build_filename(folder, name, NULL);
  if (!strpbrk(library, " :"))
    return g_steal_pointer(&library);
  g_autofree char *place = cached_place(folder, error);
  g_autofree char *link = place ? g_build_filename(place, name, NULL) : NULL;
  return link && make_folder(place, error) && make_link(library, link, error)
             ? g_steal_pointer(&link)
             : NULL;
}
