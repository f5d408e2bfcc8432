#include "recorder/thread.h"

#include "base/lock.h"
#include "ledger/reading.h"
#include "os/mapping.h"
#include "recorder/peak_tracker.h"
#include "recorder/scopes.h"
#include "recorder/thread_name.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/mman.h>

// glibc frees blocks after a thread's last key destructor has run, and only a sweep can reclaim a
// state taken that late. So a thread that has only freed takes a state of its own only after this
// many calls.
enum { RELEASES_BEFORE_KEEPING = 32 };

// A sweep makes a system call for each owned state. Sweeps are spaced to cost at most this many
// calls for each new thread.
enum { STATES_SWEPT_PER_THREAD = 4 };

struct mp_recorder_settings mp_recorder_settings;
struct mp_wiped_page mp_wiped;
MP_THREAD_VARIABLE struct mp_thread *mp_thread_ready_storage;

static MP_THREAD_VARIABLE struct {
  bool has_state;
  bool has_ended;
  uint8_t releases;
  uint8_t slow_depth; // Calls in progress that `mp_thread_ready` does not show.
  uint64_t serial;
  struct mp_thread *kept;
  void (*at_boundary)(void);
} this_thread_storage;
#define this_thread MP_THIS_THREAD(this_thread_storage)

static struct mp_ledger *ledger;
static struct mp_thread *newest; // Linked with a releasing exchange, and read with acquire.
static struct mp_lock_free_stack idle;
static struct mp_lock pause_lock, ended_lock;
static uint64_t forks, serials_used, code_changes;
static size_t states_in_use, owners_since_sweep;
static pthread_key_t end_key;
static bool has_end_key;
static bool admits_handlers; // See mp_threads_pause_outside().

struct mp_thread *mp_threads_newest(void) { return MP_ACQUIRE(newest); }
bool mp_thread_has_ended(void) { return this_thread.has_ended; }
bool mp_thread_is_interrupted(void) { return this_thread.kept && !mp_thread_ready; }
size_t mp_threads_recording(void) { return MP_LOAD(states_in_use); }

struct mp_ledger *mp_current_ledger(void) {
  if (MP_UNLIKELY(!MP_ACQUIRE(mp_wiped.epoch)) && ledger) {
    mp_signal_set mask = mp_signals_block(MP_ALL_SIGNALS);
    if (!MP_EXCHANGE(mp_wiped.is_claimed, true))
      mp_recorder_settings.on_fork();
    mp_signals_restore(mask);
    while (!MP_ACQUIRE(mp_wiped.epoch))
      mp_spin();
  }
  return ledger;
}

static void advance_epoch(void) {
  mp_current_ledger();
  MP_FETCH_ADD(mp_wiped.epoch, 1);
}

void mp_threads_note_code_change(void) {
  MP_FETCH_ADD(code_changes, 1);
  advance_epoch();
}

void mp_threads_note_name(pthread_t thread) {
  mp_thread_name_expire(thread);
  advance_epoch();
}

void mp_threads_pause(void) {
  mp_current_ledger();
  mp_lock_acquire(&pause_lock);
  advance_epoch();
}

void mp_threads_resume(void) { mp_lock_release(&pause_lock); }

static void wait_out_pause(struct mp_thread *self) {
  mp_signal_set mask = mp_signals_block(MP_ALL_SIGNALS); // A handler might dump while we hold it.
  MP_RELEASE(self->is_parked, true);                     // Pairs with the load in is_outside().
  mp_lock_acquire(&pause_lock);
  MP_STORE(self->is_parked, false);
  mp_lock_release(&pause_lock);
  mp_signals_restore(mask);
}

static struct mp_thread *create(void) {
  struct mp_thread *self =
      mp_map(sizeof *self + mp_recorder_settings.store->cache_size, "memprof thread", 0);
  if (!self)
    return NULL;
  mp_rule_cache_init(&self->walker.rules, &self->arena);
  mp_remembered_init(&self->remembered);
  self->older = MP_LOAD(newest);
  while (!MP_COMPARE_EXCHANGE(newest, self->older, self)) {
  }
  return self;
}

static struct mp_thread *take_idle(void) {
  const struct mp_store *store = mp_recorder_settings.store;
  struct mp_thread *self = (struct mp_thread *)mp_lock_free_pop(&idle);
  if (!self || !store->sharing || store->sharing->resume(self->store))
    return self;
  struct mp_thread *other = take_idle();
  mp_lock_free_push(&idle, &self->idle_link);
  return other;
}

static bool is_of_this_process(const struct mp_thread *self) {
  return ledger && MP_LOAD(self->first_key) == ledger->first_key;
}

