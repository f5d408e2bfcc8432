#include "collect/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

folder_descriptor folder_open(const char *path, bool makes_missing) {
  const int flags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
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
