// When to read a process's memory limit (os/cgroup.h), and when the profiler must give up its own
// memory. The process and the collector both follow this schedule.
//
// A *limit check* reads the limit, and tells the process through the ledger's mp_limit_notice how
// far it may grow before the next. Checks thus get more frequent as the limit nears, and no rate of
// allocation can outrun them. Checks on a timer catch all other growth, and a limit that changes.
//
// Terms:     collector: the part of the tool that writes the profiles (protocol/collector.h).
//            ledger: the memory in which a process records its figures (ledger/layout.h).
//            RSS sample: a breakdown of resident memory by its use (resident/rss_sample.h).
// Context:   calls no libc function; safe in a signal handler. The ledger is untrusted input.
#pragma once

#include "ledger/layout.h"
#include "os/cgroup.h"

// Whether so little is left under the limit that the profiler's memory matters. `coming` is the
// size of a block that the process has just allocated, and may not have touched yet.
bool mp_is_memory_short(const struct mp_ledger_header *header, const struct mp_memory_limit *limit,
                        uint64_t coming);

// Whether the last RSS sample is too old to tell the profiler's share. `rss` is the program's own.
bool mp_is_share_stale(const struct mp_ledger_header *header, const struct mp_memory_limit *limit,
                       uint64_t rss);

// About how much was left under the limit at the last check, or UINT64_MAX if there is no limit.
// It is never less than 3 MiB, which lie within the margin.
uint64_t mp_room_at_last_check(const struct mp_ledger_header *header);

// Ends a limit check: stores the figures for the profile, and the notice for the process.
// `tool_memory` is the tool's own memory if that counts against the same limit, and otherwise 0.
void mp_limit_check_conclude(struct mp_ledger_header *header, const struct mp_memory_limit *limit,
                             uint64_t coming, uint64_t tool_memory);

// Stands in for a check that the collector has not answered. `growth` is that of the process since
// the last answer, without `coming`. It errs towards giving memory up.
void mp_limit_check_guess(struct mp_ledger_header *header, uint64_t growth, uint64_t coming);
