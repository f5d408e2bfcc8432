#include "live/holder.h"

#include "common/process.h"
#include "divert/plan.h"
#include "ledger/holding.h"
#include "live/beacon.h"
#include "live/holding.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define THREAD_STACK_SIZE (2 * MP_MIB) // Demangling and DWARF recurse.
enum { PROCESS_LIMIT = 8192, DESCRIPTORS_EACH = 5, SPARE_DESCRIPTORS = 64 };

struct holder {
  const struct recording *recording;
  int folder, listener;
  struct {
    uint64_t name, key;
  } secrets;
  struct roll *roll;
  struct beacon beacon;
  pthread_t acceptor;
  bool is_accepting;
  size_t limit;
  pid_t command;
  uint64_t own_resident_size;

  GMutex lock; // Guards the rest. Any change is broadcast.
  GCond changed;
  GHashTable *tenants, *newest; // Those with a ledger, and the newest of them for each process id.
  size_t threads, admitted;
  bool is_closing;
  int status;
  uint64_t peak_resident_size;
  GPtrArray *failures;
};

struct tenant {
  struct holding holding;
  struct holder *holder;
  int connection;
  struct tenant *earlier, *later; // Images with the same process id that are still being held.
};

// An abstract socket is there for a process in any root and as any user, and leaves no file.
static bool listen_as(struct holder *holder) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  const int length = g_snprintf(address.sun_path + 1, sizeof address.sun_path - 1, MP_HOLDER_SOCKET,
                                holder->secrets.name);
  return (holder->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0)) >= 0 &&
         !bind(holder->listener, (struct sockaddr *)&address,
               (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length)) &&
         !listen(holder->listener, SOMAXCONN);
}

struct holder *holder_new(const struct recording *recording, GError **error) {
  struct holder *holder = g_new0(struct holder, 1);
  if (getrandom(&holder->secrets, sizeof holder->secrets, 0) != sizeof holder->secrets ||
      (holder->folder = open(recording->folder, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0 ||
      !beacon_light(&holder->beacon) || !listen_as(holder)) {
    SET_ERROR(error, "%s", beacon_failure());
    g_free(holder);
    return NULL;
  }
  holder->recording = recording;
  holder->roll = roll_new(holder->folder, recording->run_id);
  holder->tenants = g_hash_table_new(NULL, NULL);
  holder->newest = g_hash_table_new(NULL, NULL);
  holder->failures = g_ptr_array_new_with_free_func(g_free);
  return holder;
}

char *holder_address(const struct holder *holder) {
  return g_strdup_printf("%u.%lu.%lu.%lu.%s/%s", geteuid(), mp_process_status("Seccomp_filters"),
                         holder->secrets.name, holder->secrets.key, holder->recording->folder,
                         PROFILE_PREFIX);
}

// The kernel's figure covers the process's children and earlier images too, and ours before the
// exec.
static int learn_end(struct holding *holding, uint64_t *peak_resident_size) {
  struct holder *holder = ((struct tenant *)holding)->holder;
  if (holding->outside.id != holder->command)
    return outside_wait_status(&holding->outside);
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&holder->lock);
  while (!holder->is_closing)
    g_cond_wait(&holder->changed, &holder->lock);
  if (holder->admitted == 1 && holder->peak_resident_size > holder->own_resident_size)
    *peak_resident_size = holder->peak_resident_size;
  return holder->status;
}

static void await_turn(struct holding *holding) {
  struct tenant *tenant = (struct tenant *)holding;
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&tenant->holder->lock);
  while (tenant->earlier)
    g_cond_wait(&tenant->holder->changed, &tenant->holder->lock);
}

static bool comes_last(struct holding *holding) {
  struct tenant *tenant = (struct tenant *)holding;
  struct holder *holder = tenant->holder;
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&holder->lock);
  while (holding->outside.id == holder->command && !tenant->later) {
    if (holder->is_closing && g_hash_table_size(holder->tenants) == 1)
      return true;
    g_cond_wait(&holder->changed, &holder->lock);
  }
  return false;
}

