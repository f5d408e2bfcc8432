// The collector's socket and its one thread. The thread accepts connections, checks each peer's
// greeting (its first message, which has the run's secret key), notices that a process has ended,
// and updates the heartbeat in the liveness page.
//
// Terms:     collector: the part of the tool that writes the profiles (protocol/collector.h).
//            liveness page: shows that the collector is running (collect/liveness_page.h).
// Invariant: the thread never waits for a single peer or for a disk, so the heartbeat stops only if
//            the collector is stopped. Anyone can connect, but only a peer with the key is
//            admitted.
#pragma once

#include "collect/liveness_page.h"
#include "collect/process_monitor.h"

// A process that has connected and sent a valid greeting.
struct caller {
  int connection;
  pid_t id;
  uid_t user;
  struct mp_greeting greeting;
};

// Callbacks, which run on the listener's thread. admit() must close the connection eventually.
struct listener_calls {
  void (*admit)(void *context, const struct caller *caller);
  void (*note_end)(void *context, pid_t id);
  void *context;
};

// Binds the abstract socket with this `name`. On failure it returns NULL and sets errno.
struct listener *listener_new(uint64_t name, uint64_t key, struct liveness_page *liveness_page);

// Starts the thread, and returns 0 or an errno value. If more than `silent_limit` connections have
// not sent a greeting yet, the oldest is dropped.
int listener_start(struct listener *self, struct listener_calls calls, size_t silent_limit);

// Has note_end() called once when the process ends, provided that it has a pidfd which is still
// open.
void listener_watch_end(struct listener *self, const struct process_monitor *process);

// Ends the thread, and keeps the socket for another listener_start().
void listener_pause(struct listener *self);

// Admits the callers whose greeting has arrived, refuses all others, and frees the listener.
void listener_close(struct listener *self);
