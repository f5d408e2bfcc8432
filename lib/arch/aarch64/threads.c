// Recognises glibc's thread descriptors, and reads and changes the registers of a stopped thread.

#include "arch/aarch64/encoding.h"
#include "base/bytes.h"
#include "base/print.h"
#include "os/interruption.h"
#include "os/mapping.h"
#include "os/system_call.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

enum { WORD = sizeof(uintptr_t), FIRST_KEYS_SIZE = 512, SVE_REGISTERS = 0x405 };

// glibc's thread descriptor has the values of the first pthread keys, followed by a pointer to
// those values.
static bool follows_first_keys(struct mp_word_source memory, uintptr_t place) {
  return mp_untagged(mp_word_at(memory, place)) == place - FIRST_KEYS_SIZE;
}

ptrdiff_t mp_thread_mark_offset(struct mp_word_source memory, uintptr_t known) {
  for (ptrdiff_t offset = -WORD; offset > -MP_USUAL_DESCRIPTOR_SIZE; offset -= WORD)
    if (follows_first_keys(memory, known + (uintptr_t)offset))
      return offset;
  return 0;
}

// The distance from the thread pointer to the first module's thread-local variables, according to
// the thread's DTV.
static uintptr_t distance_to_variables(struct mp_word_source memory, uintptr_t pointer) {
  return mp_word_at(memory, mp_untagged(mp_word_at(memory, pointer)) + (size_t)2 * WORD) - pointer;
}

bool mp_is_thread_pointer(struct mp_word_source memory, uintptr_t address, uintptr_t known,
                          ptrdiff_t mark_offset) {
  return follows_first_keys(memory, address + (uintptr_t)mark_offset) &&
         distance_to_variables(memory, address) == distance_to_variables(memory, known);
}

static bool transfer(int request, int thread, unsigned set, const void *bytes, size_t size) {
  return !MP_SYSTEM(ptrace, request, thread, set, (&(struct iovec){(void *)bytes, size}));
}

static bool is_system_call_at(int thread, uintptr_t address) {
  uint64_t word = 0;
  return !MP_SYSTEM(ptrace, PTRACE_PEEKTEXT, thread, mp_round_down(address, WORD), &word) &&
         (uint32_t)(word >> address % WORD * 8) == A64_SVC;
}

static struct mp_thread_folder folder_of(int thread) {
  struct mp_thread_folder folder = {.path = ""};
  mp_append(folder.path, sizeof folder.path, "/proc/%d/", thread);
  return folder;
}

static void read_call(const struct mp_thread_folder *folder, struct mp_call_snapshot *snapshot) {
  struct mp_thread_call call;
  mp_thread_call_read(folder, &call);
  *snapshot = (struct mp_call_snapshot){{(uint64_t)call.number, [7] = call.sp, call.pc}, 0};
  mp_move(snapshot->words + 1, call.arguments, sizeof call.arguments);
}

// A call's result overwrites its first argument in x0, and a repair needs that argument.
void mp_call_snapshot_take(int thread, struct mp_call_snapshot *snapshot) {
  const struct mp_thread_folder folder = folder_of(thread);
  read_call(&folder, snapshot);
  if (!mp_interruption_has_harmed(
          &(struct mp_system_call){.number = (long)snapshot->words[0], .result = -EINTR}))
    return;
  const uint64_t sleeps = mp_thread_count_sleeps(&folder);
  read_call(&folder, snapshot);
  snapshot->switches = sleeps;
}

// Restores the first argument from the snapshot. Returns whether the snapshot is of this very call:
// all else must match, and our stop must be the thread's only sleep since.
static bool recover_first_argument(int thread, const struct mp_call_snapshot *snapshot,
                                   struct mp_stopped_state *state) {
  const struct mp_thread_folder folder = folder_of(thread);
  const uint64_t *seen = snapshot->words;
  state->call.arguments[0] = seen[1];
  return (long)seen[0] == state->call.number &&
         mp_bytes_equal(seen + 1, state->call.arguments, sizeof state->call.arguments) &&
         seen[7] == state->registers.sp && seen[8] == state->registers.pc &&
         mp_thread_count_sleeps(&folder) == snapshot->switches + 1;
}

// Except at a system call stop, the kernel has already forgotten the thread's call. So the call is
// inferred from the code: the PC is at the `svc` if the call will restart, and after it otherwise.
bool mp_stopped_read(int thread, const struct mp_call_snapshot *snapshot,
                     struct mp_stopped_state *state) {
  const struct user_regs_struct *registers = &state->registers;
  struct mp_system_call *call = &state->call;
  int traced_call = -1;
  *state = (struct mp_stopped_state){.thread_pointer = 0};
  if (!transfer(PTRACE_GETREGSET, thread, NT_PRSTATUS, registers, sizeof *registers) ||
      !transfer(PTRACE_GETREGSET, thread, NT_ARM_TLS, &state->thread_pointer, WORD) ||
      !transfer(PTRACE_GETREGSET, thread, NT_ARM_SYSTEM_CALL, &traced_call, sizeof traced_call))
    return false;
  *call = (struct mp_system_call){.number = (int)registers->regs[8],
                                  .result = (long)registers->regs[0]};
  mp_move(call->arguments, registers->regs, sizeof call->arguments);
  if (traced_call >= 0)
    call->result = registers->regs[7] ? call->result : -ENOSYS;
  else if (is_system_call_at(thread, registers->pc))
    call->will_restart = true, call->result = -ENOSYS;
  else if (!is_system_call_at(thread, registers->pc - sizeof(uint32_t)) ||
           (mp_interruption_has_harmed(call) &&
            !(snapshot && recover_first_argument(thread, snapshot, state))))
    call->number = -1;
  return true;
}

