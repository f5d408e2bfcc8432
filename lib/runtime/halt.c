#include "runtime/halt.h"

#include "base/bytes.h"
#include "os/process.h"
#include "recorder/recorder.h"
#include "runtime/collector_client.h"
#include "runtime/helper_process.h"
#include "runtime/start.h"
#include "runtime/tracing_helper.h"

#include <linux/futex.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

enum {
  HALT_SIGNAL = 33, // glibc's SIGSETXID.
  // Each signal wakes one thread. Several at once let threads halt in parallel, and not in turn.
  FIRST_SIGNALS = 64,
  // A process that is alive this many seconds after its dump has survived the signal. Even on a
  // loaded machine, the dying thread needs far less to return from its handler.
  SURVIVAL_SECONDS = 5,
  // From its wait, a halted thread needs two system calls to return, and each stops it twice.
  MOST_STOPS = 16,
};

// The kernel's struct sigaction. libc's function refuses HALT_SIGNAL.
struct kernel_action {
  uintptr_t handler, flags, restorer;
  mp_signal_set mask;
};

// It lies on the thread's stack. It is linked with a releasing exchange, and read with acquire.
struct halted_thread {
  struct halted_thread *older;
  int id;
  uint32_t may_return; // A futex.
};

static struct {
  int process, dying_thread; // A forked child inherits these, but has another `process`.
  bool has_sent, is_dump_done;
  uint32_t has_survived, is_restored; // The second is a futex.
  struct kernel_action earlier_action;
  struct halted_thread *newest;
  struct mp_helper helper;
} halt;

static void send_signal(void) { MP_SYSTEM(kill, halt.process, HALT_SIGNAL); }

static long set_action(const struct kernel_action *action, struct kernel_action *old) {
  return MP_SYSTEM(rt_sigaction, HALT_SIGNAL, action, old, sizeof(mp_signal_set));
}

// Returns false if the word is still 0 after SURVIVAL_SECONDS.
static bool await_flag(const uint32_t *word) {
  while (!MP_ACQUIRE(*word))
    if (MP_SYSTEM(futex, word, FUTEX_WAIT_PRIVATE, 0,
                  &(struct timespec){.tv_sec = SURVIVAL_SECONDS}) == -ETIMEDOUT)
      return false;
  return true;
}

// Ignoring a signal discards its pending instances.
static void undo_halt(void) {
  if (MP_EXCHANGE(halt.has_survived, true) || !MP_LOAD(halt.has_sent))
    return;
  set_action(&(struct kernel_action){.handler = (uintptr_t)SIG_IGN}, NULL);
  set_action(&halt.earlier_action, NULL);
}

static void wait_for_death(void) {
  mp_stopped_threads_release(); // An exiting thread may have had the dying one stopped.
  struct halted_thread self = {MP_LOAD(halt.newest), (int)MP_SYSTEM(gettid), false};
  while (!MP_COMPARE_EXCHANGE(halt.newest, self.older, &self)) {
  }
  for (bool was_done = false; !await_flag(&self.may_return); was_done = MP_LOAD(halt.is_dump_done))
    if (was_done) {
      undo_halt();
      return;
    }
}

static MP_THREAD_VARIABLE mp_signal_set mask_before_realloc;

static void after_realloc(void) { mp_signals_restore(MP_THIS_THREAD(mask_before_realloc)); }

// The leak scan cannot follow a block that the allocator is moving. So such a thread first finishes
// that, with its signals blocked. It enters or leaves the recorder next, and is halted there.
static bool lets_realloc_finish(mp_signal_set *mask) {
  if (mp_thread_transit.start != MP_UNKNOWN_TRANSIT.start)
    return false;
  MP_THIS_THREAD(mask_before_realloc) = *mask;
  *mask = MP_ALL_SIGNALS;
  mp_thread_call_at_boundary(after_realloc);
  return true;
}

// A child that was forked during a halt has inherited our handler. Its signals come from glibc's
// setuid(), which waits until glibc's handler has run in every thread.
static void pass_to_libc(int number, siginfo_t *information, void *context) {
  const uintptr_t handler = halt.earlier_action.handler;
  if (halt.earlier_action.flags & SA_SIGINFO && handler > (uintptr_t)SIG_IGN)
    ((void (*)(int, siginfo_t *, void *))handler)(number, information, context);
}

static void on_halt_signal(int number, siginfo_t *information, void *context) {
  mp_signal_set *mask = (mp_signal_set *)&((ucontext_t *)context)->uc_sigmask;
  if (halt.process != mp_process_id()) {
    if (halt.earlier_action.handler != (uintptr_t)on_halt_signal) // As in a dying child's child.
      pass_to_libc(number, information, context);
    return;
  }
  if (MP_LOAD(halt.has_survived))
    return;
  send_signal(); // One stays pending, for a thread that is starting or has all signals blocked.
  if (MP_SYSTEM(gettid) == MP_LOAD(halt.dying_thread))
    *mask |= mp_signal_bit(number);
  else if (!lets_realloc_finish(mask))
    wait_for_death();
}

