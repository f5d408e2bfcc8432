// The collector's side of the liveness page: a read-only shared page by which clients see whether
// the collector is running, and wake it. See protocol/collector.h. This module also sends a client
// the page together with its ledger.
//
// Terms:     client: a process, between two execs, that the collector serves (collect/client.h).
//            ledger: the memory in which a process records its figures (ledger/layout.h).
#pragma once

#include "collect/shared_ledger.h"
#include "protocol/collector.h"
#include "protocol/detour_plan.h"

struct liveness_page {
  int file;
  struct mp_liveness_page *page; // It stays mapped.
  bool is_open;
};

// Makes the page, with the calling thread as its owner. The kernel clears the owner if that thread
// exits. Returns false with errno set, also if the file size limit is too low for a ledger.
bool liveness_page_open(struct liveness_page *liveness_page);

// Makes the calling thread the owner, as after a fork. Clients see no moment without one.
bool liveness_page_take_over(struct liveness_page *liveness_page);

// Shows clients that the collector has gone.
void liveness_page_close(struct liveness_page *liveness_page);

// Describes errno after liveness_page_open() or shared_ledger_make() has failed.
const char *liveness_page_failure(void);

// Shows that the collector is running. Clients stop waiting for it after several missed heartbeats.
void liveness_page_heartbeat(struct liveness_page *liveness_page);

// An event count. A worker reads this count, looks for work, and if it finds none passes the count
// to liveness_page_wait().
uint32_t liveness_page_wake_count(const struct liveness_page *liveness_page);

// Waits until the count has changed, a client wakes the futex, or `timeout` microseconds have
// passed.
void liveness_page_wait(struct liveness_page *liveness_page, uint32_t count, gint64 timeout);

// Increments the count, and wakes one waiting worker.
void liveness_page_wake(struct liveness_page *liveness_page);

// Sends the descriptors of the ledger and the page, and `plan` unless that is NULL. Returns whether
// the message was sent.
bool hand_over(int socket, const struct shared_ledger *ledger,
               const struct liveness_page *liveness_page, const struct mp_detour_plan *plan);

// Sends `plan` in a message of its own, or one byte if it is NULL. Returns whether it was sent.
bool hand_over_plan(int socket, const struct mp_detour_plan *plan);
