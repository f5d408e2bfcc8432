// Tells in advance whether a process's seccomp filters would let the runtime in.
#pragma once

#include "attach/tracing.h"
#include "collect/process_monitor.h"
#include "support/failure.h"

bool check_filters(const struct traced_process *process, const struct process_monitor *monitor,
                   GError **error);