static void make_idle(struct mp_thread *self, bool thread_has_ended) {
  const struct mp_store *store = mp_recorder_settings.store;
  if (is_of_this_process(self))
    mp_peak_unreserve(self);
  self->last_block = 0;
  if (store->sharing)
    store->sharing->park(self->store, thread_has_ended);
  MP_RELEASE(self->is_parked, true); // Pairs with the load in is_outside().
  mp_lock_free_push(&idle, &self->idle_link);
  MP_FETCH_ADD(states_in_use, -1);
}

static void retire(struct mp_thread *self) {
  if (is_of_this_process(self) && self->totals->thread.id) {
    const struct memprof_thread ended = self->totals->thread;
    mp_signal_set mask = mp_signals_block(MP_ALL_SIGNALS);
    mp_lock_acquire(&ended_lock);
    MP_STORE(self->totals->thread.id, 0);
    mp_rank_thread(ledger->view.header->ended_threads, ended);
    mp_lock_release(&ended_lock);
    mp_signals_restore(mask);
  }
  make_idle(self, true);
}

// The argument is not used: it may be left from an earlier thread on this stack that set it too
// late.
static void end_thread(void *unused) {
  (void)unused;
  struct mp_thread *self = this_thread.kept;
  this_thread.kept = NULL;
  this_thread.has_ended = true;
  if (!self)
    return;
  mp_scopes_end_thread(mp_current_ledger());
  bool usable = mp_thread_ready == self; // Not if a signal handler left the recorder by longjmp.
  mp_thread_ready = NULL;
  this_thread.slow_depth++;
  MP_SIGNAL_FENCE();
  mp_recorder_settings.on_thread_end(self);
  MP_STORE(self->owner_serial, 0);
  if (usable)
    retire(self);
  this_thread.slow_depth--;
}

// After a thread ends, its thread-local storage is eventually unmapped or gets another thread's
// serial. A futex wait with an expired deadline compares the word without any risk of a fault.
static bool has_owner_ended(const struct mp_thread *state, uint64_t serial) {
  const long result =
      MP_SYSTEM(futex, MP_LOAD(state->owner_storage), FUTEX_WAIT_BITSET_PRIVATE, (uint32_t)serial,
                &(struct timespec){0}, NULL, FUTEX_BITSET_MATCH_ANY);
  return result == -EFAULT || result == -EAGAIN;
}

// Sleeps by a futex, which every sandbox allows.
static void sleep_a_millisecond(void) {
  MP_SYSTEM(futex, &(uint32_t){0}, FUTEX_WAIT_PRIVATE, 0, (&(struct timespec){0, 1000L * 1000}));
}

// Whether no operation is using the state. The owner's `mp_thread_ready` lies as far from its
// serial as ours does, and is read with a futex for the same reason as that.
static bool is_outside(const struct mp_thread *state) {
  const uint64_t serial = MP_ACQUIRE(state->owner_serial);
  const uintptr_t ready = (uintptr_t)MP_LOAD(state->owner_storage) +
                          ((uintptr_t)&mp_thread_ready - (uintptr_t)&this_thread.serial);
  return !is_of_this_process(state) || MP_ACQUIRE(state->is_parked) ||
         (serial && (MP_SYSTEM(futex, ready, FUTEX_WAIT_BITSET_PRIVATE, (uint32_t)(uintptr_t)state,
                               &(struct timespec){0}, NULL, FUTEX_BITSET_MATCH_ANY) == -ETIMEDOUT ||
                     has_owner_ended(state, serial)));
}

// Waits for the other states that threads keep, or else for the borrowed ones.
static bool await_states(const struct mp_thread *self, bool are_kept) {
  enum { MOST_SLEEPS = 500 }; // Enough for a preempted thread to get a turn.
  int sleeps = 0;
  for (const struct mp_thread *state = mp_threads_newest(); state; state = state->older)
    for (; state != self && !!MP_LOAD(state->owner_serial) == are_kept && !is_outside(state);
         sleep_a_millisecond())
      if (++sleeps == MOST_SLEEPS)
        return false;
  return true;
}

// The fast path clears `mp_thread_ready` and reads the epoch with no fence between. So a thread
// that has missed the new epoch may seem outside until its store is visible, which the first sleep
// allows for. A thread that is outside after that stays outside, or parks.
//
// An operation that a signal has interrupted cannot end while the handler is parked. So at first
// handlers pass the pause, and afterwards the states that they have borrowed are waited for.
bool mp_threads_pause_outside(const struct mp_thread *self) {
  mp_lock_acquire(&pause_lock);
  MP_STORE(admits_handlers, true);
  advance_epoch();
  sleep_a_millisecond();
  const bool are_outside = !(self->borrowed && this_thread.kept) && await_states(self, true);
  MP_STORE(admits_handlers, false);
  __atomic_thread_fence(__ATOMIC_SEQ_CST); // Pairs with the fence in may_pass_pause().
  return are_outside && await_states(self, false);
}

