#include "support/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <glib/gstdio.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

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
  int file = g_mkstemp_full(temporary, O_WRONLY | O_CLOEXEC, 0666);
  bool written =
      write_and_close(file < 0 ? NULL : fdopen(file, "w"), path, produce, context, error) &&
      (!rename(temporary, target) || fail_at(path, error));
  if (!written && file >= 0)
    g_unlink(temporary);
  sigprocmask(SIG_SETMASK, &previous, NULL);
  return written;
}
