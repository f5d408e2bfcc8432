// The beacon of ledger/holding.h, and the message that gives it to a process with its ledger.
#pragma once

#include "common/plan.h"
#include "ledger/holding.h"
#include "live/held_ledger.h"

struct beacon {
  int file;
  struct mp_beacon *page; // It stays mapped.
  bool is_lit;
};

// Call both from the same thread. The mutex is robust, so the kernel puts the beacon out if that
// thread exits. The first fails if no ledger could be made either.
bool beacon_light(struct beacon *beacon);
void beacon_put_out(struct beacon *beacon);

// errno in words, after that or another step has failed.
const char *beacon_failure(void);

// Shows that the tool is running. Processes stop waiting for a tool that leaves out several beats.
void beacon_beat(struct beacon *beacon);

// A thread reads the count, looks for work, and if it finds none waits until the count has changed,
// a process wakes it, or the microseconds have passed. Ringing wakes one such thread.
uint32_t beacon_ring_count(const struct beacon *beacon);
void beacon_await_ring(struct beacon *beacon, uint32_t count, gint64 timeout);
void beacon_ring(struct beacon *beacon);

// `plan` may be NULL. Both return whether the message was sent.
bool hand_over(int socket, const struct held_ledger *ledger, const struct beacon *beacon,
               const struct mp_plan *plan);
bool hand_over_plan(int socket, const struct mp_plan *plan);
