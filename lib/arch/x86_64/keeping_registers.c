// Wrappers that call a detour's hook and preserve every register that the caller may rely on. On
// entry r9 points to the trampoline, and the slot has pushed the caller's r9.

#include "interpose/detour/hooks.h"

_Static_assert(offsetof(struct mp_slot, hook) - offsetof(struct mp_slot, trampoline) == 64,
               "the code below has this distance");

// Both wrappers restore the result register. The allocating one first overwrites the saved value
// with the hook's result.
#define KEEPING_REGISTERS(name, before_call, after_call)                                           \
  ".globl " #name "; .hidden " #name "\n" #name ": .cfi_startproc; .cfi_def_cfa_offset 16\n"       \
  "push %rbp; .cfi_def_cfa_offset 24; .cfi_offset %rbp, -24\n"                                     \
  "mov %rsp, %rbp; .cfi_def_cfa_register %rbp\n"                                                   \
  "push %rax; push %rdx; push %rdi; push %rsi; push %rcx; push %r8; push %r10; push %r11\n"        \
  "sub $256, %rsp; and $-16, %rsp\n"                                                               \
  ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15; movaps %xmm\\n, 16*\\n(%rsp); "                   \
  ".endr\n" before_call "call *64(%r9)\n" after_call                                               \
  ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15; movaps 16*\\n(%rsp), %xmm\\n; .endr\n"            \
  "lea -64(%rbp), %rsp\n"                                                                          \
  "pop %r11; pop %r10; pop %r8; pop %rcx; pop %rsi; pop %rdi; pop %rdx; pop %rax\n"                \
  "pop %rbp; .cfi_def_cfa %rsp, 16; .cfi_restore %rbp\n"                                           \
  "pop %r9; .cfi_def_cfa_offset 8\n"                                                               \
  "ret; .cfi_endproc\n"

__asm__(".pushsection memprof_unrecorded, \"ax\", @progbits\n" KEEPING_REGISTERS(
    mp_call_keeping_registers, "", "mov %rax, -8(%rbp)\n")
            KEEPING_REGISTERS(mp_release_keeping_registers, "mov 16(%rbp), %r8\n",
                              "") ".popsection");
