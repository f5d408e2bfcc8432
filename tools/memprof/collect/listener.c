#include "collect/listener.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/un.h>
#include <unistd.h>

enum { EVENT_CAPACITY = 64, ACCEPTS_PER_ROUND = 64 };

// An event's data has one of these in its upper half, and a descriptor or process id in the lower.
enum source { NEW_CONNECTION, GREETING, PROCESS_END };

struct listener {
  int socket, events;
  uint64_t key;
  struct liveness_page *liveness_page;
  struct listener_calls calls;
  GQueue silent; // Connections with no greeting yet, the oldest first.
  size_t silent_limit;
  pthread_t thread;
  bool is_started, is_closing;
};

static bool watch(struct listener *self, int descriptor, uint32_t flags, enum source source,
                  int value) {
  struct epoll_event event = {EPOLLIN | flags, {.u64 = (uint64_t)source << 32 | (uint32_t)value}};
  return !epoll_ctl(self->events, EPOLL_CTL_ADD, descriptor, &event);
}

// An abstract socket can be reached from any root directory and by any user, and leaves no file.
struct listener *listener_new(uint64_t name, uint64_t key, struct liveness_page *liveness_page) {
  struct listener self = {.socket =
                              socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                          .events = epoll_create1(EPOLL_CLOEXEC),
                          .key = key,
                          .liveness_page = liveness_page};
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  const int length =
      g_snprintf(address.sun_path + 1, sizeof address.sun_path - 1, MP_COLLECTOR_SOCKET, name);
  if (self.socket >= 0 && self.events >= 0 &&
      !bind(self.socket, (struct sockaddr *)&address,
            (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length)) &&
      !listen(self.socket, MP_COLLECTOR_BACKLOG) && watch(&self, self.socket, 0, NEW_CONNECTION, 0))
    return g_memdup2(&self, sizeof self);
  const int error = errno;
  close(self.socket);
  close(self.events);
  errno = error;
  return NULL;
}

void listener_watch_end(struct listener *self, const struct process_monitor *process) {
  if (process->handle >= 0)
    watch(self, process->handle, EPOLLONESHOT, PROCESS_END, process->id);
}

// Returns false, and leaves the connection open, if nothing has come yet.
static bool take_greeting(struct listener *self, int connection) {
  struct mp_greeting greeting;
  struct ucred peer;
  const ssize_t size = recv(connection, &greeting, sizeof greeting, MSG_DONTWAIT);
  if (size < 0 && errno == EAGAIN)
    return false;
  if (size == sizeof greeting && greeting.key == self->key &&
      greeting.version == MP_GREETING_VERSION &&
      !getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}))
    self->calls.admit(self->calls.context,
                      &(struct caller){connection, peer.pid, peer.uid, greeting});
  else
    close(connection);
  return true;
}

static void stop_waiting_for(struct listener *self, int connection) {
  if (!g_queue_remove(&self->silent, GINT_TO_POINTER(connection)))
    return;
  epoll_ctl(self->events, EPOLL_CTL_DEL, connection, NULL);
  if (!take_greeting(self, connection))
    close(connection);
}

static void drop_silent_beyond(struct listener *self, size_t count) {
  while (self->silent.length > count)
    stop_waiting_for(self, GPOINTER_TO_INT(g_queue_peek_head(&self->silent)));
}

static void accept_some(struct listener *self, size_t most) {
  for (int connection; most--;) {
    if ((connection = accept4(self->socket, NULL, NULL, SOCK_CLOEXEC)) < 0) {
      if (errno != EAGAIN && errno != EINVAL) // Out of descriptors or memory, for now.
        g_usleep(1000);
      return;
    }
    liveness_page_heartbeat(self->liveness_page);
    if (take_greeting(self, connection))
      continue;
    if (watch(self, connection, 0, GREETING, connection))
      g_queue_push_tail(&self->silent, GINT_TO_POINTER(connection));
    else
      close(connection);
    drop_silent_beyond(self, self->silent_limit);
  }
}

// New connections come last in a round, since they may reuse a descriptor that an event names.
static void *listen_until_closed(void *context) {
  struct listener *self = context;
  while (!MP_LOAD(self->is_closing)) {
    struct epoll_event events[EVENT_CAPACITY];
    const int count = epoll_wait(self->events, events, EVENT_CAPACITY, MP_HEARTBEAT_MILLISECONDS);
    bool has_new = false;
    liveness_page_heartbeat(self->liveness_page);
    for (int index = 0; index < count; index++) {
      const enum source source = (enum source)(events[index].data.u64 >> 32);
      const int value = (int)(uint32_t)events[index].data.u64;
      has_new |= source == NEW_CONNECTION;
      if (source == GREETING)
        stop_waiting_for(self, value);
      else if (source == PROCESS_END)
        self->calls.note_end(self->calls.context, value);
    }
    if (has_new)
      accept_some(self, ACCEPTS_PER_ROUND);
  }
  return NULL;
}

int listener_start(struct listener *self, struct listener_calls calls, size_t silent_limit) {
  pthread_attr_t kind;
  pthread_attr_init(&kind);
  pthread_attr_setstacksize(&kind, 256 * MP_KIB);
  self->calls = calls;
  self->silent_limit = silent_limit;
  const int error = pthread_create(&self->thread, &kind, listen_until_closed, self);
  self->is_started = !error;
  return error;
}

// The thread notices within one heartbeat. New connections wait in the backlog.
void listener_pause(struct listener *self) {
  MP_STORE(self->is_closing, true);
  if (self->is_started)
    pthread_join(self->thread, NULL);
  self->is_started = self->is_closing = false;
}

// Shutting the socket down refuses new connections and wakes the thread. The backlog stays.
void listener_close(struct listener *self) {
  MP_STORE(self->is_closing, true);
  shutdown(self->socket, SHUT_RDWR);
  if (self->is_started) {
    pthread_join(self->thread, NULL);
    accept_some(self, SIZE_MAX);
    drop_silent_beyond(self, 0);
  }
  close(self->socket);
  close(self->events);
  g_free(self);
}
