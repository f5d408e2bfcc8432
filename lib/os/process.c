#include "os/process.h"

#include "base/bytes.h"
#include "base/print.h"
#include "loader/next_symbol.h"
#include "os/clock.h"
#include "os/files.h"
#include "os/system_call.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

// Set by the loader, at or near the argument count that the kernel left on the stack.
extern void *__libc_stack_end;

// Found at start-up, before the program can have changed the lists.
static char **arguments, **first_environment;

// If the loader was run as a program, only its _dl_argv shows where the program's arguments begin.
char **mp_process_arguments(void) {
  if (!arguments) {
    char ***const loaders = mp_first_symbol("_dl_argv");
    first_environment = arguments = loaders ? *loaders : (char **)__libc_stack_end + 1;
    while (*first_environment++) {
    }
  }
  return arguments;
}

char **mp_process_environment(void) {
  mp_process_arguments();
  return environ ?: first_environment;
}

unsigned mp_process_address_bits(void) {
  return (unsigned)mp_max(mp_log2((uintptr_t)__libc_stack_end) + 1, MP_FEWEST_ADDRESS_BITS);
}

const char *mp_process_variable(const char *name) {
  for (char **entry = mp_process_environment(); *entry; entry++) {
    const char *rest = mp_text_after(*entry, name);
    if (rest && *rest == '=')
      return rest + 1;
  }
  return NULL;
}

const char *mp_process_name(void) {
  const char *first = mp_process_arguments()[0];
  return first ? mp_path_base_name(first) : "";
}

int mp_process_id(void) {
  static int last_known;
  const long id = MP_SYSTEM(getpid);
  if (id > 0 && !MP_LOAD(last_known))
    MP_STORE(last_known, (int)id);
  return id > 0 ? (int)id : MP_LOAD(last_known);
}

// __libc_single_threaded exists from glibc 2.32 on, and __nptl_nthreads from 2.34 on.
static const char *has_never_had_threads;
static const unsigned *thread_count;

void mp_process_start(void) {
  has_never_had_threads = mp_first_symbol("__libc_single_threaded");
  thread_count = mp_first_symbol("__nptl_nthreads");
}

bool mp_process_has_never_had_threads(void) {
  return has_never_had_threads && *has_never_had_threads;
}

bool mp_process_has_one_thread(void) {
  struct stat tasks = {.st_nlink = 0}; // The folder has two links, and one for each thread.
  return mp_process_has_never_had_threads() ||
         (thread_count ? MP_LOAD(*thread_count) == 1
                       : !MP_SYSTEM(newfstatat, AT_FDCWD, "/proc/self/task", &tasks, 0) &&
                             tasks.st_nlink == 3);
}

// Each read appends to the text kept so far, and the new part is then shortened in place.
int mp_status_read(int folder, const char *path, char text[MP_STATUS_CAPACITY]) {
  enum { LINE_LIMIT = 128 };
  const long file = MP_SYSTEM(openat, folder, path, O_RDONLY | O_CLOEXEC);
  size_t size = 0, column = 0;
  long got = file;
  while (file >= 0 && size < MP_STATUS_CAPACITY - 1 &&
         ((got = MP_SYSTEM(read, file, text + size, MP_STATUS_CAPACITY - 1 - size)) > 0 ||
          got == -EINTR)) {
    for (const char *at = text + size, *end = at + (got > 0 ? got : 0); at < end; at++) {
      column = *at == '\n' ? 0 : column + 1;
      if (column <= LINE_LIMIT)
        text[size++] = *at;
    }
  }
  if (file >= 0)
    MP_SYSTEM(close, file);
  text[got ? 0 : size] = '\0';
  return got > 0 ? EFBIG : (int)-got;
}

static char own_status[MP_STATUS_CAPACITY];

uint64_t mp_process_status(const char *field) {
  mp_status_read(AT_FDCWD, "/proc/thread-self/status", own_status);
  return mp_status_number(own_status, field);
}

uint64_t mp_process_last_status(const char *field) {
  return *own_status ? mp_status_number(own_status, field) : mp_process_status(field);
}

uint64_t mp_status_number(const char *text, const char *field) {
  for (const char *line = text; *line; line = mp_text_find(line + 1, '\n')) {
    const char *rest = mp_text_after(line + 1, field);
    if (!rest || *rest++ != ':')
      continue;
    while (*rest == ' ' || *rest == '\t')
      rest++;
    return mp_text_read_decimal(&rest);
  }
  return 0;
}

// Hashes the time, the process id, the stack's random address and the parent's identity.
uint64_t mp_process_make_identity(void) {
  static uint64_t identity;
  identity = mp_hash_word(mp_hash_word(identity, mp_clock_date()), (uintptr_t)__libc_stack_end);
  return identity = mp_hash_word(identity, (uint64_t)mp_process_id()) | 1;
}

uint64_t mp_process_resident_size(void) {
  char text[160];
  size_t size;
  if (mp_file_read("/proc/self/statm", text, sizeof text, &size))
    return 0;
  const char *field = mp_text_find(text, ' ');
  field += *field == ' ';
  return mp_text_read_decimal(&field) * MP_PAGE_SIZE;
}

// getrusage() would not do: its figure includes the program image before an exec.
uint64_t mp_process_peak_resident_size(void) { return mp_process_status("VmHWM") * MP_KIB; }

int mp_file_absolute_path(const char *path, char *absolute, size_t capacity) {
  absolute[0] = '\0';
  if (path[0] != '/') {
    long result = MP_SYSTEM(getcwd, absolute, capacity);
    if (result < 0)
      return (int)-result;
    while (path[0] == '.' && path[1] == '/')
      path += 2;
  }
  const char *separator = absolute[0] && absolute[1] ? "/" : "";
  return mp_append(absolute, capacity, "%s%s", separator, path) ? 0 : ENAMETOOLONG;
}
