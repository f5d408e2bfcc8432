// What the tool asks of the runtime that it has loaded into a running process, on a borrowed
// thread.
//
// A *session* lasts from one attachment to its end. A hook counts itself in its thread's `calls`
// and then reads the session's number, and does nothing more if that is 0. The tool clears the
// number and then reads every `calls`, with the threads stopped. If all are 0, no thread will touch
// the runtime's memory again.
#pragma once

#include "common/compiler.h"

enum mp_errand {
  MP_ERRAND_START, // It makes a socket pair, and expects the handover of holding.h on the first.
  MP_ERRAND_CLEAR, // Gives back all memory, and makes the runtime as it was when it was loaded.
};

enum mp_outcome {
  MP_OUTCOME_NONE,
  MP_OUTCOME_DONE,
  MP_OUTCOME_BUSY,     // Another tool has a session.
  MP_OUTCOME_STALE,    // One was killed. Its session must be ended and cleared first.
  MP_OUTCOME_NO_PLACE, // Something was mapped where slots were to be.
  MP_OUTCOME_FAILED,
};

struct mp_visit {
  uint16_t errand, outcome;
  uint32_t has_allocator_hooks; // Clearing calls the allocator, so not just any thread will do.
  uint64_t entry;               // Of the runtime, for the next visit.
  uint64_t session;             // The address of its number.
  int64_t calls;                // The distance of that word from the thread pointer.
};
