// Fatal errors. Each mp_die_* function prints a report on stderr in the layout of LLVM's
// sanitizers, has the profile written, and ends the process.
#pragma once

#include "base/print.h"

// The program's callback, if any. It is called after the report and before the dump.
MP_SHARED void (*mp_death_callback)(void);

// Call when an allocation has failed under allocator_may_return_null=0. `tag` names the kind, as
// LLVM does.
__attribute__((noreturn)) MP_FORMAT(3) void mp_die_of_failure(struct mp_caller caller,
                                                              const char *tag, const char *format,
                                                              ...);

// Call when the program has passed a pointer that is not a live block. Aborts, as glibc would.
__attribute__((noreturn)) void mp_die_of_misuse(struct mp_caller caller, const char *tag,
                                                const void *pointer, const char *explanation);

// Call when the heap or the RSS has reached `size` bytes, which is above the limit that `what`
// names.
__attribute__((noreturn)) void mp_die_of_limit(const char *what, int64_t limit_mb, uint64_t size);

// Prints the caller's stack on stderr, and returns.
void mp_print_stack_of(struct mp_caller caller);
