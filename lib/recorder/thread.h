// Thread state: everything that one thread needs to record without touching shared words.
//
// A thread gets its state at its first allocation and gives it up when it ends, for a later thread
// to carry on with. A call that finds none, because the thread has ended or because a signal
// handler interrupted the recorder, borrows an idle one for that call.
//
// Invariant: a state is used by one call at a time: `mp_thread_ready` is NULL while it is in use.
//            States are never unmapped.
// Ordering:  whoever needs every thread's attention changes the facts and then increments the
//            epoch; a thread that sees it differ acquires it in mp_thread_enter_slow().
#pragma once

#include "base/lock_free_stack.h"
#include "blocks/store.h"
#include "os/clock.h"
#include "os/signal_mask.h"
#include "recorder/shards.h"
#include "unwind/remembered.h"

// Why there is work to do on leaving the recorder.
enum {
  MP_DUE_TO_TIME = 1,
  MP_DUE_TO_GROWTH = 2,
  MP_DUE_TO_SHRINKING = 4,
  MP_DUE_TO_NEW_STACKS = 8,
  MP_DUE_TO_INHERITED = 16, // Many blocks from before a fork have been freed.
};

struct mp_thread {
  struct mp_lock_free_link idle_link;
  uint64_t epoch;
  struct mp_thread_totals *totals;
  struct mp_peak_tracker *peak_tracker;
  uintptr_t last_block;
  uint64_t tick; // Counts the allocations of this state, whichever thread had it; see tally.h.
  uint8_t due;
  bool borrowed;
  struct mp_clock clock;
  struct mp_remembered remembered;
  struct mp_entry_maker maker;
  uint64_t first_key; // Of the ledger that all this belongs to.
  int64_t net_at_notice;
  uint64_t code_changes_seen;
  uint64_t stack_serial; // Of the thread that last walked with it.
  // The serial of the thread that has it, or 0 if it is idle or borrowed, and where that thread
  // keeps the same number. Whoever exchanges it for 0 may retire the state.
  uint64_t keeper_serial;
  const uint64_t *keeper_storage;
  struct mp_arena arena;
  struct mp_thread *older;
  void *signal_stack; // For the runtime's signal handling.
  struct mp_last_chunks last_chunks;
  struct mp_walker walker;
  struct mp_shards shards;
  char store[] __attribute__((aligned(MP_CACHE_LINE))); // The block store's cache.
};

struct mp_recorder_settings {
  const struct mp_store *store;
  size_t depth_limit, stack_limit;
  // These two are called inside the recorder, between operations. Without them, the end of a thread
  // is noticed only when a later thread finds no idle state.
  void (*on_thread_start)(struct mp_thread *self);
  void (*on_thread_end)(struct mp_thread *self);
  void (*on_new_module)(uintptr_t address); // May be NULL. For each frame of a stack that has one.
  bool (*is_left_out)(uintptr_t address);   // May be NULL. For the innermost frames.
  // These two outside it. The second is for a child that no fork handler has run in.
  void (*on_due)(unsigned reasons, uint64_t now, uint64_t heap_size);
  void (*on_fork)(void);
  // May be NULL. Inside the recorder, before the first operation after a pause.
  void (*on_waking)(uint64_t now, uint64_t heap_size);
};

// The kernel makes this page zeros in every child that gets a copy of the memory.
struct mp_wiped_page {
  uint64_t epoch;
  uint32_t is_claimed;
  uint64_t session; // See protocol/remote_call.h.
  bool has_session_memory;
} __attribute__((aligned(MP_LARGEST_PAGE_SIZE)));

MP_SHARED struct mp_recorder_settings mp_recorder_settings;
MP_SHARED struct mp_wiped_page mp_wiped;
MP_SHARED MP_THREAD_VARIABLE struct mp_thread *mp_thread_ready_storage;
#define mp_thread_ready MP_THIS_THREAD(mp_thread_ready_storage)

void mp_threads_start(void);

// At start-up and in a forked child. `ledger` may be NULL, and nothing is recorded then.
void mp_threads_use(struct mp_ledger *ledger);

// This process's. It notices a fork first, and so must be called before any use of one.
struct mp_ledger *mp_current_ledger(void);

// In a forked child: the parent's, and whether the fork came in the middle of an operation on it.
struct mp_ledger *mp_threads_after_fork(bool *is_in_use);

// The newest state; the others follow through `older`.
struct mp_thread *mp_threads_newest(void);

// How many states are in use.
size_t mp_threads_recording(void);

// Makes every thread forget what it knows about code addresses.
void mp_threads_note_code_change(void);

// Call after a thread's name has changed.
void mp_threads_note_name(pthread_t thread);

// Between these two, other threads wait when they enter the recorder. The caller's signals are
// blocked meanwhile, so it never waits for itself.
void mp_threads_pause(void);
void mp_threads_resume(void);

void mp_thread_tick(struct mp_thread *self);
void mp_thread_leave_slow(struct mp_thread *self);

// Returns NULL if mp_thread_enter_slow() is needed.
MP_INLINE struct mp_thread *mp_thread_enter_quickly(void) {
  struct mp_thread *self = mp_thread_ready;
  if (MP_UNLIKELY(!self))
    return NULL;
  mp_thread_ready = NULL; // First, so that a handler that forks knows what it has interrupted.
  MP_SIGNAL_FENCE();
  if (MP_UNLIKELY(self->epoch != MP_LOAD(mp_wiped.epoch))) {
    mp_thread_ready = self;
    return NULL;
  }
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
  if (MP_UNLIKELY(self->due))
    mp_thread_leave_slow(self);
  else
    mp_thread_ready = self;
}

// `self` may be NULL.
MP_INLINE void mp_thread_leave(struct mp_thread *self) {
  if (MP_LIKELY(self && !self->borrowed))
    mp_thread_leave_quickly(self);
  else if (self)
    mp_thread_leave_slow(self);
}
