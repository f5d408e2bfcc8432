// The thread state: everything that one thread needs in order to record without writing shared
// words. Code between mp_thread_enter() and mp_thread_leave() is said to be inside the recorder.
//
// A thread gets a state at its first allocation. When the thread ends, the state becomes idle and a
// later thread reuses it. A call that finds no state, because its thread has ended or because a
// signal handler interrupted the recorder, borrows an idle state for that call.
//
// Invariant: a state is used by one call at a time: `mp_thread_ready` is NULL while it is in use.
//            States are never unmapped.
// Ordering:  to make all threads notice a dump, fork, new thread name or unloaded module, change
//            the data and then increment the epoch. A thread that sees a new epoch acquires it in
//            mp_thread_enter_slow().
#pragma once

#include "base/lock_free_stack.h"
#include "blocks/store.h"
#include "os/clock.h"
#include "os/signal_mask.h"
#include "recorder/shards.h"
#include "unwind/remembered.h"

// Bits of mp_thread.due: the reasons to call `on_due` when leaving the recorder.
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
  // mp_block_mark() of the latest allocation.
  uintptr_t last_block;
  uint64_t tick; // Counts the allocations of this state, whichever thread had it; see tally.h.
  uint8_t due;
  bool borrowed;
  bool is_parked; // The state is idle, or its thread is waiting for the end of a pause.
  struct mp_clock clock;
  struct mp_remembered remembered;
  struct mp_entry_maker maker;
  uint64_t first_key; // Identifies the ledger that this state writes to.
  // The net bytes when growth or shrinking was last reported in `due`.
  int64_t net_at_notice;
  uint64_t code_changes_seen;
  uint64_t stack_serial; // The serial number of the thread that last walked its stack here.
  // The serial number of the owning thread, or 0 if the state is idle or borrowed, and the address
  // of that thread's own copy. Whoever exchanges the serial for 0 may retire the state.
  uint64_t owner_serial;
  const uint64_t *owner_storage;
  struct mp_arena arena;
  struct mp_thread *older;
  void *signal_stack;    // For the runtime's signal handling.
  int64_t paused_change; // In the size of paused blocks, and not yet in mp_scopes_hidden_size().
  struct mp_last_chunks last_chunks;
  struct mp_walker walker;
  struct mp_shards shards;
  char store[] __attribute__((aligned(MP_CACHE_LINE))); // The block store's cache.
};

struct mp_recorder_settings {
  const struct mp_store *store;
  size_t depth_limit, stack_limit;
  // `on_thread_start` and `on_thread_end` are called inside the recorder, between operations. If
  // they are NULL, the end of a thread is noticed only when a later thread finds no idle state.
  void (*on_thread_start)(struct mp_thread *self);
  void (*on_thread_end)(struct mp_thread *self);
  // May be NULL. Called for each frame of a stack during whose recording a new module was listed.
  void (*on_new_module)(uintptr_t address);
  // May be NULL. Innermost frames for which it returns true are dropped from a stack.
  bool (*is_left_out)(uintptr_t address);
  // Called outside the recorder, with MP_DUE_TO_ bits.
  void (*on_due)(unsigned reasons, uint64_t now, uint64_t heap_size);
  // Called outside the recorder, in a child in which no fork handler has run.
  void (*on_fork)(void);
  // May be NULL. Called inside the recorder, before a thread's first operation after an idle
  // period.
  void (*on_waking)(uint64_t now, uint64_t heap_size);
  // May be NULL. Called inside the recorder before a free is counted, if it ends a new peak or the
  // heap has fallen by some way. Returns after how many more bytes to call it again, or 0 for the
  // usual 64 KiB.
  uint64_t (*on_fall)(struct mp_thread *self, struct mp_freed_block block, bool is_at_peak);
};

// The kernel zeroes this page in every forked child (MADV_WIPEONFORK), so epoch 0 reveals a fork.
struct mp_wiped_page {
  uint64_t epoch;
  // A thread has begun to handle the fork.
  uint32_t is_claimed;
  uint64_t session; // See protocol/remote_call.h.
  bool has_session_memory;
  struct mp_ledger *mirroring_ledger; // See own_mappings.h.
} __attribute__((aligned(MP_LARGEST_PAGE_SIZE)));

MP_SHARED struct mp_recorder_settings mp_recorder_settings;
MP_SHARED struct mp_wiped_page mp_wiped;
// The calling thread's state, or NULL if it has none or is inside the recorder.
MP_SHARED MP_THREAD_VARIABLE struct mp_thread *mp_thread_ready_storage;
#define mp_thread_ready MP_THIS_THREAD(mp_thread_ready_storage)

void mp_threads_start(void);

// Makes all threads record in `ledger`, or nowhere if it is NULL. For start-up and forked children.
void mp_threads_use(struct mp_ledger *ledger);

// Returns this process's ledger, or NULL. It first handles any unnoticed fork, so always get the
// ledger through this function.
struct mp_ledger *mp_current_ledger(void);

// In a forked child, returns the parent's ledger, and whether the fork interrupted an operation on
// it.
struct mp_ledger *mp_threads_after_fork(bool *is_in_use);

// The head of the list of all states, which is linked through `older`.
struct mp_thread *mp_threads_newest(void);

// Whether the calling thread has given up its state, as it does among its key destructors.
bool mp_thread_has_ended(void);

// For a caller that has not entered the recorder. Whether its thread is inside all the same, as
// when a signal handler has interrupted an operation.
bool mp_thread_is_interrupted(void);

// How many states are in use.
size_t mp_threads_recording(void);

// Makes every thread forget what it knows about code addresses.
void mp_threads_note_code_change(void);

// Call after a thread's name has changed.
void mp_threads_note_name(pthread_t thread);

// Until mp_threads_resume(), other threads wait when they enter the recorder. The caller must keep
// its signals blocked meanwhile, or a handler could wait for its own thread.
void mp_threads_pause(void);
void mp_threads_resume(void);

// Call from inside the recorder. Like mp_threads_pause(), but also waits until the other threads'
// operations are over. Returns false, still pausing, if one does not end soon, as in a stopped
// thread.
bool mp_threads_pause_outside(const struct mp_thread *self);

// For a signal handler. Has `function` called once, when this thread next enters or leaves the
// recorder.
void mp_thread_call_at_boundary(void (*function)(void));

// Refreshes the thread's clock, and does the work that is due once a millisecond.
void mp_thread_tick(struct mp_thread *self);
void mp_thread_leave_slow(struct mp_thread *self);

// Returns NULL if mp_thread_enter_slow() is needed.
MP_INLINE struct mp_thread *mp_thread_enter_quickly(void) {
  struct mp_thread *self = mp_thread_ready;
  if (MP_UNLIKELY(!self))
    return NULL;
  mp_thread_ready = NULL; // First, so that a handler that forks can see what it has interrupted.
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

// Enters the recorder. Returns the state to use until mp_thread_leave(), or NULL when out of
// memory.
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
