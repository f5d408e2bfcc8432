#include "support/untrusted_path.h"

#include <fcntl.h>
#include <glib.h>
#include <linux/magic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

// The kernel follows no more symbolic links.
enum { LINK_LIMIT = 40 };

// Without O_NONBLOCK, the file's owner could keep the open waiting with a lease.
enum { READING = O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC };

// The kernel's own files claim to be regular, but reading one may wait, or consume a log.
static bool is_regular(int descriptor) {
  struct stat status;
  struct statfs system;
  return !fstat(descriptor, &status) && S_ISREG(status.st_mode) && !fstatfs(descriptor, &system) &&
         system.f_type != PROC_SUPER_MAGIC && system.f_type != SYSFS_MAGIC &&
         system.f_type != DEBUGFS_MAGIC && system.f_type != TRACEFS_MAGIC;
}

int reopen_if_regular(int found) {
  g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", found);
  return is_regular(found) ? open(link, READING) : -1;
}

// One component of a path that is being resolved.
struct step {
  int descriptor;
  size_t parent_length; // Of the real path.
};

static void close_step(void *step) { close(((struct step *)step)->descriptor); }

static void go_back(GArray *steps, GString *real, guint depth) {
  if (depth >= steps->len)
    return;
  g_string_truncate(real, g_array_index(steps, struct step, depth).parent_length);
  g_array_set_size(steps, depth);
}

// Does what openat2() does with RESOLVE_IN_ROOT, which needs Linux 5.6, fails when anything else is
// renamed meanwhile, and does not tell the real path. The kernel is given one name at a time and
// follows no link, and ".." returns to a folder that is still open, so no race leads outside.
static int find_in_root(int root, const char *path, GString *real) {
  g_autoptr(GArray) steps = g_array_new(FALSE, FALSE, sizeof(struct step));
  g_array_set_clear_func(steps, close_step);
  g_autoptr(GString) rest = g_string_new(path);
  for (int links = 0;;) {
    const int last =
        steps->len ? g_array_index(steps, struct step, steps->len - 1).descriptor : root;
    if (!rest->len)
      return fcntl(last, F_DUPFD_CLOEXEC, 0);
    if (rest->len >= PATH_MAX || real->len >= PATH_MAX)
      return -1;
    const size_t length = strcspn(rest->str, "/");
    g_autofree char *name = g_strndup(rest->str, length);
    g_string_erase(rest, 0, (gssize)MIN(length + 1, rest->len));
    if (g_str_equal(name, ".."))
      go_back(steps, real, steps->len ? steps->len - 1 : 0);
    if (!length || g_str_equal(name, ".") || g_str_equal(name, ".."))
      continue;

    const struct step step = {openat(last, name, O_PATH | O_NOFOLLOW | O_CLOEXEC), real->len};
    if (step.descriptor < 0)
      return -1;
    char target[PATH_MAX];
    const ssize_t target_length = readlinkat(step.descriptor, "", target, sizeof target);
    if (target_length <= 0) {
      g_array_append_val(steps, step);
      g_string_append_printf(real, "/%s", name);
      continue;
    }
    close(step.descriptor);
    if (++links > LINK_LIMIT)
      return -1;
    g_string_prepend_len(g_string_prepend_c(rest, '/'), target, target_length);
    if (*target == '/')
      go_back(steps, real, 0);
  }
}

int open_untrusted_path(int root, const char *path, char **real_path) {
  g_autoptr(GString) real = g_string_new(NULL);
  const bool is_ours = root == AT_FDCWD;
  const int found = is_ours ? open(path, O_PATH | O_CLOEXEC) : find_in_root(root, path, real);
  if (found < 0)
    return -1;
  int file = reopen_if_regular(found);
  // Where /proc is not mounted, the path has to be followed a second time.
  if (file < 0 && is_ours && is_regular(found) && access("/proc/self/fd", F_OK))
    file = open(path, READING);
  close(found);
  if (file >= 0 && real_path)
    *real_path = is_ours ? realpath(path, NULL) ?: g_strdup(path) : g_strdup(real->str);
  return file;
}
