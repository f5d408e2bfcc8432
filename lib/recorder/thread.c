#include "recorder/thread.h"

#include "common/lock.h"
#include "common/mapping.h"
#include "recorder/level.h"
#include "recorder/timeline.h"

#include <pthread.h>

// glibc frees a few blocks after a thread's last key destructor. A state taken then would never
// come back, so a thread that has only freed keeps one only after this many calls.
enum { RELEASES_BEFORE_KEEPING = 32 };

struct mp_recorder_settings mp_recorder_settings;
uint64_t mp_epoch;
uint64_t mp_first_identity = 1;
MP_THREAD_LOCAL struct mp_thread *mp_thread_ready;

static MP_THREAD_LOCAL struct {
  bool has_state;
  bool has_ended;
  uint8_t releases;
  uint64_t serial;
} this_thread;

static struct mp_thread *newest; // Linked with a releasing exchange, and read with acquire.
static struct mp_pool idle;
static struct mp_lock pause_lock;
static uint64_t identities_used, serials_used, code_changes;
static int64_t threads_with_state;
static pthread_key_t end_key;

struct mp_thread *mp_threads_newest(void) { return MP_ACQUIRE(newest); }
bool mp_threads_are_many(void) { return MP_LOAD(threads_with_state) > 1; }

void mp_threads_note_code_change(void) {
  MP_FETCH_ADD(code_changes, 1);
  MP_FETCH_ADD(mp_epoch, 1);
}

mp_signal_set mp_threads_pause(void) {
  mp_signal_set mask = mp_signals_block(MP_ALL_SIGNALS);
  mp_lock_acquire(&pause_lock);
  MP_FETCH_ADD(mp_epoch, 1);
  return mask;
}

void mp_threads_resume(mp_signal_set mask) {
  mp_lock_release(&pause_lock);
  mp_signals_restore(mask);
}

static void wait_out_pause(void) {
  mp_signal_set mask = mp_signals_block(MP_ALL_SIGNALS); // A handler might dump while we hold it.
  mp_lock_acquire(&pause_lock);
  mp_threads_resume(mask);
}

static struct mp_thread *create(void) {
  struct mp_thread *self = mp_map(sizeof *self, "memprof thread", 0);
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
  struct mp_thread *self = (struct mp_thread *)mp_pool_take(&idle);
  if (!self)
    return create();
  if (mp_store_cache_resume(&self->store))
    return self;
  struct mp_thread *other = take_idle();
  mp_pool_put(&idle, &self->idle_link);
  return other;
}

static void make_idle(struct mp_thread *self, bool for_long) {
  if (self->identity >= mp_first_identity)
    mp_level_publish(self);
  self->last_block = 0;
  mp_store_cache_park(&self->store, for_long);
  mp_pool_put(&idle, &self->idle_link);
}

void mp_thread_give_back(struct mp_thread *self) { make_idle(self, false); }

static void end_thread(void *state) {
  struct mp_thread *self = state;
  this_thread.has_ended = true;
  bool usable = mp_thread_ready == self; // Not if a signal handler left the recorder by longjmp.
  mp_thread_ready = NULL;
  MP_SIGNAL_FENCE();
  mp_recorder_settings.on_thread_end(self);
  if (usable)
    make_idle(self, true);
  MP_FETCH_ADD(threads_with_state, -1);
  mp_level_note_thread_end();
}

// What the state knows of another thread's stack is of no use, and that stack may be unmapped.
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
  bool keep = !this_thread.has_state && !this_thread.has_ended &&
              (purpose == MP_TO_ALLOCATE || ++this_thread.releases > RELEASES_BEFORE_KEEPING);
  this_thread.has_state |= keep;
  MP_SIGNAL_FENCE();
  struct mp_thread *self = take_idle();
  if (!self) {
    this_thread.has_state &= !keep;
    return NULL;
  }
  self->borrowed = !keep;
  if (keep || purpose == MP_TO_ALLOCATE)
    adapt_to_this_stack(self);
  if (keep) {
    MP_FETCH_ADD(threads_with_state, 1);
    pthread_setspecific(end_key, self); // Ours is among the first keys, which need no memory.
    mp_recorder_settings.on_thread_start(self);
  }
  return self;
}

static void catch_up(struct mp_thread *self) {
  self->epoch = MP_ACQUIRE(mp_epoch);
  if (mp_lock_is_held(&pause_lock))
    wait_out_pause();
  if (self->identity < mp_first_identity) {
    self->balance = 0;
    self->clock = (struct mp_clock){0};
    MP_STORE(self->identity, MP_FETCH_ADD(identities_used, 1) + 1);
    mp_site_table_clear(&self->sites);
    mp_remembered_clear(&self->remembered);
  }
  if (self->code_changes_seen != MP_LOAD(code_changes)) {
    self->code_changes_seen = MP_LOAD(code_changes);
    mp_rule_cache_clear(&self->walker.rules);
    mp_remembered_clear(&self->remembered);
  }
}

struct mp_thread *mp_thread_enter_slow(enum mp_thread_purpose purpose) {
  struct mp_thread *self = mp_thread_ready;
  mp_thread_ready = NULL;
  MP_SIGNAL_FENCE();
  if (!self && !(self = find_state(purpose)))
    return NULL;
  catch_up(self);
  mp_thread_tick(self);
  return self;
}

void mp_thread_tick(struct mp_thread *self) {
  uint64_t before = self->clock.now;
  mp_clock_refresh(&self->clock);
  if (self->clock.now == before)
    return;
  mp_store_cache_tidy(&self->store);
  mp_timeline_tick(self->clock.now);
  mp_recorder_settings.on_tick(self->clock.now);
}

void mp_threads_start(void) { pthread_key_create(&end_key, end_thread); }

// The states of threads that did not come along may be half updated, and are never used again.
void mp_threads_after_fork(void) {
  pause_lock = (struct mp_lock){0};
  threads_with_state = this_thread.has_state && !this_thread.has_ended;
  mp_first_identity = identities_used + 1;
  mp_epoch++;
}
