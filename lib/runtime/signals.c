#include "runtime/signals.h"

#include "loader/loaded_objects.h"
#include "loader/next_symbol.h"
#include "os/files.h"
#include "os/process.h"
#include "os/system_call.h"
#include "recorder/thread.h"
#include "runtime/dump.h"
#include "runtime/halt.h"
#include "runtime/options.h"
#include "runtime/output.h"
#include "runtime/side_stack.h"
#include "runtime/start.h"
#include "runtime/writer.h"

#include <errno.h>
#include <unistd.h>

static struct sigaction program_actions[NSIG];
// An SA_RESETHAND handler has been called. An exchange picks the thread that calls it.
static bool is_spent[NSIG];

static bool kernel_resets; // We use SA_RESETHAND, because a sandbox forbids sigaction().
static const struct sigaction default_action = {.sa_handler = SIG_DFL};

static int init_process;       // The process if it is pid 1 or stands for it, and otherwise 0.
static mp_signal_set withheld; // The signals that therefore get no handler of ours.
static bool has_withdrawn;     // Our handlers were removed because of a sandbox.

// Whether the options ask for a dump on this signal, and it may have our handler.
static bool is_watched(int number) {
#define IF(option, name) (mp_options.option ? mp_signal_bit(SIG##name) : 0)
#define END(name) IF(handle_termination, name)
  const mp_signal_set watched =
      IF(handle_segv, SEGV) | IF(handle_sigbus, BUS) | IF(handle_sigfpe, FPE) |
      IF(handle_sigill, ILL) | IF(handle_sigtrap, TRAP) | IF(handle_abort, ABRT) | END(HUP) |
      END(INT) | END(QUIT) | END(TERM) | END(PIPE) | END(ALRM) | END(USR1) | END(USR2) | END(XCPU) |
      END(XFSZ) | END(SYS) | END(VTALRM) | END(PROF) | END(IO) | END(PWR) | END(STKFLT);
  return number > 0 && number < NSIG &&
         (number == mp_options.dump_signal || watched & ~withheld & mp_signal_bit(number));
}

static int set_action(int number, const struct sigaction *action, struct sigaction *old) {
  return MP_NEXT(sigaction)(number, action, old);
}

static bool is_crash(int number) {
  return number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL ||
         number == SIGTRAP || number == SIGABRT;
}

// Whether the kernel would have discarded this signal for pid 1: all but a fault. A process that
// only stands for pid 1 must also die of the signals with which it crashes itself, as by abort().
static bool would_be_ignored(int number, const siginfo_t *information) {
  if (mp_process_id() != 1 && mp_process_id() != init_process)
    return false;
  if (!is_crash(number) && number != SIGSYS)
    return true;
  return information->si_code <= 0 &&
         (mp_process_id() == 1 || information->si_pid != mp_process_id());
}

// Takes the place of SIG_DFL: makes a dump, and then lets the signal kill the process.
MP_UNRECORDED static void default_handler(int number, siginfo_t *information, void *context) {
  static const char notice[] = "MemProfiler:DEADLYSIGNAL\n"; // As LLVM's runtime says it.
  if (number == mp_options.dump_signal) {
    mp_dump_on_signal(MP_DUMP_ON_REQUEST, 0, context);
    return;
  }
  if (would_be_ignored(number, information))
    return;
  mp_signals_block(MP_ALL_SIGNALS); // glibc's own too. Returning from the handler undoes this.
  // The first process of a container survives the signal that we raise below. Only a fault recurs.
  if (mp_process_id() != 1 || is_crash(number))
    mp_halt_other_threads();
  if (mp_program.is_linked && is_crash(number))
    mp_file_write(STDERR_FILENO, notice, sizeof notice - 1);
  mp_dump_on_signal(MP_DUMP_BEFORE_SIGNAL, number, context);
  mp_halt_await_death(number);
  // The same signal arrives again as we return, so a core dump shows the program's own state. It
  // may have been unblocked only for the time of a call such as ppoll().
  *(mp_signal_set *)&((ucontext_t *)context)->uc_sigmask &= ~mp_signal_bit(number);
  if (!kernel_resets &&
      (!mp_sandbox_allows(SYS_rt_sigaction, NULL) || set_action(number, &default_action, NULL)))
    MP_SYSTEM(exit_group, 128 + number);
  long thread = MP_SYSTEM(gettid);
  if (MP_SYSTEM(rt_tgsigqueueinfo, mp_process_id(), thread, number, information) &&
      MP_SYSTEM(tgkill, mp_process_id(), thread, number) &&
      MP_SYSTEM(kill, mp_process_id(), number) &&
      (information->si_code <= 0 || !is_crash(number))) // A fault recurs by itself.
    MP_SYSTEM(exit_group, 128 + number);
}

