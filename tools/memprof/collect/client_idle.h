// A client's steps for `--idle`: when to read its idle memory (collect/idle_meter.h), and when to
// give up. Without that flag, they do nothing.
//
// Terms:     client: a process, between two execs, that the collector serves (collect/client.h).
#pragma once

#include "collect/client.h"

// Asks the process to watch its sampled blocks. Call it before the process gets its ledger.
void client_ask_for_watches(struct client *self);

// Returns why the process's runtime will not watch blocks, or NULL.
const char *client_idle_refusal(const struct client *self);

// Ends the period if that is due. Returns when to call again, by client_time().
uint64_t client_attend_to_idle(struct client *self);

// Brings the figures up to date for a profile, within a share of the process's time.
void client_refresh_idle(struct client *self);

// Appends the figures to `chunks`, and makes those the snapshot's further chunks.
void client_add_idle(struct client *self, struct taken_snapshot *taken, GString *chunks);

void client_drop_idle(struct client *self);
