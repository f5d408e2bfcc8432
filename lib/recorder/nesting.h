// A *nesting* is the stack of the scopes that are open: the process's, or one thread's. For
// scopes.c and scope_blocks.c.
//
// Terms:     scope node, use: see ledger/scope_layout.h.
// Invariant: nestings are never unmapped. No thread holds the locks of two. A name is open at most
//            once in a nesting.
// Ordering:  `innermost` and `depth` are stored with release, after what they lead to. Allocating
//            threads acquire `innermost` without the lock, and a forked child reads `depth`.
#pragma once

#include "base/lock_free_stack.h"
#include "ledger/scope_layout.h"
#include "recorder/ledger.h"
#include "recorder/serial_table.h"

enum { MP_NESTING_ROOT_BITS = 8 };

// A scope's name, padded with zeros to whole words.
struct mp_scope_name {
  uint64_t hash;
  size_t word_count;
  uint64_t words[MP_SCOPE_NAME_SIZE / sizeof(uint64_t)];
};

struct mp_nesting {
  struct mp_lock_free_link idle_link;
  uint32_t is_locked;
  mp_ref innermost;
  uint32_t depth;
  uint64_t last_serial;
  struct mp_serial_table serials;
  mp_ref roots[1 << MP_NESTING_ROOT_BITS]; // Of a hash trie of its nodes, by parent and name.
  struct mp_open_scope {
    uint64_t serial;
    mp_ref node;
    uint32_t holders; // The threads that have begun this use and not ended it.
    uintptr_t beginner;
    struct mp_scope_name name; // A forked child cannot read the name in its parent's ledger.
  } open[MP_SCOPE_DEPTH_LIMIT];
};

struct mp_scopes_of_thread {
  struct mp_nesting *nesting; // NULL until the thread begins a scope of its own.
  uint32_t pauses;
  bool holds_lock;
};

MP_SHARED struct mp_nesting mp_process_nesting;
MP_SHARED uint32_t mp_process_pauses;
MP_SHARED MP_THREAD_VARIABLE struct mp_scopes_of_thread mp_thread_scopes_storage;
#define mp_thread_scopes MP_THIS_THREAD(mp_thread_scopes_storage)

// Sets MEMPROF_RUN_ flags for this process's profile.
static inline void mp_scopes_set_flags(struct mp_ledger *ledger, uint64_t flags) {
  uint64_t *place = &ledger->view.header->scopes.run_flags;
  if (~MP_LOAD(*place) & flags)
    __atomic_fetch_or(place, flags, __ATOMIC_RELAXED);
}

// The slow path of mp_nesting_lock().
bool mp_nesting_wait(struct mp_nesting *nesting, struct mp_ledger *ledger);

// Returns false, without the lock, in a signal handler that has interrupted a holder, and if the
// holder never lets go.
MP_INLINE bool mp_nesting_lock(struct mp_nesting *nesting, struct mp_ledger *ledger) {
  if (MP_UNLIKELY(mp_thread_scopes.holds_lock))
    return false;
  mp_thread_scopes.holds_lock = true;
  MP_SIGNAL_FENCE();
  if (MP_LIKELY(!MP_EXCHANGE(nesting->is_locked, true)) || mp_nesting_wait(nesting, ledger))
    return true;
  mp_thread_scopes.holds_lock = false;
  return false;
}

MP_INLINE void mp_nesting_unlock(struct mp_nesting *nesting) {
  MP_RELEASE(nesting->is_locked, false);
  MP_SIGNAL_FENCE();
  mp_thread_scopes.holds_lock = false;
}
