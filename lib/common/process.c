#include "common/process.h"

#include "common/bytes.h"
#include "common/clock.h"
#include "common/files.h"
#include "common/next_symbol.h"
#include "common/system_call.h"

#include <sys/single_threaded.h>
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

int mp_process_id(void) {
  static int last_known;
  const long id = MP_SYSTEM(getpid);
  if (id > 0 && !MP_LOAD(last_known))
    MP_STORE(last_known, (int)id);
  return id > 0 ? (int)id : MP_LOAD(last_known);
}

bool mp_process_has_one_thread(void) {
  const unsigned *count = __libc_single_threaded ? NULL : mp_first_symbol("__nptl_nthreads");
  return __libc_single_threaded || (count && MP_LOAD(*count) == 1);
}

uint64_t mp_process_status(const char *field) {
  static char text[16 * MP_KIB];
  size_t size;
  if (mp_file_read("/proc/thread-self/status", text, sizeof text, &size))
    return 0;
  return mp_status_number(text, field);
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

// Not from getrusage(), which carries on the figure of the image before an exec.
uint64_t mp_process_peak_resident_size(void) { return mp_process_status("VmHWM") * MP_KIB; }
