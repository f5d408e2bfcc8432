// The calls that `memprof attach` makes into the runtime that it has loaded into a running process.
// Each is a *remote call*: the tool stops one of the process's threads, and has it run the
// runtime's entry point with an mp_remote_call.
//
// A *session* lasts from attaching until detaching, and has a number that is not 0. An allocation
// hook increments its thread's `calls`, then reads the session's number, and records nothing if
// that is 0. To end a session, the tool clears the number, sees every thread stopped or waiting,
// and then reads every `calls`. If all are 0, no thread will touch the runtime's memory again.
#pragma once

#include "base/compiler.h"

enum mp_remote_operation {
  MP_REMOTE_START, // Makes a socket pair, and expects the handover of collector.h on its first end.
  MP_REMOTE_CLEAR, // Frees all memory, and resets the runtime to its state after loading.
};

// The result of a remote call.
enum mp_outcome {
  MP_OUTCOME_NONE,
  MP_OUTCOME_DONE,
  MP_OUTCOME_BUSY,     // Another tool has a session.
  MP_OUTCOME_STALE,    // An earlier tool was killed. Its session must be ended and cleared first.
  MP_OUTCOME_NO_PLACE, // The addresses planned for the trampolines are taken.
  MP_OUTCOME_FAILED,
};

struct mp_remote_call {
  uint16_t operation, outcome;
  // True if MP_REMOTE_CLEAR will call the allocator, and so needs a thread that is outside the
  // allocator.
  uint32_t has_allocator_hooks;
  uint64_t entry;        // The address of the runtime's entry point, for the next call.
  uint64_t session;      // The address of the session's number.
  uint64_t thread_table; // The address of the mp_thread_table.
};

enum { MP_ATTACHED_THREAD_CAPACITY = 16384, MP_THREAD_CHAIN_BITS = 10 };

// The state of the thread with one thread pointer. Only that thread writes it.
struct mp_attached_thread {
  uint64_t calls;         // The number of allocation hooks that the thread is inside.
  uint64_t known_session; // The number of the session that `variables` belong to, plus 1.
  uintptr_t pointer;      // The thread pointer.
  uint32_t id;            // The thread's id in the process's own PID namespace.
  uint32_t next;          // The next entry in the hash chain, numbered from 1.
  _Alignas(16) char variables[288];
} __attribute__((aligned(MP_CACHE_LINE)));

// A chained hash table by thread pointer. A thread fills its entry, and then pushes it on a chain
// with a compare-and-swap, which readers acquire.
struct mp_thread_table {
  uint32_t count; // Above the capacity if a thread got no entry, and so was not recorded.
  uint32_t chains[1 << MP_THREAD_CHAIN_BITS];
  struct mp_attached_thread threads[MP_ATTACHED_THREAD_CAPACITY];
} __attribute__((aligned(MP_LARGEST_PAGE_SIZE)));
