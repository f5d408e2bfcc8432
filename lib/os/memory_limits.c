#include "os/memory_limits.h"

#include "base/lock.h"
#include "os/signal_mask.h"

// Our memory grows with the heap. So when the program sets a hard limit, the kernel gets twice that
// limit, plus what we have mapped, plus this margin.
#define LEAST_HARD_ROOM (64 * MP_MIB)

// The thread that holds the lock may be stopped, so a thread that maps memory gives up after this
// many tries.
enum { LOCK_TRIES = 10000 };

static struct limit {
  int resource;
  struct rlimit programs; // What the program has set or inherited.
  struct rlimit kernels;  // What the kernel had when we last read or set the limit.
} limits[] = {{.resource = RLIMIT_AS}, {.resource = RLIMIT_DATA}};

static struct mp_lock lock;
static long owner; // The process id, or 0 before start-up.
static bool is_any_finite, is_address_space_finite;
static size_t mapped, reserved;

static rlim_t add_up_to_infinity(rlim_t limit, size_t more) {
  return limit + mp_min(more, RLIM_INFINITY - limit);
}

// The bytes to add to the program's limit, including `coming` bytes about to be mapped. A program
// that sets RLIMIT_AS above our huge reservations must have measured its own size, so its limit
// includes them already.
static size_t our_share(const struct limit *limit, rlim_t programs, size_t coming) {
  const bool is_reservation = coming >= MP_LEAST_RESERVATION;
  const size_t reservations = MP_LOAD(reserved) + (is_reservation ? coming : 0);
  return MP_LOAD(mapped) + (is_reservation ? 0 : coming) +
         (limit->resource == RLIMIT_AS && programs < reservations ? reservations : 0);
}

static void note_which_are_finite(void) {
  MP_STORE(is_address_space_finite, limits[0].programs.rlim_cur != RLIM_INFINITY);
  MP_STORE(is_any_finite,
           (limits[0].programs.rlim_cur & limits[1].programs.rlim_cur) != RLIM_INFINITY);
}

// A value that we did not set came from a raw system call or another process, and counts as the
// program's.
static long read_from_kernel(struct limit *limit) {
  struct rlimit now = {RLIM_INFINITY, RLIM_INFINITY};
  const long error = MP_SYSTEM(prlimit64, 0, limit->resource, NULL, &now);
  if (error)
    return error;
  if (now.rlim_cur != limit->kernels.rlim_cur)
    limit->programs.rlim_cur = now.rlim_cur;
  if (now.rlim_max != limit->kernels.rlim_max)
    limit->programs.rlim_max = now.rlim_max;
  limit->kernels = now;
  return 0;
}

static long write_to_kernel(struct limit *limit, rlim_t programs_soft, rlim_t hard, size_t coming) {
  const rlim_t soft = add_up_to_infinity(programs_soft, our_share(limit, programs_soft, coming));
  const struct rlimit wanted = {mp_min(soft, hard), hard};
  if (wanted.rlim_cur == limit->kernels.rlim_cur && hard == limit->kernels.rlim_max)
    return 0;
  const long error = MP_SYSTEM(prlimit64, 0, limit->resource, &wanted, NULL);
  if (!error)
    limit->kernels = wanted;
  return error;
}

void mp_limits_start(void) {
  for (struct limit *limit = limits; limit < limits + MP_COUNT(limits); limit++) {
    limit->programs = limit->kernels = (struct rlimit){RLIM_INFINITY, RLIM_INFINITY};
    if (read_from_kernel(limit))
      return;
  }
  owner = MP_SYSTEM(getpid);
  note_which_are_finite();
}

void mp_limits_after_fork(void) {
  lock = (struct mp_lock){0};
  owner = owner ? MP_SYSTEM(getpid) : 0;
}

// False in a process that only shares our memory, as after vfork(), since it has its own limits.
static bool is_owner(void) { return owner > 0 && owner == MP_SYSTEM(getpid); }

static bool try_to_lock(void) {
  for (int tries = 0; tries < LOCK_TRIES; tries++, mp_spin())
    if (mp_lock_try_acquire(&lock))
      return true;
  return false;
}

