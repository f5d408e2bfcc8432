#include "unwind/hint_marks.h"

_Static_assert(MP_HINT_MARK_SIZE == 32 && MP_HINT_MARKS == 4, "as below");

// "hint 34" is `bti c`, where an indirect call may land.
__asm__(".pushsection memprof_unrecorded, \"ax\", @progbits\n"
        ".globl __memprof_hint_marks; .hidden __memprof_hint_marks\n"
        ".balign 32\n"
        "__memprof_hint_marks:\n"
        ".rept 4\n"
        "  .cfi_startproc; hint 34\n"
        "  stp x29, x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset 29, -16\n"
        "  .cfi_offset 30, -8\n"
        "  mov x29, sp; blr x3\n"
        "  ldp x29, x30, [sp], 16; .cfi_def_cfa_offset 0; .cfi_restore 29; .cfi_restore 30\n"
        "  ret; .cfi_endproc\n"
        "  .balign 32\n"
        ".endr\n"
        ".popsection");
