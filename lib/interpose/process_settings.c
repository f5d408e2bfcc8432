// Interposes the calls that change what the runtime relies on: the clock (setns), the allowed
// system calls (seccomp), thread names, and the process's identity (raw forks). It also interposes
// syscall(), and routes each call of interest to its handler.

#include "interpose/children.h"
#include "interpose/limit_functions.h"
#include "interpose/mapping_functions.h"
#include "interpose/process_ends.h"
#include "loader/loaded_objects.h"
#include "loader/next_symbol.h"
#include "os/newer_kernels.h"
#include "recorder/mappings.h"
#include "recorder/thread.h"
#include "runtime/missing_processes.h"
#include "runtime/signals.h"
#include "runtime/start.h"
#include "runtime/tracing_helper.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

// The C names differ from the symbols, whose declarations take any number of arguments.
MP_INTERPOSER mp_any_call interposed_syscall __asm__("syscall");
MP_INTERPOSER int interposed_prctl(int, long, long, long, long) __asm__("prctl");

#define NEXT_SYSCALL MP_NEXT_AS(mp_any_call *, "syscall")

// A program may implement setns() or prctl() with syscall(). So our syscall() calls these static
// functions and not the public names, which would recurse.
static int enter_namespace(int descriptor, int kinds) {
  uint64_t before = mp_clock_before_jump();
  int result = (int)NEXT_SYSCALL(SYS_setns, descriptor, kinds, 0, 0, 0, 0);
  if (!result && (!kinds || kinds & CLONE_NEWTIME))
    mp_clock_after_jump(before);
  return result;
}

MP_INTERPOSER int setns(int descriptor, int kinds) { return enter_namespace(descriptor, kinds); }

MP_INTERPOSER int pthread_setname_np(pthread_t thread, const char *name) {
  int error = MP_NEXT(pthread_setname_np)(thread, name);
  if (!error && mp_runtime_started)
    mp_threads_note_name(thread);
  return error;
}

// Before glibc 2.34 there is none, but a program that finds ours will call it.
MP_INTERPOSER pid_t _Fork(void) {
  mp_runtime_before_fork();
  pid_t child = MP_NEXT_AS(pid_t (*)(void), mp_libc_symbol("_Fork") ? "_Fork" : "fork")();
  if (!child)
    mp_runtime_after_fork();
  return child;
}

// Registers a seccomp filter that is about to be installed. The filter of a vfork() child does not
// apply to the process that owns this memory.
static struct mp_filter *expect_filter(bool is_strict, long program) {
  if (!mp_runtime_owns_process())
    return NULL;
  if (is_strict)
    mp_clock_avoid_counter();
  const bool could_set_actions = mp_sandbox_allows(SYS_rt_sigaction, NULL);
  struct mp_filter *filter =
      is_strict ? mp_sandbox_add_strict() : mp_sandbox_add((const struct sock_fprog *)program);
  if (filter && could_set_actions)
    mp_signals_prepare_for_sandbox();
  return filter;
}

static void settle_filter(struct mp_filter *filter, long result, unsigned flags) {
  if (result < 0)
    mp_sandbox_withdraw(filter);
  else
    mp_sandbox_confirm(filter, flags & SECCOMP_FILTER_FLAG_TSYNC);
}

static int control(int option, long second, long third, long fourth, long fifth) {
  const bool is_strict = second == SECCOMP_MODE_STRICT;
  struct mp_filter *filter = option == PR_SET_SECCOMP ? expect_filter(is_strict, third) : NULL;
  if (option == PR_SET_TSC && second == PR_TSC_SIGSEGV)
    mp_clock_avoid_counter();
  int result = (int)NEXT_SYSCALL(SYS_prctl, option, second, third, fourth, fifth, 0);
  settle_filter(filter, result, 0);
  if (!result && option == PR_SET_NAME && mp_runtime_started)
    mp_threads_note_name(pthread_self());
  if (!result && option == PR_SET_PTRACER)
    MP_STORE(mp_program_tracer, second);
  if (option == PR_SET_VMA && second == PR_SET_VMA_ANON_NAME && mp_runtime_started &&
      (!result || errno == EINVAL)) // A kernel without names for mappings says EINVAL.
    mp_mappings_name((struct mp_range){(uintptr_t)third, (size_t)fourth}, (const char *)fifth);
  return result;
}

int interposed_prctl(int option, long second, long third, long fourth, long fifth) {
  return control(option, second, third, fourth, fifth);
}

// Libraries ask for the strict mode with flags, to see whether the call exists.
static long call_seccomp(unsigned operation, unsigned flags, long program) {
  const bool is_strict = operation == SECCOMP_SET_MODE_STRICT && !flags && !program;
  struct mp_filter *filter =
      is_strict || operation == SECCOMP_SET_MODE_FILTER ? expect_filter(is_strict, program) : NULL;
  long result = NEXT_SYSCALL(SYS_seccomp, operation, flags, program, 0, 0, 0);
  settle_filter(filter, result, flags);
  return result;
}

long interposed_syscall(long number, long first, long second, long third, long fourth, long fifth,
                        long sixth) {
  switch (number) {
  case SYS_setns:
    return enter_namespace((int)first, (int)second);
  case SYS_prctl:
    return control((int)first, second, third, fourth, fifth);
  case SYS_seccomp:
    return call_seccomp((unsigned)first, (unsigned)second, third);
  case SYS_mmap:
  case SYS_munmap:
  case SYS_mremap:
  case SYS_madvise:
    return mp_mapping_call(NEXT_SYSCALL, number,
                           (long[]){first, second, third, fourth, fifth, sixth}, MP_CALLER());
  case SYS_execve:
    return mp_exec_call(NEXT_SYSCALL, number, AT_FDCWD, (char *)first, (char **)second,
                        (char **)third, 0);
  case SYS_execveat:
    return mp_exec_call(NEXT_SYSCALL, number, (int)first, (char *)second, (char **)third,
                        (char **)fourth, (int)fifth);
  case SYS_wait4:
  case SYS_waitid:
    return mp_wait_call(NEXT_SYSCALL, number, first, second, third, fourth, fifth);
  case SYS_exit:
  case SYS_exit_group:
    mp_missing_note_end_without_exec();
    break;
  default:
    break;
  }
  long answer;
  if (mp_limit_call(number, (long[]){first, second, third, fourth}, &answer))
    return answer;
  const bool forks = number == MP_SYS_FORK || (number == SYS_clone && !(first & CLONE_VM));
  if (forks)
    mp_runtime_before_fork();
  const long result = NEXT_SYSCALL(number, first, second, third, fourth, fifth, sixth);
  if (forks && !result)
    mp_runtime_after_fork();
  return result;
}
