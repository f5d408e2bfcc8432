// x86-64. Include arch/arch.h.
#pragma once

#include <sys/ucontext.h>
#include <sys/user.h>

#define MP_PROCESSOR "x86_64"
#define MP_ELF_MACHINE EM_X86_64
#define MP_AUDIT_ARCH AUDIT_ARCH_X86_64
#define MP_BINDS_SYMBOL(type)                                                                      \
  ((type) == R_X86_64_JUMP_SLOT || (type) == R_X86_64_GLOB_DAT || (type) == R_X86_64_64)
#define MP_VDSO_PREFIX "__vdso_"

#define MP_PAGE_SIZE ((size_t)4096)
#define MP_LARGEST_PAGE_SIZE ((size_t)4096)
// What kernels give a process that does not ask for more.
enum { MP_FEWEST_ADDRESS_BITS = 47, MP_ADDRESS_BITS = 47 };

// System calls that newer processors lack. Each of those names its successor, or -1.
#define MP_SYS_FORK SYS_fork
#define MP_SYS_EPOLL_WAIT SYS_epoll_wait
#define MP_SYS_PAUSE SYS_pause
#define MP_SYS_POLL SYS_poll
#define MP_SYS_SELECT SYS_select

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

// gcc has no builtin for it before 11.
MP_INLINE void *mp_thread_pointer(void) {
  void *pointer;
  __asm__("mov %%fs:0, %0" : "=r"(pointer));
  return pointer;
}

// For each turn of a loop that waits for another thread.
MP_INLINE void mp_spin(void) { __builtin_ia32_pause(); }

// After code has been written.
MP_INLINE void mp_publish_code(void *start, size_t size) { (void)start, (void)size; }

// A pointer without the bits that the processor ignores, and a return address without a signature.
MP_INLINE uintptr_t mp_untagged(uintptr_t pointer) { return pointer; }
MP_INLINE uintptr_t mp_unsigned(uintptr_t return_address) { return return_address; }

// Whether this thread faults if a pointer's tag is not its memory's. Returns what it was before.
MP_INLINE bool mp_check_tags(bool is_checked) { return is_checked; }

// DWARF's numbers. BP is the frame pointer. RETURN is the column for the return address.
enum {
  MP_REGISTER_BP = 6,
  MP_REGISTER_SP = 7,
  MP_REGISTER_RETURN = 16,
  MP_REGISTER_PC = 16,
  MP_REGISTER_COUNT
};
#define MP_KEPT_ACROSS_CALLS UINT64_C(0xf0c8) // rbx, rbp, rsp, and r12 to r15.

// Stores those and the PC by their numbers.
MP_INLINE void mp_store_registers(uintptr_t *values) {
  __asm__ volatile("mov %%rbx, 8*3(%0); mov %%rbp, 8*6(%0); mov %%rsp, 8*7(%0);"
                   "mov %%r12, 8*12(%0); mov %%r13, 8*13(%0); mov %%r14, 8*14(%0);"
                   "mov %%r15, 8*15(%0); lea 0(%%rip), %%rax; mov %%rax, 8*16(%0)"
                   :
                   : "r"(values)
                   : "rax", "memory");
}

enum {
  MP_CALLS_PUSH = true, // So a return address is always the top word of its frame.
  MP_CALLS_KEEP_VECTORS = false,
  MP_RED_ZONE = 128,    // Below the stack pointer, and in use.
  MP_SAVED_AT_ENTRY = 6 // The registers in an mp_entry_state.
};

// The function that has called into the runtime, as it will be when the call returns.
struct mp_caller {
  uintptr_t sp;
  uintptr_t bp;
};

MP_INLINE struct mp_caller mp_caller_of_frame(const void *frame) {
  struct mp_caller caller = {(uintptr_t)frame + 2 * sizeof(uintptr_t),
                             *(const volatile uintptr_t *)frame};
  return caller;
}

// Use in a function that only unrecorded frames separate from the program's. The result stays good
// across a tail call.
#define MP_CALLER() mp_caller_of_frame(__builtin_frame_address(0))

__attribute__((no_sanitize("address"))) static inline uintptr_t
mp_caller_return_address(struct mp_caller caller) {
  return ((const uintptr_t *)caller.sp)[-1];
}

// What a signal handler returns to: mov $SYS_rt_sigreturn, %rax; syscall.
#define MP_SIGNAL_RETURN_CODE "\x48\xc7\xc0\x0f\0\0\0\x0f\x05"

// Where the kernel has saved a register, from the stack pointer with which that code runs.
MP_INLINE size_t mp_saved_by_signal(unsigned number) {
  static const uint8_t places[MP_REGISTER_COUNT] = {
      REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
      REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
  return offsetof(ucontext_t, uc_mcontext.gregs) + places[number] * sizeof(greg_t);
}

MP_INLINE uintptr_t mp_context_sp(const ucontext_t *context) {
  return (uintptr_t)context->uc_mcontext.gregs[REG_RSP];
}

// What the function of a context that makecontext() has just made will return to.
MP_INLINE uintptr_t mp_context_exit(const ucontext_t *context) {
  return *(const uintptr_t *)mp_context_sp(context);
}

// glibc's descriptor of a thread is on one side of the thread pointer, and its variables on the
// other. The table of its modules' variables is named by a word at an offset from the pointer.
enum {
  MP_DESCRIPTOR_IS_ABOVE = true,
  MP_USUAL_DESCRIPTOR_SIZE = 2304,
  MP_THREAD_POINTER_ALIGNMENT = 64,
  MP_THREAD_TABLE_OFFSET = 8,
};

// In an mp_stopped_state.
#define MP_STOPPED_PC(state) ((state)->registers.rip)
#define MP_STOPPED_SP(state) ((state)->registers.rsp)
#define MP_STOPPED_FLAGS(state) ((state)->registers.eflags)
#define MP_STOPPED_RESULT(state) ((state)->registers.rax)
enum { MP_VECTOR_WORDS = 2688 / 8 }; // The kernel's area, up to the end of AVX-512's.

// For diverting and attaching. The first is given /proc/PID/status.
#define MP_SHOWS_SHADOW_STACK(status) (strstr(status, "\nx86_Thread_features:\tshstk") != NULL)
enum { MP_JUMP_SIZE = 5, MP_JUMP_REACH_BITS = 31, MP_INSTRUCTION_ALIGNMENT = 1 };
enum { MP_STUB_SAVED_WORDS = 17 };
