// The constants and inline functions for x86-64. Every processor defines the same names, and this
// file documents them. Include arch/arch.h, not this file.
//
// Terms:     detour: a jump patched over the start of a function (protocol/detour_plan.h).
#pragma once

#include <sys/ucontext.h>
#include <sys/user.h>

#define MP_PROCESSOR "x86_64"
#define MP_ELF_MACHINE EM_X86_64
#define MP_AUDIT_ARCH AUDIT_ARCH_X86_64

// Whether a relocation of this type stores a symbol's address.
#define MP_BINDS_SYMBOL(type)                                                                      \
  ((type) == R_X86_64_JUMP_SLOT || (type) == R_X86_64_GLOB_DAT || (type) == R_X86_64_64)
#define MP_VDSO_PREFIX "__vdso_"

#define MP_PAGE_SIZE ((size_t)4096)
#define MP_LARGEST_PAGE_SIZE ((size_t)4096)
// The least and the most address bits that a kernel gives a process by default.
enum { MP_FEWEST_ADDRESS_BITS = 47, MP_ADDRESS_BITS = 47 };

// -1 on a processor that has no fork system call.
#define MP_SYS_FORK SYS_fork

// Makes a system call, with no seccomp check. Use MP_SYSTEM instead where possible.
MP_INLINE long mp_enter_kernel(long number, const long arguments[6]) {
  register long r10 __asm__("r10") = arguments[3];
  register long r8 __asm__("r8") = arguments[4];
  register long r9 __asm__("r9") = arguments[5];
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(r10), "r"(r8),
                     "r"(r9)
                   : "rcx", "r11", "memory");
  return number;
}

// The base of thread-local storage. gcc has no builtin for it before version 11.
MP_INLINE void *mp_thread_pointer(void) {
  void *pointer;
  __asm__("mov %%fs:0, %0" : "=r"(pointer));
  return pointer;
}

// Call in each iteration of a spin loop.
MP_INLINE void mp_spin(void) { __builtin_ia32_pause(); }

// Call after writing machine code, to make it visible to instruction fetch.
MP_INLINE void mp_publish_code(void *start, size_t size) { (void)start, (void)size; }

// Clears the tag bits of a pointer, which the processor ignores in an access.
MP_INLINE uintptr_t mp_untagged(uintptr_t pointer) { return pointer; }

// Removes the pointer authentication signature from a return address.
MP_INLINE uintptr_t mp_unsigned(uintptr_t return_address) { return return_address; }

// Turns memory tag checks on or off for this thread. Returns the previous setting.
MP_INLINE bool mp_check_tags(bool is_checked) { return is_checked; }

// DWARF register numbers. BP is the frame pointer, and RETURN is the column for the return address.
enum {
  MP_REGISTER_BP = 6,
  MP_REGISTER_SP = 7,
  MP_REGISTER_RETURN = 16,
  MP_REGISTER_PC = 16,
  MP_REGISTER_COUNT
};

// The callee-saved registers, with a bit for each DWARF number.
#define MP_KEPT_ACROSS_CALLS UINT64_C(0xf0c8) // rbx, rbp, rsp, and r12 to r15.

// Stores the callee-saved registers and the PC in `values`, indexed by DWARF number.
MP_INLINE void mp_store_registers(uintptr_t *values) {
  __asm__ volatile("mov %%rbx, 8*3(%0); mov %%rbp, 8*6(%0); mov %%rsp, 8*7(%0);"
                   "mov %%r12, 8*12(%0); mov %%r13, 8*13(%0); mov %%r14, 8*14(%0);"
                   "mov %%r15, 8*15(%0); lea 0(%%rip), %%rax; mov %%rax, 8*16(%0)"
                   :
                   : "r"(values)
                   : "rax", "memory");
}

enum {
  MP_CALLS_PUSH = true,          // A call pushes its return address, the top word of the new frame.
  MP_CALLS_KEEP_VECTORS = false, // Whether any vector register is callee-saved.
  MP_RED_ZONE = 128,             // Bytes below the stack pointer that a function may use.
  MP_SAVED_AT_ENTRY = 6          // The number of registers in an mp_entry_state.
};

// The registers that the function which called the runtime will have when the call returns.
struct mp_caller {
  uintptr_t sp;
  uintptr_t bp;
};

MP_INLINE struct mp_caller mp_caller_of_frame(const void *frame) {
  struct mp_caller caller = {(uintptr_t)frame + 2 * sizeof(uintptr_t),
                             *(const volatile uintptr_t *)frame};
  return caller;
}

// Describes the caller of the current function. Only MP_UNRECORDED frames may lie between this
// function and the program's code. The result stays valid across a tail call.
#define MP_CALLER() mp_caller_of_frame(__builtin_frame_address(0))

__attribute__((no_sanitize("address"))) static inline uintptr_t
mp_caller_return_address(struct mp_caller caller) {
  return ((const uintptr_t *)caller.sp)[-1];
}

// The trampoline that a signal handler returns to: mov $SYS_rt_sigreturn, %rax; syscall.
#define MP_SIGNAL_RETURN_CODE "\x48\xc7\xc0\x0f\0\0\0\x0f\x05"

// The offset of a saved register in a signal frame, from the trampoline's stack pointer.
MP_INLINE size_t mp_saved_by_signal(unsigned number) {
  static const uint8_t places[MP_REGISTER_COUNT] = {
      REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
      REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
  return offsetof(ucontext_t, uc_mcontext.gregs) + places[number] * sizeof(greg_t);
}

MP_INLINE uintptr_t mp_context_sp(const ucontext_t *context) {
  return (uintptr_t)context->uc_mcontext.gregs[REG_RSP];
}

// The address that a fiber's function will return to, for a context fresh from makecontext().
MP_INLINE uintptr_t mp_context_exit(const ucontext_t *context) {
  return *(const uintptr_t *)mp_context_sp(context);
}

// glibc keeps its thread descriptor (struct pthread) on one side of the thread pointer, and the
// thread-local variables on the other. The word at MP_THREAD_TABLE_OFFSET from the thread pointer
// points to the dynamic thread vector (DTV).
enum {
  MP_DESCRIPTOR_IS_ABOVE = true,
  MP_USUAL_DESCRIPTOR_SIZE = 2304,
  MP_THREAD_POINTER_ALIGNMENT = 64,
  MP_THREAD_TABLE_OFFSET = 8,
};

// The registers of an mp_stopped_state, as lvalues.
#define MP_STOPPED_PC(state) ((state)->registers.rip)
#define MP_STOPPED_SP(state) ((state)->registers.rsp)
#define MP_STOPPED_FLAGS(state) ((state)->registers.eflags)
#define MP_STOPPED_RESULT(state) ((state)->registers.rax)
enum { MP_VECTOR_WORDS = 2688 / 8 }; // The XSAVE area, up to the end of AVX-512 state.

// Whether the text of /proc/PID/status shows a shadow stack, which rules out detours.
#define MP_SHOWS_SHADOW_STACK(status) (strstr(status, "\nx86_Thread_features:\tshstk") != NULL)

// A detour's jump has MP_JUMP_SIZE bytes, and reaches 2^MP_JUMP_REACH_BITS bytes each way.
enum { MP_JUMP_SIZE = 5, MP_JUMP_REACH_BITS = 31, MP_INSTRUCTION_ALIGNMENT = 1 };

// The words in which the attach stub saves a thread's registers.
enum { MP_STUB_SAVED_WORDS = 17 };
