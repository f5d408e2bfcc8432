// The collector's side of a ledger: a memfd that it shares with one client, and snapshots of it.
//
// Terms:     collector: the part of the tool that writes the profiles (protocol/collector.h).
//            client: a process, between two execs, that the collector serves (collect/client.h).
// Invariant: the file's size is sealed, so reading it cannot fault. Its contents are untrusted, and
//            a profile's size is in proportion to the pages that the client has really filled.
#pragma once

#include "ledger/snapshot.h"
#include "profile/source.h"
#include "protocol/scan.h"
#include "resident/rss_sample.h"

struct shared_ledger {
  int descriptor;
  struct mp_ledger_header *header; // NULL until shared_ledger_make() has succeeded.
};

bool shared_ledger_make(struct shared_ledger *ledger);
void shared_ledger_close(struct shared_ledger *ledger);

// The whole ledger, mapped for reading.
struct mapped_ledger {
  struct mp_ledger_view view;
  size_t size;
  size_t own_size; // What is to be unmapped with it.
};

// Returns NULL when out of memory.
struct mapped_ledger *shared_ledger_map(const struct shared_ledger *ledger);
// The same, but with no room for growth, which saves mapping a small ledger again.
struct mapped_ledger *shared_ledger_map_unchanging(const struct shared_ledger *ledger);
void mapped_ledger_free(struct mapped_ledger *mapped);

// A snapshot together with the memory that it needs.
struct taken_snapshot {
  struct mp_snapshot snapshot;
  struct mp_ledger_view view;
  void *workspace;
  size_t mapped_size;               // What is to be unmapped with it.
  struct memprof_holder *retainers; // If not NULL, they replace the ledger's.
  GString *scan_chunks;             // The types from the scan that found those, or NULL.
};

// Takes a snapshot. With `is_frozen` the figures are copied, which is required unless the process
// has ended, since they could change while the profile is written. Returns NULL when out of memory.
struct taken_snapshot *shared_ledger_take(const struct shared_ledger *ledger, bool is_frozen,
                                          uint64_t now);
void taken_snapshot_free(struct taken_snapshot *taken);

// Gives the snapshot a copy of a leak scan's rows. Returns false when out of memory.
bool taken_snapshot_set_retainers(struct taken_snapshot *taken, const struct memprof_holder *rows,
                                  size_t count);

// Takes a snapshot of a ledger that is already in memory. `size` is a multiple of
// MP_LEDGER_GRANULE, and at most `used` bytes hold data. `taken` must start as zeros.
bool snapshot_of_memory(struct taken_snapshot *taken, char *ledger, size_t size, size_t used,
                        bool is_frozen, uint64_t now);

// Writes the snapshot as a raw profile. This is a profile_producer.
bool write_taken_snapshot(FILE *stream, const void *taken, const struct chunk_maker *maker,
                          GError **error);

// Returns a leak scan's rows as a profile has them, and adds their thread names to the ledger.
// Returns NULL when out of memory. Free the result with g_free().
struct memprof_holder *name_threads_in_rows(struct mp_ledger_header *header,
                                            const struct mp_scan_row *rows, size_t count);
