#include "attach/kept_modules.h"

#include "support/output_file.h"
#include "symbolize/debug_files.h"
#include "symbolize/locator.h"

#include <fcntl.h>
#include <sys/stat.h>

// A process must not be able to fill the disk with a sparse file.
#define KEPT_LIMIT ((uint64_t)4 << 30)
static uint64_t kept_size;

static bool is_same_file(int folder, const char *name, const char *path) {
  struct stat first, second;
  return !fstatat(folder, name, &first, AT_EMPTY_PATH) && !stat(path, &second) &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

static bool write_contents(FILE *stream, const void *file, GError **error) {
  size_t size = 0;
  const char *bytes = elf_rawfile(((const struct elf_file *)file)->elf, &size);
  return ((kept_size += size) <= KEPT_LIMIT && fwrite(bytes, 1, size, stream) == size) ||
         FAILURE(error, "no room");
}

// A copy that is missing gets its note in the report.
static void keep(const struct elf_file *file, const char *folder, const char *name,
                 const char *suffix) {
  g_autofree char *kept = g_build_filename(folder, KEPT_MODULES, NULL),
                  *path = g_strconcat(kept, "/", name, suffix, NULL);
  g_autoptr(GError) ignored = NULL;
  if (!g_file_test(path, G_FILE_TEST_EXISTS) && !g_mkdir_with_parents(kept, 0777))
    write_output_file(path, write_contents, file, &ignored);
}

static void keep_with_debug_file(const struct elf_file *file, struct elf_file *debug, uint64_t bias,
                                 const char *folder) {
  g_autofree char *name = kept_name(file->build_id, bias, file->path);
  keep(file, folder, name, "");
  if (debug && !is_same_file(debug->descriptor, "", debug->path))
    keep(debug, folder, name, KEPT_DEBUG_SUFFIX);
  elf_file_close(debug);
}

void keep_modules(const struct address_space *space, const char *folder) {
  FOR_EACH_MODULE(module, space) {
    uint64_t bias;
    const char *path = module->first->path;
    g_autoptr(elf_file) file =
        g_pattern_match_simple("/memfd:*memprof*", path) ? NULL : open_module(space, module, &bias);
    if (file &&
        !(is_same_file(space->folder, "root", "/") && is_same_file(file->descriptor, "", path)))
      keep_with_debug_file(file, open_debug_file(space, file), bias, folder);
  }
}

// Only a build id shows that the file is still the one that was loaded.
void keep_listed_modules(const struct held_ledger *ledger, int root, const char *folder) {
  struct taken_snapshot *taken =
      is_same_file(root, "", "/") ? NULL : held_ledger_take(ledger, true, 0);
  for (size_t index = 0; taken && index < taken->snapshot.source.segment_count; index++) {
    g_autoptr(elf_file) file = elf_file_open_in(root, taken->snapshot.source.segments[index].path);
    if (file && *file->build_id)
      keep_with_debug_file(file, debug_file_of(file, root), 0, folder);
  }
  if (taken)
    taken_snapshot_free(taken);
}
