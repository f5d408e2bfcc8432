// Profiles a process that is already running, from attaching to it until detaching. It combines a
// session (session.h), which loads the runtime, with a collector thread that writes the profiles.
//
// Terms:     collector: the part of the tool that writes the profiles (protocol/collector.h).
// Context:   call from one thread, with SIGCHLD blocked in all threads. Any thread may call
//            attachment_refresh().
#pragma once

#include "collect/recording.h"
#include "support/failure.h"

#include <sys/types.h>

struct attachment;

// Attaches to process `id`. `runtime` is the path of the library to load. On failure it returns
// NULL, and the error names the process and a remedy.
struct attachment *attachment_begin(pid_t id, const char *runtime,
                                    const struct recording *recording, GError **error);

// False once the process has ended or called exec.
bool attachment_is_there(const struct attachment *attachment);

// Whether the process's RSS has reached the recording's `when_rss`.
bool attachment_has_passed_rss(const struct attachment *attachment);

// Has the current profile written, and returns its path in an array. This is a profile_source.
GPtrArray *attachment_refresh(void *attachment);

// Returns the longest time for which the process or any of its threads was stopped, in
// milliseconds.
double attachment_longest_stop(const struct attachment *attachment);

// Detaches, and writes the final profile. Adds a message to `errors` for each failure.
void attachment_end(struct attachment *attachment, GPtrArray *errors);
void attachment_free(struct attachment *attachment);