// The process is waiting for our answer, so its id is still its own.
static bool identify(struct tenant *tenant, struct mp_greeting *greeting) {
  struct outside *outside = &tenant->holding.outside;
  struct ucred peer;
  socklen_t size = sizeof peer;
  if (setsockopt(tenant->connection, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){2, 0},
                 sizeof(struct timeval)) ||
      recv(tenant->connection, greeting, sizeof *greeting, 0) != sizeof *greeting ||
      greeting->key != tenant->holder->secrets.key || greeting->version != MP_GREETING_VERSION ||
      getsockopt(tenant->connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) ||
      !outside_open(outside, peer.pid))
    return false;
  if (!greeting->is_for_parent)
    return true;
  const pid_t parent = (pid_t)outside_status(outside, "PPid");
  outside_close(outside);
  return outside_open(outside, parent);
}

// Anyone can claim to speak for a parent, so that never ends the parent's holding.
static bool enrol(struct tenant *tenant, bool is_for_parent) {
  struct holder *holder = tenant->holder;
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&holder->lock);
  struct tenant *earlier =
      g_hash_table_lookup(holder->newest, GINT_TO_POINTER(tenant->holding.outside.id));
  const bool is_same_process = earlier && !outside_await_end(&earlier->holding.outside, 0);
  if (holder->is_closing || (is_same_process && is_for_parent &&
                             MP_LOAD(earlier->holding.ledger.header->run.end) != MEMPROF_END_EXEC))
    return false;
  if (earlier) {
    earlier->later = tenant;
    tenant->earlier = earlier;
    MP_RELEASE(earlier->holding.is_replaced, is_same_process);
    holding_ring(&earlier->holding);
  }
  g_hash_table_insert(holder->newest, GINT_TO_POINTER(tenant->holding.outside.id), tenant);
  g_hash_table_add(holder->tenants, tenant);
  holder->admitted++;
  roll_admit(holder->roll, tenant->holding.outside.id);
  return true;
}

static void welcome(const struct tenant *tenant, bool wants_plan) {
  const struct outside *outside = &tenant->holding.outside;
  struct mp_plan *plan = wants_plan ? plan_for_program(outside->folder) : NULL;
  if (plan && outside_has_shadow_stack(outside))
    plan_give_up(plan);
  hand_over(tenant->connection, &tenant->holding.ledger, &tenant->holder->beacon, plan);
  g_aligned_free(plan);
}

static void dismiss(struct tenant *tenant, int error) {
  struct holder *holder = tenant->holder;
  void *const id = GINT_TO_POINTER(tenant->holding.outside.id);
  await_turn(&tenant->holding);
  g_mutex_lock(&holder->lock);
  if (error)
    g_ptr_array_add(holder->failures, holding_complaint(&tenant->holding, error));
  if (tenant->later)
    tenant->later->earlier = NULL;
  if (g_hash_table_lookup(holder->newest, id) == tenant)
    g_hash_table_remove(holder->newest, id);
  g_hash_table_remove(holder->tenants, tenant);
  holder->threads--;
  g_cond_broadcast(&holder->changed);
  g_mutex_unlock(&holder->lock);
  held_ledger_close(&tenant->holding.ledger);
  outside_close(&tenant->holding.outside);
  g_free(tenant);
}

static void *serve(void *context) {
  struct tenant *tenant = context;
  struct mp_greeting greeting;
  const bool is_held = identify(tenant, &greeting) && held_ledger_make(&tenant->holding.ledger) &&
                       enrol(tenant, greeting.is_for_parent);
  if (is_held)
    welcome(tenant, greeting.wants_plan);
  close(tenant->connection);
  dismiss(tenant, is_held ? holding_run(&tenant->holding) : 0);
  return NULL;
}

