// The calls by which a program starts another, and learns how a child ended. They tell of children
// that the runtime cannot reach, or that could not write; see runtime/debts.h.

#include "common/next_symbol.h"
#include "runtime/debts.h"

#include <spawn.h>
#include <sys/wait.h>

#define DEFINE_SPAWN(name)                                                                         \
  MP_INTERPOSER int name(                                                                          \
      pid_t *child, const char *program, const posix_spawn_file_actions_t *actions,                \
      const posix_spawnattr_t *settings, char *const arguments[], char *const variables[]) {       \
    pid_t own;                                                                                     \
    child = child ?: &own;                                                                         \
    const int error = MP_NEXT(name)(child, program, actions, settings, arguments, variables);      \
    if (!error)                                                                                    \
      mp_debts_note_start(*child);                                                                 \
    return error;                                                                                  \
  }
DEFINE_SPAWN(posix_spawn)
DEFINE_SPAWN(posix_spawnp)

#define DEFINE_WAIT(name, parameters, arguments)                                                   \
  MP_INTERPOSER pid_t name parameters {                                                            \
    int own;                                                                                       \
    status = status ?: &own;                                                                       \
    const pid_t child = MP_NEXT(name) arguments;                                                   \
    if (child > 0 && WIFSIGNALED(*status) && WTERMSIG(*status) == SIGKILL)                         \
      mp_debts_note_kill(child);                                                                   \
    return child;                                                                                  \
  }
DEFINE_WAIT(wait, (int *status), (status))
DEFINE_WAIT(waitpid, (pid_t which, int *status, int flags), (which, status, flags))
DEFINE_WAIT(wait3, (int *status, int flags, struct rusage *usage), (status, flags, usage))
DEFINE_WAIT(wait4, (pid_t which, int *status, int flags, struct rusage *usage),
            (which, status, flags, usage))

MP_INTERPOSER int waitid(idtype_t kind, id_t which, siginfo_t *end, int flags) {
  const int result = MP_NEXT(waitid)(kind, which, end, flags);
  if (!result && end && end->si_pid && end->si_code == CLD_KILLED && end->si_status == SIGKILL)
    mp_debts_note_kill(end->si_pid);
  return result;
}
