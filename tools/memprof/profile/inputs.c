#include "profile/inputs.h"

#include "os/placement.h"
#include "profile/reader.h"
#include "support/progress.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FEW_PROCESSES = 32 };

bool is_snapshot_name(const char *path) {
  return strstr(strrchr(path, '/') ?: path, MP_SNAPSHOT_MARK);
}

// One that is named as the runtime names them must not be passed over if it is damaged.
static bool is_profile(const char *path, const char *name) {
  return name[0] != '.' && g_file_test(path, G_FILE_TEST_IS_REGULAR) &&
         (begins_like_profile(path) ||
          g_regex_match_simple("\\.profraw((\\..*)?[.-][0-9]+)?(\\.gz)?$", name, 0, 0));
}

static int compare_paths(const void *left, const void *right) {
  return strverscmp(*(char *const *)left, *(char *const *)right);
}

GPtrArray *list_profiles(const char *folder, const char *prefix, GError **error) {
  g_autoptr(GDir) listing = g_dir_open(folder, 0, error);
  if (!listing)
    return NULL;
  GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
  for (const char *name; (name = g_dir_read_name(listing));) {
    g_autofree char *path = g_build_filename(folder, name, NULL);
    if (g_str_has_prefix(name, prefix) && is_profile(path, name))
      g_ptr_array_add(paths, g_steal_pointer(&path));
  }
  g_ptr_array_sort(paths, compare_paths);
  return paths;
}

// Profiles that cannot be read are not another run's, so that their error is seen.
bool is_of_another_run(const char *path, uint64_t run_id) {
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  g_autoptr(GBytes) contents = file < 0 ? NULL : read_contents(file, NULL);
  struct byte_range bytes = {NULL, 0};
  struct raw_parts parts;
  if (contents)
    bytes.start = g_bytes_get_data(contents, &bytes.size);
  return contents && raw_parts_find(bytes, 0, &parts, NULL) && parts.has_extension &&
         parts.run.run_id != run_id;
}

struct loading {
  struct profile *profile;
  GHashTable *census, *seen;
  GBytes **streams;        // By input; those that are not to be read twice.
  bool may_be_thinned;     // The files are from a folder, whose series may still be growing.
  snapshot_visitor *visit; // If so, it gets each profile, and none is summed.
  void *context;
};

static GBytes *contents_of(struct loading *loading, const char *path, size_t number, bool is_alone,
                           bool *is_repeated, GError **error) {
  if (loading->streams[number])
    return g_bytes_ref(loading->streams[number]);
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  struct stat status = {.st_mode = 0};
  if (file < 0 && !(errno == ENOENT && loading->may_be_thinned && is_snapshot_name(path)))
    return FAILURE_WITH(NULL, error, "%s", g_strerror(errno));
  *is_repeated =
      file < 0 ||
      (!fstat(file, &status) && S_ISREG(status.st_mode) &&
       !g_hash_table_add(loading->seen, g_strdup_printf("%lx %lx", status.st_dev, status.st_ino)));
  if (*is_repeated) {
    close(file);
    return g_bytes_new(NULL, 0);
  }
  loading->profile->is_from_pipe |= !S_ISREG(status.st_mode);
  GBytes *contents = read_contents(file, error);
  if (contents && (is_alone || !S_ISREG(status.st_mode)))
    loading->streams[number] = g_bytes_ref(contents);
  return contents;
}

static bool visit_each(const struct loading *loading, struct byte_range bytes, GError **error) {
  struct raw_parts parts;
  for (size_t at = 0; at < bytes.size; at += parts.size) {
    if (!raw_parts_find((struct byte_range){bytes.start + at, bytes.size - at}, at, &parts, error))
      return false;
    struct profile *profile = profile_new();
    profile->options = loading->profile->options;
    const bool is_read = profile_read_one(profile, &parts, error);
    profile_finish(profile);
    if (is_read && profile->processes->len)
      loading->visit(loading->context, profile);
    else
      profile_free(profile);
    if (!is_read)
      return false;
  }
  return true;
}

static bool read_files(struct loading *loading, const GPtrArray *files, bool is_prescan,
                       GError **error) {
  g_hash_table_remove_all(loading->seen);
  for (size_t number = 0; number < files->len; number++) {
    progress_show("reading profiles", number, files->len);
    bool is_repeated = false;
    g_autoptr(GBytes) contents =
        contents_of(loading, files->pdata[number], number, files->len == 1, &is_repeated, error);
    struct byte_range bytes = {NULL, 0};
    if (contents)
      bytes.start = g_bytes_get_data(contents, &bytes.size);
    if (contents &&
        (is_repeated ||
         (loading->visit ? visit_each(loading, bytes, error)
          : is_prescan   ? profile_prescan(loading->census, bytes, number, error)
                         : profile_read(loading->profile, loading->census, bytes, number, error))))
      continue;
    g_prefix_error(error, "%s: ", (const char *)files->pdata[number]);
    return false;
  }
  return true;
}