static bool start_thread(pthread_t *thread, int state, void *(*function)(void *), void *argument) {
  pthread_attr_t kind;
  pthread_attr_init(&kind);
  pthread_attr_setstacksize(&kind, THREAD_STACK_SIZE);
  pthread_attr_setdetachstate(&kind, state);
  return !pthread_create(thread, &kind, function, argument);
}

// A process that is turned away writes its profile itself.
static void *accept_all(void *context) {
  struct holder *holder = context;
  for (int connection; (connection = accept4(holder->listener, NULL, NULL, SOCK_CLOEXEC)) >= 0 ||
                       errno != EINVAL;) {
    if (connection < 0) {
      g_usleep(1000);
      continue;
    }
    struct tenant *tenant = g_new(struct tenant, 1);
    *tenant = (struct tenant){.holding = {.roll = holder->roll,
                                          .folder = holder->folder,
                                          .recording = holder->recording,
                                          .learn_end = learn_end,
                                          .await_turn = await_turn,
                                          .comes_last = comes_last},
                              .holder = holder,
                              .connection = connection};
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&holder->lock);
    pthread_t thread;
    if (holder->threads < holder->limit &&
        start_thread(&thread, PTHREAD_CREATE_DETACHED, serve, tenant)) {
      holder->threads++;
    } else {
      close(connection);
      g_free(tenant);
    }
  }
  return NULL;
}

void holder_start(struct holder *holder, pid_t command) {
  struct rlimit files = {0, 0};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  mallopt(M_ARENA_MAX, 1);
  holder->own_resident_size = mp_process_peak_resident_size();
  prctl(PR_SET_DUMPABLE, 0); // Or a process of our user could open every ledger through /proc.
  holder->limit = MIN(PROCESS_LIMIT, (files.rlim_max - MIN(files.rlim_max / 2, SPARE_DESCRIPTORS)) /
                                         DESCRIPTORS_EACH);
  holder->command = command;
  roll_expect(holder->roll, command);
  holder->is_accepting =
      start_thread(&holder->acceptor, PTHREAD_CREATE_JOINABLE, accept_all, holder);
  if (!holder->is_accepting)
    close(holder->listener);
}

static gboolean has_not_answered(void *tenant, void *value, void *unused) {
  (void)value, (void)unused;
  return !holding_has_answered(tenant);
}

GPtrArray *holder_refresh(void *context) {
  struct holder *holder = context;
  const gint64 deadline = g_get_monotonic_time() + HOLDING_PATIENCE;
  GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&holder->lock);
  GHashTableIter each;
  void *tenant;
  for (g_hash_table_iter_init(&each, holder->tenants);
       g_hash_table_iter_next(&each, &tenant, NULL);)
    holding_ask_for_file(tenant);
  while (g_hash_table_find(holder->tenants, has_not_answered, NULL) &&
         g_get_monotonic_time() < deadline)
    g_cond_wait_until(&holder->changed, &holder->lock, g_get_monotonic_time() + 1000);
  for (g_hash_table_iter_init(&each, holder->tenants);
       g_hash_table_iter_next(&each, &tenant, NULL);)
    holding_add_path(tenant, paths);
  return paths;
}

GPtrArray *holder_finish(struct holder *holder, int status, uint64_t peak_resident_size) {
  beacon_put_out(&holder->beacon);
  if (holder->is_accepting) {
    shutdown(holder->listener, SHUT_RDWR);
    pthread_join(holder->acceptor, NULL);
    close(holder->listener);
  }
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&holder->lock);
  holder->is_closing = true;
  holder->status = status;
  holder->peak_resident_size = peak_resident_size;
  GHashTableIter each;
  g_hash_table_iter_init(&each, holder->tenants);
  for (void *tenant; g_hash_table_iter_next(&each, &tenant, NULL);) {
    MP_RELEASE(((struct holding *)tenant)->is_released, true);
    holding_ring(tenant);
  }
  g_cond_broadcast(&holder->changed);
  while (g_hash_table_size(holder->tenants))
    g_cond_wait(&holder->changed, &holder->lock);
  roll_close(holder->roll);
  return holder->failures;
}
