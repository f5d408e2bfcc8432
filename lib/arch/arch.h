// All that differs between processors. Nothing outside this folder asks which one it is built for.
//
// Each has a folder. Its processor.h defines the constants and the inline functions, and that of
// x86_64 explains them. Its other files define what is declared here and in unwind/calls.h,
// unwind/hint_marks.h and interpose/detour/hooks.h; those under tool/, what the tool's
// attach/stub.h, detour/instruction.h and detour/prologue.h declare.
//
// Invariant: every processor is 64 bits wide and little-endian, and its stacks grow downwards.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MP_INLINE __attribute__((always_inline)) static inline

// EACH(its name in a target triple, whether loads and stores ignore a pointer's top byte)
#define MP_PROCESSORS(EACH) EACH("x86_64", false) EACH("aarch64", true)

// The only one whose programs llvm-profdata takes.
#define MP_MACHINE_FOR_LLVM EM_X86_64

#if defined(__x86_64__)
#include "arch/x86_64/processor.h"
#elif defined(__aarch64__)
#include "arch/aarch64/processor.h"
#endif

// Whether glibc has a thread's data around `address`. Those who ask know that the cache line at
// `address` plus the offset is readable.
ptrdiff_t mp_thread_mark_offset(void);
bool mp_is_thread_pointer(uintptr_t address);

// Calls `function` on the stack that ends at `top`, a multiple of 16. The registers that calls
// preserve are first copied to the caller's stack, where a scan for pointers finds them.
void mp_call_on_stack(void *argument, void (*function)(void *), void *top);

// A thread that ptrace has stopped.
struct mp_stopped_state {
  struct user_regs_struct registers;
  uintptr_t thread_pointer;
  struct mp_system_call {
    long number; // -1 if it is in none.
    uint64_t arguments[6];
    long result;       // -ENOSYS at its beginning.
    bool will_restart; // It has done nothing yet, and the thread makes it again as it goes on.
  } call;
};

// What a stop would make the kernel forget. Take it between seizing a thread and interrupting it.
struct mp_foresight {
  uint64_t words[9], switches;
};
void mp_foresee_stop(int thread, struct mp_foresight *foresight);

// `foresight` is NULL unless the stop is our doing, and not for a signal or a system call.
bool mp_stopped_read(int thread, const struct mp_foresight *foresight,
                     struct mp_stopped_state *state);
bool mp_stopped_write(int thread, const struct mp_stopped_state *state);
bool mp_stopped_read_vectors(int thread, uintptr_t words[MP_VECTOR_WORDS]);

// Each changes `state` alone. The last has the thread leave its system call, and go on elsewhere.
void mp_stopped_restart_call(struct mp_stopped_state *state);
void mp_stopped_send(struct mp_stopped_state *state, uintptr_t code, uintptr_t stack);
