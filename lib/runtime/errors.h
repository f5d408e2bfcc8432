// Reports on stderr that end the process. Each leaves a profile first.
#pragma once

#include "base/compiler.h"
#include "base/print.h"

// Called just before the process ends of one of these.
MP_SHARED void (*mp_death_callback)(void);

// An allocation failed under allocator_may_return_null=0. `tag` names the kind, as LLVM does.
__attribute__((noreturn)) MP_FORMAT(3) void mp_die_of_failure(struct mp_caller caller,
                                                              const char *tag, const char *format,
                                                              ...);

// The program passed a pointer that is not a live block. Aborts, as glibc would.
__attribute__((noreturn)) void mp_die_of_misuse(struct mp_caller caller, const char *tag,
                                                const void *pointer, const char *explanation);

__attribute__((noreturn)) void mp_die_of_limit(const char *what, int64_t limit_mb, uint64_t size);

void mp_print_stack_of(struct mp_caller caller);