// Retires the states of threads that ended with no key destructor left to run.
static bool sweep_if_due(void) {
  size_t owners = MP_LOAD(owners_since_sweep);
  if (!owners || owners * STATES_SWEPT_PER_THREAD < MP_LOAD(states_in_use) ||
      !MP_COMPARE_EXCHANGE(owners_since_sweep, owners, 0))
    return false;
  for (struct mp_thread *state = mp_threads_newest(); state; state = state->older) {
    uint64_t serial = MP_ACQUIRE(state->owner_serial); // Pairs with the release in keep().
    if (serial && is_of_this_process(state) && has_owner_ended(state, serial) &&
        MP_COMPARE_EXCHANGE(state->owner_serial, serial, 0))
      retire(state);
  }
  return true;
}

static void keep(struct mp_thread *self) {
  this_thread.kept = self;
  MP_STORE(self->owner_storage, &this_thread.serial);
  MP_RELEASE(self->owner_serial, this_thread.serial);
  if (!has_end_key)
    return;
  pthread_setspecific(end_key, self); // Ours is among the first keys, which need no memory.
  mp_recorder_settings.on_thread_start(self);
}

// Drops what the state has cached about another thread's stack, which may be unmapped by now.
static void adapt_to_this_stack(struct mp_thread *self) {
  if (!this_thread.serial)
    this_thread.serial = MP_FETCH_ADD(serials_used, 1) + 1;
  if (self->stack_serial == this_thread.serial)
    return;
  self->stack_serial = this_thread.serial;
  self->walker.probe = (struct mp_stack_probe){.floor = 0};
  mp_remembered_hand_over(&self->remembered);
}

static struct mp_thread *find_state(enum mp_thread_purpose purpose) {
  bool keeps = !this_thread.has_state && !this_thread.has_ended &&
               (purpose == MP_TO_ALLOCATE || ++this_thread.releases > RELEASES_BEFORE_KEEPING);
  this_thread.has_state |= keeps;
  MP_SIGNAL_FENCE();
  struct mp_thread *self = take_idle();
  if (keeps)
    MP_FETCH_ADD(owners_since_sweep, 1);
  if (!self && sweep_if_due())
    self = take_idle();
  if (!self && !(self = create())) {
    this_thread.has_state &= !keeps;
    return NULL;
  }
  MP_STORE(self->is_parked, false);
  MP_FETCH_ADD(states_in_use, 1);
  self->borrowed = !keeps;
  if (keeps || purpose == MP_TO_ALLOCATE)
    adapt_to_this_stack(self);
  if (keeps)
    keep(self);
  return self;
}

static bool join_ledger(struct mp_thread *self) {
  struct mp_entry_maker maker = {.ledger = ledger, .last = &self->last_chunks};
  self->last_chunks.count = 0;
  maker.totals = ledger ? mp_ledger_take(ledger, &maker.buffer, sizeof(struct mp_thread_totals),
                                         _Alignof(struct mp_thread_totals))
                        : 0;
  if (!maker.totals)
    return false;
  self->maker = maker;
  MP_STORE(self->first_key, maker.ledger->first_key); // A sweep reads it from another thread.
  self->peak_tracker = &maker.ledger->view.header->malloc.peak_tracker;
  self->totals = mp_ledger_at(&maker.ledger->view, maker.totals);
  self->net_at_notice = 0;
  self->clock = (struct mp_clock){0};
  mp_shards_reset(&self->shards, MP_FETCH_ADD(maker.ledger->thread_totals_count, 1));
  mp_ledger_push(&maker.ledger->view.header->malloc.newest_thread_totals, &self->totals->older,
                 maker.totals);
  return true;
}

static void learn_name(struct mp_thread *self) {
  const uint16_t name = mp_thread_name_in(self->maker.ledger);
  struct memprof_thread *thread = &self->totals->thread;
  if (!self->borrowed && !thread->id)
    *thread = (struct memprof_thread){.id = mp_thread_id()};
  thread->name = name;
  if (name != self->maker.thread_name)
    mp_remembered_clear(&self->remembered);
  self->maker.thread_name = name;
}

// Whether this is a signal handler whose thread the pause is still waiting for. If so, the fence
// lets mp_threads_pause_outside() see that the handler's state is not parked.
static bool may_pass_pause(const struct mp_thread *self) {
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  return self->borrowed && this_thread.kept && MP_LOAD(admits_handlers);
}

