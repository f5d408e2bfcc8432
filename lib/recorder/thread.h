// Thread state: everything that one thread needs to record without touching shared words.
//
// A thread gets its state at its first allocation and gives it up when it ends, for a later thread
// to carry on with. A call that finds none, because the thread has ended or because a signal
// handler interrupted the recorder, borrows an idle one for that call.
//
// Invariant: a state is used by one call at a time: `mp_thread_ready` is NULL while it is in use.
//            States are never unmapped.
// Ordering:  whoever needs every thread's attention changes the facts and then increments
//            `mp_epoch`; a thread that sees it differ acquires it in mp_thread_enter_slow().
#pragma once

#include "common/clock.h"
#include "common/pool.h"
#include "common/signal_mask.h"
#include "recorder/site.h"
#include "unwind/remembered.h"

struct mp_thread {
  struct mp_pool_link idle_link;
  uint64_t epoch;
  uint64_t identity; // Unique for each state in each process of a fork tree.
  int64_t balance;   // Bytes allocated less bytes freed, and not yet published.
  uintptr_t last_block;
  uint64_t last_allocation_time;
  bool borrowed;
  struct mp_clock clock;
  struct mp_remembered remembered;
  uint64_t code_changes_seen;
  uint64_t stack_serial; // Of the thread that last walked with it.
  struct mp_arena arena;
  struct mp_thread *older;
  void *signal_stack; // For the runtime's signal handling.
  struct mp_store_cache store;
  struct mp_site_table sites;
  struct mp_walker walker;
};

// What the runtime wants to hear of. They are called inside the recorder, between operations.
struct mp_recorder_settings {
  size_t depth_limit;
  void (*on_thread_start)(struct mp_thread *self);
  void (*on_thread_end)(struct mp_thread *self);
  void (*on_tick)(uint64_t now);
  void (*on_growth)(uint64_t heap_size);
};

MP_SHARED struct mp_recorder_settings mp_recorder_settings;
MP_SHARED uint64_t mp_epoch;
MP_SHARED MP_THREAD_LOCAL struct mp_thread *mp_thread_ready;

void mp_threads_start(void);
void mp_threads_after_fork(void);

// Sites with an owner below this are from before a fork, and their blocks are not counted.
MP_SHARED uint64_t mp_first_identity;

// The newest state; the others follow through `older`.
struct mp_thread *mp_threads_newest(void);

// Whether more than one thread has a state.
bool mp_threads_are_many(void);

// Makes every thread forget what it knows about code addresses.
void mp_threads_note_code_change(void);

// Between these two, other threads wait when they enter the recorder. This thread's
// signals are blocked meanwhile, so it never waits for itself.
mp_signal_set mp_threads_pause(void);
void mp_threads_resume(mp_signal_set mask);

void mp_thread_tick(struct mp_thread *self);
void mp_thread_give_back(struct mp_thread *self);

// Returns NULL if mp_thread_enter_slow() is needed.
MP_INLINE struct mp_thread *mp_thread_enter_quickly(void) {
  struct mp_thread *self = mp_thread_ready;
  if (MP_UNLIKELY(!self || self->epoch != MP_LOAD(mp_epoch)))
    return NULL;
  mp_thread_ready = NULL;
  MP_SIGNAL_FENCE();
  if (MP_UNLIKELY(mp_clock_is_stale(&self->clock)))
    mp_thread_tick(self);
  return self;
}

enum mp_thread_purpose { MP_TO_ALLOCATE, MP_TO_RELEASE };

// Returns NULL when out of memory.
struct mp_thread *mp_thread_enter_slow(enum mp_thread_purpose purpose);

MP_INLINE struct mp_thread *mp_thread_enter(enum mp_thread_purpose purpose) {
  struct mp_thread *self = mp_thread_enter_quickly();
  return MP_LIKELY(self) ? self : mp_thread_enter_slow(purpose);
}

// After mp_thread_enter_quickly().
MP_INLINE void mp_thread_leave_quickly(struct mp_thread *self) {
  MP_SIGNAL_FENCE();
  mp_thread_ready = self;
}

// `self` may be NULL.
MP_INLINE void mp_thread_leave(struct mp_thread *self) {
  if (MP_LIKELY(self && !self->borrowed))
    mp_thread_leave_quickly(self);
  else if (self)
    mp_thread_give_back(self);
}
