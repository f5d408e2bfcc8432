#include "runtime/signal_stack.h"

#include "loader/next_symbol.h"
#include "os/mapping.h"
#include "os/system_call.h"
#include "runtime/options.h"
#include "runtime/writer.h"

// The program's handlers that ask for an alternate stack run here too, so it is generous.
#define STACK_SIZE MP_MIB

// Makes a page fault without splitting its mapping, on kernels from 6.13.
enum { ADVICE_INSTALL_GUARD = 102 };

static bool has_installed; // The main thread has got its stack at start-up.
static MP_THREAD_LOCAL void *ours;
// The program may keep no pointer to its own signal stack, since the kernel has one. This variable
// is a root of the leak scan while the thread lives.
static MP_THREAD_LOCAL void *volatile programs;
static const stack_t no_stack = {.ss_flags = SS_DISABLE};

static stack_t installed(void) {
  stack_t stack = no_stack;
  MP_SYSTEM(sigaltstack, NULL, &stack);
  return stack;
}

static void install_if_none(void) {
  const stack_t stack = {.ss_sp = ours, .ss_size = STACK_SIZE};
  if (ours && installed().ss_flags & SS_DISABLE)
    MP_SYSTEM(sigaltstack, &stack, NULL);
}

void mp_signal_stack_install(struct mp_thread *self) {
  // The collector writes the profile after an overflow anyway, and a sandbox may forbid these calls
  // by now.
  if (!mp_options.use_sigaltstack || (mp_writer()->outlives_process && has_installed))
    return;
  if (!self->signal_stack && (self->signal_stack = mp_map(STACK_SIZE, "memprof signal stack", 0)))
    MP_SYSTEM(madvise, self->signal_stack, MP_PAGE_SIZE, ADVICE_INSTALL_GUARD);
  has_installed = true;
  ours = self->signal_stack;
  install_if_none();
}

void mp_signal_stack_remove(struct mp_thread *self) {
  if (ours && installed().ss_sp == ours && MP_SYSTEM(sigaltstack, &no_stack, NULL))
    self->signal_stack = NULL; // The thread is ending on this stack, so it cannot be reused.
  ours = NULL;
}

int mp_signal_stack_change(const stack_t *wanted, stack_t *old) {
  if (MP_NEXT(sigaltstack)(wanted, old))
    return -1;
  if (wanted)
    programs = installed().ss_sp;
  if (old && ours && old->ss_sp == ours)
    *old = no_stack;
  if (wanted)
    install_if_none();
  return 0;
}