static bool catch_up(struct mp_thread *self, enum mp_thread_purpose purpose) {
  const uint64_t epoch = MP_ACQUIRE(mp_wiped.epoch);
  if (mp_lock_is_held(&pause_lock) && !may_pass_pause(self))
    wait_out_pause(self);
  if (!is_of_this_process(self) && !join_ledger(self))
    return false;
  if (!self->borrowed || purpose == MP_TO_ALLOCATE)
    learn_name(self);
  if (self->code_changes_seen != MP_LOAD(code_changes)) {
    self->code_changes_seen = MP_LOAD(code_changes);
    mp_rule_cache_clear(&self->walker.rules);
    mp_remembered_clear(&self->remembered);
  }
  self->epoch = epoch;
  return true;
}

static void put_away(struct mp_thread *self) {
  if (self->borrowed)
    make_idle(self, false);
  else
    mp_thread_ready = self;
}

// A thread that keeps no state takes the slow paths anyway.
void mp_thread_call_at_boundary(void (*function)(void)) {
  this_thread.at_boundary = function;
  if (this_thread.kept) {
    this_thread.kept->epoch = UINT64_MAX;
    this_thread.kept->due |= MP_DUE_TO_TIME;
  }
}

// Calls the function that mp_thread_call_at_boundary() has left, if any.
static void cross_boundary(void) {
  void (*const function)(void) = this_thread.at_boundary;
  if (MP_UNLIKELY(function)) {
    this_thread.at_boundary = NULL;
    function();
  }
}

struct mp_thread *mp_thread_enter_slow(enum mp_thread_purpose purpose) {
  cross_boundary();
  mp_current_ledger();
  struct mp_thread *self = mp_thread_ready;
  mp_thread_ready = NULL;
  this_thread.slow_depth++;
  MP_SIGNAL_FENCE();
  self = self ?: find_state(purpose);
  if (self && !catch_up(self, purpose)) {
    self->epoch = UINT64_MAX;
    put_away(self);
    self = NULL;
  }
  if (self)
    mp_thread_tick(self);
  this_thread.slow_depth -= !self || !self->borrowed;
  return self;
}

static uint64_t rough_heap_size(const struct mp_thread *self) {
  const int64_t size =
      MP_LOAD(self->peak_tracker->reserved) - MP_LOAD(self->totals->reserved) + self->totals->net;
  return size > 0 ? (uint64_t)size : 0;
}

// If `on_due` starts a dump, this thread is outside the recorder and its operation is complete.
void mp_thread_leave_slow(struct mp_thread *self) {
  const unsigned due = self->due;
  const uint64_t now = self->clock.now;
  const uint64_t size = rough_heap_size(self);
  const bool was_borrowed = self->borrowed;
  self->due = 0;
  this_thread.slow_depth += !was_borrowed;
  MP_SIGNAL_FENCE();
  put_away(self);
  cross_boundary();
  if (due)
    mp_recorder_settings.on_due(due, now, size);
  this_thread.slow_depth--;
}

void mp_thread_tick(struct mp_thread *self) {
  enum { PAUSE_MILLISECONDS = 20 };
  const struct mp_store *store = mp_recorder_settings.store;
  uint64_t before = self->clock.now;
  mp_clock_refresh(&self->clock);
  if (self->clock.now == before)
    return;
  if (store->sharing)
    store->sharing->tidy(self->store);
  if (self->clock.now - before >= PAUSE_MILLISECONDS && mp_recorder_settings.on_waking)
    mp_recorder_settings.on_waking(self->clock.now, rough_heap_size(self));
  self->due |= MP_DUE_TO_TIME;
}

void mp_threads_start(void) {
  has_end_key = mp_recorder_settings.on_thread_end && !pthread_key_create(&end_key, end_thread);
  mp_forks_are_noticed = !MP_SYSTEM(madvise, &mp_wiped, sizeof mp_wiped, MADV_WIPEONFORK);
}

// The count of forks gives an epoch that no state has seen, even in an ancestor process.
void mp_threads_use(struct mp_ledger *opened) {
  mp_scopes_after_fork(opened);
  ledger = opened;
  MP_STORE(mp_wiped.is_claimed, true);
  MP_RELEASE(mp_wiped.epoch, ++forks << 40);
}

// The states of threads that did not survive the fork may be half updated, and are never used
// again.
struct mp_ledger *mp_threads_after_fork(bool *is_in_use) {
  const bool has_state = this_thread.has_state && !this_thread.has_ended;
  *is_in_use = this_thread.slow_depth || (has_state && !mp_thread_ready);
  pause_lock = ended_lock = (struct mp_lock){0};
  admits_handlers = false;
  states_in_use = has_state + this_thread.slow_depth;
  return ledger;
}
