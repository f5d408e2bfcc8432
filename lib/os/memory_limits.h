// Keeps the runtime's own mappings from counting against RLIMIT_AS and RLIMIT_DATA.
//
// The kernel's soft limit is set to the program's plus what we have mapped, as far as the hard
// limit allows. The program still sees its own values. When the program lowers a hard limit, the
// kernel gets a higher one that leaves room for us. We never raise an inherited hard limit for our
// own sake.
//
// Terms:     attached runtime: the one that `memprof attach` loads into a running process.
// Invariant: until a limit is finite, nothing here makes a system call after start-up.
// Ordering:  one lock guards the limits, and is held with signals blocked. The counts of mapped
//            bytes are atomic and order nothing.
// Context:   safe inside malloc and signal handlers.
#pragma once

#include "base/compiler.h"

#include <sys/resource.h>

// A mapping of this size or more is a reservation, which RLIMIT_DATA does not count; see mp_map().
#define MP_LEAST_RESERVATION (1024 * MP_MIB)

// Until this is called, the limits are left alone. The tool and the attached runtime never call it.
void mp_limits_start(void);
void mp_limits_after_fork(void);

// Raises the kernel's limits for a mapping of `size` bytes. Call before mapping.
void mp_limits_make_room(size_t size);
// Call after a mapping has succeeded.
void mp_limits_note_mapped(size_t size);
void mp_limits_note_unmapped(size_t size);

// Whether calls for this limit must go through mp_limits_change(). `process` 0 means the caller.
bool mp_limits_cover(int process, int resource);

// prlimit() as the program should see it. Returns 0 or a negated errno value.
long mp_limits_change(int resource, const struct rlimit *wanted, struct rlimit *old);

// Gives the kernel the program's own limits, for the next program to inherit. Safe after vfork().
void mp_limits_before_exec(void);
// Undoes mp_limits_before_exec(). Safe after vfork().
void mp_limits_after_failed_exec(void);

bool mp_address_space_is_limited(void);
