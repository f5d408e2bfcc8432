// Interposes the functions that end a program image without running exit handlers: _exit(),
// daemon() and the exec family. Each makes a dump first.

#include "interpose/process_ends.h"

#include "loader/loadable.h"
#include "loader/next_symbol.h"
#include "os/memory_limits.h"
#include "os/process.h"
#include "os/system_call.h"
#include "runtime/dump.h"
#include "runtime/exit_handlers.h"
#include "runtime/missing_processes.h"
#include "runtime/start.h"
#include "runtime/writer.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

__attribute__((noreturn)) MP_UNRECORDED static void dump_and_exit(int status) {
  if (mp_dump_before_exiting_now(status) == ESRCH) // After vfork().
    mp_missing_note_end_without_exec();
  MP_NEXT(_exit)(status);
  __builtin_unreachable();
}

MP_INTERPOSER void _exit(int status) { dump_and_exit(status); }
MP_INTERPOSER void _Exit(int status) { dump_and_exit(status); }

// The parent ends inside this call.
MP_INTERPOSER int daemon(int keep_directory, int keep_streams) {
  mp_dump(MP_DUMP_BEFORE_DAEMON, 0);
  int result = MP_NEXT(daemon)(keep_directory, keep_streams);
  if (result)
    mp_dump_take_back();
  return result;
}

// A shell tries an exec in every folder of PATH, and should not pay for a dump each time.
static bool is_missing(struct mp_exec_target target) {
  return !target.is_searched && MP_SYSTEM(newfstatat, target.folder, target.path,
                                          &(struct stat){.st_ino = 0}, AT_EMPTY_PATH) == -ENOENT;
}

// Makes the dump before an exec. A child of vfork() has no ledger of its own, so it instead adds
// itself to its parent's pending children, and returns that slot. Otherwise the result is NULL.
static uint32_t *prepare_exec(char *const *variables) {
  const bool is_parents = mp_runtime_started && !mp_runtime_owns_process();
  if (!mp_writer()->sees_children)
    mp_missing_note_environment(variables);
  if (is_parents)
    return mp_missing_note_start(mp_process_id());
  mp_dump(MP_DUMP_BEFORE_EXEC, 0);
  return NULL;
}

typedef char *const *list;

#define BY_PATH(path) ((struct mp_exec_target){AT_FDCWD, path, false})
#define BY_NAME(name) ((struct mp_exec_target){AT_FDCWD, name, true})

// The body of an exec function. `call` must pass `adjusted` as the environment, in place of
// `variables`. It returns only if it has failed.
#define AROUND_EXEC(target, variables, call)                                                       \
  const bool exists = !is_missing(target);                                                         \
  const list adjusted = exists ? MP_ENVIRONMENT_FOR(target, variables) : (variables);              \
  uint32_t *slot = exists ? prepare_exec(adjusted) : NULL;                                         \
  if (exists)                                                                                      \
    mp_limits_before_exec();                                                                       \
  const int result = (int)(call);                                                                  \
  mp_limits_after_failed_exec();                                                                   \
  if (slot)                                                                                        \
    MP_STORE(*slot, 0);                                                                            \
  mp_dump_take_back();                                                                             \
  return result

MP_UNRECORDED static int dump_and_execve(const char *path, list arguments, list variables) {
  AROUND_EXEC(BY_PATH(path), variables, MP_NEXT(execve)(path, arguments, adjusted));
}

MP_UNRECORDED static int dump_and_execvpe(const char *name, list arguments, list variables) {
  AROUND_EXEC(BY_NAME(name), variables, MP_NEXT(execvpe)(name, arguments, adjusted));
}

MP_INTERPOSER int execve(const char *path, list arguments, list variables) {
  return dump_and_execve(path, arguments, variables);
}

MP_INTERPOSER int execvpe(const char *name, list arguments, list variables) {
  return dump_and_execvpe(name, arguments, variables);
}

MP_INTERPOSER int execv(const char *path, list arguments) {
  AROUND_EXEC(BY_PATH(path), environ,
              adjusted == environ ? MP_NEXT(execv)(path, arguments)
                                  : MP_NEXT(execve)(path, arguments, adjusted));
}

MP_INTERPOSER int execvp(const char *name, list arguments) {
  AROUND_EXEC(BY_NAME(name), environ,
              adjusted == environ ? MP_NEXT(execvp)(name, arguments)
                                  : MP_NEXT(execvpe)(name, arguments, adjusted));
}

MP_INTERPOSER int fexecve(int file, list arguments, list variables) {
  const struct mp_exec_target target = {file, "", false};
  AROUND_EXEC(target, variables, MP_NEXT(fexecve)(file, arguments, adjusted));
}

MP_UNRECORDED long mp_exec_call(mp_any_call *call, long number, int folder, const char *path,
                                list arguments, list variables, int flags) {
  const struct mp_exec_target target = {folder, path, false};
  AROUND_EXEC(target, variables,
              number == SYS_execve
                  ? call(number, (long)path, (long)arguments, (long)adjusted, 0, 0, 0)
                  : call(number, folder, (long)path, (long)arguments, (long)adjusted, flags, 0));
}

// glibc has none before 2.34.
MP_INTERPOSER int execveat(int folder, const char *path, list arguments, list variables,
                           int flags) {
  return (int)mp_exec_call(MP_NEXT_AS(mp_any_call *, "syscall"), SYS_execveat, folder, path,
                           arguments, variables, flags);
}

// libc's execl() and its variants do not call the functions above. They may run after vfork(), so
// the argument array goes on the stack.
#define DEFINE_LIST_EXEC(name, vector_form, environment)                                           \
  MP_INTERPOSER int name(const char *program, const char *first, ...) {                            \
    va_list rest;                                                                                  \
    size_t count = 1;                                                                              \
    va_start(rest, first);                                                                         \
    for (const char *volatile argument = first; argument; argument = va_arg(rest, char *))         \
      count++;                                                                                     \
    va_end(rest);                                                                                  \
    char *arguments[count];                                                                        \
    va_start(rest, first);                                                                         \
    for (size_t index = 0; index < count; index++)                                                 \
      arguments[index] = index ? va_arg(rest, char *) : (char *)first;                             \
    list variables = environment;                                                                  \
    va_end(rest);                                                                                  \
    return dump_and_##vector_form(program, arguments, variables);                                  \
  }
DEFINE_LIST_EXEC(execl, execve, environ)
DEFINE_LIST_EXEC(execlp, execvpe, environ)
DEFINE_LIST_EXEC(execle, execve, va_arg(rest, list))
