#include "collect/process_monitor.h"

#include "resident/thinning.h"
#include "support/proc_file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
  READING_LIMIT = 2048
}; // Several polls for each moment of the timeline, even after thinning.

struct reading {
  uint64_t time, size;
};

// PIDFD_GET_INFO, which tells the status of a reaped process from Linux 6.15 on.
struct process_information {
  uint64_t mask, group;
  uint32_t ids[11];
  int32_t status;
};
#define GET_INFORMATION _IOWR(0xff, 11, struct process_information)
enum { HAS_STATUS = 1 << 3 };

// In a /proc that was mounted for another PID namespace, our ids would name other processes.
static bool is_proc_ours(void) {
  char own[16] = "";
  return readlink("/proc/self", own, sizeof own - 1) > 0 && strtol(own, NULL, 10) == getpid();
}

bool monitor_open(struct process_monitor *monitor, pid_t id) {
  g_autofree char *path = g_strdup_printf("/proc/%d", id);
  *monitor = (struct process_monitor){.id = id, .handle = (int)syscall(SYS_pidfd_open, id, 0)};
  monitor->folder = is_proc_ours() ? open(path, O_DIRECTORY | O_CLOEXEC) : -1;
  monitor->program = monitor->folder < 0 ? -1 : openat(monitor->folder, "exe", O_PATH | O_CLOEXEC);
  clock_getcpuclockid(id, &monitor->clock);
  monitor->readings = g_array_new(FALSE, FALSE, sizeof(struct reading));
  return monitor->handle >= 0 || monitor->folder >= 0;
}

void monitor_close(struct process_monitor *monitor) {
  if (!monitor->readings)
    return;
  close(monitor->handle);
  close(monitor->folder);
  close(monitor->program);
  perf_map_close(&monitor->perf_map);
  g_clear_pointer(&monitor->readings, g_array_unref);
}

uint64_t monitor_status(const struct process_monitor *monitor, const char *field) {
  char text[MP_STATUS_CAPACITY];
  mp_status_read(monitor->folder, "status", text);
  return mp_status_number(text, field);
}

// The line has an id for each nested namespace, the innermost last.
pid_t innermost_id(const char *status) {
  pid_t id = 0;
  const char *line = strstr(status, "\nNSpid:\t");
  char *end;
  for (const char *at = line ? strchr(line, '\t') : NULL; at && *at == '\t'; at = end)
    id = (pid_t)strtol(at + 1, &end, 10);
  return id;
}

pid_t monitor_own_id(const struct process_monitor *monitor) {
  char status[MP_STATUS_CAPACITY];
  mp_status_read(monitor->folder, "status", status);
  return innermost_id(status) ?: monitor->id;
}

static bool read_status_of_thread(const struct process_monitor *monitor,
                                  char status[MP_STATUS_CAPACITY]) {
  g_autofree char *name = g_strconcat(monitor->thread, "status", NULL);
  mp_status_read(monitor->folder, name, status);
  return mp_status_number(status, "VmRSS");
}

bool monitor_has_shadow_stack(const struct process_monitor *monitor) {
  char text[MP_STATUS_CAPACITY];
  mp_status_read(monitor->folder, "status", text);
  return MP_SHOWS_SHADOW_STACK(text);
}

GArray *list_threads(int folder) {
  GArray *ids = g_array_new(FALSE, FALSE, sizeof(pid_t));
  const int descriptor = openat(folder, "task", O_DIRECTORY | O_CLOEXEC);
  DIR *listing = descriptor < 0 ? NULL : fdopendir(descriptor);
  for (const struct dirent *entry; listing && (entry = readdir(listing));)
    if (*entry->d_name != '.')
      g_array_append_vals(ids, &(pid_t){(pid_t)strtol(entry->d_name, NULL, 10)}, 1);
  if (listing)
    closedir(listing);
  return ids;
}

void monitor_thread_status(const struct process_monitor *monitor, pid_t id,
                           char status[MP_STATUS_CAPACITY]) {
  g_autofree char *name = g_strdup_printf("task/%d/status", id);
  mp_status_read(monitor->folder, name, status);
}

uint64_t count_filters(const char *status) {
  return mp_status_number(status, "Seccomp_filters") ?: !!mp_status_number(status, "Seccomp");
}

