#include "support/proc_file.h"

#include <fcntl.h>
#include <glib.h>
#include <unistd.h>

size_t read_proc_file(int folder, const char *name, char *text, size_t capacity) {
  const int file = openat(folder, name, O_RDONLY | O_CLOEXEC);
  const ssize_t size = file < 0 ? 0 : read(file, text, capacity - 1);
  if (file >= 0)
    close(file);
  text[MAX(size, 0)] = '\0';
  return (size_t)MAX(size, 0);
}
