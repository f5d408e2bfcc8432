// The linked runtime's way in.
#pragma once

#include "runtime/start.h"

void mp_linked_start(void);

// Whether __memprof_hist_load() or its twin has been called.
MP_SHARED bool mp_histogram_callback_seen;
