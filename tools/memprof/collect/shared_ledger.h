// A ledger that the tool has made for one process, and snapshots of it.
//
// Invariant: its size is sealed, so no read of it can fault. All that it holds is input, and a
//            profile is in proportion to the pages that the process has filled.
#pragma once

#include "ledger/snapshot.h"
#include "resident/rss_sample.h"
#include "support/output_file.h"

struct shared_ledger {
  int descriptor;
  struct mp_ledger_header *header; // NULL until it is made.
};

bool shared_ledger_make(struct shared_ledger *ledger);
void shared_ledger_close(struct shared_ledger *ledger);

// `folder` and `prefix` are as in mp_rss_sample_job.
void shared_ledger_take_rss_sample(const struct shared_ledger *ledger, int folder,
                                   const char *prefix, uint64_t now, enum mp_rss_trigger trigger);

struct taken_snapshot {
  struct mp_snapshot snapshot;
  struct mp_ledger_view view;
  void *workspace;
  size_t mapped_size;
};

// Returns NULL when out of memory. Freeze it unless the process has ended.
struct taken_snapshot *shared_ledger_take(const struct shared_ledger *ledger, bool is_frozen,
                                          uint64_t now);
void taken_snapshot_free(struct taken_snapshot *taken);

// The same for `size` bytes in memory, a multiple of a granule, of which at most `used` hold
// anything. `taken` starts as zeros.
bool snapshot_of_memory(struct taken_snapshot *taken, char *ledger, size_t size, size_t used,
                        bool is_frozen, uint64_t now);

// A file_producer. Errors of the stream are left in the stream.
bool write_taken_snapshot(FILE *stream, const void *taken, GError **error);
