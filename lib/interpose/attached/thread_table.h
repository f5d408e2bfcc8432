// The attached runtime's variables for each thread, found by the thread pointer.
//
// A library that is loaded late gets thread-local storage from a small reserve, which the program
// may need, or from malloc. So this one has none; see MP_THREAD_VARIABLE in base/compiler.h.
//
// Invariant: an entry is never freed or moved, and a forked child starts with none.
// Context:   safe inside malloc and signal handlers.
#pragma once

#include "protocol/remote_call.h"

MP_SHARED struct mp_thread_table mp_thread_table;

// Returns false if an entry has no room for the variables.
bool mp_thread_table_start(void);

// When the table is full, further threads share an entry whose `pointer` is 0.
MP_INLINE struct mp_attached_thread *mp_attached_thread(void) {
  return (struct mp_attached_thread *)(mp_thread_variables() -
                                       offsetof(struct mp_attached_thread, variables));
}
