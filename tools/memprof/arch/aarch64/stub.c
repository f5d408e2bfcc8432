// The stub for AArch64. No instruction restores every register and the PC at once. So the thread's
// registers are saved as a signal frame, and the stub ends with rt_sigreturn. That call makes the
// kernel forget a timed wait that it was going to resume. For a thread in such a wait, we restore
// the registers with ptrace. If the tool is killed first, the thread finishes its wait in the stub.

#include "attach/stub.h"

#include <elf.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

enum { SVE_REGISTERS = 0x405, SME_REGISTERS = 0x40b, SME_MATRIX = 0x40c, GUARDED_STACK = 0x410 };
enum { SCALABLE_MAGIC = 0x53564501, LONGEST_VECTOR = 64 };
#define VECTORS_HEADING UINT64_C(0x0000021046508001) // Its size and its magic number.

// How ptrace's sets for SVE and SME begin.
struct scalable_heading {
  uint32_t size, largest_size;
  uint16_t length, largest_length, flags, reserved;
};

// 32 vectors, and 17 predicates with a bit for each of a vector's bytes.
#define SCALABLE_SIZE(length) (32 * (size_t)(length) + 17 * (size_t)(length) / 8)

struct signal_frame {
  uint64_t resumes_wait, information[15], flags, link;
  stack_t alternate_stack;
  uint64_t mask, padding[16], fault_address;
  struct user_regs_struct registers;
  uint64_t alignment, vectors_heading;
  uint32_t status, control;
  uint64_t vectors[64];
  struct scalable_record { // If it is all zeros, it ends the frame.
    uint32_t magic, size;
    uint16_t length, reserved[3];
    uint8_t registers[SCALABLE_SIZE(LONGEST_VECTOR) + 8];
  } scalable;
  uint64_t end[2];
};
_Static_assert(offsetof(struct signal_frame, registers) == 472 - 160, "the stub has this number");
_Static_assert(sizeof(struct signal_frame) == sizeof((struct stub_frame *)0)->saved &&
                   sizeof(struct stub_frame) % 16 == 0,
               "it is what the stub's frame ends in");

#define CALL(name) "mov x8, " MP_TEXT(SYS_##name) "; svc 0\n"

// The stub maps a stack of 1 MiB, since the thread's own may be small. x19 points to the
// stub_frame. w22 keeps the thread's errno, and x24 its dlerror() state.
// clang-format off
__asm__(".pushsection .rodata; .globl stub_code, stub_after_last_call, stub_code_end\n"
        ".balign 4; stub_code:\n"
        "mov x19, sp\n"
        "mov x0, 0; mov x1, 0x100000; mov x2, 3; mov x3, 0x22; mov x4, -1; mov x5, 0\n" CALL(mmap)
        "tbnz x0, 63, 4f\n"
        "mov x20, x0; add sp, x0, 0x100000\n"
        "ldr x9, [x19, 8]; blr x9; mov x21, x0; ldr w22, [x0]\n"
        "ldr x23, [x19, 144]; cbz x23, 5f; ldr x24, [x21, x23]; str xzr, [x21, x23]\n"
        "5: ldr x0, [x19, 16]; cbz x0, 1f\n"
        "add x0, x19, 98; mov x1, 1\n" CALL(memfd_create)
        "str x0, [x19, 40]\n"
        "add x0, x19, 88; mov x1, 2; ldr x9, [x19, 16]; blr x9; cbz x0, 2f\n"
        "ldr x0, [x0]\n"
        "1: ldr x9, [x19, 32]; add x9, x9, x0; add x0, x19, 56; blr x9; b 3f\n"
        "2: ldr x9, [x19, 24]; cbz x9, 3f; blr x9; str x0, [x19, 48]\n"
        "3: ldr x0, [x19, 40]\n" CALL(close)
        "cbz x23, 7f; str x24, [x21, x23]\n"
        "7: str w22, [x21]\n"
        "mov sp, x19; mov x0, x20; mov x1, 0x100000\n" CALL(munmap)
        "4:" CALL(getpid)
        "stub_after_last_call: ldr x9, [x19, 160]; cbz x9, 6f\n"
        "mov x0, 2; mov x1, x19; mov x2, 0; mov x3, 8\n" CALL(rt_sigprocmask) CALL(restart_syscall)
        "str x0, [x19, 472]\n"
        "6: add sp, x19, 160\n" CALL(rt_sigreturn)
        "stub_code_end: .popsection");
// clang-format on

static bool read_set(const struct mp_tracee *tracee, unsigned set, void *bytes, size_t size) {
  return !ptrace(PTRACE_GETREGSET, tracee->id, (uintptr_t)set, &(struct iovec){bytes, size});
}

const char *stub_obstacle(void) { return NULL; }

// The length in bytes of the thread's scalable vectors, or 0 if they are not in use. A system call
// discards the state that SVE adds.
static size_t live_length(const struct mp_tracee *tracee, unsigned set) {
  struct scalable_heading heading;
  return tracee->stopped.call.number < 0 && read_set(tracee, set, &heading, sizeof heading) &&
                 heading.flags & 1
             ? heading.length
             : 0;
}

static bool resumes_wait(const struct mp_system_call *call) {
  return call->will_restart && call->number == SYS_restart_syscall;
}

