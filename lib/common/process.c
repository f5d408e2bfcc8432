#include "common/process.h"

#include "common/bytes.h"
#include "common/clock.h"
#include "common/files.h"
#include "common/system_call.h"

#include <sys/resource.h>
#include <unistd.h>

// Set by the loader. The kernel left the argument count here, then the arguments and environment.
extern void *__libc_stack_end;

char **mp_process_arguments(void) { return (char **)__libc_stack_end + 1; }

char **mp_process_environment(void) {
  return environ ? environ : mp_process_arguments() + *(const long *)__libc_stack_end + 1;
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

int mp_process_id(void) { return (int)MP_SYSTEM(getpid); }

// The nanosecond, the process id, where the kernel put the stack, and the identity before a fork.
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

uint64_t mp_process_peak_resident_size(void) {
  struct rusage usage = {.ru_maxrss = 0};
  MP_SYSTEM(getrusage, RUSAGE_SELF, &usage);
  return (uint64_t)usage.ru_maxrss * MP_KIB;
}
