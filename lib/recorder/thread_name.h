// The calling thread's name. The kernel is asked once, and again after the name has been set.
//
// Ordering: whoever sets a name expires it and then raises the epoch; see thread.h.
#pragma once

#include "recorder/ledger.h"

#include <pthread.h>

uint16_t mp_thread_name_in(struct mp_ledger *ledger);
void mp_thread_name_expire(pthread_t thread);

// Never 0.
uint64_t mp_thread_id(void);
