#include "collect/workers.h"

#include "collect/folder.h"
#include "detour/plan.h"

#include <errno.h>

#define THREAD_STACK_SIZE (2 * MP_MIB) // Demangling and DWARF recurse.

// Microseconds.
enum { LONGEST_SLEEP = G_USEC_PER_SEC, TIMER_RESOLUTION = 1000, FOLDER_CHECK_SPACING = 100 * 1000 };

// With more images than this, the tool makes a missing folder itself, to be rid of their ledgers.
enum { POSTPONED_LIMIT = 256 };

struct tenant {
  struct client client; // Only the thread that has set `is_taken` changes it.
  GList link;
  int connection; // Open while the process waits for its plan, and otherwise -1.
  bool is_taken, is_new, may_have_ended;
  bool wants_snapshot, wants_last_file; // The holding's need, which may be read while it is taken.
  struct tenant *earlier, *later;       // Images with the same process id that are still held.
};

struct workers {
  const struct recording *recording;
  struct liveness_page *liveness_page;
  struct process_registry *registry;
  pid_t command;
  pthread_t threads[WORKER_COUNT];
  size_t thread_count;
  bool has_lost_track; // Stored by any thread. The last worker reads it, after the lock.

  GMutex lock;        // Guards the rest.
  GQueue tenants;     // The one that was served longest ago comes first.
  GHashTable *newest; // The newest tenant for each process id.
  size_t admitted, writers;
  gint64 folder_missing_until;
  bool is_closing;
  int status;
  uint64_t peak_resident_size;
  GPtrArray *failures;
};

// In rising order of priority. Writing comes first so that ended images do not pile up.
enum job { NO_JOB, TIMED_JOB, ASKED_JOB, WRITING_JOB };

#define FOR_EACH_TENANT(tenant, self)                                                              \
  for (struct tenant *tenant = g_queue_peek_head(&(self)->tenants); (tenant);                      \
       (tenant) = (tenant)->link.next ? (tenant)->link.next->data : NULL)

struct workers *workers_new(const struct recording *recording, struct liveness_page *liveness_page,
                            struct process_registry *registry, pid_t command) {
  struct workers *self = g_new(struct workers, 1);
  *self = (struct workers){.recording = recording,
                           .liveness_page = liveness_page,
                           .registry = registry,
                           .command = command,
                           .newest = g_hash_table_new(NULL, NULL),
                           .failures = g_ptr_array_new_with_free_func(g_free)};
  return self;
}

size_t workers_image_count(struct workers *self) {
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
  return self->tenants.length;
}

// Anyone can claim to speak for a parent, so that never ends the parent's holding.
static bool enrol(struct workers *self, const struct client *client, const struct caller *caller) {
  void *const id = GINT_TO_POINTER(client->monitor.id);
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
  struct tenant *earlier = g_hash_table_lookup(self->newest, id);
  const bool is_same_process = earlier && !monitor_await_end(&earlier->client.monitor, 0);
  if (is_same_process && caller->greeting.is_for_parent &&
      MP_LOAD(earlier->client.ledger.header->run.end) != MEMPROF_END_EXEC)
    return false;
  if (!hand_over(caller->connection, &client->ledger, self->liveness_page, NULL))
    return false;
  struct tenant *tenant = g_new(struct tenant, 1);
  *tenant = (struct tenant){.client = *client,
                            .link.data = tenant,
                            .connection = caller->greeting.wants_plan ? caller->connection : -1,
                            .is_new = true,
                            .earlier = earlier};
  if (earlier) {
    earlier->later = tenant;
    earlier->may_have_ended = true;
    MP_RELEASE(earlier->client.is_replaced, is_same_process);
  }
  g_hash_table_insert(self->newest, id, tenant);
  g_queue_push_tail_link(&self->tenants, &tenant->link);
  self->admitted++;
  return true;
}

bool workers_add(struct workers *self, const struct client *client, const struct caller *caller) {
  if (!enrol(self, client, caller))
    return false;
  liveness_page_wake(self->liveness_page);
  if (!caller->greeting.wants_plan)
    close(caller->connection);
  return true;
}

// A process that stops waiting sends one more byte.
void workers_note_unserved(struct workers *self, int connection) {
  if (recv(connection, &(char){0}, 1, MSG_DONTWAIT) > 0)
    MP_STORE(self->has_lost_track, true);
}

void workers_note_end(struct workers *self, pid_t id) {
  g_mutex_lock(&self->lock);
  struct tenant *tenant = g_hash_table_lookup(self->newest, GINT_TO_POINTER(id));
  if (tenant)
    tenant->may_have_ended = true;
  g_mutex_unlock(&self->lock);
  liveness_page_wake(self->liveness_page);
}

