// The leak scan of a recorded process. The blocks come from the runtime's block store, and their
// labels are the numbers of their stack entries. The rows come out as a profile has them, but for
// the names of threads.
//
// Invariant: the ledger, the store and the runtime's facts are untrusted.
#pragma once

#include "heap/scan.h"

// The caller fills in the first fields, and the rest start as zeros. It must not be moved.
struct recorded_scan {
  const struct process_image *image;
  const char *const *folders; // As in spill_space.
  bool wants_retention;
  bool bounds_files;           // As in spill.h, for a process that waits to run on.
  bool is_inspection;          // The types and the waste are wanted too.
  struct mp_freed_block freed; // It counts as live, unless its address is 0.
  struct mp_scan_facts facts;
  struct mp_range unused; // As in mp_scan_call, or empty.
  // The ledger as it is while the threads are stopped, and how many of its bytes may hold data.
  const struct mp_ledger_view *ledger;
  size_t ledger_size;
  // The stopped threads. They are freed with the scan.
  struct mp_list threads, registers;

  struct heap_scan scan;                  // Has the result.
  uint64_t counted_bytes, counted_blocks; // Of all blocks with a label.

  // The rest is private.
  struct spill_array entries; // Of mp_ref, by label.
  struct spill_array ledger_view, ledger_copy;
  struct spill_space ledger_space;
  uint64_t last_key;
  uint32_t last_label;
  unsigned last_flags;
  uint16_t class_sizes[MP_SCAN_CLASS_COUNT];
};

// Sets `ledger` and `ledger_size` to a copy of the process's ledger, for a caller that does not
// share it. The copy is freed with the scan. Needs `image`, `folders` and `facts`.
enum memprof_marking recorded_copy_ledger(struct recorded_scan *self);

// Sets `unused`, and adds the threads of a dump's call: those that the process has stopped itself,
// and the calling thread. That replaces what a stop from outside has found for the same thread.
enum memprof_marking recorded_add_call(struct recorded_scan *self, const struct mp_scan_call *call);

// Reads all that the scan needs from the process, whose threads are stopped.
void recorded_read(struct recorded_scan *self);

// Computes the result. The process may be running again, but `ledger` must still be there.
void recorded_analyse(struct recorded_scan *self);

// Between those two calls: copies the frames of the stack with this label, and returns their
// number. `self` is the recorded_scan.
size_t recorded_frames(const void *self, uint32_t label, uint64_t frames[UINT8_MAX + 1]);

// Sets the result to a failure.
void recorded_fail(struct recorded_scan *self, enum memprof_marking outcome);

void recorded_close(struct recorded_scan *self);
