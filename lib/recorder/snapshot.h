// A view of everything recorded since start-up, with live blocks counted as freed just now.
//
// It changes nothing and waits for nobody. It holds a few words for each stack, and totals for
// those that have live blocks; all else is read from the sites while the profile is written.
//
// Invariant: other threads are paused (see thread.h) from taking it until it is dropped. Each may
//            still finish one operation, which the snapshot may then see in part.
// Context:   safe in a signal handler.
#pragma once

#include "common/arena.h"
#include "format/raw_writer.h"

struct mp_snapshot {
  struct mp_profile_source source; // All but the command is filled in.
  struct memprof_run run;
  bool is_empty;

  bool peak_is_now;
  uint64_t now;
  uint32_t cpu;
  struct mp_snapshot_stack *stacks;
  struct mp_arena arena;
};

// Returns false when out of memory. Drop it either way.
bool mp_snapshot_take(struct mp_snapshot *snapshot);
void mp_snapshot_drop(struct mp_snapshot *snapshot);