static void welcome(struct workers *self, struct tenant *tenant) {
  const struct process_monitor *monitor = &tenant->client.monitor;
  registry_admit(self->registry, monitor->id, tenant->client.own_id);
  if (tenant->connection < 0)
    return;
  struct mp_detour_plan *plan = plan_for_program(monitor->folder);
  if (plan && monitor_has_shadow_stack(monitor))
    plan_give_up(plan);
  if (!hand_over_plan(tenant->connection, plan))
    workers_note_unserved(self, tenant->connection);
  close(tenant->connection);
  g_aligned_free(plan);
}

// Only the main thread learns the command's status, by waiting for it.
static bool is_commands_end(const struct workers *self, const struct tenant *tenant) {
  return tenant->client.monitor.id == self->command && !MP_LOAD(tenant->client.is_replaced);
}

// A command that has removed the folder may be about to make it, and would fail if we had.
static bool may_await_folder(const struct workers *self, const struct tenant *tenant) {
  for (; tenant; tenant = tenant->later)
    if (tenant->wants_snapshot)
      return false;
  return !self->is_closing && self->tenants.length <= POSTPONED_LIMIT;
}

static bool may_write(const struct workers *self, const struct tenant *tenant, gint64 now) {
  if (tenant->earlier || self->writers == WORKER_COUNT - 1)
    return false;
  if (!tenant->wants_last_file)
    return tenant->wants_snapshot;
  if (is_commands_end(self, tenant))
    return self->is_closing && (tenant->later || self->tenants.length == 1);
  return now >= self->folder_missing_until || !may_await_folder(self, tenant);
}

static enum job job_of(const struct workers *self, const struct tenant *tenant, gint64 now) {
  if (may_write(self, tenant, now))
    return WRITING_JOB;
  if (tenant->wants_last_file)
    return NO_JOB;
  if (tenant->is_new || tenant->may_have_ended || client_is_asked(&tenant->client))
    return ASKED_JOB;
  return now >= tenant->client.due ? TIMED_JOB : NO_JOB;
}

struct choice {
  struct tenant *tenant;
  enum job job;
  bool has_more;
  gint64 due; // Of the next job, if there is none now.
};

static struct choice choose(struct workers *self, gint64 now) {
  struct choice choice = {.due = now < self->folder_missing_until ? self->folder_missing_until
                                                                  : now + LONGEST_SLEEP};
  FOR_EACH_TENANT(tenant, self) {
    if (tenant->is_taken)
      continue;
    const enum job job = job_of(self, tenant, now);
    choice.has_more |= job && choice.job;
    choice.due = MIN(choice.due, tenant->client.due);
    if (job > choice.job)
      choice.tenant = tenant, choice.job = job;
  }
  return choice;
}

// The next three are called with the lock, and release it for their step.

static void attend(struct workers *self, struct tenant *tenant) {
  const bool is_new = tenant->is_new;
  const size_t image_count = self->tenants.length;
  tenant->is_new = tenant->may_have_ended = false;
  g_mutex_unlock(&self->lock);
  if (is_new)
    welcome(self, tenant);
  client_attend(&tenant->client, image_count);
  g_mutex_lock(&self->lock);
}

static void write_snapshot(struct workers *self, struct tenant *tenant) {
  g_mutex_unlock(&self->lock);
  client_write_snapshot(&tenant->client);
  g_mutex_lock(&self->lock);
}

static bool is_folder_missing(const struct workers *self) {
  g_auto(folder_descriptor) folder = folder_open(self->recording->folder, false);
  return folder < 0 && errno == ENOENT;
}

static void owe_unseen_processes(struct workers *self) {
  if (MP_EXCHANGE(self->has_lost_track, false))
    registry_add_missing(self->registry, (struct memprof_owed){0, 0});
}

// Returns false if it is postponed.
static bool write_last_file(struct workers *self, struct tenant *tenant) {
  struct client *client = &tenant->client;
  const bool may_wait = may_await_folder(self, tenant),
             is_last = is_commands_end(self, tenant) && !tenant->later;
  if (is_commands_end(self, tenant)) {
    client->status = self->status;
    client->last_peak_resident_size = self->admitted == 1 ? self->peak_resident_size : 0;
  }
  g_mutex_unlock(&self->lock);
  if (is_last)
    owe_unseen_processes(self);
  const bool is_postponed = may_wait && is_folder_missing(self);
  const int error = is_postponed ? 0 : client_finish(client, is_last);
  g_mutex_lock(&self->lock);
  if (is_postponed)
    self->folder_missing_until = g_get_monotonic_time() + FOLDER_CHECK_SPACING;
  if (error)
    g_ptr_array_add(self->failures, client_complaint(client, error));
  return !is_postponed;
}

