#include "symbolize/debug_files.h"

#include "support/progress.h"
#include "support/text.h"
#include "symbolize/sections.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

#define SYSTEM_DEBUG_FOLDER "/usr/lib/debug"

char *system_debug_path(const char *build_id) {
  return g_strdup_printf(SYSTEM_DEBUG_FOLDER "/.build-id/%.2s/%s.debug", build_id, build_id + 2);
}

static bool has_checksum(const struct elf_file *file, GElf_Word checksum) {
  size_t size = 0;
  const char *bytes = elf_rawfile(file->elf, &size);
  return bytes && crc32_z(0, (const Bytef *)bytes, size) == checksum;
}

// A debug link's checksum serves where there is no build id.
static struct elf_file *open_if_fitting(const struct elf_file *binary, int root, const char *path,
                                        GElf_Word checksum) {
  g_autoptr(elf_file) file = elf_file_open_in(root, path);
  const bool adds =
      file && (elf_file_has_dwarf(file) || (section_named(file->elf, NULL, ".symtab") &&
                                            !section_named(binary->elf, NULL, ".symtab")));
  return adds && (*file->build_id ? g_str_equal(file->build_id, binary->build_id)
                                  : has_checksum(file, checksum))
             ? g_steal_pointer(&file)
             : NULL;
}

struct elf_file *debug_file_of(const struct elf_file *binary) {
  if (elf_file_has_dwarf(binary))
    return NULL;
  GElf_Word checksum = 0;
  const char *name = dwelf_elf_gnu_debuglink(binary->elf, &checksum);
  g_autofree char *by_id = *binary->build_id ? system_debug_path(binary->build_id) : NULL;
  struct elf_file *found = by_id ? open_if_fitting(binary, binary->root, by_id, checksum) : NULL;
  const char *const around[][2] = {{"", ""}, {"", "/.debug"}, {SYSTEM_DEBUG_FOLDER, ""}};
  for (size_t index = 0; name && !found && index < 2 * G_N_ELEMENTS(around); index++) {
    g_autofree char *folder = g_path_get_dirname(index % 2 ? binary->real_path : binary->path);
    g_autofree char *path =
        g_strconcat(around[index / 2][0], folder, around[index / 2][1], "/", name, NULL);
    found = open_if_fitting(binary, binary->root, path, checksum);
  }
  if (!found && by_id && binary->root != AT_FDCWD)
    found = open_if_fitting(binary, AT_FDCWD, by_id, checksum);
  return found;
}

static struct elf_file *open_if_id_matches(int root, const char *path, const char *build_id) {
  g_autoptr(elf_file) file = elf_file_open_in(root, path);
  return file && g_str_equal(file->build_id, build_id) ? g_steal_pointer(&file) : NULL;
}

struct elf_file *shared_debug_file_of(const struct elf_file *file, const char *path,
                                      const char *build_id) {
  g_autofree char *by_id = system_debug_path(build_id);
  g_autofree char *folder = g_path_get_dirname(file->real_path);
  g_autofree char *named = g_build_filename(g_path_is_absolute(path) ? "" : folder, path, NULL);
  return open_if_id_matches(file->root, by_id, build_id)
             ?: open_if_id_matches(file->root, named, build_id)
                ?: open_if_id_matches(AT_FDCWD, by_id, build_id);
}

// libdebuginfod is loaded only when there is a server to ask. It needs some thirty libraries, and
// loading those would triple the time that the tool takes to start.
static void *debuginfod;
#define DEBUGINFOD(function)                                                                       \
  ((__typeof__(&debuginfod_##function))dlsym(debuginfod, "debuginfod_" #function))

static int show_progress(debuginfod_client *client, long done, long total) {
  progress_show(DEBUGINFOD(get_user_data)(client), (size_t)MAX(done, 0), (size_t)MAX(total, 0));
  return 0;
}

char *fetch_debug_file(const char *build_id, const char *name) {
  static debuginfod_client *client;
  g_autofree char *shown = printable(name),
                  *activity = g_strconcat("fetching the debug file of ", shown, NULL);
  char *path = NULL;
  if (!*(g_getenv(DEBUGINFOD_URLS_ENV_VAR) ?: "") ||
      !(debuginfod = debuginfod ?: dlopen("libdebuginfod.so.1", RTLD_LAZY)) ||
      !(client = client ?: DEBUGINFOD(begin)()))
    return NULL;
  DEBUGINFOD(set_user_data)(client, activity);
  DEBUGINFOD(set_progressfn)(client, show_progress);
  const int file = DEBUGINFOD(find_debuginfo)(client, (const unsigned char *)build_id, 0, &path);
  if (file >= 0)
    close(file);
  return path;
}
