// The interface to everything that differs between processors. Include this header, and never test
// for a processor outside lib/arch and tools/memprof/arch.
//
// Each processor has a folder. Its processor.h defines the constants and inline functions, and
// x86_64/processor.h documents them. The folder's other files implement this header,
// unwind/calls.h, unwind/hint_marks.h and interpose/detour/hooks.h.
//
// Terms:     detour: a jump patched over the start of a function (protocol/detour_plan.h).
// Invariant: every processor is 64 bits wide and little-endian, and its stacks grow downwards.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MP_INLINE __attribute__((always_inline)) static inline

// EACH(its name in a target triple, whether loads and stores ignore a pointer's top byte)
#define MP_PROCESSORS(EACH) EACH("x86_64", false) EACH("aarch64", true)

// The only processor whose programs llvm-profdata accepts.
#define MP_MACHINE_FOR_LLVM EM_X86_64

#if defined(__x86_64__)
#include "arch/x86_64/processor.h"
#elif defined(__aarch64__)
#include "arch/aarch64/processor.h"
#endif

// The memory of this or another process. `read` returns false if the word is unreadable.
struct mp_word_source {
  bool (*read)(void *context, uintptr_t address, uintptr_t *word);
  void *context;
};

// Returns 0 if the word is unreadable.
static inline uintptr_t mp_word_at(struct mp_word_source memory, uintptr_t address) {
  uintptr_t word;
  return memory.read(memory.context, address, &word) ? word : 0;
}

// The offset from a thread pointer to the word that mp_is_thread_pointer() reads first. `known` is
// the pointer of any thread of the process.
ptrdiff_t mp_thread_mark_offset(struct mp_word_source memory, uintptr_t known);

// Whether `address` is the thread pointer of a glibc thread, living or ended.
bool mp_is_thread_pointer(struct mp_word_source memory, uintptr_t address, uintptr_t known,
                          ptrdiff_t mark_offset);

// Calls `function` on the stack that ends at `top`, a multiple of 16. The callee-saved registers
// are first copied to the caller's stack, so that a leak scan finds the pointers in them.
void mp_call_on_stack(void *argument, void (*function)(void *), void *top);

// The registers of a thread that ptrace has stopped, and the system call that the thread is in.
struct mp_stopped_state {
  struct user_regs_struct registers;
  uintptr_t thread_pointer;
  struct mp_system_call {
    long number; // -1 if the thread is in no system call.
    uint64_t arguments[6];
    long result;       // -ENOSYS at the entry of the call.
    bool will_restart; // The call has done nothing yet, and is made again when the thread resumes.
  } call;
};

// A thread's system call as /proc showed it just before a stop. Only AArch64 needs it, because the
// stop overwrites the call's first argument there.
struct mp_call_snapshot {
  uint64_t words[9]; // The number or -1, six arguments, the stack pointer and the PC.
  uint64_t switches; // Voluntary context switches until then.
};

// Call between PTRACE_SEIZE and PTRACE_INTERRUPT.
void mp_call_snapshot_take(int thread, struct mp_call_snapshot *snapshot);

// Reads a stopped thread's state. `snapshot` is given if PTRACE_INTERRUPT caused the stop, and is
// NULL for a stop at a signal or a system call.
bool mp_stopped_read(int thread, const struct mp_call_snapshot *snapshot,
                     struct mp_stopped_state *state);

// Sets a stopped thread's general registers.
bool mp_stopped_write(int thread, const struct mp_stopped_state *state);

// Reads a stopped thread's vector registers, in which a compiler may keep pointers.
bool mp_stopped_read_vectors(int thread, uintptr_t words[MP_VECTOR_WORDS]);

// Changes `state` so that the thread will make its system call again.
void mp_stopped_restart_call(struct mp_stopped_state *state);

// Changes `state` so that the thread will abandon its system call and run `code` on `stack`.
void mp_stopped_send(struct mp_stopped_state *state, uintptr_t code, uintptr_t stack);
