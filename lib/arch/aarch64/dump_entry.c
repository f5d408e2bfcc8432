// mp_dump(). It saves the callee-saved registers on the stack as an mp_entry_state, where a leak
// scan finds the pointers in them, and calls mp_dump_from().

// A compiler may keep a pointer in the vector registers that calls preserve.
__asm__(".text; .balign 4; .globl mp_dump; .hidden mp_dump; .type mp_dump, @function\n"
        "mp_dump: .cfi_startproc; hint 34\n"
        "stp x29, x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset 29, -16\n"
        ".cfi_offset 30, -8\n"
        "stp x19, x20, [sp, -144]!; .cfi_def_cfa_offset 160\n"
        "stp x21, x22, [sp, 16]; stp x23, x24, [sp, 32]; stp x25, x26, [sp, 48]\n"
        "stp x27, x28, [sp, 64]; stp d8, d9, [sp, 80]; stp d10, d11, [sp, 96]\n"
        "stp d12, d13, [sp, 112]; stp d14, d15, [sp, 128]\n"
        "mov x2, sp; bl mp_dump_from\n"
        "ldp x29, x30, [sp, 144]; add sp, sp, 160\n"
        ".cfi_def_cfa_offset 0; .cfi_restore 29; .cfi_restore 30\n"
        "ret; .cfi_endproc; .size mp_dump, . - mp_dump");
