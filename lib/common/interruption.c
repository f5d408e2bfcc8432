#include "common/interruption.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#define TEXT_OF(value) #value
#define NUMBER(name) TEXT_OF(name)
#define PUSH(name) "push %" #name "; .cfi_adjust_cfa_offset 8\n"
#define POP(name) "pop %" #name "; .cfi_adjust_cfa_offset -8\n"

// It goes through a list of pieces, at rbx and counted by rbp, and passes over r12 bytes. One
// buffer is made into such a list. An error after part of a transfer is not reported by that call.
// clang-format off
__asm__(".text; .globl mp_finishing_code, mp_finishing_code_end\n"
        ".hidden mp_finishing_code, mp_finishing_code_end\n"
        "mp_finishing_code: .cfi_startproc; .cfi_def_cfa_offset 160; .cfi_offset %rip, -136\n"
        PUSH(rbx) PUSH(rbp) ".cfi_rel_offset %rbp, 0; .cfi_rel_offset %rbx, 8\n"
        PUSH(r12) ".cfi_rel_offset %r12, 0\n" PUSH(r8) PUSH(r10) PUSH(rdx) PUSH(rsi)
        "mov 56(%rsp), %r12; mov 64(%rsp), %eax; mov %rsp, %rbx; mov $1, %ebp\n"
        "cmp $" NUMBER(SYS_sendfile) ", %eax; jne 1f\n"
        "sub %r12, %r10; xor %ebp, %ebp; jmp 4f\n"
        "1: cmp $" NUMBER(SYS_writev) ", %eax; jne 2f\n"
        "mov %rsi, %rbx; mov %edx, %ebp; movb $" NUMBER(SYS_write) ", 64(%rsp)\n"
        "2: cmp $" NUMBER(SYS_sendmsg) ", %eax; jne 3f\n"
        "mov 16(%rsi), %rbx; mov 24(%rsi), %rbp; mov %rdx, %r10; xor %r8d, %r8d\n"
        "movb $" NUMBER(SYS_sendto) ", 64(%rsp)\n"
        "3: dec %rbp; js 5f\n"
        "mov (%rbx), %rsi; mov 8(%rbx), %rdx; add $16, %rbx\n"
        "sub %rdx, %r12; jae 3b\n"
        "add %rdx, %rsi; add %r12, %rsi; mov %r12, %rdx; neg %rdx; xor %r12d, %r12d\n"
        "4: mov 64(%rsp), %eax; syscall\n"
        "test %rax, %rax; jle 5f\n"
        "add %rax, 56(%rsp); cmp %rdx, %rax; je 3b\n"
        "5:" POP(rsi) POP(rdx) POP(r10) POP(r8) POP(r12) POP(rbp) POP(rbx) POP(rax)
        "add $8, %rsp; .cfi_adjust_cfa_offset -8; popfq; .cfi_adjust_cfa_offset -8\n"
        "ret $128; .cfi_endproc\n"
        "mp_finishing_code_end:");
// clang-format on

// These fail with EINTR if they have done nothing yet.
static bool has_failed_needlessly(const struct user_regs_struct *registers) {
  static const unsigned short calls[] = {
      SYS_epoll_wait,     SYS_epoll_pwait, SYS_epoll_pwait2, SYS_rt_sigtimedwait,
      SYS_semop,          SYS_semtimedop,  SYS_accept,       SYS_accept4,
      SYS_read,           SYS_readv,       SYS_recvfrom,     SYS_recvmsg,
      SYS_recvmmsg,       SYS_write,       SYS_writev,       SYS_sendto,
      SYS_sendmsg,        SYS_sendmmsg,    SYS_io_getevents, SYS_sendfile,
      SYS_io_uring_enter, SYS_connect};
  for (size_t index = 0; (long)registers->rax == -EINTR && index < MP_COUNT(calls); index++)
    if (registers->orig_rax == calls[index])
      return true;
  return false;
}

// A short one that the stop did not cause gets no further, or more, and either is a true result.
static bool is_partly_done(const struct user_regs_struct *registers) {
  const uint64_t number = registers->orig_rax;
  const bool waits_for_all =
      number == SYS_recvfrom && (registers->r10 & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL;
  const bool has_one_buffer =
      number == SYS_write || number == SYS_sendto || (waits_for_all && !registers->r8);
  return (long)registers->rax > 0 &&
         (has_one_buffer ? registers->rax < registers->rdx
          : number == SYS_sendfile
              ? registers->rax < registers->r10
              : number == SYS_writev ||
                    (number == SYS_sendmsg && !(registers->rdx & (MSG_ZEROCOPY | MSG_FASTOPEN))));
}

bool mp_interruption_repair(struct user_regs_struct *registers, uintptr_t code,
                            struct mp_finishing_frame *frame) {
  if (has_failed_needlessly(registers)) {
    registers->rax = (uint64_t)-MP_RESTART_UNLESS_HANDLED;
    return true;
  }
  if (!code || !is_partly_done(registers))
    return false;
  *frame = (struct mp_finishing_frame){registers->rax, registers->orig_rax, registers->eflags,
                                       registers->rip};
  registers->rsp -= MP_RED_ZONE + sizeof *frame;
  registers->rip = code;
  registers->orig_rax = UINT64_MAX;
  return true;
}
