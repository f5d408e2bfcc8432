// Compiled by gcc, whose frame for a realigned stack of varying size needs a DWARF expression.

#include <stddef.h>

void realigned(void (*call)(size_t), size_t size) {
  __attribute__((aligned(64))) char aligned[64];
  char varying[size];
  __asm__ volatile("" : : "r"(aligned), "r"(varying) : "memory");
  call(size);
  __asm__ volatile("" : : : "memory");
}

// Its table puts the caller's frame a gigabyte up, past the end of any stack.
__asm__(".text\n.globl wrong_table\n.type wrong_table, @function\nwrong_table:\n"
        ".cfi_startproc\npush %rax\n.cfi_def_cfa_offset 0x40000000\n"
        "xchg %rdi, %rsi\ncall *%rsi\npop %rax\nret\n"
        ".cfi_endproc\n.size wrong_table, . - wrong_table\n");

#define FUNCTION(name, body)                                                                       \
  __asm__(".text\n.globl " #name "\n.type " #name ", @function\n" #name ":\n.cfi_startproc\n" body \
          "ret\n.cfi_endproc\n.size " #name ", . - " #name "\n")

// As the loader's TLS descriptors do.
FUNCTION(from_rbx, "push %rbx\n.cfi_def_cfa_offset 16\n.cfi_offset %rbx, -16\nmov %rsp, %rbx\n"
                   ".cfi_def_cfa_register %rbx\nand $-64, %rsp\nsub $128, %rsp\n"
                   "xchg %rdi, %rsi\ncall *%rsi\nmov %rbx, %rsp\npop %rbx\n");

// As OpenSSL does: the CFA is 8 above the stack pointer that is saved at rsp + 24.
FUNCTION(from_expression, "mov %rsp, %rax\nand $-64, %rsp\nsub $64, %rsp\nmov %rax, 24(%rsp)\n"
                          ".cfi_escape 0x0f, 5, 0x77, 24, 0x06, 0x23, 8\n"
                          "xchg %rdi, %rsi\ncall *%rsi\nmov 24(%rsp), %rsp\n");
