// Interposes mmap(), munmap(), brk() and the like, to record the extents of the memory that a
// program or its allocator maps, and to poll the RSS before memory is released.
//
// The internal calls of libc and the loader do not pass through here.
//
// Terms:     extent: an address range whose use is recorded (recorder/extents.h).
#pragma once

#include "base/compiler.h"

// The type of syscall().
typedef long mp_any_call(long, long, long, long, long, long, long);

// Makes the call SYS_mmap, SYS_munmap, SYS_mremap or SYS_madvise through `next`, and records it.
long mp_mapping_call(mp_any_call *next, long number, const long arguments[6],
                     struct mp_caller caller);

// Whether `address` is in an allocator that is built into the program. Memory that such code maps
// counts as the allocator's. The pointer is set at start-up, and may be NULL.
MP_SHARED bool (*mp_is_allocator_code)(uintptr_t address);
