// The constants and inline functions for AArch64. x86_64/processor.h documents the names. Include
// arch/arch.h, not this file.
//
// Instructions of optional extensions are written as `hint` or by number, so that any assembler
// accepts them.
//
// Terms:     detour: a jump patched over the start of a function (protocol/detour_plan.h).
#pragma once

#include <sys/auxv.h>
#include <sys/ucontext.h>
#include <sys/user.h>
#include <unistd.h>

#define MP_PROCESSOR "aarch64"
#define MP_ELF_MACHINE EM_AARCH64
#define MP_AUDIT_ARCH AUDIT_ARCH_AARCH64
#define MP_BINDS_SYMBOL(type)                                                                      \
  ((type) == R_AARCH64_JUMP_SLOT || (type) == R_AARCH64_GLOB_DAT || (type) == R_AARCH64_ABS64)
#define MP_VDSO_PREFIX "__kernel_"

#define MP_PAGE_SIZE ((size_t)getpagesize())
#define MP_LARGEST_PAGE_SIZE ((size_t)65536)
enum { MP_FEWEST_ADDRESS_BITS = 36, MP_ADDRESS_BITS = 48 };

#define MP_SYS_FORK (-1)

MP_INLINE long mp_enter_kernel(long number, const long arguments[6]) {
  register long x8 __asm__("x8") = number;
  register long x0 __asm__("x0") = arguments[0];
  register long x1 __asm__("x1") = arguments[1];
  register long x2 __asm__("x2") = arguments[2];
  register long x3 __asm__("x3") = arguments[3];
  register long x4 __asm__("x4") = arguments[4];
  register long x5 __asm__("x5") = arguments[5];
  __asm__ volatile("svc 0"
                   : "+r"(x0)
                   : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                   : "memory");
  return x0;
}

MP_INLINE void *mp_thread_pointer(void) { return __builtin_thread_pointer(); }

MP_INLINE void mp_spin(void) { __asm__ volatile("isb"); }

MP_INLINE void mp_publish_code(void *start, size_t size) {
  __builtin___clear_cache((char *)start, (char *)start + size);
}

MP_INLINE uintptr_t mp_untagged(uintptr_t pointer) { return pointer << 8 >> 8; }

MP_INLINE uintptr_t mp_unsigned(uintptr_t return_address) {
  register uintptr_t x30 __asm__("x30") = return_address;
  __asm__("hint 7" : "+r"(x30)); // xpaclri
  return x30;
}

// Sets the register TCO (tag check override), which exists only with memory tagging.
MP_INLINE bool mp_check_tags(bool is_checked) {
  enum { HAS_MEMORY_TAGS = 1 << 18, OVERRIDE = 1 << 25 };
  uint64_t before = 0;
  if (getauxval(AT_HWCAP2) & HAS_MEMORY_TAGS)
    __asm__ volatile("mrs %0, s3_3_c4_c2_7; msr s3_3_c4_c2_7, %1"
                     : "=&r"(before)
                     : "r"((uint64_t)(is_checked ? 0 : OVERRIDE))
                     : "memory");
  return !before;
}

enum {
  MP_REGISTER_BP = 29,
  MP_REGISTER_RETURN = 30,
  MP_REGISTER_SP = 31,
  MP_REGISTER_PC = 32,
  MP_REGISTER_COUNT
};
#define MP_KEPT_ACROSS_CALLS UINT64_C(0xbff80000) // x19 to x29, and sp.

MP_INLINE void mp_store_registers(uintptr_t *values) {
  __asm__ volatile("stp x19, x20, [%0, 8*19]; stp x21, x22, [%0, 8*21]; stp x23, x24, [%0, 8*23]\n"
                   "stp x25, x26, [%0, 8*25]; stp x27, x28, [%0, 8*27]; str x29, [%0, 8*29]\n"
                   "mov x16, sp; adr x17, .; stp x16, x17, [%0, 8*31]"
                   :
                   : "r"(values)
                   : "x16", "x17", "memory");
}

enum {
  MP_CALLS_PUSH = false,
  MP_CALLS_KEEP_VECTORS = true,
  MP_RED_ZONE = 0,
  MP_SAVED_AT_ENTRY = 19
};

struct mp_caller {
  uintptr_t sp;
  uintptr_t bp;
  uintptr_t return_address;
};

MP_INLINE struct mp_caller mp_caller_of_frame(const void *top, const void *record,
                                              const void *return_address) {
  struct mp_caller caller = {(uintptr_t)top, *(const volatile uintptr_t *)record,
                             mp_unsigned((uintptr_t)return_address)};
  return caller;
}

// The frame record may lie anywhere in its frame, so the top of the frame is needed too. clang's
// __builtin_dwarf_cfa() does not give the top.
#ifdef __clang__
#define MP_FRAME_TOP() __builtin_sponentry()
#else
#define MP_FRAME_TOP() __builtin_dwarf_cfa()
#endif
#define MP_CALLER()                                                                                \
  mp_caller_of_frame(MP_FRAME_TOP(), __builtin_frame_address(0), __builtin_return_address(0))

MP_INLINE uintptr_t mp_caller_return_address(struct mp_caller caller) {
  return caller.return_address;
}

// mov x8, SYS_rt_sigreturn; svc 0.
#define MP_SIGNAL_RETURN_CODE "\x68\x11\x80\xd2\x01\0\0\xd4"

// The frame begins with a siginfo_t of 128 bytes. The stack pointer and the PC follow x0 to x30.
MP_INLINE size_t mp_saved_by_signal(unsigned number) {
  return 128 + offsetof(ucontext_t, uc_mcontext.regs) + number * sizeof(uintptr_t);
}

MP_INLINE uintptr_t mp_context_sp(const ucontext_t *context) { return context->uc_mcontext.sp; }

// Since glibc 2.41 a fiber starts in libc, which calls its function with a `blr`.
MP_INLINE uintptr_t mp_context_exit(const ucontext_t *context) {
  const uint32_t *code = (const uint32_t *)context->uc_mcontext.pc;
  for (int index = 0; !context->uc_mcontext.regs[MP_REGISTER_RETURN] && index < 8; index++)
    if ((code[index] & 0xfffffc1f) == 0xd63f0000)
      return (uintptr_t)&code[index + 1];
  return context->uc_mcontext.regs[MP_REGISTER_RETURN];
}

enum {
  MP_DESCRIPTOR_IS_ABOVE = false,
  MP_USUAL_DESCRIPTOR_SIZE = 1792,
  MP_THREAD_POINTER_ALIGNMENT = 16,
  MP_THREAD_TABLE_OFFSET = 0,
};

#define MP_STOPPED_PC(state) ((state)->registers.pc)
#define MP_STOPPED_SP(state) ((state)->registers.sp)
#define MP_STOPPED_FLAGS(state) ((state)->registers.pstate)
#define MP_STOPPED_RESULT(state) ((state)->registers.regs[0])
enum { MP_VECTOR_WORDS = (16 + 32 * 256) / 8 }; // SVE's header and its longest vectors.

// Detours move no call here, and stub_can_borrow() checks for a guarded control stack itself.
#define MP_SHOWS_SHADOW_STACK(status) false
enum { MP_JUMP_SIZE = 4, MP_JUMP_REACH_BITS = 27, MP_INSTRUCTION_ALIGNMENT = 4 };
enum { MP_STUB_SAVED_WORDS = 418 };
