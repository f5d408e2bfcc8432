// The beacon of protocol/collector.h, and the message that gives it to a process with its ledger.
#pragma once

#include "collect/shared_ledger.h"
#include "protocol/collector.h"
#include "protocol/detour_plan.h"

struct liveness_page {
  int file;
  struct mp_liveness_page *page; // It stays mapped.
  bool is_open;
};

// Call both from the same thread. The mutex is robust, so the kernel puts the beacon out if that
// thread exits. The first fails if no ledger could be made either.
bool liveness_page_open(struct liveness_page *liveness_page);
void liveness_page_close(struct liveness_page *liveness_page);

// errno in words, after that or another step has failed.
const char *liveness_page_failure(void);

// Shows that the tool is running. Processes stop waiting for a tool that leaves out several beats.
void liveness_page_heartbeat(struct liveness_page *liveness_page);

// A thread reads the count, looks for work, and if it finds none waits until the count has changed,
// a process wakes it, or the microseconds have passed. Ringing wakes one such thread.
uint32_t liveness_page_wake_count(const struct liveness_page *liveness_page);
void liveness_page_wait(struct liveness_page *liveness_page, uint32_t count, gint64 timeout);
void liveness_page_wake(struct liveness_page *liveness_page);

// `plan` may be NULL. Both return whether the message was sent.
bool hand_over(int socket, const struct shared_ledger *ledger,
               const struct liveness_page *liveness_page, const struct mp_detour_plan *plan);
bool hand_over_plan(int socket, const struct mp_detour_plan *plan);
