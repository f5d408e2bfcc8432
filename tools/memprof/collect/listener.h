// The tool's socket, and the one thread that accepts connections, checks their greetings, notices
// that a process has ended, and keeps up the beacon's heartbeat.
//
// Invariant: the thread waits for no single peer and touches no disk, so a heartbeat that stops
//            means that the tool is stopped. Anyone can connect, but only a peer with the key is
//            passed on.
#pragma once

#include "collect/liveness_page.h"
#include "collect/process_monitor.h"

struct caller {
  int connection;
  pid_t id;
  uid_t user;
  struct mp_greeting greeting;
};

// Called on the listener's thread. The first takes over the connection.
struct listener_calls {
  void (*admit)(void *context, const struct caller *caller);
  void (*note_end)(void *context, pid_t id);
  void *context;
};

// Returns NULL with errno set.
struct listener *listener_new(uint64_t name, uint64_t key, struct liveness_page *liveness_page);

// Returns 0 or an errno value. Beyond `silent_limit` connections that have not greeted yet, the
// oldest is dropped.
int listener_start(struct listener *self, struct listener_calls calls, size_t silent_limit);

// Has `note_end` called once, if the process has a pidfd and until that is closed.
void listener_watch_end(struct listener *self, const struct process_monitor *process);

// Passes on the callers that have greeted by now, refuses all others, and frees the listener.
void listener_close(struct listener *self);
