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
