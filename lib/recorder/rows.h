// Finds the row for a stack and a thread name, and makes it if there is none.
//
// A stack's hash stands for its frames: 81 bits of it, and more as the trees deepen. Two of two
// million stacks are taken for one in about 10^12 runs.
//
// Past the limit of stacks, a new one keeps only its innermost frames, and then none.
//
// Ordering: an entry is filled, then linked with a releasing exchange that readers acquire. A lost
//           race leaves one that nobody uses.
// Context:  runs inside malloc, with no lock.
#pragma once

#include "recorder/ledger.h"
#include "unwind/walk.h"

// The stack of the last row that a thread made, whose outer part the next often shares.
struct mp_last_runs {
  size_t count;
  struct mp_known_run {
    uint64_t frames[MP_RUN_FRAMES], hash;
    mp_ref ref;
  } runs[MP_DEPTH_LIMIT / MP_RUN_FRAMES]; // The outermost comes first.
};

struct mp_row_maker {
  struct mp_ledger *ledger;
  struct mp_ledger_stock stock;
  mp_ref sheet;
  uint16_t thread_name;
  mp_ref pool;               // Its book, or 0 for malloc's.
  struct mp_last_runs *last; // May be NULL.
};

// Without memory, all of malloc's stacks share one row. Returns 0 while another thread is making
// that, and for a pool.
mp_ref mp_row_for(struct mp_row_maker *maker, const struct mp_trace *trace, size_t stack_limit);
