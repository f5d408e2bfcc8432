// What changes when the tool is pid 1, the *init* of a PID namespace, as a container's entry point
// is. Without the tool, the command would be. The kernel discards a signal for init unless init
// handles it or waits for it, and kills all other processes of the namespace when init ends.
#pragma once

#include "os/signal_mask.h"

#include <sys/types.h>
#include <unistd.h>

static inline bool is_init(void) { return getpid() == 1; }

// The signals for which the command's runtime must install no handler, so that /proc shows whether
// the program has one. 0 if we are not init.
mp_signal_set init_unhandled_signals(void);

// Whether we are init, and the kernel would have discarded this signal if `command` were. If in
// doubt it returns false, since a lost SIGTERM is worse than an obeyed one.
bool init_would_ignore(pid_t command, int number);

// If we are init, kills all other processes of the namespace, as our exit would, and returns true.
bool init_kill_others(void);
