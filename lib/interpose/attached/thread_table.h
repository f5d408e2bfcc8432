// Per-thread variables for the attached runtime, kept in a hash table by thread pointer.
//
// A library that is loaded late gets its thread-local storage from malloc, or from a small reserve
// that the program may need. So the attached runtime uses none; see MP_THREAD_VARIABLE in
// base/compiler.h.
//
// Terms:     attached runtime: the one that `memprof attach` loads into a running process.
// Invariant: an entry is never freed or moved, and a forked child starts with an empty table.
// Context:   safe inside malloc and signal handlers.
#pragma once

#include "protocol/remote_call.h"

MP_SHARED struct mp_thread_table mp_thread_table;

// Returns false if the variables do not fit in an entry, or the kernel lacks MADV_WIPEONFORK.
bool mp_thread_table_start(void);

// Returns the calling thread's entry. When the table is full, further threads share an entry whose
// `pointer` is 0.
MP_INLINE struct mp_attached_thread *mp_attached_thread(void) {
  return (struct mp_attached_thread *)(mp_thread_variables() -
                                       offsetof(struct mp_attached_thread, variables));
}
