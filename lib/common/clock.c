#include "common/clock.h"

#include "common/next_symbol.h"
#include "common/system_call.h"

#include <link.h>
#include <sys/auxv.h>

enum {
  NANOSECONDS_PER_MILLISECOND = 1000 * 1000,
  // The stride doubles while it passes within this time.
  BURST_NANOSECONDS = 50 * 1000,
  LONGEST_STRIDE = 256,
};

static int gettime_by_system_call(clockid_t which, struct timespec *time) {
  return (int)MP_SYSTEM(clock_gettime, which, time);
}

static long getcpu_by_system_call(unsigned *cpu, unsigned *node, void *unused) {
  return MP_SYSTEM(getcpu, cpu, node, unused);
}

int (*mp_clock_gettime)(clockid_t, struct timespec *) = gettime_by_system_call;
ptrdiff_t mp_rseq_offset;
static long (*get_cpu)(unsigned *, unsigned *, void *) = getcpu_by_system_call;
static uint64_t start_nanoseconds;

static uint64_t read_nanoseconds(void) {
  struct timespec time = {0, 0};
  mp_clock_gettime(CLOCK_MONOTONIC, &time);
  return (uint64_t)time.tv_sec * 1000 * NANOSECONDS_PER_MILLISECOND + (uint64_t)time.tv_nsec;
}

// Going to the vDSO directly also keeps libraries that fake the time out of malloc.
static void *vdso_symbol(const char *name, void *otherwise) {
  uintptr_t vdso = getauxval(AT_SYSINFO_EHDR);
  for (const struct link_map *module = _r_debug.r_map; vdso && module; module = module->l_next) {
    void *found = module->l_addr == vdso ? mp_symbol_in(module, name) : NULL;
    if (found)
      return found;
  }
  return otherwise;
}

void mp_clock_start(void) {
  mp_clock_gettime = vdso_symbol("__vdso_clock_gettime", gettime_by_system_call);
  get_cpu = vdso_symbol("__vdso_getcpu", getcpu_by_system_call);
  mp_rseq_offset = __rseq_offset;
  start_nanoseconds = read_nanoseconds();
}

uint64_t mp_clock_read(void) {
  return (read_nanoseconds() - start_nanoseconds) / NANOSECONDS_PER_MILLISECOND;
}

void mp_clock_refresh(struct mp_clock *clock) {
  clock->pulse = mp_clock_pulse();
  uint64_t nanoseconds = read_nanoseconds();
  if (nanoseconds - clock->read_at > BURST_NANOSECONDS)
    clock->stride = 0;
  else if (clock->stride < LONGEST_STRIDE)
    clock->stride += clock->stride + 1;
  // An eighth of the stride, so that a handful of quick calls is not yet a burst.
  clock->calls_left = clock->stride < LONGEST_STRIDE ? clock->stride / 8 : clock->stride / 4;
  clock->read_at = nanoseconds;
  clock->now = (nanoseconds - start_nanoseconds) / NANOSECONDS_PER_MILLISECOND;
}

uint32_t mp_current_cpu_slow(void) {
  unsigned cpu = 0;
  get_cpu(&cpu, NULL, NULL);
  return cpu;
}
