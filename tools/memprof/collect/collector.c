#include "collect/collector.h"

#include "collect/client_idle.h"
#include "collect/listener.h"
#include "collect/workers.h"
#include "launch/init_role.h"
#include "os/process.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <unistd.h>

// Each client keeps several descriptors open, so the descriptor limit also bounds their number.
enum { PROCESS_LIMIT = 8192, DESCRIPTORS_EACH = 6, SPARE_DESCRIPTORS = 64 };

// How long a process that was started may take to connect, once all others have ended.
enum { EXPECTATION_MICROSECONDS = G_USEC_PER_SEC, IDLE_CHECK_MICROSECONDS = 2000 };

struct collector {
  const struct recording *recording;
  struct {
    uint64_t name, key;
  } secrets;
  struct process_registry *registry;
  struct liveness_page liveness_page;
  struct listener *listener;
  struct workers *workers;
  size_t limit;
  pid_t command;
  mp_signal_set init_signals; // For the command's ledgers.
  uint64_t own_resident_size;
  int obstacle; // An errno value if the threads could not be started, or 0.
};

struct collector *collector_new(const struct recording *recording, GError **error) {
  struct collector *collector = g_new0(struct collector, 1);
  if (getrandom(&collector->secrets, sizeof collector->secrets, 0) != sizeof collector->secrets ||
      !liveness_page_open(&collector->liveness_page) ||
      !(collector->listener = listener_new(collector->secrets.name, collector->secrets.key,
                                           &collector->liveness_page))) {
    SET_ERROR(error, "%s", liveness_page_failure());
    liveness_page_close(&collector->liveness_page);
    g_free(collector);
    return NULL;
  }
  collector->recording = recording;
  collector->registry = registry_new(recording);
  return collector;
}

char *collector_address(const struct collector *collector) {
  char status[MP_STATUS_CAPACITY];
  mp_status_read(AT_FDCWD, "/proc/thread-self/status", status);
  const uint64_t filters = count_filters(status);
  return g_strdup_printf("%u.%lu.%lu.%lu.%s/%s", geteuid(), filters, collector->secrets.name,
                         collector->secrets.key, collector->recording->folder, PROFILE_PREFIX);
}

// Opens the monitor for the caller. Its id cannot have been reused if the caller is still waiting
// when its ledger is sent, and otherwise the sending fails.
static bool identify(struct client *client, const struct caller *caller) {
  struct process_monitor *monitor = &client->monitor;
  if (!monitor_open(monitor, caller->id))
    return false;
  if (caller->greeting.is_for_parent) {
    const pid_t parent = (pid_t)monitor_status(monitor, "PPid");
    monitor_close(monitor);
    if (!monitor_open(monitor, parent))
      return false;
  }
  return true;
}

// A process that is turned away writes its profile itself.
static void admit(void *context, const struct caller *caller) {
  struct collector *collector = context;
  struct client client = {.registry = collector->registry,
                          .liveness_page = &collector->liveness_page,
                          .recording = collector->recording,
                          .user = caller->user,
                          .began = g_get_monotonic_time()};
  if (workers_client_count(collector->workers) < collector->limit && identify(&client, caller) &&
      shared_ledger_make(&client.ledger)) {
    if (client.monitor.id == collector->command)
      client.ledger.header->init_signals = collector->init_signals;
    listener_watch_end(collector->listener, &client.monitor);
    client_poll_first(&client);
    client_check_limit_first(&client);
    client_ask_for_watches(&client);
    if (workers_add(collector->workers, &client, caller))
      return;
  }
  workers_note_unserved(collector->workers, caller->connection);
  close(caller->connection);
  g_free(client.limit.membership);
  shared_ledger_close(&client.ledger);
  monitor_close(&client.monitor);
}

static void note_end(void *context, pid_t id) {
  workers_note_end(((struct collector *)context)->workers, id);
}

// If threads are scarce, one worker and the listener are enough, so they are started first.
static void start_threads(struct collector *collector) {
  collector->obstacle =
      workers_start(collector->workers, 1)
          ?: listener_start(collector->listener,
                            (struct listener_calls){admit, note_end, collector}, collector->limit);
  if (collector->obstacle)
    listener_close(g_steal_pointer(&collector->listener));
  else
    workers_start(collector->workers, WORKER_COUNT - 1);
}

void collector_start(struct collector *collector, pid_t command) {
  struct rlimit files = {0, 0};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  mallopt(M_ARENA_MAX, 1);
  collector->own_resident_size = mp_process_peak_resident_size();
  prctl(PR_SET_DUMPABLE, 0); // Or a process of our user could open every ledger through /proc.
  const size_t share =
      (files.rlim_max - MIN(files.rlim_max / 2, SPARE_DESCRIPTORS)) / (DESCRIPTORS_EACH + 1);
  collector->limit = MIN(PROCESS_LIMIT, share);
  registry_expect(collector->registry, command);
  collector->workers =
      workers_new(collector->recording, &collector->liveness_page, collector->registry, command);
  collector->command = command;
  collector->init_signals = init_unhandled_signals();
  start_threads(collector);
}

GPtrArray *collector_refresh(void *collector) {
  return workers_refresh(((struct collector *)collector)->workers);
}

void collector_take_ended(void *collector, GQueue *ended) {
  registry_take_files(((struct collector *)collector)->registry, ended);
}

void collector_ask_for_files(struct collector *collector) {
  workers_ask_for_files(collector->workers);
}

bool collector_await_idle(struct collector *collector, int milliseconds) {
  for (const gint64 began = g_get_monotonic_time();; g_usleep(IDLE_CHECK_MICROSECONDS)) {
    const enum activity activity =
        collector->obstacle ? ALL_HAVE_ENDED : workers_activity(collector->workers);
    const gint64 waited = g_get_monotonic_time() - began;
    if (activity == SOME_RUN ? waited >= milliseconds * 1000L
                             : activity == ALL_HAVE_ENDED || waited >= EXPECTATION_MICROSECONDS)
      return activity != SOME_RUN;
  }
}

// The peak RSS from wait4() also covers the command's children, its earlier program images, and the
// copy of the tool before the exec. So it is used only if it exceeds the tool's own.
static uint64_t usable_peak(const struct collector *collector, uint64_t peak_resident_size) {
  return peak_resident_size > collector->own_resident_size ? peak_resident_size : 0;
}

void collector_end_command(struct collector *collector, int status, uint64_t peak_resident_size) {
  workers_end_command(collector->workers, status, usable_peak(collector, peak_resident_size));
}

// The listener stops last, so that the heartbeat goes on while a long write finishes.
void collector_pause(struct collector *collector) {
  workers_pause(collector->workers);
  listener_pause(collector->listener);
}

void collector_resume(struct collector *collector) {
  liveness_page_take_over(&collector->liveness_page);
  start_threads(collector);
}

GPtrArray *collector_finish(struct collector *collector, int status, uint64_t peak_resident_size) {
  liveness_page_close(&collector->liveness_page);
  g_clear_pointer(&collector->listener, listener_close);
  GPtrArray *failures =
      workers_finish(collector->workers, status, usable_peak(collector, peak_resident_size));
  if (collector->obstacle) {
    registry_add_missing(collector->registry, MP_UNKNOWN_PROCESSES);
    g_ptr_array_add(
        failures, g_strdup_printf("cannot start a thread: %s; processes wrote their own profiles, "
                                  "and some may be missing. Raise `ulimit -u` or pids.max",
                                  g_strerror(collector->obstacle)));
  }
  registry_close(collector->registry);
  return failures;
}
