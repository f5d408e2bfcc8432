#include "attach/thread_watch.h"

#include "os/process.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

// Microseconds.
enum {
  LONG_WAIT = 10 * 1000,
  PATIENCE_FOR_WRITE = G_USEC_PER_SEC,
  PATIENCE_FOR_TIMEOUT = 5 * G_USEC_PER_SEC
};

static char *network_class_of(const char *path) {
  g_autofree char *groups = NULL;
  if (!g_file_get_contents(path, &groups, NULL, NULL))
    return g_strdup("");
  const char *line = strstr(groups, "net_cls") ?: strstr(groups, "net_prio") ?: "";
  return g_strndup(line, strcspn(line, "\n"));
}

// With cgroup v1, a socket moves to the network class of whoever receives it.
static bool has_our_network_class(int folder) {
  g_autofree char *path = g_strdup_printf("/proc/self/fd/%d/cgroup", folder),
                  *theirs = network_class_of(path), *ours = network_class_of("/proc/self/cgroup");
  return g_str_equal(theirs, ours);
}

void thread_watch_open(struct thread_watch *watch, int folder, int handle) {
  *watch = (struct thread_watch){folder, handle, has_our_network_class(folder),
                                 g_hash_table_new_full(NULL, NULL, NULL, g_free)};
}

void thread_watch_close(struct thread_watch *watch) {
  g_clear_pointer(&watch->threads, g_hash_table_unref);
}

// A main thread that has ended has no descriptors.
int copy_descriptor_of(const struct thread_watch *watch, pid_t id, int number) {
  enum { PIDFD_FOR_THREAD = O_EXCL };
  int copy = (int)syscall(SYS_pidfd_getfd, watch->handle, number, 0);
  const int thread = copy < 0 ? (int)syscall(SYS_pidfd_open, id, PIDFD_FOR_THREAD) : -1;
  if (thread >= 0) {
    copy = (int)syscall(SYS_pidfd_getfd, thread, number, 0);
    close(thread);
  }
  return copy;
}

static int copy_from_source(const void *context, int number) {
  const struct descriptor_source *source = context;
  return source->watch->may_copy_sockets ? copy_descriptor_of(source->watch, source->id, number)
                                         : -1;
}

struct mp_thread_folder thread_folder(const struct descriptor_source *source) {
  struct mp_thread_folder folder = {"", copy_from_source, source};
  g_snprintf(folder.path, sizeof folder.path, "/proc/self/fd/%d/task/%d/", source->watch->folder,
             source->id);
  return folder;
}

static uint64_t count_sleeps(const struct thread_watch *watch, pid_t id) {
  g_autofree char *name = g_strdup_printf("task/%d/status", id);
  char status[MP_STATUS_CAPACITY];
  mp_status_read(watch->folder, name, status);
  return mp_status_number(status, "voluntary_ctxt_switches");
}

struct watched_thread *watch_thread(const struct thread_watch *watch, pid_t id) {
  struct watched_thread *thread = g_hash_table_lookup(watch->threads, GINT_TO_POINTER(id));
  if (!thread) {
    thread = g_memdup2(&(struct watched_thread){.id = id}, sizeof *thread);
    g_hash_table_insert(watch->threads, GINT_TO_POINTER(id), thread);
  }
  const struct descriptor_source source = {watch, id};
  const struct mp_thread_folder folder = thread_folder(&source);
  const gint64 now = g_get_monotonic_time();
  mp_stop_forecast_update(&thread->forecast, &folder, (uint64_t)now);
  const uint64_t sleeps =
      thread->forecast.call.is_waiting && thread->forecast.effect != MP_STOP_IS_UNNOTICED
          ? count_sleeps(watch, id)
          : 0;
  if (!sleeps || sleeps != thread->sleeps)
    thread->began_after = thread->seen_at, thread->began_before = now;
  thread->sleeps = sleeps;
  thread->seen_at = now;
  return thread;
}

bool is_in_long_wait(const struct watched_thread *thread) {
  return thread->seen_at - thread->began_before >= LONG_WAIT;
}

bool is_in_new_wait(const struct watched_thread *thread) {
  return thread->began_after && thread->seen_at - thread->began_after < LONG_WAIT;
}

bool may_be_stopped(const struct watched_thread *thread, gint64 waited) {
  switch (thread->forecast.effect) {
  case MP_STOP_IS_UNNOTICED:
    return true;
  case MP_STOP_MEETS_BUSY_THREAD: // One that waits long for a disk would not stop.
    return !is_in_long_wait(thread);
  case MP_STOP_RESTARTS_TIMEOUT: // There is no use in waiting for the end of a long one.
    return is_in_new_wait(thread) ||
           waited > (thread->forecast.timeout > 2 * PATIENCE_FOR_TIMEOUT / 1000
                         ? 10 * LONG_WAIT
                         : PATIENCE_FOR_TIMEOUT);
  case MP_STOP_SPLITS_WRITE:
    return waited > PATIENCE_FOR_WRITE;
  default:
    return false;
  }
}

char *describe_risk(const struct watched_thread *thread) {
  return thread->forecast.call.number >= 0
             ? g_strdup_printf("thread %d was in system call %ld, which a stop may cut short",
                               thread->id, thread->forecast.call.number)
             : g_strdup_printf("thread %d was busy with system calls that a stop may cut short",
                               thread->id);
}
