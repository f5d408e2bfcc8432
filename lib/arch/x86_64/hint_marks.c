#include "unwind/hint_marks.h"

_Static_assert(MP_HINT_MARK_SIZE == 32 && MP_HINT_MARKS == 4, "as below");

__asm__(".pushsection memprof_unrecorded, \"ax\", @progbits\n"
        ".globl __memprof_hint_marks\n"
        ".hidden __memprof_hint_marks\n"
        ".balign 32\n"
        "__memprof_hint_marks:\n"
        ".rept 4\n"
        "  .cfi_startproc\n"
        "  endbr64\n"
        "  push %rax\n"
        "  .cfi_adjust_cfa_offset 8\n"
        "  call *%rcx\n"
        "  pop %rcx\n"
        "  .cfi_adjust_cfa_offset -8\n"
        "  ret\n"
        "  .cfi_endproc\n"
        "  .balign 32\n"
        ".endr\n"
        ".popsection");
