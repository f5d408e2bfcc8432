#include "common/interruption.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>

// An error after part of a transfer is not reported by that call.
__asm__(".text; .globl mp_finishing_code, mp_finishing_code_end\n"
        ".hidden mp_finishing_code, mp_finishing_code_end\n"
        "mp_finishing_code: .cfi_startproc; .cfi_def_cfa_offset 160; .cfi_offset %rip, -136\n"
        "add (%rsp), %rsi; sub (%rsp), %rdx; mov 8(%rsp), %rax\n"
        "syscall\n"
        "sub (%rsp), %rsi; add (%rsp), %rdx\n"
        "test %rax, %rax; jns 1f; xor %eax, %eax\n"
        "1: add (%rsp), %rax\n"
        "add $16, %rsp; .cfi_adjust_cfa_offset -16; popfq; .cfi_adjust_cfa_offset -8\n"
        "ret $128; .cfi_endproc\n"
        "mp_finishing_code_end:");

// These fail with EINTR if they have done nothing yet.
static bool has_failed_needlessly(const struct user_regs_struct *registers) {
  static const unsigned short calls[] = {SYS_epoll_wait,      SYS_epoll_pwait,    SYS_epoll_pwait2,
                                         SYS_rt_sigtimedwait, SYS_semop,          SYS_semtimedop,
                                         SYS_accept,          SYS_accept4,        SYS_read,
                                         SYS_readv,           SYS_recvfrom,       SYS_recvmsg,
                                         SYS_recvmmsg,        SYS_write,          SYS_writev,
                                         SYS_sendto,          SYS_sendmsg,        SYS_sendmmsg,
                                         SYS_io_getevents,    SYS_io_uring_enter, SYS_connect};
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
  return (long)registers->rax > 0 && registers->rax < registers->rdx &&
         (number == SYS_write || number == SYS_sendto || (waits_for_all && !registers->r8));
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
