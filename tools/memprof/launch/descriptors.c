#include "launch/descriptors.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

GArray *descriptors_list_inherited(void) {
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
    if (fcntl(stream, F_GETFD) < 0)
      open("/dev/null", O_RDWR | O_CLOEXEC); // It gets the lowest free number.
  GArray *inherited = g_array_new(FALSE, FALSE, sizeof(int));
  g_autoptr(GDir) listing = g_dir_open("/proc/self/fd", 0, NULL);
  for (const char *name; listing && (name = g_dir_read_name(listing));) {
    const int descriptor = (int)strtol(name, NULL, 10);
    if (descriptor > STDERR_FILENO && !(fcntl(descriptor, F_GETFD) & FD_CLOEXEC))
      g_array_append_val(inherited, descriptor);
  }
  return inherited;
}

// Whether standard error is a client's connection, as inetd and systemd's Accept=yes pass one.
static bool is_stderr_a_connection(void) {
  struct stat input, errors;
  return !fstat(STDIN_FILENO, &input) && !fstat(STDERR_FILENO, &errors) &&
         S_ISSOCK(errors.st_mode) && errors.st_ino == input.st_ino && errors.st_dev == input.st_dev;
}

void descriptors_give_up(const GArray *inherited) {
  for (size_t index = 0; index < inherited->len; index++)
    close(g_array_index(inherited, int, index));
  const int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
  if (nothing < 0)
    return;
  if (is_stderr_a_connection())
    dup2(nothing, STDERR_FILENO);
  dup2(nothing, STDIN_FILENO);
  dup2(nothing, STDOUT_FILENO);
  close(nothing);
}
