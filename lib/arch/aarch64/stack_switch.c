// mp_call_on_stack(). The frame pointer leads an unwinder back to the caller's stack.

__asm__(".text; .balign 4; .globl mp_call_on_stack; .hidden mp_call_on_stack\n"
        ".type mp_call_on_stack, @function\n"
        "mp_call_on_stack: .cfi_startproc; hint 34\n"
        "stp x29, x30, [sp, -160]!; .cfi_def_cfa_offset 160; .cfi_offset 29, -160\n"
        ".cfi_offset 30, -152\n"
        "mov x29, sp; .cfi_def_cfa_register 29\n"
        "stp x19, x20, [sp, 16]; stp x21, x22, [sp, 32]; stp x23, x24, [sp, 48]\n"
        "stp x25, x26, [sp, 64]; stp x27, x28, [sp, 80]; stp d8, d9, [sp, 96]\n"
        "stp d10, d11, [sp, 112]; stp d12, d13, [sp, 128]; stp d14, d15, [sp, 144]\n"
        "mov sp, x2; blr x1\n"
        "mov sp, x29; .cfi_def_cfa_register sp\n"
        "ldp x29, x30, [sp], 160; .cfi_def_cfa_offset 0; .cfi_restore 29; .cfi_restore 30\n"
        "ret; .cfi_endproc; .size mp_call_on_stack, . - mp_call_on_stack");