static void install_default_handler(int number) {
  struct sigaction action = {.sa_sigaction = default_handler,
                             .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
  if (kernel_resets && number != mp_options.dump_signal)
    action.sa_flags = (int)((unsigned)action.sa_flags | SA_RESETHAND);
  sigfillset(&action.sa_mask);
  set_action(number, &action, NULL);
}

static struct mp_range abort_function;

struct abort_search {
  struct mp_caller handler;
  bool is_found;
};

// Between a handler and abort() lie at most the signal's trampoline, raise() and two functions that
// raise() calls.
static void search_for_abort(void *context) {
  enum { DEPTH = 5 };
  struct abort_search *search = context;
  struct mp_thread *self = mp_thread_enter(MP_TO_ALLOCATE);
  const struct mp_trace trace =
      self ? mp_walk(&self->walker, search->handler, DEPTH) : (struct mp_trace){.depth = 0};
  for (size_t index = 0; index < trace.depth; index++)
    search->is_found |= mp_range_holds(
        abort_function, trace.frames[index] % ((uint64_t)1 << MEMPROF_MODULE_TAG_SHIFT));
  mp_thread_leave(self);
}

// The program's handler for SIGABRT has returned. If the signal came from abort(), that now ends
// the process by calls that we cannot intercept. After raise() or kill(), the process continues.
MP_UNRECORDED static void after_abort_handler(struct mp_caller handler, const void *context) {
  const mp_signal_set mask = mp_signals_block(MP_ALL_SIGNALS);
  struct abort_search search = {handler, false};
  mp_call_on_side_stack(search_for_abort, &search);
  if (search.is_found) {
    mp_halt_other_threads();
    mp_output_hurry();
  }
  mp_dump_on_signal(MP_DUMP_BEFORE_ABORT, SIGABRT, context);
  if (search.is_found)
    mp_halt_await_death(SIGABRT);
  mp_signals_restore(mask);
}

// Wraps a handler of the program. It emulates SA_RESETHAND, because a real reset would let a second
// signal kill the process before our handler is back.
MP_UNRECORDED static void relay(int number, siginfo_t *information, void *context) {
  const struct sigaction action = program_actions[number];
  if (action.sa_flags & SA_RESETHAND && MP_EXCHANGE(is_spent[number], true)) {
    mp_signal_set mask = mp_signals_block(MP_ALL_SIGNALS);
    default_handler(number, information, context);
    mp_signals_restore(mask);
    return;
  }
  if (action.sa_flags & SA_RESETHAND && mp_sandbox_allows(SYS_rt_sigaction, NULL))
    install_default_handler(number);
  if (action.sa_flags & SA_SIGINFO)
    action.sa_sigaction(number, information, context);
  else if (action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN)
    action.sa_handler(number);
  if (number == SIGABRT)
    after_abort_handler(MP_CALLER(), context);
}

static bool is_ours(const struct sigaction *action) {
  return action->sa_sigaction == default_handler || action->sa_sigaction == relay;
}

static void adopt(int number, bool even_if_ignored) {
  struct sigaction action;
  if (!is_watched(number) || !mp_runtime_owns_process() || set_action(number, NULL, &action) ||
      is_ours(&action) || (action.sa_handler == SIG_IGN && !even_if_ignored))
    return;
  program_actions[number] = action;
  MP_RELEASE(is_spent[number], false);
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
    install_default_handler(number);
  } else if (action.sa_flags & SA_RESETHAND || number == SIGABRT) {
    action.sa_sigaction = relay;
    action.sa_flags = (int)((unsigned)action.sa_flags & ~SA_RESETHAND) | SA_SIGINFO;
    set_action(number, &action, NULL);
  }
}

