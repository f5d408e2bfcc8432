#include "symbolize/locator.h"

#include "loader/fingerprint.h"
#include "symbolize/debug_files.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

enum { SEARCH_DEPTH_LIMIT = 16 };

struct locator {
  const struct search_places *places;
  const struct profile *profile;
  GHashTable *paths_by_id; // Of GPtrArray.
  bool has_searched;
};

static bool add_file(struct locator *locator, const char *path) {
  g_autoptr(elf_file) file = elf_file_open(path);
  if (!file)
    return false;
  GPtrArray *paths = g_hash_table_lookup(locator->paths_by_id, file->build_id);
  if (!paths) {
    paths = g_ptr_array_new_with_free_func(g_free);
    g_hash_table_insert(locator->paths_by_id, g_strdup(file->build_id), paths);
  }
  g_ptr_array_add(paths, g_strdup(path));
  return true;
}

static void add_folder(struct locator *locator, const char *folder, int depth) {
  g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
  for (const char *name; listing && (name = g_dir_read_name(listing));) {
    g_autofree char *path = g_build_filename(folder, name, NULL);
    if (!g_file_test(path, G_FILE_TEST_IS_DIR))
      add_file(locator, path);
    else if (depth && !g_file_test(path, G_FILE_TEST_IS_SYMLINK))
      add_folder(locator, path, depth - 1);
  }
}

// Searches the --search folders recursively, and then the working folder and the profiles' folders.
static void search_folders(struct locator *locator) {
  if (locator->has_searched)
    return;
  locator->has_searched = true;
  for (char **folder = locator->places->folders; folder && *folder; folder++)
    add_folder(locator, *folder, SEARCH_DEPTH_LIMIT);
  add_folder(locator, ".", 0);
  for (size_t index = 0; locator->profile && index < locator->profile->folders->len; index++)
    if (!g_str_equal(locator->profile->folders->pdata[index], "."))
      add_folder(locator, locator->profile->folders->pdata[index], 0);
}

static bool check_places(struct locator *locator, GError **error) {
  for (char **path = locator->places->binaries; path && *path; path++)
    if (!add_file(locator, *path))
      return FAILURE(error, "%s: %s", *path,
                     g_file_test(*path, G_FILE_TEST_EXISTS) ? "not an ELF file" : "no such file");
  for (char **path = locator->places->folders; path && *path; path++)
    if (!g_file_test(*path, G_FILE_TEST_IS_DIR))
      return FAILURE(error, "%s: not a folder", *path);
  return true;
}

struct locator *locator_new(const struct search_places *places, const struct profile *profile,
                            GError **error) {
  g_autoptr(owned_locator) locator = g_new(struct locator, 1);
  *locator = (struct locator){
      places, profile,
      g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref),
      false};
  return check_places(locator, error) ? g_steal_pointer(&locator) : NULL;
}

void locator_free(struct locator *locator) {
  g_hash_table_unref(locator->paths_by_id);
  g_free(locator);
}

static bool has_dwarf(const struct located *located) {
  return located->binary && elf_file_has_dwarf(located->debug ?: located->binary);
}

// Keeps the file if it is the module's and adds something.
static void consider(struct located *located, const struct module *module, const char *path) {
  if (has_dwarf(located))
    return;
  g_autoptr(elf_file) file = elf_file_open(path);
  if (!file || !g_str_equal(file->build_id, module->build_id))
    return;
  if (!located->binary)
    located->binary = g_steal_pointer(&file);
  else if (elf_file_has_dwarf(file))
    elf_file_close(located->debug), located->debug = g_steal_pointer(&file);
}

static void consider_known(struct locator *locator, struct located *located,
                           const struct module *module) {
  GPtrArray *paths = g_hash_table_lookup(locator->paths_by_id, module->build_id);
  for (size_t index = 0; paths && index < paths->len; index++)
    consider(located, module, paths->pdata[index]);
}

static void consider_debug_files(struct located *located) {
  if (located->binary && !located->debug)
    located->debug = debug_file_of(located->binary);
}

static bool has_code_of(const struct elf_file *file, const struct module *module) {
  const struct code_range code = g_array_index(module->code, struct code_range, 0);
  GElf_Phdr header;
  for (int index = 0; gelf_getphdr(file->elf, index, &header); index++)
    if (header.p_type == PT_LOAD && header.p_vaddr == code.address && header.p_memsz == code.size)
      return true;
  return module->has_file_offsets;
}

// Goes by ctime, which a program cannot set and which a rename changes too.
static bool has_changed_since_loading(const struct elf_file *file, const struct module *module) {
  struct stat status;
  return fstat(file->descriptor, &status) ||
         (uint64_t)status.st_ctim.tv_sec * 1000000000 + (uint64_t)status.st_ctim.tv_nsec >
             module->stamp.load_date;
}