// Whether restarting the thread's call would begin a long relative timeout anew. After a release
// the kernel continues the wait with restart_syscall, and the thread can then be borrowed. A brief
// wait is accepted, because we might never catch the thread in that state.
static bool would_begin_long_wait_anew(const struct mp_tracee *tracee) {
  enum { BRIEF = 20 * 1000 * 1000 };
  const struct mp_system_call *call = &tracee->stopped.call;
  const uint64_t *arguments = call->arguments;
  const uint64_t time =
      call->number == SYS_nanosleep                                                ? arguments[0]
      : call->number == SYS_clock_nanosleep && !(arguments[1] & TIMER_ABSTIME)     ? arguments[2]
      : call->number == SYS_futex && (arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT ? arguments[3]
                                                                                   : 0;
  return call->will_restart && time &&
         (ptrace(PTRACE_PEEKDATA, tracee->id, time, NULL) > 0 ||
          ptrace(PTRACE_PEEKDATA, tracee->id, time + sizeof(time_t), NULL) > BRIEF);
}

// SME's matrix has no contents in the register set while it is switched off.
bool stub_can_borrow(const struct mp_tracee *tracee) {
  struct scalable_heading matrix;
  uint64_t guarded_stack[3];
  return !would_begin_long_wait_anew(tracee) &&
         live_length(tracee, SVE_REGISTERS) <= LONGEST_VECTOR &&
         !live_length(tracee, SME_REGISTERS) &&
         !(read_set(tracee, SME_MATRIX, &matrix, sizeof matrix) && matrix.size > sizeof matrix) &&
         !(read_set(tracee, GUARDED_STACK, guarded_stack, sizeof guarded_stack) && *guarded_stack);
}

// ptrace's register set and the signal frame's record differ only in their headers.
static bool save_scalable(const struct mp_tracee *tracee, struct scalable_record *record) {
  const size_t length = live_length(tracee, SVE_REGISTERS);
  if (!length)
    return true;
  if (!read_set(tracee, SVE_REGISTERS, record, sizeof *record))
    return false;
  memset(record, 0, offsetof(struct scalable_record, registers));
  record->magic = SCALABLE_MAGIC, record->size = sizeof *record, record->length = (uint16_t)length;
  return true;
}

// The invalid ss_flags make rt_sigreturn leave the alternate signal stack as it is.
bool stub_save_registers(const struct mp_tracee *tracee, struct stub_frame *frame) {
  struct user_fpsimd_struct vectors;
  if (!read_set(tracee, NT_PRFPREG, &vectors, sizeof vectors))
    return false;
  struct signal_frame saved = {.resumes_wait = resumes_wait(&tracee->stopped.call),
                               .alternate_stack.ss_flags = 0xff,
                               .mask = frame->mask,
                               .registers = tracee->stopped.registers,
                               .vectors_heading = VECTORS_HEADING,
                               .status = vectors.fpsr,
                               .control = vectors.fpcr};
  saved.registers.pc += saved.resumes_wait * sizeof(uint32_t);
  memcpy(saved.vectors, vectors.vregs, sizeof saved.vectors);
  if (!save_scalable(tracee, &saved.scalable))
    return false;
  memcpy(frame->saved, &saved, sizeof saved);
  return true;
}

// Restores the general registers last. Until then, the stub can still return by itself.
static void put_back(struct mp_tracee *tracee, const struct mp_stopped_state *own,
                     const struct stub_frame *frame) {
  struct signal_frame saved;
  memcpy(&saved, frame->saved, sizeof saved);
  struct user_fpsimd_struct vectors = {.fpsr = saved.status, .fpcr = saved.control};
  memcpy(vectors.vregs, saved.vectors, sizeof saved.vectors);
  if (!ptrace(PTRACE_SETREGSET, tracee->id, NT_PRFPREG,
              &(struct iovec){&vectors, sizeof vectors}) &&
      !ptrace(PTRACE_SETSIGMASK, tracee->id, sizeof saved.mask, &saved.mask))
    mp_tracee_set_state(tracee, own);
}

void stub_go_back(struct mp_tracee *tracee, const struct mp_stopped_state *own,
                  const struct stub_frame *frame, int64_t deadline) {
  if (resumes_wait(&own->call)) {
    if (tracee_run_to_stop(tracee, deadline))
      put_back(tracee, own, frame);
  } else if (tracee_run_to_call(tracee, deadline)) { // To the entry of rt_sigreturn, then its exit.
    tracee_run_to_call(tracee, deadline);
  }
}

uint64_t caller_of_leaf(const struct process_image *image, const struct mp_stopped_state *state) {
  return (void)image, mp_unsigned(state->registers.regs[MP_REGISTER_RETURN]);
}

// A handler returns into the vDSO and not libc, so a signal frame is recognised by the header of
// its vector registers.
size_t find_interrupted_pc(const uint64_t *words, size_t count, size_t at, uint64_t signal_return) {
  const size_t distance = (offsetof(struct signal_frame, vectors_heading) -
                           offsetof(struct signal_frame, registers.pc)) /
                          sizeof *words;
  (void)signal_return;
  return at < count && at > distance && words[at] == VECTORS_HEADING ? at - distance : 0;
}
