// One session of ledger/visit.h: from writing the jumps into a running process to taking them out.
//
// Invariant: a jump is written or removed only while no thread runs, and none is in the
//            bytes that it covers. Each step leaves a process that can go on without us.
#pragma once

#include "attach/visit.h"
#include "live/beacon.h"
#include "live/held_ledger.h"

struct session {
  struct target *target;
  const struct elf_file *runtime;
  const struct held_ledger *ledger;
  const struct beacon *beacon;
  uint64_t sample_interval, depth_limit;

  struct mp_visit visit;
  struct mp_plan plan;
  const struct prologue *prologues[MP_SLOT_CAPACITY];
};

// Loads the runtime and starts it. It records nothing yet.
bool session_prepare(struct session *session, GError **error);
bool session_begin(struct session *session, GError **error);

// After either. An error says what is left in the process.
bool session_end(struct session *session, GError **error);
