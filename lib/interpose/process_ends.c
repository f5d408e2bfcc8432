// The ways out of a process image that run no exit handlers. Each writes the profile first.

#include "common/next_symbol.h"
#include "common/process.h"
#include "common/system_call.h"
#include "runtime/debts.h"
#include "runtime/dump.h"
#include "runtime/exit_handlers.h"
#include "runtime/start.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

__attribute__((noreturn)) MP_UNRECORDED static void dump_and_exit(int status) {
  mp_dump_before_exiting_now(status);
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

// A shell tries every folder of PATH, and need not pay for a dump each time.
static bool is_missing(const char *path) {
  return path && MP_SYSTEM(newfstatat, AT_FDCWD, path, &(struct stat){.st_ino = 0}, 0) == -ENOENT;
}

// After vfork() the ledger is the parent's. Returns what mp_debts_note_start() did.
static uint32_t *prepare_exec(void) {
  if (mp_runtime_started && !mp_runtime_owns_process())
    return mp_debts_note_start(mp_process_id());
  mp_dump(MP_DUMP_BEFORE_EXEC, 0);
  return NULL;
}

// EXEC(name, parameters, arguments, the path if it is not searched for)
#define EXEC_FUNCTIONS(EXEC)                                                                       \
  EXEC(execve, (const char *path, list arguments, list variables), (path, arguments, variables),   \
       path)                                                                                       \
  EXEC(execv, (const char *path, list arguments), (path, arguments), path)                         \
  EXEC(execvp, (const char *name, list arguments), (name, arguments), NULL)                        \
  EXEC(execvpe, (const char *name, list arguments, list variables), (name, arguments, variables),  \
       NULL)                                                                                       \
  EXEC(fexecve, (int file, list arguments, list variables), (file, arguments, variables), NULL)

typedef char *const *list;

// It returns only if it has failed.
#define AROUND_EXEC(path, call)                                                                    \
  uint32_t *awaited = is_missing(path) ? NULL : prepare_exec();                                    \
  const int result = (int)(call);                                                                  \
  if (awaited)                                                                                     \
    MP_STORE(*awaited, 0);                                                                         \
  mp_dump_take_back();                                                                             \
  return result

#define DEFINE_EXEC(name, parameters, arguments, path)                                             \
  MP_UNRECORDED static int dump_and_##name parameters {                                            \
    AROUND_EXEC(path, MP_NEXT(name) arguments);                                                    \
  }                                                                                                \
  MP_INTERPOSER int name parameters { return dump_and_##name arguments; }
EXEC_FUNCTIONS(DEFINE_EXEC)

// glibc has none before 2.34.
MP_INTERPOSER int execveat(int folder, const char *path, list arguments, list variables,
                           int flags) {
  AROUND_EXEC(NULL, MP_NEXT(syscall)(SYS_execveat, folder, path, arguments, variables, flags));
}

// libc's list forms do not pass through the ones above. They may run after vfork(), so the
// arguments go on the stack.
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