// Freeing a large ledger takes long, so the lock is released for that too.
static void dismiss(struct workers *self, struct tenant *tenant) {
  void *const id = GINT_TO_POINTER(tenant->client.monitor.id);
  if (tenant->later)
    tenant->later->earlier = NULL;
  else
    g_hash_table_remove(self->newest, id);
  g_queue_unlink(&self->tenants, &tenant->link);
  g_mutex_unlock(&self->lock);
  shared_ledger_close(&tenant->client.ledger);
  monitor_close(&tenant->client.monitor);
  g_free(tenant);
  g_mutex_lock(&self->lock);
}

static void run_job(struct workers *self, struct tenant *tenant, enum job job) {
  bool is_finished = false;
  tenant->is_taken = true;
  self->writers += job == WRITING_JOB;
  if (job != WRITING_JOB)
    attend(self, tenant);
  else if (tenant->wants_snapshot)
    write_snapshot(self, tenant);
  else
    is_finished = write_last_file(self, tenant);
  self->writers -= job == WRITING_JOB;
  if (is_finished) {
    dismiss(self, tenant);
    return;
  }
  tenant->is_taken = false;
  tenant->wants_snapshot = tenant->client.need == CLIENT_SNAPSHOT;
  tenant->wants_last_file = tenant->client.need == CLIENT_LAST_FILE;
  g_queue_unlink(&self->tenants, &tenant->link);
  g_queue_push_tail_link(&self->tenants, &tenant->link);
}

// Whoever finds a second job wakes another thread, and so does whoever starts to write, since the
// others may be asleep beyond the next reading. Whoever leaves wakes the next to leave.
static void *work(void *context) {
  struct workers *self = context;
  g_mutex_lock(&self->lock);
  while (!self->is_closing || self->tenants.length) {
    const uint32_t rings = liveness_page_wake_count(self->liveness_page);
    const gint64 now = g_get_monotonic_time();
    const struct choice choice = choose(self, now);
    if (choice.has_more || choice.job == WRITING_JOB)
      liveness_page_wake(self->liveness_page);
    if (choice.job) {
      run_job(self, choice.tenant, choice.job);
    } else {
      g_mutex_unlock(&self->lock);
      liveness_page_wait(self->liveness_page, rings, MAX(choice.due - now, TIMER_RESOLUTION));
      g_mutex_lock(&self->lock);
    }
  }
  g_mutex_unlock(&self->lock);
  liveness_page_wake(self->liveness_page);
  return NULL;
}

int workers_start(struct workers *self, size_t count) {
  pthread_attr_t kind;
  pthread_attr_init(&kind);
  pthread_attr_setstacksize(&kind, THREAD_STACK_SIZE);
  int error = 0;
  while (count-- &&
         !(error = pthread_create(&self->threads[self->thread_count], &kind, work, self)))
    self->thread_count++;
  return error;
}

static bool have_all_answered(struct workers *self) {
  FOR_EACH_TENANT(tenant, self) {
    if (!client_has_answered(&tenant->client))
      return false;
  }
  return true;
}

GPtrArray *workers_refresh(struct workers *self) {
  const gint64 deadline = g_get_monotonic_time() + CLIENT_PATIENCE;
  GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
  g_mutex_lock(&self->lock);
  FOR_EACH_TENANT(tenant, self) { client_ask_for_file(&tenant->client); }
  while (!have_all_answered(self) && g_get_monotonic_time() < deadline) {
    g_mutex_unlock(&self->lock);
    g_usleep(1000);
    g_mutex_lock(&self->lock);
  }
  FOR_EACH_TENANT(tenant, self) { client_add_path(&tenant->client, paths); }
  g_mutex_unlock(&self->lock);
  return paths;
}

GPtrArray *workers_finish(struct workers *self, int status, uint64_t peak_resident_size) {
  g_mutex_lock(&self->lock);
  self->is_closing = true;
  self->status = status;
  self->peak_resident_size = peak_resident_size;
  FOR_EACH_TENANT(tenant, self) { MP_RELEASE(tenant->client.is_released, true); }
  g_mutex_unlock(&self->lock);
  liveness_page_wake(self->liveness_page);
  while (self->thread_count)
    pthread_join(self->threads[--self->thread_count], NULL);
  owe_unseen_processes(self);
  return self->failures;
}