// A handler needs libc's code for returning from it. glibc has given that to the kernel with every
// action that it has set, as for SIGSEGV or SIGTERM by default.
static bool install_handler(void) {
  enum { HAS_RESTORER = 0x04000000 };
  struct kernel_action model = {0, 0, 0, 0};
  for (int number = 1; number < HALT_SIGNAL && !(model.flags & HAS_RESTORER); number++)
    MP_SYSTEM(rt_sigaction, number, NULL, &model, sizeof model.mask);
  return !set_action(&(struct kernel_action){(uintptr_t)on_halt_signal,
                                             SA_SIGINFO | SA_RESTART | (model.flags & HAS_RESTORER),
                                             model.restorer, MP_ALL_SIGNALS},
                     &halt.earlier_action);
}

void mp_halt_other_threads(void) {
  if (mp_process_has_never_had_threads() || !mp_runtime_owns_process() ||
      !mp_sandbox_allows(SYS_kill, (long[6]){mp_process_id(), HALT_SIGNAL}) ||
      !mp_sandbox_allows(SYS_futex, NULL))
    return;
  const int id = (int)MP_SYSTEM(gettid);
  int first = MP_LOAD(halt.dying_thread);
  // A thread that is not in this process is left from before a fork.
  if (first && (MP_LOAD(halt.has_survived) || MP_SYSTEM(tgkill, mp_process_id(), first, 0))) {
    mp_fill(&halt, 0, offsetof(__typeof__(halt), helper));
    first = 0;
  }
  if (id < 0 || first == id)
    return;
  if (first || !MP_COMPARE_EXCHANGE(halt.dying_thread, first, id)) {
    wait_for_death();
    return;
  }
  halt.process = mp_process_id();
  MP_STORE(halt.has_sent, install_handler());
  for (int count = 0; halt.has_sent && count < FIRST_SIGNALS; count++)
    send_signal();
}

static bool await_stop(int id) {
  int status = 0;
  return MP_SYSTEM(wait4, id, &status, __WALL, NULL) == id && WIFSTOPPED(status);
}

static bool run_to_next_call(int id) {
  return !MP_SYSTEM(ptrace, PTRACE_SYSCALL, id) && await_stop(id);
}

// Lets the thread return from its handler, and keeps it stopped at the end of rt_sigreturn.
static void restore_registers(struct halted_thread *thread) {
  const int id = thread->id;
  if (MP_SYSTEM(ptrace, PTRACE_SEIZE, id, 0, PTRACE_O_TRACESYSGOOD) ||
      MP_SYSTEM(ptrace, PTRACE_INTERRUPT, id) || !await_stop(id))
    return;
  MP_RELEASE(thread->may_return, true);
  struct mp_stopped_state state;
  for (int stops = 0;
       stops < MOST_STOPS && run_to_next_call(id) && mp_stopped_read(id, NULL, &state); stops++)
    if (state.call.number == SYS_rt_sigreturn) {
      run_to_next_call(id);
      return;
    }
}

// The helper process lives until the process dies, since its exit releases the threads.
static int run_in_helper(void *is_allowed) {
  MP_SYSTEM(prctl, PR_SET_PDEATHSIG, SIGKILL);
  if (!await_flag(is_allowed))
    return 0;
  for (struct halted_thread *thread = MP_ACQUIRE(halt.newest), *older; thread; thread = older) {
    older = thread->older;
    restore_registers(thread);
  }
  MP_RELEASE(halt.is_restored, true);
  MP_SYSTEM(futex, &halt.is_restored, FUTEX_WAKE_PRIVATE, 1);
  if (!await_flag(&halt.has_survived))
    undo_halt();
  return 0;
}

static bool may_dump_core(int number) {
#define BIT(name) mp_signal_bit(SIG##name)
  const mp_signal_set dumping = BIT(QUIT) | BIT(ILL) | BIT(TRAP) | BIT(ABRT) | BIT(BUS) | BIT(FPE) |
                                BIT(SEGV) | BIT(XCPU) | BIT(XFSZ) | BIT(SYS);
  struct rlimit limit = {0, 0};
  return dumping & mp_signal_bit(number) && !MP_SYSTEM(prlimit64, 0, RLIMIT_CORE, NULL, &limit) &&
         limit.rlim_cur;
}

void mp_halt_await_death(int number) {
  static uint32_t is_allowed; // A futex. The Yama security module must first know the tracer.
  if (!MP_LOAD(halt.has_sent) || halt.process != mp_process_id() ||
      MP_EXCHANGE(halt.is_dump_done, true))
    return;
  const struct mp_ledger *ledger = mp_current_ledger();
  is_allowed = false;
  if (!MP_ACQUIRE(halt.newest) || !ledger ||
      mp_collector_suspects_filter(&ledger->view.header->requests) || !may_dump_core(number) ||
      !mp_sandbox_allows(SYS_ptrace, NULL) ||
      !mp_helper_start(&halt.helper, run_in_helper, &is_allowed))
    return;
  MP_SYSTEM(prctl, PR_SET_PTRACER, halt.helper.process);
  MP_RELEASE(is_allowed, true);
  MP_SYSTEM(futex, &is_allowed, FUTEX_WAKE_PRIVATE, 1);
  await_flag(&halt.is_restored);
}