// Accepts either form of fingerprint: the runtime mixes in the file's status only for modules that
// were loaded at its start.
static bool has_fingerprint_of(const struct elf_file *file, const struct module *module) {
  size_t size = 0, count = 0;
  const char *bytes = elf_rawfile(file->elf, &size);
  const Elf64_Phdr *headers = elf64_getphdr(file->elf);
  struct stat status;
  if (!bytes || !headers || elf_getphdrnum(file->elf, &count) || fstat(file->descriptor, &status))
    return false;
  // The file is mapped, so its owner could change the headers after they have been checked.
  g_autofree Elf64_Phdr *checked = g_memdup2(headers, count * sizeof *headers);
  for (size_t index = 0; index < count; index++)
    if (checked[index].p_type == PT_LOAD && !(checked[index].p_flags & PF_W) &&
        (checked[index].p_offset > size ||
         checked[index].p_filesz > size - checked[index].p_offset))
      return false;
  const uint64_t fingerprint = mp_fingerprint(checked, count, (uintptr_t)bytes, true);
  return module->stamp.fingerprint == fingerprint ||
         module->stamp.fingerprint == mp_fingerprint_with_file(fingerprint, &status);
}

// Whether the file differs from the one that ran, for a module without a build id. If the profile
// has no stamps, that cannot be known.
static bool is_replacement(const struct elf_file *file, const struct module *module) {
  return module->stamp.load_date &&
         (has_changed_since_loading(file, module) || !has_fingerprint_of(file, module));
}

static bool has_same_name(const char *left, const char *right) {
  g_autofree char *first = g_path_get_basename(left), *second = g_path_get_basename(right);
  return g_str_equal(first, second);
}

static struct located find_without_id(const struct locator *locator, const struct module *module) {
  struct located located = {0};
  for (char **path = locator->places->binaries; path && *path && !located.binary; path++) {
    if (module->has_file_offsets && module->is_program)
      located.binary = elf_file_open(*path);
    else if (module->path && has_same_name(*path, module->path))
      consider(&located, module, *path);
  }
  const bool is_given = located.binary;
  if (!is_given && module->path)
    consider(&located, module, module->path);
  if (!located.binary)
    return located;
  if (!has_code_of(located.binary, module) ||
      (!is_given && is_replacement(located.binary, module))) {
    located.problem = g_strdup_printf(
        "%s has no build id and has changed since it ran, so it is not used. Give the file that "
        "ran with --binary, or link with --build-id.",
        located.binary->path);
    g_clear_pointer(&located.binary, elf_file_close);
  } else if (is_given || !module->stamp.load_date) {
    located.problem = g_strdup_printf("%s is used unchecked: the profile has no build id for it.",
                                      located.binary->path);
  }
  consider_debug_files(&located);
  return located;
}

static char *explain_absence(const struct module *module) {
  g_autoptr(elf_file) present = module->path ? elf_file_open(module->path) : NULL;
  if (present)
    return g_strdup_printf("%s has been rebuilt since the profile (build id %.12s, was %.12s), so "
                           "it is not used. Give the old file with --binary or --search.",
                           module->path, present->build_id, module->build_id);
  if (module->path && strchr(module->path, '/'))
    return g_strdup_printf("%s (build id %.12s) is not there. Give it with --binary or --search.",
                           module->path, module->build_id);
  return module->is_program
             ? g_strdup("The profile does not name its program. Give that with --binary.")
             : NULL;
}

struct located locator_find(struct locator *locator, const struct module *module) {
  struct located located = {0};
  if (!*module->build_id) {
    located = find_without_id(locator, module);
  } else {
    consider_known(locator, &located, module);
    if (module->path)
      consider(&located, module, module->path);
    g_autofree char *by_id = system_debug_path(module->build_id);
    consider(&located, module, by_id);
    consider_debug_files(&located);
    if ((!located.binary || locator->places->folders) && !locator->places->is_hurried) {
      search_folders(locator);
      consider_known(locator, &located, module);
    }
    if (!has_dwarf(&located) && !locator->places->is_hurried) {
      g_autofree char *fetched =
          fetch_debug_file(module->build_id, module->path ?: module->build_id);
      if (fetched)
        consider(&located, module, fetched);
    }
  }
  if (!located.binary && !located.problem)
    located.problem = explain_absence(module);
  return located;
}

struct located locate_in_root(int root, const struct module *module) {
  g_autoptr(elf_file) file = module->path ? elf_file_open_in(root, module->path) : NULL;
  struct located located = {0};
  if (file && g_str_equal(file->build_id, module->build_id) &&
      (*module->build_id || !is_replacement(file, module))) {
    located.binary = g_steal_pointer(&file);
  } else if (*module->build_id) {
    g_autofree char *by_id = system_debug_path(module->build_id);
    consider(&located, module, by_id);
  }
  consider_debug_files(&located);
  return located;
}

struct located locate_in_program(int program, const struct module *module) {
  g_autoptr(elf_file) file = module->is_program && module->path
                                 ? elf_file_reopen(fcntl(program, F_DUPFD_CLOEXEC, 0), module->path)
                                 : NULL;
  struct located located = {0};
  if (file && g_str_equal(file->build_id, module->build_id) &&
      (*module->build_id || has_fingerprint_of(file, module)))
    located.binary = elf_file_set_root(g_steal_pointer(&file), AT_FDCWD);
  consider_debug_files(&located);
  return located;
}

void located_clear(struct located *located) {
  elf_file_close(located->binary);
  elf_file_close(located->debug);
  g_free(located->problem);
}
