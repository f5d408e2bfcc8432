// What the files that implement client.h share. Nothing else includes this header.
//
// Terms:     RSS sample: a breakdown of resident memory by its use (resident/rss_sample.h).
//            ledger: the memory in which a process records its figures (ledger/layout.h).
#pragma once

#include "collect/client.h"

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

// Copies the command line into the ledger. `is_for_file` means that a profile is about to be
// written.
void client_store_command(struct client *self, bool is_for_file);

// Writes the profile of a running process, and frees `taken`. If that is NULL, it takes a snapshot
// first. `is_kept` adds the file to the numbered series. Returns 0 or an errno value.
int client_write_now(struct client *self, struct taken_snapshot *taken, bool is_kept);

// Does the leak scan that the process waits for, and keeps its rows.
void client_scan(struct client *self);

// Frees those rows.
void client_drop_scan(struct client *self);

// Adds those rows to a snapshot that was just taken, if its figures are from that scan.
void client_add_scan(const struct client *self, struct taken_snapshot *taken);

// Writes `taken` into the client's file. `is_requested` means that the process has asked for it.
// Returns 0 or an errno value.
int client_write_file(struct client *self, struct taken_snapshot *taken, bool is_kept,
                      bool is_requested);
