// Keeps the runtime's own mappings from counting against RLIMIT_AS and RLIMIT_DATA.
//
// The kernel is given the program's soft limit plus what we have mapped, as far as the hard limit
// allows, and the program is told its own values. A hard limit that the program lowers keeps room
// for us. One that the process started with is never raised on our account.
//
// Invariant: until a limit is finite, nothing here makes a system call after start-up.
// Ordering:  one lock guards the limits, and is held with signals blocked. The sums order nothing.
// Context:   safe inside malloc and signal handlers.
#pragma once

#include "base/compiler.h"

#include <sys/resource.h>

// A mapping of this size or more is a reservation, which RLIMIT_DATA does not count; see mp_map().
#define MP_LEAST_RESERVATION (1024 * MP_MIB)

// Without this call, as in the tool or when attached, the limits are left alone.
void mp_limits_start(void);
void mp_limits_after_fork(void);

// Call the first before mapping `size` bytes, and the second if that succeeded.
void mp_limits_make_room(size_t size);
void mp_limits_note_mapped(size_t size);
void mp_limits_note_unmapped(size_t size);

// The thread pointer of a thread whose mappings get no room, or NULL. The search for lost blocks
// can need as much memory as the heap, so it must fit in the limit that the user chose.
MP_SHARED const void *mp_thread_with_fixed_limits;

// Whether mp_limits_change() is the way to reach this limit of this process (0 for the caller's).
bool mp_limits_cover(int process, int resource);

// prlimit() as the program should see it. Returns 0 or a negated errno value.
long mp_limits_change(int resource, const struct rlimit *wanted, struct rlimit *old);

// The next program gets the limits that this one set. Both are safe after vfork().
void mp_limits_before_exec(void);
void mp_limits_after_failed_exec(void);

bool mp_address_space_is_limited(void);