static bool add_files(GPtrArray *files, GPtrArray *folders, const char *path, GError **error) {
  bool is_folder = g_file_test(path, G_FILE_TEST_IS_DIR);
  g_autofree char *folder = is_folder ? g_strdup(path) : g_path_get_dirname(path);
  if (!folders->len || !g_str_equal(folder, folders->pdata[folders->len - 1]))
    g_ptr_array_add(folders, g_steal_pointer(&folder));
  if (!is_folder) {
    g_ptr_array_add(files, g_strdup(path));
    return true;
  }
  GPtrArray *found = list_profiles(path, "", error);
  if (!found)
    return false;
  bool any = found->len;
  g_ptr_array_extend_and_steal(files, found);
  return any || FAILURE(error, "%s: no profile in this folder", path);
}

static bool has_marked_run(const struct profile *profile) {
  g_autoptr(GHashTable) folders = g_hash_table_new(g_str_hash, g_str_equal),
                        runs = g_hash_table_new(NULL, NULL);
  for (size_t index = 0; index < profile->folders->len; index++) {
    char *folder = profile->folders->pdata[index];
    g_autoptr(GDir) listing =
        g_hash_table_add(folders, folder) ? g_dir_open(folder, 0, NULL) : NULL;
    for (const char *name; listing && (name = g_dir_read_name(listing));)
      if (g_str_has_prefix(name, RUN_MARKER))
        g_hash_table_add(runs,
                         GSIZE_TO_POINTER(g_ascii_strtoull(name + strlen(RUN_MARKER), NULL, 10)));
  }
  for (size_t index = 0; index < profile->processes->len; index++)
    if (g_hash_table_contains(
            runs,
            GSIZE_TO_POINTER(g_array_index(profile->processes, struct process, index).run.run_id)))
      return true;
  return false;
}

static bool load_into(struct profile *profile, char *const *paths, snapshot_visitor *visit,
                      void *context, GError **error) {
  g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(g_free);
  if (!*paths)
    return FAILURE(error, "name a profile, such as memprof.profraw.1234, or a folder of them");
  const char *first_path = *paths;
  bool has_folder = false;
  for (; *paths; paths++) {
    has_folder |= g_file_test(*paths, G_FILE_TEST_IS_DIR);
    if (!add_files(files, profile->folders, *paths, error))
      return false;
  }
  g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  g_autoptr(GHashTable) census = census_new();
  g_autofree GBytes **streams = g_new0(GBytes *, files->len);
  struct loading loading = {profile, census, seen, streams, has_folder, visit, context};
  bool read = visit || read_files(&loading, files, true, error);
  const size_t count = g_hash_table_size(census);
  struct load_options *options = &profile->options;
  if (options->processes == PROCESSES_APART_IF_FEW)
    options->processes = count > 1 && count <= FEW_PROCESSES ? PROCESSES_APART : PROCESSES_JOINED;
  options->drops_live_at_exec &= count > 1;
  read = read && read_files(&loading, files, false, error);
  if (read && !visit && !profile->processes->len)
    read =
        options->wanted_processes
            ? FAILURE(
                  error,
                  "%s: no process has that id or name; `memprof report --group process` lists them",
                  first_path)
            : FAILURE(error, "%s: it is gone", (char *)files->pdata[0]);
  for (size_t number = 0; number < files->len; number++)
    g_bytes_unref(streams[number]);
  if (has_marked_run(profile))
    g_array_append_vals(profile->missing, &(struct memprof_owed){0, 0}, 1);
  return read;
}

struct profile *profile_load(char *const *paths, struct load_options options, GError **error) {
  struct profile *profile = profile_new();
  profile->options = options;
  bool loaded = load_into(profile, paths, NULL, NULL, error);
  profile_finish(profile);
  progress_clear();
  if (!loaded)
    profile_free(profile);
  return loaded ? profile : NULL;
}

bool profile_load_each(char *const *paths, struct load_options options, snapshot_visitor *visit,
                       void *context, GError **error) {
  struct profile *unused = profile_new();
  unused->options = options;
  const bool loaded = load_into(unused, paths, visit, context, error);
  progress_clear();
  profile_free(unused);
  return loaded;
}
