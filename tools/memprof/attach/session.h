// One recording session in a running process (protocol/remote_call.h): loads the runtime, writes a
// jump over the start of each allocator function, and finally removes the jumps.
//
// Invariant: a jump is written or removed only while no thread runs, and no thread is inside the
//            bytes that the jump covers. After each step the process can continue without us.
#pragma once

#include "attach/remote_call.h"
#include "collect/liveness_page.h"
#include "collect/shared_ledger.h"

// The caller fills in the fields up to `depth_limit`. The rest start as zeros.
struct session {
  struct target *target;
  const struct elf_file *runtime;
  const struct shared_ledger *ledger;
  const struct liveness_page *liveness_page;
  uint64_t sample_interval, depth_limit;

  struct mp_remote_call call; // With the results of the last remote call.
  struct mp_detour_plan plan;
  const struct prologue *prologues[MP_SLOT_CAPACITY]; // For each slot of the plan.
};

// Loads the runtime into the process and starts it. Nothing is recorded yet.
bool session_prepare(struct session *session, GError **error);

// Writes the jumps, which starts the recording.
bool session_begin(struct session *session, GError **error);

// Undoes session_prepare() and session_begin(). An error says what is left in the process.
bool session_end(struct session *session, GError **error);
