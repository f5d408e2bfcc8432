// No instruction restores every register and the PC. So the thread's are saved as the kernel would
// for a signal, and the stub ends as a handler does.

#include "attach/stub.h"

#include <elf.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

enum { SVE_REGISTERS = 0x405, SME_MATRIX = 0x40c, GUARDED_STACK = 0x410 };
#define VECTORS_HEADING UINT64_C(0x0000021046508001) // Its size and its magic number.

struct signal_frame {
  uint64_t information[16], flags, link;
  stack_t alternate_stack;
  uint64_t mask, padding[16], fault_address;
  struct user_regs_struct registers;
  uint64_t alignment, vectors_heading;
  uint32_t status, control;
  uint64_t vectors[64], end[2];
};
_Static_assert(sizeof(struct signal_frame) == sizeof((struct stub_frame *)0)->saved &&
                   sizeof(struct stub_frame) % 16 == 0,
               "it is what the stub's frame ends in");

#define CALL(name) "mov x8, " MP_TEXT(SYS_##name) "; svc 0\n"

// It maps a stack of 1 MiB, since the thread's may be a small one.
// clang-format off
__asm__(".pushsection .rodata; .globl stub_code, stub_after_last_call, stub_code_end\n"
        ".balign 4; stub_code:\n"
        "mov x19, sp\n"
        "mov x0, 0; mov x1, 0x100000; mov x2, 3; mov x3, 0x22; mov x4, -1; mov x5, 0\n" CALL(mmap)
        "tbnz x0, 63, 4f\n"
        "mov x20, x0; add sp, x0, 0x100000\n"
        "ldr x9, [x19, 8]; blr x9; mov x21, x0; ldr w22, [x0]\n"
        "ldr x0, [x19, 16]; cbz x0, 1f\n"
        "add x0, x19, 98; mov x1, 1\n" CALL(memfd_create)
        "str x0, [x19, 40]\n"
        "add x0, x19, 88; mov x1, 2; ldr x9, [x19, 16]; blr x9; cbz x0, 2f\n"
        "ldr x0, [x0]\n"
        "1: ldr x9, [x19, 32]; add x9, x9, x0; add x0, x19, 56; blr x9; b 3f\n"
        "2: ldr x9, [x19, 24]; cbz x9, 3f; blr x9; str x0, [x19, 48]\n"
        "3: ldr x0, [x19, 40]\n" CALL(close)
        "str w22, [x21]\n"
        "mov sp, x19; mov x0, x20; mov x1, 0x100000\n" CALL(munmap)
        "4: ldr w9, [x19, 144]; cbz w9, 5f\n"
        "mov x0, 0; mov x1, 0; add x2, x19, 148\n" CALL(sched_setscheduler)
        "5:" CALL(getpid)
        "stub_after_last_call: add sp, x19, 160\n" CALL(rt_sigreturn)
        "stub_code_end: .popsection");
// clang-format on

static bool read_set(const struct tracee *tracee, unsigned set, void *bytes, size_t size) {
  return !ptrace(PTRACE_GETREGSET, tracee->id, (uintptr_t)set, &(struct iovec){bytes, size});
}

const char *stub_obstacle(void) { return NULL; }

// A system call gives up what SVE adds to the vectors, and a matrix that is off has no contents.
bool stub_can_borrow(const struct tracee *tracee) {
  struct {
    uint32_t size, largest_size;
    uint16_t length, largest_length, flags, reserved;
  } heading;
  uint64_t guarded_stack[3];
  const bool has_long_vectors = read_set(tracee, SVE_REGISTERS, &heading, sizeof heading) &&
                                heading.flags & 1 && heading.length > 16;
  return (!has_long_vectors || tracee->stopped.call.number >= 0) &&
         !(read_set(tracee, SME_MATRIX, &heading, sizeof heading) &&
           heading.size > sizeof heading) &&
         !(read_set(tracee, GUARDED_STACK, guarded_stack, sizeof guarded_stack) && *guarded_stack);
}

// The kernel passes over an alternate stack whose flags mean nothing.
bool stub_save_registers(const struct tracee *tracee, struct stub_frame *frame) {
  struct user_fpsimd_struct vectors;
  if (!read_set(tracee, NT_PRFPREG, &vectors, sizeof vectors))
    return false;
  struct signal_frame saved = {.alternate_stack.ss_flags = 0xff,
                               .mask = frame->mask,
                               .registers = tracee->stopped.registers,
                               .vectors_heading = VECTORS_HEADING,
                               .status = vectors.fpsr,
                               .control = vectors.fpcr};
  memcpy(saved.vectors, vectors.vregs, sizeof saved.vectors);
  memcpy(frame->saved, &saved, sizeof saved);
  return true;
}

// To the beginning of the return, and then to its end.
void stub_go_back(struct tracee *tracee, const struct mp_stopped_state *own, bool is_ahead,
                  gint64 deadline) {
  (void)own, (void)is_ahead;
  if (tracee_run_to_call(tracee, deadline))
    tracee_run_to_call(tracee, deadline);
}

uint64_t caller_of_leaf(const struct address_space *space, const struct mp_stopped_state *state) {
  return (void)space, mp_unsigned(state->registers.regs[MP_REGISTER_RETURN]);
}

// The handler returns into the kernel's own code, so the frame is known by its vectors.
size_t find_interrupted_pc(const uint64_t *words, size_t count, size_t at, uint64_t signal_return) {
  const size_t distance = (offsetof(struct signal_frame, vectors_heading) -
                           offsetof(struct signal_frame, registers.pc)) /
                          sizeof *words;
  (void)signal_return;
  return at < count && at > distance && words[at] == VECTORS_HEADING ? at - distance : 0;
}