uint64_t monitor_most_filters(const struct process_monitor *monitor) {
  if (monitor->has_one_thread)
    return monitor->filters;
  g_autoptr(GArray) ids = list_threads(monitor->folder);
  uint64_t most = 0;
  for (size_t index = 0; index < ids->len; index++) {
    char status[MP_STATUS_CAPACITY];
    monitor_thread_status(monitor, g_array_index(ids, pid_t, index), status);
    most = mp_max(most, count_filters(status));
  }
  return most;
}

// Once the main thread has ended, only the status files of the other threads show the memory.
static void find_living_thread(struct process_monitor *monitor, char status[MP_STATUS_CAPACITY]) {
  g_autoptr(GArray) ids = list_threads(monitor->folder);
  for (size_t index = 0; index < ids->len; index++) {
    g_snprintf(monitor->thread, sizeof monitor->thread, "task/%d/",
               g_array_index(ids, pid_t, index));
    if (read_status_of_thread(monitor, status))
      break;
  }
}

static void add_reading(GArray *readings, struct reading reading) {
  const struct mp_thinning how = {sizeof reading, reading.time / (READING_LIMIT / 2) + 1, NULL,
                                  false};
  if (readings->len == READING_LIMIT)
    g_array_set_size(readings, (guint)mp_thin_series(readings->data, READING_LIMIT, how));
  g_array_append_val(readings, reading);
}

bool monitor_poll_rss(struct process_monitor *monitor, uint64_t now,
                      char status[MP_STATUS_CAPACITY]) {
  if (!read_status_of_thread(monitor, status))
    find_living_thread(monitor, status);
  const struct reading reading = {now, mp_status_number(status, "VmRSS") << 10};
  monitor->has_one_thread = mp_status_number(status, "Threads") == 1;
  monitor->filters = count_filters(status);
  if (!reading.size)
    return false;
  monitor->peak_resident_size =
      MAX(monitor->peak_resident_size, mp_status_number(status, "VmHWM") << 10);
  add_reading(monitor->readings, reading);
  return true;
}

bool monitor_has_run(struct process_monitor *monitor) {
  const uint64_t before = monitor->cpu_time;
  struct timespec time;
  monitor->cpu_time = monitor->clock && !clock_gettime(monitor->clock, &time)
                          ? (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec
                          : 0;
  return !monitor->cpu_time || monitor->cpu_time != before;
}

void monitor_repeat_rss(struct process_monitor *monitor, uint64_t now) {
  GArray *readings = monitor->readings;
  if (readings->len)
    add_reading(
        readings,
        (struct reading){now, g_array_index(readings, struct reading, readings->len - 1).size});
}

void monitor_fill_in(const struct process_monitor *monitor, struct memprof_moment *moments,
                     size_t count) {
  const struct reading *reading = (const struct reading *)monitor->readings->data;
  for (size_t index = 0, at = 0; index < count && monitor->readings->len; index++) {
    while (at + 1 < monitor->readings->len &&
           (reading[at].time + reading[at + 1].time) / 2 <= moments[index].time)
      at++;
    moments[index].resident_size = reading[at].size;
  }
}

// The main thread is a zombie from its own end on, while other threads may still run.
static bool has_ended_in_proc(const struct process_monitor *monitor) {
  char status[MP_STATUS_CAPACITY];
  mp_status_read(monitor->folder, "status", status);
  if (!*status)
    return faccessat(monitor->folder, "status", F_OK, 0) && (errno == ENOENT || errno == ESRCH);
  return strstr(status, "\nState:\tZ") && mp_status_number(status, "Threads") <= 1;
}

bool monitor_await_end(const struct process_monitor *monitor, int milliseconds) {
  if (monitor->handle >= 0)
    return poll(&(struct pollfd){.fd = monitor->handle, .events = POLLIN}, 1, milliseconds) > 0;
  for (; !has_ended_in_proc(monitor); g_usleep(1000))
    if (!milliseconds--)
      return false;
  return true;
}

// The status is the last field of a zombie's stat file. A reader without permission sees 0, so only
// root can trust a 0.
static int status_of_zombie(const struct process_monitor *monitor) {
  char text[4 * MP_KIB];
  read_proc_file(monitor->folder, "stat", text, sizeof text);
  const char *last = strrchr(text, ' ');
  const int status = last ? (int)strtol(last, NULL, 10) : 0;
  return status || (last && !geteuid()) ? status : -1;
}

int monitor_wait_status(const struct process_monitor *monitor) {
  const int status = status_of_zombie(monitor);
  struct process_information information = {.mask = HAS_STATUS};
  return !ioctl(monitor->handle, GET_INFORMATION, &information) && information.mask & HAS_STATUS
             ? information.status
             : status;
}
