#include "attach/stub.h"

#include <cpuid.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

// clang-format off
#define REGISTERS(EACH)                                                                            \
  EACH(rax) EACH(rbx) EACH(rcx) EACH(rdx) EACH(rsi) EACH(rdi) EACH(rbp) EACH(r8) EACH(r9)          \
  EACH(r10) EACH(r11) EACH(r12) EACH(r13) EACH(r14) EACH(r15)
#define POP(name) "pop %" #name "\n"
#define CALL(name) "mov $" MP_TEXT(SYS_##name) ", %eax; syscall\n"
#define SET_COUNTER_IF_FORBIDDEN(mode)                                                             \
  "cmpl $" MP_TEXT(PR_TSC_SIGSEGV) ", 152(%rbx); jne 7f\n"                                         \
  "mov $" MP_TEXT(PR_SET_TSC) ", %edi; mov $" MP_TEXT(mode) ", %esi\n" CALL(prctl) "7:\n"
// clang-format on

// The stub maps a stack of 1 MiB, since the thread's own may be small, and saves the vector
// registers at its top. rbx points to the stub_frame. r14 keeps the thread's errno, and r15 its
// dlerror() state. An allocator may read the clock, so if the thread has disabled the time stamp
// counter, the stub enables it meanwhile.
// clang-format off
__asm__(".pushsection .rodata; .globl stub_code, stub_after_last_call, stub_code_end\n"
        "stub_code:\n"
        "mov %rsp, %rbx; cld\n"
        "xor %edi, %edi; mov $0x100000, %esi; mov $3, %edx; mov $0x22, %r10d; or $-1, %r8\n"
        "xor %r9d, %r9d\n" CALL(mmap)
        "cmp $-4096, %rax; ja 4f\n"
        "mov %rax, %r12; lea 0xff000(%rax), %rsp\n"
        "mov $0xff, %eax; xor %edx, %edx; xsave64 (%rsp)\n"
        "mov $" MP_TEXT(PR_GET_TSC) ", %edi; lea 152(%rbx), %rsi\n" CALL(prctl)
        SET_COUNTER_IF_FORBIDDEN(PR_TSC_ENABLE)
        "call *8(%rbx); mov %rax, %r13; mov (%rax), %r14d\n"
        "mov 144(%rbx), %rbp; test %rbp, %rbp; jz 5f\n"
        "mov (%r13,%rbp), %r15; movq $0, (%r13,%rbp)\n"
        "5: mov 16(%rbx), %rax; test %rax, %rax; jz 1f\n"
        "lea 98(%rbx), %rdi; mov $1, %esi\n" CALL(memfd_create)
        "mov %rax, 40(%rbx)\n"
        "lea 88(%rbx), %rdi; mov $2, %esi; call *16(%rbx)\n"
        "test %rax, %rax; jz 2f\n"
        "mov (%rax), %rax\n"
        "1: add 32(%rbx), %rax; lea 56(%rbx), %rdi; call *%rax; jmp 3f\n"
        "2: cmpq $0, 24(%rbx); je 3f; call *24(%rbx); mov %rax, 48(%rbx)\n"
        "3: mov 40(%rbx), %rdi\n" CALL(close)
        "test %rbp, %rbp; jz 6f; mov %r15, (%r13,%rbp)\n"
        "6: mov %r14d, (%r13)\n"
        SET_COUNTER_IF_FORBIDDEN(PR_TSC_SIGSEGV)
        "mov $0xff, %eax; xor %edx, %edx; xrstor64 (%rsp)\n"
        "mov %rbx, %rsp; mov %r12, %rdi; mov $0x100000, %esi\n" CALL(munmap)
        "4: mov $2, %edi; mov %rbx, %rsi; xor %edx, %edx; mov $8, %r10d\n" CALL(rt_sigprocmask)
        "stub_after_last_call: lea 160(%rbx), %rsp\n"
        REGISTERS(POP) "popfq; ret $128\n"
        "stub_code_end: .popsection");
// clang-format on

const char *stub_obstacle(void) {
  unsigned unused, features = 0;
  __get_cpuid(1, &unused, &unused, &features, &unused);
  return features & bit_OSXSAVE ? NULL : "this processor lacks XSAVE";
}

bool stub_can_borrow(const struct mp_tracee *tracee) { return (void)tracee, true; }

// Saves the registers as the kernel would set them on return to the program with no signal pending,
// so an interrupted system call is set up to restart.
bool stub_save_registers(const struct mp_tracee *tracee, struct stub_frame *frame) {
  enum { SYSTEM_CALL_SIZE = 2, RESTART_FROM_BLOCK = 516 };
  struct user_regs_struct registers = tracee->stopped.registers;
  if (tracee->stopped.call.will_restart) {
    registers.rax =
        (long)registers.rax == -RESTART_FROM_BLOCK ? SYS_restart_syscall : registers.orig_rax;
    registers.rip -= SYSTEM_CALL_SIZE;
  }
#define VALUE(name) registers.name,
  memcpy(frame->saved, (uint64_t[]){REGISTERS(VALUE) registers.eflags, registers.rip},
         sizeof frame->saved);
  return true;
}

// The stub could return by itself. Restoring the registers here is better: a signal that has
// arrived meanwhile then interrupts the thread's own system call, as it should.
void stub_go_back(struct mp_tracee *tracee, const struct mp_stopped_state *own,
                  const struct stub_frame *frame, int64_t deadline) {
  (void)frame;
  if (tracee_run_to_stop(tracee, deadline))
    mp_tracee_set_state(tracee, own);
}

uint64_t caller_of_leaf(const struct process_image *image, const struct mp_stopped_state *state) {
  uint64_t caller;
  return image_read(image, state->registers.rsp, &caller, sizeof caller) ? caller : 0;
}

// A signal frame has the return address, and then a ucontext_t: flags, a null link, a stack_t and
// the registers.
size_t find_interrupted_pc(const uint64_t *words, size_t count, size_t at, uint64_t signal_return) {
  enum { PC = 22, SEGMENTS = 24, USER_CODE = 0x33 };
  return at + SEGMENTS < count && words[at] == signal_return && words[at + 1] < 8 &&
                 !words[at + 2] && (uint16_t)words[at + SEGMENTS] == USER_CODE
             ? at + PC
             : 0;
}
