// Checks before an exec whether the new program can load the preload runtime, and removes the
// runtime from LD_PRELOAD if not. Otherwise the program's loader would print an error or refuse to
// start it.
//
// The runtime is removed for a static program too, since nothing in that program would make this
// check for the programs that it starts.
//
// Context: safe after vfork() and in a signal handler. The files that it reads are untrusted.
#pragma once

#include "base/compiler.h"

#define MP_PRELOAD_LIBRARY "libmemprof.so"

// A program, named as for execveat(). An empty path stands for `folder` itself.
struct mp_exec_target {
  int folder;
  const char *path;
  bool is_searched; // Search this process's PATH for a name without a slash.
};

// Returns the last entry for `name` in an environment, or NULL. `variables` may be NULL.
char *const *mp_environment_find(char *const *variables, const char *name);

// Whether the environment's LD_PRELOAD names the runtime.
bool mp_environment_has_preload(char *const *variables);

// Returns 0 if the environment needs no change, or else the bytes that mp_preload_remove() needs.
size_t mp_preload_removal_size(struct mp_exec_target target, char *const *variables);

// Copies a value of LD_PRELOAD, without the libraries whose file name is `name`. The copy is never
// longer, and `to` may be `list` itself.
void mp_preload_list_without(char *to, const char *list, const char *name);

// Copies the environment into `room` without the runtime in LD_PRELOAD, and returns the copy. If
// nothing else is preloaded, the variable is left out.
char **mp_preload_remove(char *const *variables, void *room);

// The environment to give the program. It lasts until the calling function returns.
#define MP_ENVIRONMENT_FOR(target, variables)                                                      \
  (__extension__({                                                                                 \
    const size_t room_size = mp_preload_removal_size(target, variables);                           \
    room_size ? mp_preload_remove(variables, __builtin_alloca(room_size)) : (variables);           \
  }))
