// mp_call_on_stack(). The frame pointer leads an unwinder back to the caller's stack.

#define PUSH(name, offset) "push %" #name "; .cfi_offset %" #name ", " #offset "\n"
// clang-format off
__asm__(".text; .globl mp_call_on_stack; .hidden mp_call_on_stack\n"
        ".type mp_call_on_stack, @function\n"
        "mp_call_on_stack: .cfi_startproc\n"
        "push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16\n"
        "mov %rsp, %rbp; .cfi_def_cfa_register %rbp\n"
        PUSH(rbx, -24) PUSH(r12, -32) PUSH(r13, -40) PUSH(r14, -48) PUSH(r15, -56)
        "mov %rdx, %rsp; call *%rsi\n"
        "leave; .cfi_def_cfa %rsp, 8\n"
        "ret; .cfi_endproc; .size mp_call_on_stack, . - mp_call_on_stack");
// clang-format on
