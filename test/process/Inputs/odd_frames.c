// Compiled by gcc, whose frame for a realigned stack of varying size needs a DWARF expression.

#include <stddef.h>

void realigned(void (*call)(size_t), size_t size) {
  __attribute__((aligned(64))) char aligned[64];
  char varying[size];
  __asm__ volatile("" : : "r"(aligned), "r"(varying) : "memory");
  call(size);
  __asm__ volatile("" : : : "memory");
}

// An empty function comes before each.
#define FUNCTION(name, body)                                                                       \
  __asm__(".text\n.cfi_startproc\n.cfi_endproc\n.globl " #name "\n.type " #name                    \
          ", @function\n" #name ":\n.cfi_startproc\n" body "ret\n.cfi_endproc\n.size " #name       \
          ", . - " #name "\n")

// The table of the first puts the caller's frame a gigabyte up, past the end of any stack. The
// second is as the loader's TLS descriptors are. The third is as in OpenSSL: the CFA follows from a
// stack pointer that is saved at 24 in the frame.
#ifdef __x86_64__
#define PASS_ON "xchg %rdi, %rsi\ncall *%rsi\n"
FUNCTION(wrong_table, "push %rax\n.cfi_def_cfa_offset 0x40000000\n" PASS_ON "pop %rax\n");
FUNCTION(from_register, "push %rbx\n.cfi_def_cfa_offset 16\n.cfi_offset %rbx, -16\nmov %rsp, %rbx\n"
                        ".cfi_def_cfa_register %rbx\nand $-64, %rsp\nsub $128, %rsp\n" PASS_ON
                        "mov %rbx, %rsp\npop %rbx\n");
FUNCTION(from_expression,
         "mov %rsp, %rax\nand $-64, %rsp\nsub $64, %rsp\nmov %rax, 24(%rsp)\n"
         ".cfi_escape 0x0f, 5, 0x77, 24, 0x06, 0x23, 8\n" PASS_ON "mov 24(%rsp), %rsp\n");
#else
#define AROUND(before, after)                                                                      \
  "hint 34\nstp x19, x30, [sp, -16]!\n.cfi_def_cfa_offset 16\n.cfi_offset 19, -16\n"               \
  ".cfi_offset 30, -8\n" before "mov x9, x0\nmov x0, x1\nblr x9\n" after                           \
  "ldp x19, x30, [sp], 16\n"
FUNCTION(wrong_table, AROUND(".cfi_def_cfa_offset 0x40000000\n", ""));
FUNCTION(from_register,
         AROUND("mov x19, sp\n.cfi_def_cfa_register 19\nsub sp, sp, 128\n", "mov sp, x19\n"));
FUNCTION(from_expression, AROUND("mov x9, sp\nsub sp, sp, 64\nstr x9, [sp, 24]\n"
                                 ".cfi_escape 0x0f, 5, 0x8f, 24, 0x06, 0x23, 16\n",
                                 "add sp, sp, 64\n"));
#endif
