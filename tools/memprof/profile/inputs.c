#include "profile/inputs.h"

#include "os/placement.h"
#include "profile/latest.h"
#include "profile/reader.h"
#include "support/progress.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
  FEW_PROCESSES = 32,      // Keeping more apart would multiply the stacks of the HTML report.
  KEPT_MAPPINGS = 16384,   // A quarter of what the kernel allows a process by default.
  KEPT_UNPACKED = 4 << 20, // Bytes; a folder of compressed files may not fit in memory.
};

// One file or pipe.
struct input {
  char *path;
  struct contents contents; // No bytes if it is over the limits above; it is then read again.
  GArray *profiles;         // Of raw_parts. Without the bytes, only their `run` is valid.
};

bool is_snapshot_name(const char *path) {
  const char *name = strrchr(path, '/') ?: path;
  return strstr(name, MP_SNAPSHOT_MARK) || strstr(name, INSPECTION_MARK);
}

// A file with a profile's name counts even if it is damaged, so that the damage is reported.
static bool is_profile(const char *path, const char *name) {
  return name[0] != '.' && g_file_test(path, G_FILE_TEST_IS_REGULAR) &&
         (g_regex_match_simple("\\.profraw((\\..*)?[.-][0-9]+)?(\\.gz)?$", name, 0, 0) ||
          begins_like_profile(path));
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

// Returns false for an unreadable profile, so that the caller goes on to report its error.
bool is_of_another_run(const char *path, uint64_t run_id) {
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  const struct contents contents = file < 0 ? (struct contents){0} : read_contents(file, NULL);
  struct raw_parts parts;
  const bool is_read =
      contents.bytes && raw_parts_find(contents_begin_pass(contents), 0, &parts, NULL);
  contents_end_pass();
  g_bytes_unref(contents.bytes);
  return is_read && parts.has_extension && parts.run.run_id != run_id;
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

// Opens, unpacks and checks one input. It is left without profiles if `seen`, which may be NULL,
// has the same file already, or if it is a snapshot that a running recording has thinned out.
static bool read_input(const struct inputs *inputs, struct input *input, GHashTable *seen,
                       struct stat *status, GError **error) {
  g_array_set_size(input->profiles, 0);
  const int file = open(input->path, O_RDONLY | O_CLOEXEC);
  if (file < 0)
    return (errno == ENOENT && inputs->has_folder && is_snapshot_name(input->path)) ||
           FAILURE(error, "%s", g_strerror(errno));
  if (seen && !fstat(file, status) && S_ISREG(status->st_mode) &&
      !g_hash_table_add(seen, g_strdup_printf("%lx %lx", status->st_dev, status->st_ino)))
    return close(file), true;
  input->contents = read_contents(file, error);
  const bool is_read =
      input->contents.bytes &&
      raw_parts_find_all(contents_begin_pass(input->contents), input->profiles, error);
  contents_end_pass();
  return is_read;
}

static void clear_input(void *pointer) {
  struct input *input = pointer;
  g_free(input->path);
  g_bytes_unref(input->contents.bytes);
  g_array_unref(input->profiles);
}

void inputs_free(struct inputs *self) {
  g_array_unref(self->list);
  g_ptr_array_unref(self->folders);
  g_free(self);
}

static bool read_inputs(struct inputs *self, char *const *paths, GError **error) {
  g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(g_free);
  for (; *paths; paths++) {
    self->has_folder |= g_file_test(*paths, G_FILE_TEST_IS_DIR);
    if (!add_files(files, self->folders, *paths, error))
      return false;
  }
  g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  for (size_t number = 0, unpacked = 0; number < files->len; number++) {
    progress_show("reading profiles", number, files->len);
    struct input *input =
        &g_array_index(g_array_set_size(self->list, (guint)number + 1), struct input, number);
    input->path = g_steal_pointer(&files->pdata[number]);
    input->profiles = g_array_new(FALSE, FALSE, sizeof(struct raw_parts));
    struct stat status = {.st_mode = 0};
    if (!read_input(self, input, seen, &status, error))
      return g_prefix_error(error, "%s: ", input->path), false;
    if (input->contents.bytes && files->len > 1 && S_ISREG(status.st_mode) &&
        (input->contents.is_mapped
             ? number >= KEPT_MAPPINGS
             : (unpacked += g_bytes_get_size(input->contents.bytes)) > KEPT_UNPACKED))
      g_clear_pointer(&input->contents.bytes, g_bytes_unref);
  }
  return true;
}

struct inputs *inputs_open(char *const *paths, GError **error) {
  if (!*paths)
    return FAILURE_WITH(NULL, error,
                        "name a profile, such as memprof.profraw.1234, or a folder of them");
  g_autoptr(owned_inputs) self = g_new(struct inputs, 1);
  *self = (struct inputs){*paths, g_array_new(FALSE, TRUE, sizeof(struct input)),
                          g_ptr_array_new_with_free_func(g_free), false};
  g_array_set_clear_func(self->list, clear_input);
  const bool is_read = read_inputs(self, paths, error);
  progress_clear();
  return is_read ? g_steal_pointer(&self) : NULL;
}

bool inputs_visit(const struct inputs *self, raw_visitor *visit, void *context, GError **error) {
  bool is_read = true;
  for (size_t number = 0; is_read && number < self->list->len; number++) {
    progress_show("reading profiles", number, self->list->len);
    struct input *input = &g_array_index(self->list, struct input, number);
    const bool is_kept = input->contents.bytes || !input->profiles->len;
    is_read = is_kept || read_input(self, input, NULL, NULL, error);
    if (input->contents.bytes)
      contents_begin_pass(input->contents);
    for (size_t index = 0; is_read && index < input->profiles->len; index++)
      is_read =
          visit(context, &g_array_index(input->profiles, struct raw_parts, index), number, error);
    contents_end_pass();
    if (!is_kept)
      g_clear_pointer(&input->contents.bytes, g_bytes_unref);
    if (!is_read)
      g_prefix_error(error, "%s: ", input->path);
  }
  progress_clear();
  return is_read;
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
    if (g_hash_table_contains(runs, GSIZE_TO_POINTER(profile_process(profile, index)->run.run_id)))
      return true;
  return false;
}

struct summing {
  struct profile *profile;
  GHashTable *latest_profiles;
};

static bool add_if_latest(void *context, const struct raw_parts *parts, size_t file,
                          GError **error) {
  const struct summing *summing = context;
  const bool is_latest = latest_profiles_take(summing->latest_profiles, parts, file);
  summing->profile->has_earlier_snapshots |= !is_latest;
  return !is_latest || profile_read_one(summing->profile, parts, error);
}

struct profile *inputs_sum(const struct inputs *self, struct sum_options options, GError **error) {
  g_autoptr(GHashTable) latest_profiles = latest_profiles_new();
  const struct input *list = (const struct input *)self->list->data;
  for (size_t number = 0; number < self->list->len; number++)
    for (size_t index = 0; index < list[number].profiles->len; index++)
      latest_profiles_add(latest_profiles,
                          &g_array_index(list[number].profiles, struct raw_parts, index), number);
  const size_t count = g_hash_table_size(latest_profiles);
  if (options.processes == PROCESSES_APART_IF_FEW)
    options.processes = count > 1 && count <= FEW_PROCESSES ? PROCESSES_APART : PROCESSES_JOINED;
  options.drops_live_at_exec &= count > 1;

  g_autoptr(owned_profile) profile = profile_new();
  profile->options = options;
  g_ptr_array_unref(profile->folders);
  profile->folders = g_ptr_array_ref(self->folders);
  if (!inputs_visit(self, add_if_latest, &(struct summing){profile, latest_profiles}, error))
    return NULL;
  if (!profile->processes->len)
    return options.wanted_processes ? FAILURE_WITH(NULL, error,
                                                   "%s: no process has that id or name; `memprof "
                                                   "report --group process` lists them",
                                                   self->name)
                                    : FAILURE_WITH(NULL, error, "%s: it is gone", list->path);
  profile->has_unfinished_run = has_marked_run(profile);
  if (profile->has_unfinished_run)
    g_array_append_vals(profile->missing, &(struct memprof_owed){0, 0}, 1);
  profile_finish(profile);
  return g_steal_pointer(&profile);
}

struct profile *profile_load(char *const *paths, struct sum_options options, GError **error) {
  g_autoptr(owned_inputs) inputs = inputs_open(paths, error);
  return inputs ? inputs_sum(inputs, options, error) : NULL;
}
