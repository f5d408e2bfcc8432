#include "collect/folder.h"

#include "os/newer_kernels.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/stat.h>

folder_descriptor folder_open(const char *path, bool makes_missing) {
  const int flags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
  // From Linux 5.6 on, one call usually does. This is the kernel's struct open_how.
  enum { NO_SYMBOLIC_LINKS = 4 };
  const uint64_t how[] = {(uint64_t)flags, 0, NO_SYMBOLIC_LINKS};
  const int whole = (int)syscall(SYS_openat2, AT_FDCWD, path, how, sizeof how);
  if (whole >= 0)
    return whole;
  char **names = g_strsplit(path, "/", 0);
  int folder = open("/", flags), error = errno;
  for (char **name = names; *name && folder >= 0; name++) {
    if (!**name)
      continue;
    int inner = openat(folder, *name, flags);
    if (inner < 0 && errno == ENOENT && makes_missing &&
        (!mkdirat(folder, *name, 0777) || errno == EEXIST))
      inner = openat(folder, *name, flags);
    error = errno;
    close(folder);
    folder = inner;
  }
  g_strfreev(names);
  errno = error;
  return folder;
}
