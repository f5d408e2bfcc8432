#include "collect/cgroups.h"

#include "support/proc_file.h"

#include <fcntl.h>
#include <sys/stat.h>

enum { READING_LIMIT = 1024 }; // With more groups than this, all readings are forgotten.

struct reading {
  struct mp_memory_limit limit;
  gint64 time;
  uint64_t claimed_kills; // The kills up to this count are accounted for.
};

static GMutex lock;          // Guards the rest.
static GHashTable *readings; // By membership.
static char own_membership[MP_MEMBERSHIP_CAPACITY];
static struct reading own;

// In version 1, a main thread that has ended shows the root group.
char *cgroups_membership(const struct process_monitor *process) {
  char text[MP_MEMBERSHIP_CAPACITY];
  g_autofree char *name = g_strconcat(process->thread, "cgroup", NULL);
  read_proc_file(process->folder, name, text, sizeof text);
  return *text ? g_strdup(text) : NULL;
}

// Returns true, and dates the reading anew, if it is more than `age` milliseconds old.
static bool renew(struct reading *reading, uint64_t age) {
  const gint64 now = g_get_monotonic_time();
  if (reading->time && (uint64_t)(now - reading->time) < age * 1000)
    return false;
  reading->time = now;
  return true;
}

// The tool's own reading. The tool may have been moved to another group.
static struct reading *own_reading(uint64_t age) {
  if (renew(&own, age)) {
    read_proc_file(AT_FDCWD, "/proc/self/cgroup", own_membership, sizeof own_membership);
    own.limit = mp_memory_limit_of("", own_membership);
  }
  return &own;
}

// The group of a process in another container may not be mounted here. The outermost group that is
// mounted in that container is then its own.
static struct mp_memory_limit read_foreign(const char *membership, pid_t id) {
  const struct mp_memory_limit limit = mp_memory_limit_of("", membership);
  if (limit.is_own_visible)
    return limit;
  g_autofree char *root = g_strdup_printf("/proc/%d/root", id),
                  *cgroups = g_strconcat(root, "/sys/fs/cgroup", NULL);
  struct stat theirs, ours;
  if (stat(cgroups, &theirs) || (!stat("/sys/fs/cgroup", &ours) && theirs.st_dev == ours.st_dev &&
                                 theirs.st_ino == ours.st_ino))
    return (struct mp_memory_limit){0};
  struct mp_memory_limit inside = mp_memory_limit_of(root, "0:memory:/\n0::/\n");
  inside.group = 0; // Its path there cannot be compared with ours.
  return inside;
}

// Returns the reading that the processes of this membership share.
static struct reading *reading_for(const char *membership, pid_t id, uint64_t age) {
  if (!own.time || g_str_equal(membership, own_membership))
    own_reading(age);
  if (g_str_equal(membership, own_membership))
    return &own;
  readings = readings ?: g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
  struct reading *reading = g_hash_table_lookup(readings, membership);
  if (!reading && g_hash_table_size(readings) == READING_LIMIT)
    g_hash_table_remove_all(readings);
  if (!reading)
    g_hash_table_insert(readings, g_strdup(membership), reading = g_new0(struct reading, 1));
  if (renew(reading, age))
    reading->limit = read_foreign(membership, id);
  return reading;
}

struct mp_memory_limit cgroups_limit(const char *membership, pid_t id, uint64_t age) {
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
  return reading_for(membership, id, age)->limit;
}

struct mp_memory_limit cgroups_own_limit(uint64_t age) {
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
  return own_reading(age)->limit;
}

bool cgroups_claim_oom_kill(const char *membership, pid_t id, uint64_t earlier_kills) {
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
  struct reading *reading = reading_for(membership, id, 0);
  const uint64_t accounted = MAX(reading->claimed_kills, earlier_kills);
  if (!reading->limit.has_oom_kills || reading->limit.oom_kills <= accounted)
    return false;
  reading->claimed_kills = accounted + 1;
  return true;
}
