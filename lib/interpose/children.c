// Interposes the functions that start a child or wait for one. They remove the runtime from the
// environment of a program that cannot load it (loader/loadable.h), and note children that may
// leave no profile (runtime/missing_processes.h).

#include "interpose/children.h"

#include "base/bytes.h"
#include "interpose/spawn_folders.h"
#include "loader/loadable.h"
#include "loader/next_symbol.h"
#include "os/mapping.h"
#include "os/system_call.h"
#include "runtime/dead_stack.h"
#include "runtime/missing_processes.h"
#include "runtime/start.h"

#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wordexp.h>

typedef int spawner(int *child, const char *program, const posix_spawn_file_actions_t *actions,
                    const posix_spawnattr_t *settings, char *const arguments[],
                    char *const variables[]);

// libc reaps a child whose exec has failed. `id` is NULL where `child` gets a pidfd.
MP_UNRECORDED static int spawn(spawner *next, struct mp_exec_target target, int *child,
                               const pid_t *id, const posix_spawn_file_actions_t *actions,
                               const posix_spawnattr_t *settings, char *const arguments[],
                               char *const variables[]) {
  target.folder = mp_spawn_folder_open(actions);
  char *const *adjusted = MP_ENVIRONMENT_FOR(target, variables);
  if (target.folder != AT_FDCWD)
    MP_SYSTEM(close, target.folder);
  mp_missing_before_reaping();
  const int error =
      next ? next(child, target.path, actions, settings, arguments, adjusted) : ENOSYS;
  mp_missing_after_reaping();
  if (!error && !(id && mp_missing_note_start(*id)))
    mp_missing_note_environment(adjusted);
  return error;
}

// glibc has no pidfd_spawn before 2.39, but a program that finds our definition will call it.
// spawn() then returns ENOSYS.
#define DEFINE_SPAWN(name, next, is_searched, gives_id)                                            \
  MP_INTERPOSER spawner interposed_##name __asm__(#name);                                          \
  int interposed_##name(                                                                           \
      int *child, const char *program, const posix_spawn_file_actions_t *actions,                  \
      const posix_spawnattr_t *settings, char *const arguments[], char *const variables[]) {       \
    pid_t own;                                                                                     \
    child = child || !(gives_id) ? child : &own;                                                   \
    return spawn(next, (struct mp_exec_target){AT_FDCWD, program, is_searched}, child,             \
                 (gives_id) ? child : NULL, actions, settings, arguments, variables);              \
  }
DEFINE_SPAWN(posix_spawn, MP_NEXT(posix_spawn), false, true)
DEFINE_SPAWN(posix_spawnp, MP_NEXT(posix_spawnp), true, true)
DEFINE_SPAWN(pidfd_spawn, (spawner *)mp_next_symbol("pidfd_spawn"), false, false)
DEFINE_SPAWN(pidfd_spawnp, (spawner *)mp_next_symbol("pidfd_spawnp"), true, false)

// libc passes this process's own environment to the shell, through internal calls that we cannot
// interpose. So if the shell cannot load the runtime, as after chroot(), the runtime is removed
// from `environ` permanently.
static void prepare_shell(void) {
  const size_t size =
      mp_preload_removal_size((struct mp_exec_target){AT_FDCWD, "/bin/sh", false}, environ);
  void *room = size ? mp_map(size, "memprof environment", 0) : NULL;
  if (room)
    MP_RELEASE(environ, mp_preload_remove(environ, room)); // For getenv() in other threads.
  mp_missing_note_environment(environ);
}

MP_INTERPOSER int system(const char *command) {
  prepare_shell();
  mp_missing_before_reaping();
  __typeof__(system) *const next = MP_NEXT(system);
  mp_dead_stack_clear_top(); // libc saves signal actions in static variables; see sigaction().
  const int status = next(command);
  mp_missing_after_reaping();
  return status;
}

// fclose() reaps the shell as pclose() does, so that may happen at any time while the pipe is open.
MP_INTERPOSER FILE *popen(const char *command, const char *mode) {
  prepare_shell();
  mp_missing_before_reaping();
  FILE *pipe = MP_NEXT(popen)(command, mode);
  if (!pipe)
    mp_missing_after_reaping();
  return pipe;
}

