#include "os/clock.h"

#include "loader/next_symbol.h"
#include "os/mapping.h"
#include "os/system_call.h"

#include <link.h>
#include <sys/auxv.h>

enum {
  NANOSECONDS_PER_MILLISECOND = 1000 * 1000,
  // The stride doubles whenever two refreshes are at most this far apart.
  BURST_NANOSECONDS = 50 * 1000,
  LONGEST_STRIDE = 256, // Bounds the calls between two readings during a burst.
  VDSO_DATA_PAGES = 8,  // How many pages below the vDSO are searched for the coarse clock.
  LONGEST_TICK_NANOSECONDS = 100 * NANOSECONDS_PER_MILLISECOND, // With a wide margin.
};

static int gettime_by_system_call(clockid_t which, struct timespec *time) {
  return (int)MP_SYSTEM(clock_gettime, which, time);
}

static long getcpu_by_system_call(unsigned *cpu, unsigned *node, void *unused) {
  return MP_SYSTEM(getcpu, cpu, node, unused);
}

static const struct timespec no_coarse_time;
const volatile struct timespec *mp_coarse_time = &no_coarse_time;
static int (*get_time)(clockid_t, struct timespec *) = gettime_by_system_call;
static int (*fine_get_time)(clockid_t, struct timespec *) = gettime_by_system_call;
ptrdiff_t mp_cpu_number_offset;
static long (*get_cpu)(unsigned *, unsigned *, void *) = getcpu_by_system_call;
static uint64_t start_nanoseconds;

static uint64_t read_nanoseconds(clockid_t which) {
  struct timespec time = {0, 0};
  get_time(which, &time);
  return (uint64_t)time.tv_sec * 1000 * NANOSECONDS_PER_MILLISECOND + (uint64_t)time.tv_nsec;
}

// Calling the vDSO directly also bypasses libraries that fake the time, which may allocate.
static void *vdso_symbol(const char *name, void *otherwise) {
  uintptr_t vdso = getauxval(AT_SYSINFO_EHDR);
  for (const struct link_map *module = _r_debug.r_map; vdso && module; module = module->l_next) {
    void *found = module->l_addr == vdso ? mp_symbol_in(module, name) : NULL;
    if (found)
      return found;
  }
  return otherwise;
}

// Even calling the coarse clock costs a tenth of a malloc, so we read its value in place. The value
// lies in a data page just below the vDSO, whose layout is private, so we search for the current
// value. A tick during the search spoils it, so each page is tried twice. The word that is found
// only triggers reads of the real clock.
__attribute__((no_sanitize("address"))) static void find_coarse_time(void) {
  uintptr_t vdso = getauxval(AT_SYSINFO_EHDR);
  for (size_t step = 0; vdso && step < (size_t)2 * VDSO_DATA_PAGES; step++) {
    uintptr_t page = vdso - (step % VDSO_DATA_PAGES + 1) * MP_PAGE_SIZE;
    struct timespec coarse;
    if (!mp_is_readable(page) || get_time(CLOCK_MONOTONIC_COARSE, &coarse))
      continue;
    for (size_t offset = 0; offset <= MP_PAGE_SIZE - sizeof coarse; offset += sizeof(long)) {
      const volatile struct timespec *candidate = (const struct timespec *)(page + offset);
      if (candidate->tv_sec == coarse.tv_sec && candidate->tv_nsec == coarse.tv_nsec) {
        mp_coarse_time = candidate;
        return;
      }
    }
  }
}

// A change of time namespace replaces the vDSO's data pages, so the address may be out of date.
static void check_coarse_time(void) {
  struct timespec coarse;
  if (mp_coarse_time != &no_coarse_time && !get_time(CLOCK_MONOTONIC_COARSE, &coarse) &&
      mp_coarse_time->tv_sec == coarse.tv_sec && mp_coarse_time->tv_nsec == coarse.tv_nsec)
    return;
  mp_coarse_time = &no_coarse_time;
  find_coarse_time();
}

// Never negative, even after a change of time namespace that we did not see.
static uint64_t milliseconds_at(uint64_t nanoseconds) {
  int64_t elapsed = (int64_t)(nanoseconds - start_nanoseconds);
  return elapsed > 0 ? (uint64_t)elapsed / NANOSECONDS_PER_MILLISECOND : 0;
}

uint64_t mp_clock_date(void) { return read_nanoseconds(CLOCK_REALTIME); }

uint64_t mp_clock_origin(void) { return start_nanoseconds; }

uint64_t mp_clock_before_jump(void) {
  return read_nanoseconds(CLOCK_MONOTONIC) - start_nanoseconds;
}

void mp_clock_after_jump(uint64_t before) {
  check_coarse_time();
  start_nanoseconds = read_nanoseconds(CLOCK_MONOTONIC) - before;
}

static int gettime_coarsely(clockid_t which, struct timespec *time) {
  return fine_get_time(which == CLOCK_REALTIME ? CLOCK_REALTIME_COARSE : CLOCK_MONOTONIC_COARSE,
                       time);
}

void mp_clock_avoid_counter(void) { get_time = gettime_coarsely; }

void mp_clock_start(void) {
  fine_get_time = vdso_symbol(MP_VDSO_PREFIX "clock_gettime", gettime_by_system_call);
  get_time = get_time == gettime_coarsely ? get_time : fine_get_time;
  get_cpu = vdso_symbol(MP_VDSO_PREFIX "getcpu", getcpu_by_system_call);
  const ptrdiff_t *area = mp_first_symbol("__rseq_offset");
  mp_cpu_number_offset = area ? *area + (ptrdiff_t)sizeof(uint32_t) : 0;
  mp_clock_after_jump(0);
}

uint64_t mp_clock_read(void) { return milliseconds_at(read_nanoseconds(CLOCK_MONOTONIC)); }

uint64_t mp_clock_nanoseconds(void) { return read_nanoseconds(CLOCK_MONOTONIC); }

void mp_clock_refresh(struct mp_clock *clock) {
  const uint64_t last_stamp = clock->tick_stamp;
  clock->tick_stamp = mp_clock_tick_stamp();
  uint64_t nanoseconds = read_nanoseconds(CLOCK_MONOTONIC);
  // If the word has not changed for this long, it is not the coarse clock: it matched by chance.
  if (nanoseconds - clock->read_at > LONGEST_TICK_NANOSECONDS && last_stamp &&
      last_stamp == mp_clock_tick_stamp())
    MP_STORE(mp_coarse_time, &no_coarse_time);
  if (nanoseconds - clock->read_at > BURST_NANOSECONDS || mp_coarse_time == &no_coarse_time)
    clock->stride = 0;
  else if (clock->stride < LONGEST_STRIDE)
    clock->stride += clock->stride + 1;
  // An eighth of the stride, so that a handful of quick calls is not yet a burst.
  clock->calls_left = clock->stride < LONGEST_STRIDE ? clock->stride / 8 : clock->stride / 4;
  clock->read_at = nanoseconds;
  clock->now = milliseconds_at(nanoseconds);
}

uint32_t mp_current_cpu_slow(void) {
  unsigned cpu = 0;
  get_cpu(&cpu, NULL, NULL);
  return cpu;
}
