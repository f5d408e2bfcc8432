// Profiles a process that is running, from attaching to it until leaving it.
//
// Context: one thread, with SIGCHLD blocked in all. Any may ask for the current profile.
#pragma once

#include "collect/recording.h"
#include "support/failure.h"

#include <sys/types.h>

struct attachment;

// `runtime` is the path of the library to load. An error names the process, and gives the remedy.
struct attachment *attachment_begin(pid_t id, const char *runtime,
                                    const struct recording *recording, GError **error);

// False once the process has ended or called exec.
bool attachment_is_there(const struct attachment *attachment);

// A profile_source.
GPtrArray *attachment_refresh(void *attachment);

// The most milliseconds for which the process, or a thread of it, has been stopped.
double attachment_longest_stop(const struct attachment *attachment);

// Leaves, and writes the last profile. Adds a sentence to `errors` for what goes wrong.
void attachment_end(struct attachment *attachment, GPtrArray *errors);
void attachment_free(struct attachment *attachment);
