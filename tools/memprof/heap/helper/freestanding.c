#include "heap/helper/freestanding.h"

#include "base/bytes.h"
#include "os/mapping.h"
#include "os/system_call.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const struct mp_scan_job *the_job;

// NOLINTNEXTLINE(bugprone-reserved-identifier): mp_process_address_bits() reads glibc's variable.
void *__libc_stack_end;

int getpagesize(void) { return (int)the_job->page_size; }

// The compiler calls these for copies and initializers. The empty `asm` keeps it from turning their
// loops into calls to themselves.

void *memmove(void *to, const void *from, size_t size) {
  const bool backwards = (uintptr_t)to - (uintptr_t)from < size;
  size_t done = 0;
  for (uintptr_t word; !backwards && size - done >= sizeof word; done += sizeof word) {
    __builtin_memcpy(&word, (const char *)from + done, sizeof word);
    __builtin_memcpy((char *)to + done, &word, sizeof word);
    __asm__("" ::: "memory");
  }
  for (; done < size; done++) {
    const size_t at = backwards ? size - 1 - done : done;
    ((char *)to)[at] = ((const char *)from)[at];
    __asm__("" ::: "memory");
  }
  return to;
}

void *memcpy(void *to, const void *from, size_t size) { return mp_move(to, from, size); }

void *memset(void *to, int byte, size_t size) { return mp_fill(to, byte, size); }

long mp_system_call(long number, long first, long second, long third, long fourth, long fifth,
                    long sixth) {
  const long arguments[] = {first, second, third, fourth, fifth, sixth};
  return the_job && number != SYS_exit_group && the_job->is_call_forbidden[number]
             ? -ENOSYS
             : mp_enter_kernel(number, arguments);
}

// This program's mappings need none of the care that os/mapping.c takes inside another program.
void *mp_map(size_t size, const char *name, unsigned flags) {
  const long start =
      MP_SYSTEM(mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  (void)name, (void)flags;
  return mp_system_failed(start) ? NULL : (void *)start;
}

void mp_unmap(void *start, size_t size) {
  if (start)
    MP_SYSTEM(munmap, start, size);
}

void freestanding_start(const struct mp_scan_job *job) {
  the_job = job;
  __libc_stack_end = (void *)job->stack;
  mp_move = memmove;
}

static void run(void *unused) {
  (void)unused;
  scan_program_main();
  MP_SYSTEM(exit_group, 0);
}

// The kernel's stack is not aligned as a C function expects, and RLIMIT_STACK may be small.
void scan_program_entry(void);
void scan_program_entry(void) {
  static _Alignas(16) char stack[256 * MP_KIB];
  mp_call_on_stack(NULL, run, stack + sizeof stack);
}
