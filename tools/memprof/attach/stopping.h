// Keeps every thread of another process from running for a moment.
//
// A thread is stopped only if that does no harm. One that is in a long wait which a stop would
// disturb is left waiting, since it runs no code either.
#pragma once

#include "attach/tracing.h"
#include "support/failure.h"

struct stopped_threads {
  const struct traced_process *process;
  GArray *list; // Of tracee.
  gint64 began;
};

// Waits until each thread could be stopped or left waiting. An error names one that could not.
bool await_stoppable_threads(const struct traced_process *process, gint64 deadline, GError **error);

// Only inside with_tracer(). `spared` is a thread that the caller has stopped, or 0. Fails if any
// other is not ready soon. Release them in either case; that may be done twice.
bool threads_stop(struct stopped_threads *threads, const struct traced_process *process,
                  pid_t spared);
void threads_release(struct stopped_threads *threads);

// Lets go of those for which `is_chosen` holds.
void threads_release_some(struct stopped_threads *threads,
                          bool (*is_chosen)(const struct tracee *thread));

// Whether none of those that were left waiting has run since.
bool threads_have_kept_waiting(const struct stopped_threads *threads);

// Runs `job` while no thread runs, and again later if it returns false. `*microseconds` is raised
// to the time for which they were stopped.
typedef bool stopped_job(void *context, struct stopped_threads *threads);
bool with_all_stopped(const struct traced_process *process, stopped_job *job, void *context,
                      gint64 *microseconds, GError **error);

#define FOR_EACH_TRACEE(thread, threads)                                                           \
  for (struct tracee *thread = (struct tracee *)(threads)->list->data;                             \
       (thread) && (thread) < (struct tracee *)(threads)->list->data + (threads)->list->len;       \
       (thread)++)