bool mp_stopped_write(int thread, const struct mp_stopped_state *state) {
  return transfer(PTRACE_SETREGSET, thread, NT_PRSTATUS, &state->registers,
                  sizeof state->registers);
}

bool mp_stopped_read_vectors(int thread, uintptr_t words[MP_VECTOR_WORDS]) {
  return transfer(PTRACE_GETREGSET, thread, SVE_REGISTERS, words, (size_t)MP_VECTOR_WORDS * WORD) ||
         transfer(PTRACE_GETREGSET, thread, NT_PRFPREG, words, sizeof(struct user_fpsimd_struct));
}

void mp_stopped_restart_call(struct mp_stopped_state *state) {
  state->registers.pc -= sizeof(uint32_t);
  state->registers.regs[0] = state->call.arguments[0];
  state->call.will_restart = true;
}

void mp_stopped_send(struct mp_stopped_state *state, uintptr_t code, uintptr_t stack) {
  enum { KIND_OF_LAST_BRANCH = 3 << 10 };
  state->registers.pc = code;
  state->registers.sp = stack;
  state->registers.pstate &= ~(uint64_t)KIND_OF_LAST_BRANCH;
  state->registers.regs[0] = state->call.arguments[0];
  state->call = (struct mp_system_call){.number = -1};
}

// mp_finishing_code (os/interruption.h). It walks an array of iovec at x9, with the count in x10,
// and skips the x11 bytes that are already done. A single buffer is treated as an array of one. A
// recvmsg() with room for control messages is left short. A return needs a register for its
// address, so x17 is lost. A compiler is least likely to use that register around a system call.
// clang-format off
__asm__(".text; .balign 4; .globl mp_finishing_code, mp_finishing_code_end\n"
        ".hidden mp_finishing_code, mp_finishing_code_end\n"
        "mp_finishing_code: stp x1, x2, [sp, -64]!\n"
        "stp x3, x4, [sp, 16]; stp x8, x9, [sp, 32]; stp x10, x11, [sp, 48]\n"
        "mov x17, x0; ldr x11, [sp, 64]; mov x9, sp; mov x10, 1\n"
        "cmp x8, " MP_TEXT(SYS_copy_file_range) "; b.ne 0f\n"
        "sub x4, x4, x11; mov x10, 0; b 4f\n"
        "0: cmp x8, " MP_TEXT(SYS_sendfile) "; b.ne 1f\n"
        "sub x3, x3, x11; mov x10, 0; b 4f\n"
        "1: cmp x8, " MP_TEXT(SYS_pwritev2) "; b.eq 6f\n"
        "cmp x8, " MP_TEXT(SYS_writev) "; b.ne 2f\n"
        "6: mov x9, x1; mov w10, w2; mov x8, " MP_TEXT(SYS_write) "\n"
        "2: cmp x8, " MP_TEXT(SYS_recvfrom) "; b.eq 9f\n"
        "cmp x8, " MP_TEXT(SYS_recvmsg) "; b.ne 7f\n"
        "ldr x9, [x1, 32]; cbnz x9, 5f\n"
        "mov x8, " MP_TEXT(SYS_recvfrom) "; b 8f\n"
        "7: cmp x8, " MP_TEXT(SYS_sendmsg) "; b.ne 3f\n"
        "mov x8, " MP_TEXT(SYS_sendto) "\n"
        "8: ldp x9, x10, [x1, 16]; mov x3, x2\n"
        "9: mov x4, 0\n"
        "3: subs x10, x10, 1; b.mi 5f\n"
        "ldp x1, x2, [x9], 16; subs x11, x11, x2; b.hs 3b\n"
        "add x1, x1, x2; add x1, x1, x11; neg x2, x11\n"
        "4: mov x0, x17; svc 0; cmp x0, 0; b.le 5f\n"
        "ldr x11, [sp, 64]; add x11, x11, x0; str x11, [sp, 64]; mov x11, 0\n"
        "cmp x0, x2; b.eq 3b\n"
        "5: ldp x0, x17, [sp, 80]; msr nzcv, x0; ldr x0, [sp, 64]\n"
        "ldp x3, x4, [sp, 16]; ldp x8, x9, [sp, 32]; ldp x10, x11, [sp, 48]\n"
        "ldp x1, x2, [sp], 96; ret x17\n"
        "mp_finishing_code_end:");
// clang-format on
