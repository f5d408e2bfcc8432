// Scans a running, recorded process at any moment, with no help from it: stops all its threads,
// reads it, lets it continue, and computes the result.
//
// Invariant: the threads are traced by a child process that shares our memory. So they are released
//            even if the tool is stopped or killed, and the tool's own wait calls see nothing.
#pragma once

#include "heap/recorded.h"
#include "image/live.h"

struct live_scan {
  // The caller sets `folders` and `wants_retention`. It sets `ledger` and `ledger_size` too if it
  // shares the ledger; otherwise they get a copy from the moment of the stop. Free it with
  // recorded_close().
  struct recorded_scan recorded;
  struct live_image *live;         // After live_image_open_threads().
  uintptr_t facts;                 // The address of the runtime's mp_scan_facts.
  const struct mp_scan_call *call; // If a thread waits in a dump, or else NULL.
  bool leaves_waiting;             // As in struct mp_threads.
  // Called, unless NULL, while the threads are stopped and `recorded.ledger` is set. It runs in the
  // child process, while the calling thread waits.
  void (*while_stopped)(struct live_scan *scan);
  void *context;
  // Called in the same way, unless NULL, once the graph has been read.
  void (*after_read)(void *reader, struct recorded_scan *recorded);
  void *reader;
};

// The result is in `scan->recorded.scan`.
void live_scan_run(struct live_scan *scan);
