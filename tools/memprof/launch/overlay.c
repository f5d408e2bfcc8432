#include "launch/overlay.h"

#include "launch/cache.h"

#include <string.h>

#define RUNTIME_PREFIX "libclang_rt.memprof"

// Every clang from 14 looks here, at least when its own layout has no such file.
#define RUNTIME_PLACE "lib/linux"

// Links everything except LLVM's memprof runtime. `lib` and its subfolders become real folders.
static bool mirror(const char *from, const char *to, int depth, GError **error) {
  g_autoptr(GDir) folder = g_dir_open(from, 0, error);
  if (!folder || !cache_make_folder(to, error))
    return false;
  for (const char *name; (name = g_dir_read_name(folder));) {
    g_autofree char *source = g_build_filename(from, name, NULL);
    g_autofree char *copy = g_build_filename(to, name, NULL);
    bool enter = (depth == 1 || (depth == 0 && g_str_equal(name, "lib"))) &&
                 g_file_test(source, G_FILE_TEST_IS_DIR);
    if (!g_str_has_prefix(name, RUNTIME_PREFIX) &&
        !(enter ? mirror(source, copy, depth + 1, error) : cache_make_link(source, copy, error)))
      return false;
  }
  return true;
}

// With a linker script, the program depends on the installed library and not on the cache.
static bool add_shared_runtime(const char *library, const char *path, GError **error) {
  if (strchr(library, '"')) // A script cannot say that.
    return cache_make_link(library, path, error);
  g_autofree char *script = g_strdup_printf("INPUT(\"%s\")\n", library);
  return cache_make_file(path, script, error);
}

static bool add_runtime(const char *runtime_folder, const char *overlay, GError **error) {
  g_autofree char *place = g_build_filename(overlay, RUNTIME_PLACE, NULL);
  g_autoptr(GDir) folder = g_dir_open(runtime_folder, 0, error);
  if (!folder || !cache_make_folder(place, error))
    return false;
  for (const char *name; (name = g_dir_read_name(folder));) {
    g_autofree char *ours = g_build_filename(runtime_folder, name, NULL);
    g_autofree char *path = g_build_filename(place, name, NULL);
    if (g_str_has_prefix(name, RUNTIME_PREFIX) &&
        !(g_str_has_suffix(name, ".so") ? add_shared_runtime : cache_make_link)(ours, path, error))
      return false;
  }
  return true;
}

char *overlay_prepare(const struct compiler *compiler, const char *runtime_folder,
                      bool splits_accesses, GError **error) {
  g_autofree char *split =
      g_strdup_printf("-mllvm -memprof-memory-access-callback-prefix=__memprof_split_\n"
                      "%s-Wl,--defsym=__memprof_splits_accesses=1\n",
                      compiler_link_only(compiler));
  // The code that clang puts inline would shift a pointer's tag into the address of a counter.
  const bool calls_back = splits_accesses || compiler->has_tagged_pointers;
  // A linker flag breaks the building of a precompiled header, so it is added only where needed.
  g_autofree char *flags = g_strconcat(
      "-fmemory-profile\n-gmlt\n-fdebug-info-for-profiling\n", "-resource-dir=<CFGDIR>/resources\n",
      compiler->adds_build_id ? "" : "-Wl,--build-id\n",
      calls_back ? "-mllvm -memprof-use-callbacks\n" : "", splits_accesses ? split : "", NULL);
  g_autofree char *inputs = g_strjoin("\n", compiler->resource_folder, runtime_folder, flags, NULL);
  g_autofree char *place = cache_place(inputs, error);
  if (!place)
    return NULL;
  g_autofree char *overlay = g_build_filename(place, "resources", NULL);
  g_autofree char *configuration = g_build_filename(place, "memprof.cfg", NULL);
  bool made = mirror(compiler->resource_folder, overlay, 0, error) &&
              add_runtime(runtime_folder, overlay, error) &&
              cache_make_file(configuration, flags, error);
  return made ? g_steal_pointer(&configuration) : NULL;
}

char *preloadable_path(const char *folder, const char *name, GError **error) {
  g_autofree char *library = g_build_filename(folder, name, NULL);
  if (!strpbrk(library, " :"))
    return g_steal_pointer(&library);
  g_autofree char *place = cache_place(folder, error);
  g_autofree char *link = place ? g_build_filename(place, name, NULL) : NULL;
  return link && cache_make_link(library, link, error) ? g_steal_pointer(&link) : NULL;
}
