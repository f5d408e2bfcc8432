#include "support/scratch_file.h"

#include "base/compiler.h"
#include "support/headroom.h"
#include "support/units.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

// Left free on a disk, so that other programs can still write their logs.
#define DISK_RESERVE (128 * MP_MIB)
// Others use up room too, so it is checked again after this many bytes.
#define CHECK_PERIOD (16 * MP_MIB)

#define REMEDY "set TMPDIR to a folder on a disk with more room"

// Creates a file without a name. Some file systems, such as NFS, lack O_TMPFILE.
static int create_in(const char *folder) {
  int descriptor = open(folder, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
  g_autofree char *path = g_build_filename(folder, ".memprof-XXXXXX", NULL);
  if (descriptor < 0 && (descriptor = g_mkstemp_full(path, O_RDWR | O_CLOEXEC, 0600)) >= 0)
    unlink(path);
  return descriptor;
}

// Returns how many more bytes the file may take, and sets `is_in_memory`. A file in memory leaves
// as much free as it has taken, for the analysis and for the process to grow.
static uint64_t measure_room(struct scratch_file *file) {
  struct statfs system;
  if (fstatfs(file->descriptor, &system))
    return 0;
  file->is_in_memory = system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC;
  // A file system without a size, such as ramfs, reports no blocks.
  const uint64_t room = system.f_blocks ? system.f_bavail * (uint64_t)system.f_bsize : UINT64_MAX;
  if (!file->is_in_memory)
    return mp_excess(room, DISK_RESERVE);
  return MIN(room, mp_excess(memory_headroom(""), file->written) / 2);
}

// Writing past RLIMIT_FSIZE would end the tool with SIGXFSZ.
static bool check_size_limit(uint64_t size, GError **error) {
  struct rlimit limit;
  return getrlimit(RLIMIT_FSIZE, &limit) || size <= limit.rlim_cur ||
         FAILURE(error, "a temporary file needs %s, which is more than `ulimit -f` allows",
                 bytes_in_words(size).text);
}

bool scratch_file_open(struct scratch_file *file, uint64_t size, GError **error) {
  const char *chosen = g_getenv("TMPDIR");
  const char *const *folders = chosen && *chosen
                                   ? (const char *[]){chosen, NULL}
                                   : (const char *[]){"/var/tmp", "/tmp", ".", "/dev/shm", NULL};
  g_autoptr(GString) reasons = g_string_new(NULL);
  *file = (struct scratch_file){.descriptor = -1};
  if (!check_size_limit(size, error))
    return false;
  for (; *folders && (file->descriptor < 0 || file->is_in_memory); folders++) {
    struct scratch_file tried = {.descriptor = create_in(*folders), .folder = *folders};
    g_string_append_printf(reasons, "%s%s: ", reasons->len ? ", " : "", *folders);
    if (tried.descriptor < 0) {
      g_string_append(reasons, g_strerror(errno));
      continue;
    }
    const uint64_t room = measure_room(&tried);
    g_string_append_printf(reasons, "%s%s to spare", bytes_in_words(room).text,
                           tried.is_in_memory ? " of memory" : "");
    const bool is_better = room >= size && (file->descriptor < 0 || !tried.is_in_memory);
    const int unwanted = is_better ? file->descriptor : tried.descriptor;
    if (unwanted >= 0)
      close(unwanted);
    if (is_better)
      *file = tried;
  }
  return file->descriptor >= 0 || FAILURE(error, "no room for a temporary file of %s (%s); " REMEDY,
                                          bytes_in_words(size).text, reasons->str);
}

// Sets the error for a write that failed with the errno value `code`.
static bool fail_to_write(const struct scratch_file *file, int code, GError **error) {
  return FAILURE(error, "cannot write a temporary file in %s: %s; " REMEDY, file->folder,
                 g_strerror(code));
}

bool scratch_file_write(struct scratch_file *file, uint64_t offset, const void *bytes, size_t size,
                        GError **error) {
  if (!check_size_limit(offset + size, error))
    return false;
  if (size > file->allowance) {
    const uint64_t room = measure_room(file);
    if (size > room)
      return fail_to_write(file, ENOSPC, error);
    file->allowance = MIN(room, size + CHECK_PERIOD);
  }
  file->allowance -= size;
  file->written += size;
  for (size_t done = 0; done < size;) {
    const ssize_t part =
        pwrite(file->descriptor, (const char *)bytes + done, size - done, (off_t)(offset + done));
    if (part <= 0)
      return fail_to_write(file, part ? errno : ENOSPC, error);
    done += (size_t)part;
  }
  return true;
}

bool scratch_file_extend(struct scratch_file *file, uint64_t size, GError **error) {
  return check_size_limit(size, error) &&
         (!ftruncate(file->descriptor, (off_t)size) || fail_to_write(file, errno, error));
}
