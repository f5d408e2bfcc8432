// Wrappers that call a detour's hook and preserve every register that the caller may rely on. On
// entry x5 points to the trampoline, and the slot has pushed the caller's x5 in 16 bytes. No caller
// relies on x16 and x17, which a linker's veneer may overwrite.

#include "interpose/detour/hooks.h"

_Static_assert(offsetof(struct mp_slot, hook) - offsetof(struct mp_slot, trampoline) == 64,
               "the code below has this distance");

#define EACH_REGISTER(instruction)                                                                 \
  ".irp n,0,1,2,3,4,6,7,8,9,10,11,12,13,14,15,18; " instruction " x\\n, [sp, 16+8*\\n]; .endr\n"   \
  ".irp "                                                                                          \
  "n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,"          \
  "31\n" instruction " q\\n, [sp, 176+16*\\n]; .endr\n"

// Both wrappers restore the result register. The allocating one first overwrites the saved value
// with the hook's result.
#define KEEPING_REGISTERS(name, before_call, after_call)                                           \
  ".balign 4; .globl " #name "; .hidden " #name "\n" #name ": .cfi_startproc\n"                    \
  ".cfi_def_cfa_offset 16; hint 34\n"                                                              \
  "sub sp, sp, 688; .cfi_def_cfa_offset 704\n"                                                     \
  "stp x29, x30, [sp]; .cfi_offset 29, -704; .cfi_offset 30, -696\n"                               \
  "mov x29, sp\n" EACH_REGISTER("str") before_call                                                 \
      "ldr x16, [x5, 64]; blr x16\n" after_call EACH_REGISTER(                                     \
          "ldr") "ldp x29, x30, [sp]; .cfi_restore 29; .cfi_restore 30\n"                          \
                 "ldr x5, [sp, 688]; add sp, sp, 704; .cfi_def_cfa_offset 0\n"                     \
                 "ret; .cfi_endproc\n"

__asm__(".pushsection memprof_unrecorded, \"ax\", @progbits\n" KEEPING_REGISTERS(
    mp_call_keeping_registers, "", "str x0, [sp, 16]\n")
            KEEPING_REGISTERS(mp_release_keeping_registers, "mov x4, x30\n", "") ".popsection");
