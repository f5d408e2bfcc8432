// One session of protocol/remote_call.h: from writing the jumps into a running process to taking
// them out.
//
// Invariant: a jump is written or removed only while no thread runs, and none is in the
//            bytes that it covers. Each step leaves a process that can go on without us.
#pragma once

#include "attach/remote_call.h"
#include "collect/liveness_page.h"
#include "collect/shared_ledger.h"

struct session {
  struct target *target;
  const struct elf_file *runtime;
  const struct shared_ledger *ledger;
  const struct liveness_page *liveness_page;
  uint64_t sample_interval, depth_limit;

  struct mp_remote_call visit;
  struct mp_detour_plan plan;
  const struct prologue *prologues[MP_SLOT_CAPACITY];
};

// Loads the runtime and starts it. It records nothing yet.
bool session_prepare(struct session *session, GError **error);
bool session_begin(struct session *session, GError **error);

// After either. An error says what is left in the process.
bool session_end(struct session *session, GError **error);
