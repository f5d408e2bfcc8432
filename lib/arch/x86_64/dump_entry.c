// mp_dump(). It saves the callee-saved registers on the stack as an mp_entry_state, where a leak
// scan finds the pointers in them, and calls mp_dump_from().

#define PUSH(name) "push %" #name "; .cfi_adjust_cfa_offset 8\n"
// clang-format off
__asm__(".text; .globl mp_dump; .hidden mp_dump; .type mp_dump, @function\n"
        "mp_dump: .cfi_startproc\n"
        PUSH(rbx) PUSH(rbp) PUSH(r12) PUSH(r13) PUSH(r14) PUSH(r15)
        "mov %rsp, %rdx\n" PUSH(rax) "call mp_dump_from\n"
        "add $56, %rsp; .cfi_adjust_cfa_offset -56\n"
        "ret; .cfi_endproc; .size mp_dump, . - mp_dump");
// clang-format on
