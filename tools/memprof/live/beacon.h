// The beacon of ledger/holding.h, and the message that gives it to a process with its ledger.
#pragma once

#include "common/plan.h"
#include "live/held_ledger.h"

#include <pthread.h>

struct beacon {
  int file;
  pthread_mutex_t *mutex; // NULL unless it is lit.
};

// Both on one thread, whose end puts it out too. It fails if no ledger could be made either.
bool beacon_light(struct beacon *beacon);
void beacon_put_out(struct beacon *beacon);

// errno in words, after that or another step has failed.
const char *beacon_failure(void);

// `plan` may be NULL.
void hand_over(int socket, const struct held_ledger *ledger, const struct beacon *beacon,
               const struct mp_plan *plan);
