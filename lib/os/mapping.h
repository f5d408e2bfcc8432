// Maps memory from the kernel. This is the only source of the runtime's own memory.
//
// Every mapping is private and starts as zeros. Mappings made at start-up have a name in
// /proc/PID/maps. All are excluded from core dumps, which is how an RSS sample recognises them as
// the profiler's.
//
// Context: safe inside malloc and signal handlers.
#pragma once

#include "base/compiler.h"

enum mp_mapping_flags {
  MP_MAP_INACCESSIBLE = 1 << 0,
  MP_MAP_SPARSE = 1 << 1, // A large table of which little is touched: it gets no huge pages.
  // Will all be touched, in any order. It is populated at once, with huge pages if possible.
  MP_MAP_DENSE = 1 << 2,
  MP_MAP_GROWING = 1 << 3, // Fills from its start. It gets huge pages after the first few MiB.
};

// Returns NULL on failure.
void *mp_map(size_t size, const char *name, unsigned flags);
void mp_unmap(void *start, size_t size);

// For the runtime that `memprof attach` loads, which must unmap its memory when it detaches. From
// now on, mappings are listed for mp_map_drop_all(), and forked children do not inherit them.
bool mp_map_keep_list(void);
// Accounts for a mapping that mp_map() did not make, and returns `start`. If the list is full,
// unmaps it and returns NULL.
void *mp_map_adopt(void *start, size_t size);
// Unmaps every listed mapping.
void mp_map_drop_all(void);

// Makes part of an inaccessible mapping readable and writable, and includes it in core dumps.
bool mp_map_commit(void *start, size_t size);

// Returns the whole pages in the range to the kernel. On success they read as zeros.
bool mp_map_discard(void *start, size_t size);

// Whether the kernel would grant an ordinary mapping of this size.
bool mp_map_would_succeed(size_t size);

// Whether this much address space could be reserved, which only RLIMIT_AS restricts.
bool mp_map_has_address_space(size_t size);

// Records whether the program has called mlockall(MCL_FUTURE). Our mappings stay unlocked even
// then.
void mp_map_set_future_locked(bool is_locked);
bool mp_map_is_future_locked(void);

// Undoes the effect of MCL_FUTURE on a mapping of ours that mp_map() did not make.
void mp_map_keep_unlocked(void *start, size_t size);

// Stops naming mappings with prctl(), which a sandbox that is installed later may forbid.
void mp_map_end_start_up(void);

// From now on, backs mappings with named memory files, whose names show on any kernel.
void mp_map_use_named_files(void);

// Whether reading the word at `address` is safe at this moment.
bool mp_is_readable(uintptr_t address);
