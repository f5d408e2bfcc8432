// Recognises glibc's thread descriptors, and reads and changes the registers of a stopped thread.

#include "os/interruption.h"
#include "os/system_call.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

// ERESTARTSYS and its relatives: results that make the kernel restart a call, and that never reach
// a program.
enum {
  RESTART_FIRST = 512,
  RESTART_ALWAYS = 513,
  RESTART_UNLESS_HANDLED = 514,
  RESTART_LAST = 516
};

ptrdiff_t mp_thread_mark_offset(struct mp_word_source memory, uintptr_t known) {
  return (void)memory, (void)known, 0;
}

// glibc's thread descriptor points to itself twice, and has the process's stack canary and pointer
// guard.
bool mp_is_thread_pointer(struct mp_word_source memory, uintptr_t address, uintptr_t known,
                          ptrdiff_t mark_offset) {
  enum { SELF = 16, CANARY = 40, POINTER_GUARD = 48 };
  (void)mark_offset;
  return mp_word_at(memory, address) == address && mp_word_at(memory, address + SELF) == address &&
         mp_word_at(memory, address + CANARY) == mp_word_at(memory, known + CANARY) &&
         mp_word_at(memory, address + POINTER_GUARD) == mp_word_at(memory, known + POINTER_GUARD);
}

void mp_call_snapshot_take(int thread, struct mp_call_snapshot *snapshot) {
  (void)thread, (void)snapshot;
}

bool mp_stopped_read(int thread, const struct mp_call_snapshot *snapshot,
                     struct mp_stopped_state *state) {
  const struct user_regs_struct *registers = &state->registers;
  (void)snapshot;
  *state = (struct mp_stopped_state){.thread_pointer = 0};
  if (MP_SYSTEM(ptrace, PTRACE_GETREGS, thread, 0, registers))
    return false;
  const long number = (long)registers->orig_rax, result = (long)registers->rax;
  state->thread_pointer = registers->fs_base;
  state->call =
      (struct mp_system_call){number,
                              {registers->rdi, registers->rsi, registers->rdx, registers->r10,
                               registers->r8, registers->r9},
                              result,
                              number >= 0 && result <= -RESTART_FIRST && result >= -RESTART_LAST};
  return true;
}

bool mp_stopped_write(int thread, const struct mp_stopped_state *state) {
  return !MP_SYSTEM(ptrace, PTRACE_SETREGS, thread, 0, &state->registers);
}

bool mp_stopped_read_vectors(int thread, uintptr_t words[MP_VECTOR_WORDS]) {
  struct iovec room = {words, MP_VECTOR_WORDS * sizeof *words};
  return !MP_SYSTEM(ptrace, PTRACE_GETREGSET, thread, NT_X86_XSTATE, &room) ||
         !MP_SYSTEM(ptrace, PTRACE_GETFPREGS, thread, 0, words);
}

// If a signal handler runs first, a call that had failed with EINTR still fails, as it should.
void mp_stopped_restart_call(struct mp_stopped_state *state) {
  state->registers.rax =
      -(uint64_t)(state->call.result == -EINTR ? RESTART_UNLESS_HANDLED : RESTART_ALWAYS);
  state->call.will_restart = true;
}

void mp_stopped_send(struct mp_stopped_state *state, uintptr_t code, uintptr_t stack) {
  state->registers.rip = code;
  state->registers.rsp = stack;
  state->registers.orig_rax = UINT64_MAX;
  state->call = (struct mp_system_call){.number = -1};
}

#define PUSH(name) "push %" #name "; .cfi_adjust_cfa_offset 8\n"
#define POP(name) "pop %" #name "; .cfi_adjust_cfa_offset -8\n"

// mp_finishing_code (os/interruption.h). It walks an array of iovec at rbx, with the count in rbp,
// and skips the r12 bytes that are already done. A single buffer is treated as an array of one. A
// recvmsg() with room for control messages is left short.
// clang-format off
__asm__(".text; .globl mp_finishing_code, mp_finishing_code_end\n"
        ".hidden mp_finishing_code, mp_finishing_code_end\n"
        "mp_finishing_code: .cfi_startproc; .cfi_def_cfa_offset 160; .cfi_offset %rip, -136\n"
        PUSH(rbx) PUSH(rbp) ".cfi_rel_offset %rbp, 0; .cfi_rel_offset %rbx, 8\n"
        PUSH(r12) ".cfi_rel_offset %r12, 0\n" PUSH(r8) PUSH(r10) PUSH(rdx) PUSH(rsi)
        "mov 56(%rsp), %r12; mov 64(%rsp), %eax; mov %rsp, %rbx; mov $1, %ebp\n"
        "cmp $" MP_TEXT(SYS_copy_file_range) ", %eax; jne 0f\n"
        "sub %r12, %r8; xor %ebp, %ebp; jmp 4f\n"
        "0: cmp $" MP_TEXT(SYS_sendfile) ", %eax; jne 1f\n"
        "sub %r12, %r10; xor %ebp, %ebp; jmp 4f\n"
        "1: cmp $" MP_TEXT(SYS_pwritev2) ", %eax; je 6f\n"
        "cmp $" MP_TEXT(SYS_writev) ", %eax; jne 2f\n"
        "6: mov %rsi, %rbx; mov %edx, %ebp; movl $" MP_TEXT(SYS_write) ", 64(%rsp)\n"
        "2: cmp $" MP_TEXT(SYS_recvfrom) ", %eax; je 9f\n"
        "cmp $" MP_TEXT(SYS_recvmsg) ", %eax; jne 7f\n"
        "cmpq $0, 32(%rsi); jne 5f\n"
        "movb $" MP_TEXT(SYS_recvfrom) ", 64(%rsp); jmp 8f\n"
        "7: cmp $" MP_TEXT(SYS_sendmsg) ", %eax; jne 3f\n"
        "movb $" MP_TEXT(SYS_sendto) ", 64(%rsp)\n"
        "8: mov 16(%rsi), %rbx; mov 24(%rsi), %rbp; mov %rdx, %r10\n"
        "9: xor %r8d, %r8d\n"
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
