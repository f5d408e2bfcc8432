// Tells before an exec whether the new program can load the preload runtime, and takes the runtime
// out of LD_PRELOAD if it cannot. Otherwise its loader would print an error, or refuse to start it.
//
// A static program counts as one that cannot: nothing would make this check for what it starts.
//
// Context: safe after vfork() and in a signal handler. The files that it reads are untrusted.
#pragma once

#include "base/compiler.h"

#define MP_PRELOAD_LIBRARY "libmemprof.so"

// A program, named as for execveat(). An empty path stands for `folder` itself.
struct mp_exec_target {
  int folder;
  const char *path;
  bool is_searched; // A name without a slash is looked for in this process's PATH.
};

// The entry for `name` in an environment, which may be NULL, or NULL. The last one counts.
char *const *mp_environment_find(char *const *variables, const char *name);

bool mp_environment_has_preload(char *const *variables);

// Returns 0 if `variables` suit the program, or else the room that mp_preload_remove() needs.
size_t mp_preload_removal_size(struct mp_exec_target target, char *const *variables);

// Returns a copy of the list, in `room`, whose LD_PRELOAD lacks the runtime or is gone.
char **mp_preload_remove(char *const *variables, void *room);

// The environment to give the program. It lasts until the calling function returns.
#define MP_ENVIRONMENT_FOR(target, variables)                                                      \
  (__extension__({                                                                                 \
    const size_t room_size = mp_preload_removal_size(target, variables);                           \
    room_size ? mp_preload_remove(variables, __builtin_alloca(room_size)) : (variables);           \
  }))
