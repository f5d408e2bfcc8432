#include "live/holder.h"

#include "common/process.h"
#include "live/listener.h"
#include "live/workers.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <unistd.h>

enum { PROCESS_LIMIT = 8192, DESCRIPTORS_EACH = 6, SPARE_DESCRIPTORS = 64 };

struct holder {
  const struct recording *recording;
  struct {
    uint64_t name, key;
  } secrets;
  struct roll *roll;
  struct beacon beacon;
  struct listener *listener;
  struct workers *workers;
  size_t limit;
  uint64_t own_resident_size;
  int obstacle; // Why no process is admitted, or 0.
};

struct holder *holder_new(const struct recording *recording, GError **error) {
  struct holder *holder = g_new0(struct holder, 1);
  if (getrandom(&holder->secrets, sizeof holder->secrets, 0) != sizeof holder->secrets ||
      !beacon_light(&holder->beacon) ||
      !(holder->listener =
            listener_new(holder->secrets.name, holder->secrets.key, &holder->beacon))) {
    SET_ERROR(error, "%s", beacon_failure());
    beacon_put_out(&holder->beacon);
    g_free(holder);
    return NULL;
  }
  holder->recording = recording;
  holder->roll = roll_new(recording);
  return holder;
}

char *holder_address(const struct holder *holder) {
  char status[MP_STATUS_CAPACITY];
  mp_status_read(AT_FDCWD, "/proc/thread-self/status", status);
  const uint64_t filters = count_filters(status);
  return g_strdup_printf("%u.%lu.%lu.%lu.%s/%s", geteuid(), filters, holder->secrets.name,
                         holder->secrets.key, holder->recording->folder, PROFILE_PREFIX);
}

// If the process still waits when its ledger is sent, its id was still its own here.
static bool identify(struct holding *holding, const struct caller *caller) {
  struct outside *outside = &holding->outside;
  if (!outside_open(outside, caller->id))
    return false;
  if (caller->greeting.is_for_parent) {
    const pid_t parent = (pid_t)outside_status(outside, "PPid");
    outside_close(outside);
    if (!outside_open(outside, parent))
      return false;
  }
  holding->own_id = outside_own_id(outside);
  return true;
}

// A process that is turned away writes its profile itself.
static void admit(void *context, const struct caller *caller) {
  struct holder *holder = context;
  struct holding holding = {.roll = holder->roll,
                            .beacon = &holder->beacon,
                            .recording = holder->recording,
                            .user = caller->user,
                            .began = g_get_monotonic_time()};
  if (workers_image_count(holder->workers) < holder->limit && identify(&holding, caller) &&
      held_ledger_make(&holding.ledger)) {
    listener_watch_end(holder->listener, &holding.outside);
    if (workers_add(holder->workers, &holding, caller))
      return;
  }
  workers_note_unserved(holder->workers, caller->connection);
  close(caller->connection);
  held_ledger_close(&holding.ledger);
  outside_close(&holding.outside);
}

static void note_end(void *context, pid_t id) {
  workers_note_end(((struct holder *)context)->workers, id);
}

void holder_start(struct holder *holder, pid_t command) {
  struct rlimit files = {0, 0};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  mallopt(M_ARENA_MAX, 1);
  holder->own_resident_size = mp_process_peak_resident_size();
  prctl(PR_SET_DUMPABLE, 0); // Or a process of our user could open every ledger through /proc.
  const size_t share =
      (files.rlim_max - MIN(files.rlim_max / 2, SPARE_DESCRIPTORS)) / (DESCRIPTORS_EACH + 1);
  holder->limit = MIN(PROCESS_LIMIT, share);
  roll_expect(holder->roll, command);
  holder->workers = workers_new(holder->recording, &holder->beacon, holder->roll, command);
  // The second worker comes after the listener, which is needed more.
  holder->obstacle =
      workers_start(holder->workers, 1)
          ?: listener_start(holder->listener, (struct listener_calls){admit, note_end, holder},
                            holder->limit);
  if (holder->obstacle)
    listener_close(g_steal_pointer(&holder->listener));
  else
    workers_start(holder->workers, WORKER_COUNT - 1);
}

GPtrArray *holder_refresh(void *holder) {
  return workers_refresh(((struct holder *)holder)->workers);
}

// The kernel's peak covers the command's children and earlier images too, and ours before the exec.
GPtrArray *holder_finish(struct holder *holder, int status, uint64_t peak_resident_size) {
  beacon_put_out(&holder->beacon);
  g_clear_pointer(&holder->listener, listener_close);
  GPtrArray *failures =
      workers_finish(holder->workers, status,
                     peak_resident_size > holder->own_resident_size ? peak_resident_size : 0);
  if (holder->obstacle) {
    roll_add_debt(holder->roll, (struct memprof_owed){0, 0});
    g_ptr_array_add(
        failures, g_strdup_printf("cannot start a thread: %s; processes wrote their own profiles, "
                                  "and some may be missing. Raise `ulimit -u` or pids.max",
                                  g_strerror(holder->obstacle)));
  }
  roll_close(holder->roll);
  return failures;
}
