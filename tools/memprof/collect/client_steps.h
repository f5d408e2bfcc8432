// What the files that implement client.h share. Nothing else includes this header.
//
// Terms:     RSS sample: a breakdown of resident memory by its use (resident/rss_sample.h).
//            ledger: the memory in which a process records its figures (ledger/layout.h).
#pragma once

#include "collect/client.h"
#include "heap/live_scan.h"
#include "support/cpu_time.h"

// Returns the milliseconds since the client connected.
static inline uint64_t client_time(const struct client *self) {
  return (uint64_t)(g_get_monotonic_time() - self->began) / 1000;
}

// Whether the process has stopped waiting for the answer to its last request.
bool client_is_abandoned(const struct client *self);

// Polls the RSS, and returns the program's share of it in bytes.
uint64_t client_poll_rss(struct client *self);

// Polls the RSS, refreshes the command line, and takes an RSS sample if one is due.
void client_measure(struct client *self, enum mp_rss_trigger trigger);

// The timed poll: calls client_measure() unless the process is asleep, and sets `is_asleep`.
void client_poll_on_time(struct client *self, uint64_t now, size_t client_count);

// Measures what the allocator could give back, if the last RSS sample makes that worth its cost.
void client_measure_free_memory(struct client *self, enum mp_rss_trigger trigger);

// Copies the command line into the ledger. `is_for_file` means that a profile is about to be
// written.
void client_store_command(struct client *self, bool is_for_file);

// Writes the profile of a running process, and frees `taken`. If that is NULL, it takes a snapshot
// first. `is_kept` adds the file to the numbered series. Returns 0 or an errno value.
int client_write_now(struct client *self, struct taken_snapshot *taken, bool is_kept);

// Does the leak scan that the process waits for, and keeps its rows.
void client_scan(struct client *self);

// Runs a scan of the process, and frees all of it but its outcomes and counts. It supplies the
// image, the ledger and the folders. If `scan` is an inspection, it has that cause and may be kept.
void client_run_scan(struct client *self, struct live_scan *scan,
                     enum memprof_inspection_cause cause);

// Frees those rows.
void client_drop_scan(struct client *self);

// Adds those rows to a snapshot that was just taken, if its figures are from that scan.
void client_add_scan(const struct client *self, struct taken_snapshot *taken);

// Inspects the heap now, and keeps the result for the client's profiles. Returns false if that
// fails or the process is in a dump, so try again later. It does not work on an attached process.
bool client_inspect(struct client *self, enum memprof_inspection_cause cause);

// The same for `memprof run --inspect`: on the process's request, and after each timed RSS poll.
void client_inspect_as_asked(struct client *self);
void client_inspect_if_due(struct client *self, uint64_t now);

// Whether the leak scan of a dump should be an inspection too, since the heap is at its largest.
bool client_wants_inspection(const struct client *self);

// Keeps the result of a finished inspection, unless it has failed or is further from the peak.
void client_keep_inspection(struct client *self, struct recorded_scan *scan, const GString *chunks,
                            enum memprof_inspection_cause cause);

// Adds the kept inspection to a concluded snapshot. Free the result once that has been written.
GString *client_add_inspection(const struct client *self, struct taken_snapshot *taken);
void client_drop_inspection(struct client *self);

// Writes `taken` into the client's file. `is_requested` means that the process has asked for it.
// Returns 0 or an errno value.
int client_write_file(struct client *self, struct taken_snapshot *taken, bool is_kept,
                      bool is_requested);

// Does a limit check if one is due. Returns true if the process has asked for it, and waits.
bool client_check_limit(struct client *self);

// Sets `limit.has_oom_kill`, and ends the limit checks. Call it as soon as the client is over.
void client_check_oom_kill(struct client *self);

// Returns the memory that the ledger takes.
uint64_t client_ledger_size(const struct client *self);

// The most memory that a step takes, as a multiple of the ledger's: copying its figures, holding
// its profile, and naming that profile's frames.
enum { LEDGERS_FOR_COPY = 1, LEDGERS_FOR_FILE = 3, LEDGERS_FOR_NAMES = 5 };

// Whether the tool may take so much memory, and `more` bytes, under its own limit.
bool client_has_room_for(const struct client *self, unsigned ledgers, uint64_t more);

// Gives the tool's caches and free memory back to the kernel.
void client_release_memory(struct client *self);

// Inspects the process if its RSS has reached the recording's threshold. `is_short` is as from
// mp_is_memory_short().
void client_inspect_at_rss(struct client *self, bool is_short);

// Returns by how much the heap may grow before that must be called again, or 0 for any amount.
uint64_t client_rss_trigger_step(const struct client *self);

// Whether the profile on disk is too old, and the budget allows a new one.
bool client_is_checkpoint_due(struct client *self);
void client_write_checkpoint(struct client *self);

// Call after writing any profile, which then serves as the latest checkpoint.
void client_note_profile(struct client *self);
