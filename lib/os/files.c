#include "os/files.h"

#include "os/signal_mask.h"
#include "os/system_call.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <time.h>

static int write_all(int descriptor, const char *bytes, size_t size) {
  while (size) {
    long written = MP_SYSTEM(write, descriptor, bytes, size);
    if (written == -EAGAIN) {
      struct pollfd writable = {.fd = descriptor, .events = POLLOUT};
      MP_SYSTEM(ppoll, &writable, 1, NULL, NULL);
    } else if (written >= 0) {
      bytes += written;
      size -= (size_t)written;
    } else if (written != -EINTR) {
      return (int)-written;
    }
  }
  return 0;
}

int mp_file_write(int descriptor, const char *bytes, size_t size) {
  const mp_signal_set provoked = mp_signal_bit(SIGPIPE) | mp_signal_bit(SIGXFSZ);
  mp_signal_set previous = mp_signals_block(provoked);
  int error = write_all(descriptor, bytes, size);
  if (error == EPIPE || error == EFBIG) {
    const mp_signal_set ours = mp_signal_bit(error == EPIPE ? SIGPIPE : SIGXFSZ);
    const struct timespec no_wait = {0, 0};
    MP_SYSTEM(rt_sigtimedwait, &ours, NULL, &no_wait, sizeof ours);
  }
  mp_signals_restore(previous);
  return error;
}

int mp_file_read(const char *path, char *text, size_t capacity, size_t *size) {
  long file = MP_SYSTEM(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
  if (file < 0)
    return (int)-file;
  long got;
  *size = 0;
  do {
    got = MP_SYSTEM(read, file, text + *size, capacity - *size);
    *size += got > 0 ? (size_t)got : 0;
  } while ((got > 0 || got == -EINTR) && *size < capacity);
  MP_SYSTEM(close, file);
  if (*size == capacity)
    return EFBIG;
  text[*size] = '\0';
  return (int)-got;
}

int mp_file_make_parents(char *path) {
  for (char *end = path + 1; end[-1]; end++) {
    if (end[-1] != '/')
      continue;
    char next = *end;
    *end = '\0'; // With its slash, the name is found only if it is a folder.
    long result = MP_SYSTEM(newfstatat, AT_FDCWD, path, &(struct stat){.st_ino = 0}, 0);
    if (result == -ENOENT)
      result = MP_SYSTEM(mkdirat, AT_FDCWD, path, 0777);
    if (result && result != -EEXIST)
      return (int)-result;
    *end = next;
  }
  return 0;
}
