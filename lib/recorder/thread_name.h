// The calling thread's name and id. The name is cached, and read from the kernel again only after
// it has been set.
//
// Terms:     ledger: the memory in which a process records its figures (ledger/layout.h).
// Ordering:  the thread that sets a name calls mp_thread_name_expire() and then increments the
//            epoch; see thread.h.
#pragma once

#include "recorder/ledger.h"

#include <pthread.h>

// The number of the calling thread's name in the ledger.
uint16_t mp_thread_name_in(struct mp_ledger *ledger);
// Makes `thread` read its name from the kernel again.
void mp_thread_name_expire(pthread_t thread);

// The kernel's id for the calling thread. Never 0.
uint64_t mp_thread_id(void);
