// The calls by which a program or its allocator maps memory and gives it back.
//
// libc's and the loader's own calls do not pass through here.
#pragma once

#include "base/compiler.h"

// As syscall().
typedef long mp_any_call(long, long, long, long, long, long, long);

// Makes and follows one of SYS_mmap, SYS_munmap, SYS_mremap and SYS_madvise.
long mp_mapping_call(mp_any_call *next, long number, const long arguments[6],
                     struct mp_caller caller);

// What such code maps is the allocator's, as with an allocator library. It is set at start-up, and
// may be NULL.
MP_SHARED bool (*mp_is_allocator_code)(uintptr_t address);
