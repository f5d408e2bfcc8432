#include "attach/stub.h"

#include "common/interruption.h"

#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#define REGISTERS(EACH)                                                                            \
  EACH(rax)                                                                                        \
  EACH(rbx)                                                                                        \
  EACH(rcx)                                                                                        \
  EACH(rdx)                                                                                        \
  EACH(rsi)                                                                                        \
  EACH(rdi) EACH(rbp) EACH(r8) EACH(r9) EACH(r10) EACH(r11) EACH(r12) EACH(r13) EACH(r14) EACH(r15)
#define POP(name) "pop %" #name "\n"
#define CALL(name) "mov $" G_STRINGIFY(SYS_##name) ", %eax; syscall\n"

_Static_assert(offsetof(struct stub_frame, visit) == 56 &&
                   offsetof(struct stub_frame, path) == 88 &&
                   offsetof(struct stub_frame, registers) == 152 && sizeof STUB_PATH_PREFIX == 11,
               "the code below has these numbers");

extern const char stub_code[], stub_after_last_call[], stub_code_end[];

// It maps a stack of 1 MiB, since the thread's may be a small one. The vector registers go on top.
// clang-format off
__asm__(".pushsection .rodata; stub_code:\n"
        "mov %rsp, %rbx; cld\n"
        "xor %edi, %edi; mov $0x100000, %esi; mov $3, %edx; mov $0x22, %r10d; or $-1, %r8\n"
        "xor %r9d, %r9d\n" CALL(mmap)
        "cmp $-4096, %rax; ja 4f\n"
        "mov %rax, %r12; lea 0xff000(%rax), %rsp\n"
        "mov $0xff, %eax; xor %edx, %edx; xsave64 (%rsp)\n"
        "call *8(%rbx); mov %rax, %r13; mov (%rax), %r14d\n"
        "mov 16(%rbx), %rax; test %rax, %rax; jz 1f\n"
        "lea 98(%rbx), %rdi; mov $1, %esi\n" CALL(memfd_create)
        "mov %rax, 40(%rbx)\n"
        "lea 88(%rbx), %rdi; mov $2, %esi; call *16(%rbx)\n"
        "test %rax, %rax; jz 2f\n"
        "mov (%rax), %rax\n"
        "1: add 32(%rbx), %rax; lea 56(%rbx), %rdi; call *%rax; jmp 3f\n"
        "2: call *24(%rbx); mov %rax, 48(%rbx)\n"
        "3: mov 40(%rbx), %rdi\n" CALL(close)
        "mov %r14d, (%r13)\n"
        "mov $0xff, %eax; xor %edx, %edx; xrstor64 (%rsp)\n"
        "mov %rbx, %rsp; mov %r12, %rdi; mov $0x100000, %esi\n" CALL(munmap)
        "4: mov $2, %edi; mov %rbx, %rsi; xor %edx, %edx; mov $8, %r10d\n" CALL(rt_sigprocmask)
        "stub_after_last_call: cmpl $0, 144(%rbx); je 5f\n"
        "xor %edi, %edi; xor %esi, %esi; lea 148(%rbx), %rdx\n" CALL(sched_setscheduler)
        "5: lea 152(%rbx), %rsp\n"
        REGISTERS(POP) "popfq; ret $128\n"
        "stub_code_end: .popsection");
// clang-format on

static uint64_t room_after_code(const struct address_space *space,
                                const struct loaded_module *module, size_t size) {
  uint64_t bias;
  GElf_Phdr header;
  g_autoptr(elf_file) file = module ? open_module(space, module, &bias) : NULL;
  for (int index = 0; file && gelf_getphdr(file->elf, index, &header); index++) {
    const uint64_t end = bias + header.p_vaddr + header.p_memsz;
    if (header.p_type == PT_LOAD && header.p_flags == (PF_R | PF_X) &&
        mp_round_up(end, MP_PAGE_SIZE) - end >= size)
      return mp_round_up(end, MP_PAGE_SIZE) - size;
  }
  return 0;
}

uint64_t stub_install(struct traced_process *process, const struct loaded_module *const *modules,
                      size_t count) {
  const size_t size = (uintptr_t)stub_code_end - (uintptr_t)stub_code,
               finishing_size = (uintptr_t)mp_finishing_code_end - (uintptr_t)mp_finishing_code;
  for (size_t index = 0; index < count; index++) {
    const uint64_t room = room_after_code(&process->space, modules[index], size + finishing_size);
    if (room && memory_write(&process->space, room, stub_code, size) &&
        memory_write(&process->space, room + size, mp_finishing_code, finishing_size)) {
      process->finishing_code = room + size;
      return room;
    }
  }
  return 0;
}

// What the kernel would do on the way back to the program, with no signal to deliver.
static struct user_regs_struct resumed(struct user_regs_struct registers) {
  enum { SYSTEM_CALL_SIZE = 2 };
  const long error = -(long)registers.rax;
  if ((long)registers.orig_rax >= 0 && error >= MP_RESTART_FIRST &&
      error <= MP_RESTART_FROM_BLOCK) {
    registers.rax = error == MP_RESTART_FROM_BLOCK ? SYS_restart_syscall : registers.orig_rax;
    registers.rip -= SYSTEM_CALL_SIZE;
  }
  return registers;
}

uint64_t stub_enter(struct tracee *tracee, const struct address_space *space, uint64_t stub,
                    struct stub_frame *frame) {
  struct user_regs_struct registers = resumed(tracee->registers);
#define VALUE(name) registers.name,
  const uint64_t saved[] = {REGISTERS(VALUE) registers.eflags, registers.rip}, all = UINT64_MAX;
  memcpy(frame->registers, saved, sizeof saved);
  frame->descriptor = -1;
  registers.rsp -= MP_RED_ZONE + sizeof *frame;
  registers.rip = stub;
  registers.orig_rax = UINT64_MAX;
  if (ptrace(PTRACE_GETSIGMASK, tracee->id, sizeof frame->mask, &frame->mask) ||
      !memory_write(space, registers.rsp, frame, sizeof *frame) ||
      !tracee_set_registers(tracee, &registers))
    return 0;
  ptrace(PTRACE_SETSIGMASK, tracee->id, sizeof all, &all);
  return registers.rsp;
}

bool stub_is_done(const struct tracee *tracee, uint64_t stub) {
  return tracee->state == TRACEE_AT_CALL && !tracee->registers.rax &&
         tracee->registers.rip - stub == (uintptr_t)stub_after_last_call - (uintptr_t)stub_code;
}