void mp_signals_adopt(int number) { adopt(number, false); }

// If the filter would break our handlers, they are removed when the collector can write the profile
// anyway. Otherwise they stay, since a profile is worth more than the exact exit status.
void mp_signals_prepare_for_sandbox(void) {
  const bool can_raise =
      mp_sandbox_allows(SYS_kill, NULL) ||
      (mp_sandbox_allows(SYS_gettid, NULL) && mp_sandbox_allows(SYS_tgkill, NULL));
  const bool can_reset = mp_sandbox_allows(SYS_rt_sigaction, NULL),
             withdraws = mp_writer()->outlives_process;
  if (can_reset && (can_raise || !withdraws))
    return;
  kernel_resets = !can_reset && !withdraws && mp_process_id() != 1;
  has_withdrawn |= withdraws;
  for (int number = 1; number < NSIG; number++) {
    struct sigaction action;
    if (!is_watched(number) || number == mp_options.dump_signal ||
        set_action(number, NULL, &action) || action.sa_sigaction != default_handler)
      continue;
    if (withdraws)
      set_action(number, &default_action, NULL);
    else
      install_default_handler(number);
  }
}

void mp_signals_disguise(int number, struct sigaction *action) {
  if (!is_ours(action))
    return;
  *action = program_actions[number];
  if (MP_ACQUIRE(is_spent[number]))
    action->sa_handler = SIG_DFL;
}

// Sets `init_process` and `withheld`. Pid 1 keeps handlers only for the signals of faults, which
// the kernel forces on it. Its abort() ends in such a fault.
static void find_role(const struct mp_ledger *ledger) {
#define BIT(name) mp_signal_bit(SIG##name)
  withheld = mp_process_id() == 1
                 ? ~(BIT(SEGV) | BIT(BUS) | BIT(FPE) | BIT(ILL) | BIT(TRAP) | BIT(SYS))
             : ledger ? MP_LOAD(ledger->view.header->init_signals)
                      : 0;
  init_process = withheld ? mp_process_id() : 0;
}

// Gives a signal the action that the program believes it to have.
static void withdraw(int number) {
  struct sigaction action;
  if (number == mp_options.dump_signal || set_action(number, NULL, &action) || !is_ours(&action))
    return;
  mp_signals_disguise(number, &action);
  set_action(number, &action, NULL);
}

void mp_signals_after_fork(const struct mp_ledger *ledger) {
  const mp_signal_set before = withheld;
  find_role(ledger);
  if (before == withheld || has_withdrawn || !mp_sandbox_allows(SYS_rt_sigaction, NULL))
    return;
  for (int number = 1; number < NSIG; number++)
    if (withheld & mp_signal_bit(number))
      withdraw(number);
    else if (before & mp_signal_bit(number))
      adopt(number, false);
}

void mp_signals_start(void) {
  find_role(mp_current_ledger());
  const struct mp_loaded_object libc = mp_loaded_libc();
  const Elf64_Sym *symbol = libc.map ? mp_symbol_entry_in(libc.map, "abort") : NULL;
  if (symbol)
    abort_function = (struct mp_range){(uintptr_t)mp_libc_symbol("abort"), symbol->st_size};
  for (int number = 1; number < NSIG; number++)
    adopt(number, number == mp_options.dump_signal);
}
