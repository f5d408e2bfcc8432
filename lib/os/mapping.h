// Maps memory from the kernel. This is the only source of the runtime's own memory.
//
// Every mapping is private and starts as zeros. Mappings made at start-up have a name in
// /proc/PID/maps. All are excluded from core dumps. A list of them lets an RSS sample and the leak
// scan tell the profiler's memory from the program's.
//
// Invariant: a mapping is listed after it is made, and leaves the list before it is unmapped. So
//            the list never has memory of the program's.
// Context:   safe inside malloc and signal handlers. It takes no lock.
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

// For the tool, which needs the same small mappings for every process that it serves. While this is
// on, mp_unmap() clears a few of them and keeps them for mp_map(), which saves the system calls and
// page faults. They must all be readable and writable. Turning it off unmaps them.
void mp_map_set_caching(bool is_on);
#define MP_LARGEST_CACHED_MAPPING (256 * MP_KIB)

// Lists a mapping that mp_map() did not make, and returns `start`. If the list is full, unmaps it
// and returns NULL.
void *mp_map_adopt(void *start, size_t size);

// Each listed mapping has a numbered slot. This is 16 times the kernel's usual limit on regions.
enum { MP_MAP_SLOT_LIMIT = 1 << 20 };
// The slots that have ever been used are those below this count.
size_t mp_map_slot_count(void);
// The mapping in such a slot, which is all zeros if the slot is free.
struct mp_range mp_map_listed(size_t slot);
// From now on, calls `on_change` after each change to a slot. It may call mp_map().
void mp_map_observe(void (*on_change)(size_t slot));

// Keeps a forked child from inheriting a listed mapping.
void mp_map_keep_from_children(void *start, size_t size);
// Call first in a forked child. It removes those mappings from the child's list.
void mp_map_after_fork(void);

// For the attached runtime, which must leave no memory behind. Forked children inherit no mapping
// that is made after this call.
void mp_map_keep_all_from_children(void);
// Unmaps every listed mapping, and the list. Nothing here may be used afterwards.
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
