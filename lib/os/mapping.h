// Memory from the kernel: the only source of the runtime's own memory.
//
// Every mapping is private and starts as zeros. Those made at start-up have a name in
// /proc/PID/maps. All are left out of core dumps, and a picture knows them by that.
//
// Context: safe inside malloc and signal handlers.
#pragma once

#include "base/compiler.h"

enum mp_mapping_flags {
  MP_MAP_INACCESSIBLE = 1 << 0,
  MP_MAP_SPARSE = 1 << 1, // A large table of which little is touched: it gets no huge pages.
  // All of it will be touched, in no order: it gets its memory at once, in huge pages if it can.
  MP_MAP_DENSE = 1 << 2,
  MP_MAP_GROWING = 1 << 3, // It is touched from its start on: past a few MiB, it gets huge pages.
};

// Returns NULL on failure.
void *mp_map(size_t size, const char *name, unsigned flags);
void mp_unmap(void *start, size_t size);

// For a runtime that will leave again: from now on mappings are listed, and children get none.
bool mp_map_keep_list(void);
void *mp_map_adopt(void *start, size_t size); // For one that mp_map() did not make. NULL if full.
void mp_map_drop_all(void);

// Opens part of an inaccessible mapping for use, and for core dumps.
bool mp_map_commit(void *start, size_t size);

// Gives the whole pages in there back to the kernel. If this returns true they now read as zeros.
bool mp_map_discard(void *start, size_t size);

// Whether the kernel would grant an ordinary mapping of this size.
bool mp_map_would_succeed(size_t size);

// The same for addresses alone, which only RLIMIT_AS restricts.
bool mp_map_has_address_space(size_t size);

// Whether the program has asked for mlockall(MCL_FUTURE). Our mappings stay unlocked even then.
void mp_map_set_future_locked(bool is_locked);
bool mp_map_is_future_locked(void);

// For a mapping of ours that mp_map() has not made: undoes the lock that MCL_FUTURE has put on it.
void mp_map_keep_unlocked(void *start, size_t size);

// From now on only memory calls are made, unless files are asked for.
void mp_map_end_start_up(void);

// From now on, back mappings with named memory files, whose names show on any kernel.
void mp_map_use_named_files(void);

// Whether reading the word at `address` is safe at this moment.
bool mp_is_readable(uintptr_t address);
