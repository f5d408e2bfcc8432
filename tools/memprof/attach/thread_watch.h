// Watches the threads of another process, to tell when each may be stopped and which need not be.
//
// Invariant: it only reads /proc, and disturbs no thread.
// Ownership: one thread at a time.
#pragma once

#include "os/stop_effect.h"

#include <glib.h>
#include <sys/types.h>

// Times are those of g_get_monotonic_time().
struct watched_thread {
  pid_t id;
  struct mp_stop_forecast forecast;
  uint64_t sleeps; // How often it has begun to wait. Only read if a stop would be noticed.
  gint64 seen_at;
  gint64 began_after, began_before; // Its current wait. The first is 0 if it is unknown.
  uint64_t allowed_filters;         // The number of its seccomp filters that were found harmless.
};

struct thread_watch {
  int folder, handle; // The process's folder in /proc, and its pidfd. Both are borrowed.
  bool may_copy_sockets;
  GHashTable *threads;
};

void thread_watch_open(struct thread_watch *watch, int folder, int handle);
void thread_watch_close(struct thread_watch *watch);

// Takes a fresh look. The result lasts as long as the watch.
struct watched_thread *watch_thread(const struct thread_watch *watch, pid_t id);

struct descriptor_source {
  const struct thread_watch *watch;
  pid_t id;
};

// The result points to `source`.
struct mp_thread_folder thread_folder(const struct descriptor_source *source);

// Whether it may be stopped now. Where a stop has a small effect, we first wait a while for a
// better moment; `waited` is how many microseconds we have.
bool may_be_stopped(const struct watched_thread *thread, gint64 waited);

// Whether it has been in one wait for so long that it is unlikely to wake in the next moment.
bool is_in_long_wait(const struct watched_thread *thread);

// Whether it has only just begun its wait, so that a timeout which begins anew is barely longer.
bool is_in_new_wait(const struct watched_thread *thread);

// Why it may not be stopped, for a message.
char *describe_risk(const struct watched_thread *thread);

// A copy of a descriptor of one of its threads, or -1 with errno set.
int copy_descriptor_of(const struct thread_watch *watch, pid_t id, int number);
