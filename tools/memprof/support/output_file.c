#include "support/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <glib/gstdio.h>
#include <linux/limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define ACCESS_LIST "system.posix_acl_access"
// The kernel follows no more symbolic links.
enum { LINK_LIMIT = 40 };

static bool fail_at(const char *path, GError **error) {
  return FAILURE(error, "%s: cannot write: %s", path, g_strerror(errno));
}

static bool write_and_close(FILE *stream, const char *path, file_producer *produce,
                            const void *context, GError **error) {
  if (!stream)
    return fail_at(path, error);
  bool written = produce(stream, context, error) &&
                 ((!fflush(stream) && !ferror(stream)) || fail_at(path, error));
  bool closed = !fclose(stream);
  return written && (closed || fail_at(path, error));
}

// /dev/stdout and /dev/fd/N lead to a link in /proc that stands for a descriptor. Returns that, or
// -1.
static int descriptor_named(const char *path, int links_left) {
  g_autofree char *folder = g_path_get_dirname(path), *name = g_path_get_basename(path);
  g_autofree char *real = realpath(folder, NULL), *own = realpath("/proc/self/fd", NULL);
  guint64 number;
  if (real && !g_strcmp0(real, own) &&
      g_ascii_string_to_unsigned(name, 10, 0, INT_MAX, &number, NULL))
    return (int)number;
  g_autofree char *target = real && links_left ? g_file_read_link(path, NULL) : NULL;
  g_autofree char *next = target ? g_canonicalize_filename(target, real) : NULL;
  return next ? descriptor_named(next, links_left - 1) : -1;
}

// In a folder such as /tmp, another user may have created the file in order to own its replacement.
static bool may_be_planted(const struct stat *file, const char *folder) {
  struct stat status;
  return file->st_uid != geteuid() && !stat(folder, &status) && status.st_mode & S_ISVTX &&
         status.st_mode & S_IWOTH && file->st_uid != status.st_uid;
}

// Copies the old file's permissions. `file` is accessible only to its owner so far, and stays so if
// a step fails.
static void copy_access(int file, const char *old_path, const struct stat *old) {
  const bool has_group = !fchown(file, old->st_uid, old->st_gid) || !fchown(file, -1u, old->st_gid);
  g_autofree char *list = g_malloc(XATTR_SIZE_MAX);
  const ssize_t list_size = getxattr(old_path, ACCESS_LIST, list, XATTR_SIZE_MAX);
  if (list_size > 0) { // It includes the mode.
    if (has_group)
      fsetxattr(file, ACCESS_LIST, list, (size_t)list_size, 0);
    return;
  }
  fremovexattr(file, ACCESS_LIST); // It may have inherited one from the folder.
  // If the group differs, a user may have moved between group and others, so both get only the
  // rights that both had.
  const mode_t common = old->st_mode & old->st_mode >> 3 & S_IRWXO;
  fchmod(file,
         has_group ? old->st_mode & ACCESSPERMS : (old->st_mode & S_IRWXU) | common << 3 | common);
}

// Fills in the pattern `temporary`. Returns a descriptor, or -1.
static int create_replacement(char *temporary, const char *target, const char *folder) {
  struct stat old;
  if (stat(target, &old))
    return g_mkstemp_full(temporary, O_WRONLY | O_CLOEXEC, 0666);
  const bool is_planted = may_be_planted(&old, folder);
  const int file = g_mkstemp_full(temporary, O_WRONLY | O_CLOEXEC,
                                  (int)(old.st_mode & (is_planted ? 0666 : S_IRWXU)));
  if (file >= 0 && !is_planted)
    copy_access(file, target, &old);
  return file;
}

bool write_output_file(const char *path, file_producer *produce, const void *context,
                       GError **error) {
  if (g_str_equal(path, "-"))
    return produce(stdout, context, error);
  int descriptor = descriptor_named(path, LINK_LIMIT);
  if (descriptor >= 0)
    return write_and_close(fdopen(dup(descriptor), "w"), path, produce, context, error);
  if (g_file_test(path, G_FILE_TEST_EXISTS) && !g_file_test(path, G_FILE_TEST_IS_REGULAR))
    return write_and_close(fopen(path, "we"), path, produce, context, error);

  g_autofree char *target = realpath(path, NULL) ?: g_strdup(path); // A link stays a link.
  g_autofree char *folder = g_path_get_dirname(target);
  g_autofree char *temporary = g_build_filename(folder, ".memprof-XXXXXX", NULL);
  // An interruption waits until there is no temporary file to leave behind.
  sigset_t interruptions, previous;
  sigemptyset(&interruptions);
  sigaddset(&interruptions, SIGINT), sigaddset(&interruptions, SIGTERM);
  sigprocmask(SIG_BLOCK, &interruptions, &previous);
  signal(SIGXFSZ, SIG_IGN);
  int file = create_replacement(temporary, target, folder);
  bool written =
      write_and_close(file < 0 ? NULL : fdopen(file, "w"), path, produce, context, error) &&
      (!rename(temporary, target) || fail_at(path, error));
  if (!written && file >= 0)
    g_unlink(temporary);
  sigprocmask(SIG_SETMASK, &previous, NULL);
  return written;
}
