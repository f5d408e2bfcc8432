// What the tool asks of the runtime that it has loaded into a running process, on a borrowed
// thread.
//
// A *session* lasts from one attachment to its end. A hook counts itself in its thread's `calls`
// and then reads the session's number, and does nothing more if that is 0. The tool clears the
// number, sees every thread stopped or waiting, and then reads every `calls`. If all are 0, no
// thread will touch the runtime's memory again.
#pragma once

#include "base/compiler.h"

enum mp_remote_operation {
  MP_REMOTE_START, // It makes a socket pair, and expects the handover of holding.h on the first.
  MP_REMOTE_CLEAR, // Gives back all memory, and makes the runtime as it was when it was loaded.
};

enum mp_outcome {
  MP_OUTCOME_NONE,
  MP_OUTCOME_DONE,
  MP_OUTCOME_BUSY,     // Another tool has a session.
  MP_OUTCOME_STALE,    // One was killed. Its session must be ended and cleared first.
  MP_OUTCOME_NO_PLACE, // Something was mapped where slots were to be.
  MP_OUTCOME_FAILED,
};

struct mp_remote_call {
  uint16_t errand, outcome;
  uint32_t has_allocator_hooks; // Clearing calls the allocator, so not just any thread will do.
  uint64_t entry;               // Of the runtime, for the next visit.
  uint64_t session;             // The address of its number.
  uint64_t thread_table;        // Its address.
};

enum { MP_ATTACHED_THREAD_CAPACITY = 16384, MP_THREAD_CHAIN_BITS = 10 };

// For one thread pointer. Only the thread that has it writes here.
struct mp_attached_thread {
  uint64_t calls;
  uint64_t known_session; // Its number plus 1.
  uintptr_t pointer;
  uint32_t id;   // As the process knows it.
  uint32_t next; // In its chain, from 1.
  _Alignas(16) char variables[224];
} __attribute__((aligned(MP_CACHE_LINE)));

// An entry is filled and then put at the front of a chain by an exchange, which readers acquire.
struct mp_thread_table {
  uint32_t count; // Above the capacity if a thread got no entry, and so was not recorded.
  uint32_t chains[1 << MP_THREAD_CHAIN_BITS];
  struct mp_attached_thread threads[MP_ATTACHED_THREAD_CAPACITY];
} __attribute__((aligned(MP_LARGEST_PAGE_SIZE)));