MP_INTERPOSER int pclose(FILE *pipe) {
  const int status = MP_NEXT(pclose)(pipe);
  mp_missing_after_reaping();
  return status;
}

static bool has_command(const char *words) {
  while (*words && *words != '`' && !mp_text_after(words, "$("))
    words++;
  return *words;
}

MP_INTERPOSER int wordexp(const char *words, wordexp_t *expansion, int flags) {
  if (!(flags & WRDE_NOCMD) && has_command(words))
    prepare_shell();
  mp_missing_before_reaping();
  const int error = MP_NEXT(wordexp)(words, expansion, flags);
  mp_missing_after_reaping();
  return error;
}

struct clone_start {
  int (*function)(void *);
  void *argument;
};

// When the function returns, libc ends the child by a raw exit.
MP_UNRECORDED static int run_clone(void *start) {
  const struct clone_start *self = start;
  const int status = self->function(self->argument);
  mp_missing_note_end_without_exec();
  return status;
}

// Wraps the child's function, to note its end. The wrapper's arguments go on top of the child's
// stack. A child with its own thread pointer cannot run our code, and one with no exit signal is a
// thread or a helper, so neither is wrapped.
MP_INTERPOSER int clone(int (*function)(void *), void *stack, int flags, void *argument, ...) {
  va_list rest;
  va_start(rest, argument);
  pid_t *parent_id = va_arg(rest, pid_t *);
  void *thread_pointer = va_arg(rest, void *);
  pid_t *child_id = va_arg(rest, pid_t *);
  va_end(rest);
  if (mp_runtime_started && function && stack && flags & CSIGNAL && !(flags & CLONE_SETTLS)) {
    const struct clone_start start = {function, argument};
    stack = (void *)mp_round_down((uintptr_t)stack - sizeof start, sizeof start);
    argument = mp_move(stack, &start, sizeof start);
    function = run_clone;
    mp_missing_share();
  }
  return MP_NEXT(clone)(function, stack, flags, argument, parent_id, thread_pointer, child_id);
}

static void after_wait(long child, const int *status) {
  mp_missing_after_reaping();
  if (child > 0 && (WIFEXITED(*status) || WIFSIGNALED(*status)))
    mp_missing_note_reaped((int)child, WIFSIGNALED(*status) && WTERMSIG(*status) == SIGKILL);
}

static void after_waitid(long result, const siginfo_t *end) {
  mp_missing_after_reaping();
  if (!result && end->si_pid &&
      (end->si_code == CLD_EXITED || end->si_code == CLD_KILLED || end->si_code == CLD_DUMPED))
    mp_missing_note_reaped(end->si_pid, end->si_code == CLD_KILLED && end->si_status == SIGKILL);
}

#define DEFINE_WAIT(name, parameters, arguments)                                                   \
  MP_INTERPOSER pid_t name parameters {                                                            \
    int own;                                                                                       \
    status = status ?: &own;                                                                       \
    mp_missing_before_reaping();                                                                   \
    const pid_t child = MP_NEXT(name) arguments;                                                   \
    after_wait(child, status);                                                                     \
    return child;                                                                                  \
  }
DEFINE_WAIT(wait, (int *status), (status))
DEFINE_WAIT(waitpid, (pid_t which, int *status, int flags), (which, status, flags))
DEFINE_WAIT(wait3, (int *status, int flags, struct rusage *usage), (status, flags, usage))
DEFINE_WAIT(wait4, (pid_t which, int *status, int flags, struct rusage *usage),
            (which, status, flags, usage))

MP_INTERPOSER int waitid(idtype_t kind, id_t which, siginfo_t *end, int flags) {
  siginfo_t own;
  end = end ?: &own;
  mp_missing_before_reaping();
  const int result = MP_NEXT(waitid)(kind, which, end, flags);
  after_waitid(result, end);
  return result;
}

long mp_wait_call(mp_any_call *call, long number, long first, long second, long third, long fourth,
                  long fifth) {
  siginfo_t own; // It has room for a status too.
  long *answer = number == SYS_wait4 ? &second : &third;
  *answer = *answer ?: (long)&own;
  mp_missing_before_reaping();
  const long result = call(number, first, second, third, fourth, fifth, 0);
  if (number == SYS_wait4)
    after_wait(result, (const int *)second);
  else
    after_waitid(result, (const siginfo_t *)third);
  return result;
}