void mp_limits_make_room(size_t size) {
  if (MP_LIKELY(!MP_LOAD(is_any_finite)) || !is_owner())
    return;
  const mp_signal_set mask = mp_signals_block(MP_ALL_SIGNALS);
  if (try_to_lock()) {
    for (struct limit *limit = limits; limit < limits + MP_COUNT(limits); limit++)
      if (limit->programs.rlim_cur != RLIM_INFINITY && !read_from_kernel(limit))
        write_to_kernel(limit, limit->programs.rlim_cur, limit->kernels.rlim_max, size);
    mp_lock_release(&lock);
  }
  mp_signals_restore(mask);
}

static size_t *sum_for(size_t size) { return size >= MP_LEAST_RESERVATION ? &reserved : &mapped; }

void mp_limits_note_mapped(size_t size) {
  MP_FETCH_ADD(*sum_for(size), mp_round_up(size, MP_PAGE_SIZE));
}

void mp_limits_note_unmapped(size_t size) {
  MP_FETCH_ADD(*sum_for(size), -mp_round_up(size, MP_PAGE_SIZE));
}

bool mp_limits_cover(int process, int resource) {
  return (resource == RLIMIT_AS || resource == RLIMIT_DATA) && (!process || process == owner) &&
         is_owner() && mp_sandbox_allows(SYS_prlimit64, (long[6]){0, resource});
}

// Raising a hard limit needs privilege. If the program raises its own, we raise the kernel's too,
// so that the kernel makes that check.
static rlim_t kernels_hard_limit(const struct limit *limit, rlim_t wanted) {
  const rlim_t room = our_share(limit, wanted, 0) + LEAST_HARD_ROOM,
               padded = add_up_to_infinity(add_up_to_infinity(wanted, wanted), room);
  if (wanted > limit->programs.rlim_max)
    return mp_max(padded, add_up_to_infinity(limit->kernels.rlim_max, 1));
  return mp_min(padded, limit->kernels.rlim_max);
}

static long set(struct limit *limit, struct rlimit wanted) {
  if (wanted.rlim_cur > wanted.rlim_max)
    return -EINVAL;
  const long error =
      write_to_kernel(limit, wanted.rlim_cur, kernels_hard_limit(limit, wanted.rlim_max), 0);
  if (!error)
    limit->programs = wanted;
  return error;
}

long mp_limits_change(int resource, const struct rlimit *wanted, struct rlimit *old) {
  struct limit *limit = &limits[resource == RLIMIT_DATA];
  const struct rlimit given = wanted ? *wanted : (struct rlimit){0, 0};
  const mp_signal_set mask = mp_signals_block(MP_ALL_SIGNALS);
  mp_lock_acquire(&lock);
  long error = read_from_kernel(limit);
  const struct rlimit before = limit->programs;
  if (!error && wanted)
    error = set(limit, given);
  note_which_are_finite();
  mp_lock_release(&lock);
  mp_signals_restore(mask);
  if (!error && old)
    *old = before;
  return error;
}

// A value that differs from the one we set was set by a vfork() child for itself, and is kept.
void mp_limits_before_exec(void) {
  for (const struct limit *limit = limits;
       MP_LOAD(is_any_finite) && limit < limits + MP_COUNT(limits); limit++) {
    struct rlimit now = {0, 0};
    if (MP_SYSTEM(prlimit64, 0, limit->resource, NULL, &now))
      continue;
    if (now.rlim_max == limit->kernels.rlim_max)
      now.rlim_max = limit->programs.rlim_max;
    if (now.rlim_cur == limit->kernels.rlim_cur)
      now.rlim_cur = limit->programs.rlim_cur;
    now.rlim_cur = mp_min(now.rlim_cur, now.rlim_max);
    MP_SYSTEM(prlimit64, 0, limit->resource, &now, NULL);
  }
}

void mp_limits_after_failed_exec(void) { mp_limits_make_room(0); }

bool mp_address_space_is_limited(void) { return MP_LOAD(is_address_space_finite); }
