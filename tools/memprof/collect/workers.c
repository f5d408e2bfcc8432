#include "collect/workers.h"

#include "collect/folder.h"
#include "detour/plan.h"

#include <errno.h>

#define THREAD_STACK_SIZE (2 * MP_MIB) // Demangling and DWARF recurse.

// Microseconds.
enum { LONGEST_SLEEP = G_USEC_PER_SEC, TIMER_RESOLUTION = 1000, FOLDER_CHECK_SPACING = 100 * 1000 };

// While the output folder is missing, last profiles are postponed. With more clients than this, the
// collector recreates the folder, so that it can free their ledgers.
enum { POSTPONED_LIMIT = 256 };

// A run with fewer clients would gain nothing for the memory of a cache of mappings.
enum { FIRST_CACHING_CLIENT = 8 };

// A client in the queue.
struct entry {
  struct client client; // Only the thread that has set `is_taken` changes it.
  GList link;
  int connection; // Open while the process waits for its plan, and otherwise -1.
  bool is_taken, is_new, may_have_ended;
  // A copy of `client.need` that other threads may read while `is_taken` is set.
  enum client_need need;
  struct entry *earlier, *later; // Other clients with the same process id.
};

struct workers {
  const struct recording *recording;
  struct liveness_page *liveness_page;
  struct process_registry *registry;
  pthread_t threads[WORKER_COUNT];
  size_t thread_count;
  bool has_lost_track; // Stored by any thread. The last worker reads it, after the lock.

  GMutex lock;        // Guards the rest.
  GQueue entries;     // The one that was served longest ago comes first.
  GHashTable *newest; // The newest entry for each process id.
  size_t admitted, writers;
  gint64 folder_missing_until, last_full_search;
  pid_t command; // 0 once workers_end_command() has written its last profile.
  bool is_closing, is_pausing, has_command_ended;
  int status;
  uint64_t peak_resident_size;
  GPtrArray *failures;
};

// In rising order of priority. Writing comes first so that ended images do not pile up.
enum job { NO_JOB, TIMED_JOB, ASKED_JOB, WRITING_JOB };

#define FOR_EACH_ENTRY(entry, self)                                                                \
  for (struct entry *entry = g_queue_peek_head(&(self)->entries); (entry);                         \
       (entry) = (entry)->link.next ? (entry)->link.next->data : NULL)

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

size_t workers_client_count(struct workers *self) {
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
  return self->entries.length;
}

// A second connection from a living process means that it has called exec. But any child can claim
// to be a helper for its parent, so such a claim is accepted only if the parent has announced an
// exec.
static bool add_entry(struct workers *self, const struct client *client,
                      const struct caller *caller) {
  void *const id = GINT_TO_POINTER(client->monitor.id);
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
  struct entry *earlier = g_hash_table_lookup(self->newest, id);
  const bool is_same_process = earlier && !monitor_await_end(&earlier->client.monitor, 0);
  if (is_same_process && caller->greeting.is_for_parent &&
      MP_LOAD(earlier->client.ledger.header->run.end) != MEMPROF_END_EXEC)
    return false;
  if (!hand_over(caller->connection, &client->ledger, self->liveness_page, NULL))
    return false;
  struct entry *entry = g_new(struct entry, 1);
  *entry = (struct entry){.client = *client,
                          .link.data = entry,
                          .connection = caller->greeting.wants_plan ? caller->connection : -1,
                          .is_new = true,
                          .earlier = earlier};
  if (earlier) {
    earlier->later = entry;
    earlier->may_have_ended = true;
    MP_RELEASE(earlier->client.is_replaced, is_same_process);
  }
  g_hash_table_insert(self->newest, id, entry);
  g_queue_push_tail_link(&self->entries, &entry->link);
  if (++self->admitted == FIRST_CACHING_CLIENT)
    mp_map_set_caching(true);
  return true;
}

bool workers_add(struct workers *self, const struct client *client, const struct caller *caller) {
  if (!add_entry(self, client, caller))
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
  struct entry *entry = g_hash_table_lookup(self->newest, GINT_TO_POINTER(id));
  if (entry)
    entry->may_have_ended = true;
  g_mutex_unlock(&self->lock);
  liveness_page_wake(self->liveness_page);
}

static void finish_admission(struct workers *self, struct entry *entry) {
  const struct process_monitor *monitor = &entry->client.monitor;
  registry_admit(self->registry, monitor->id, entry->client.own_id);
  if (entry->connection < 0)
    return;
  struct mp_detour_plan *plan = plan_for_program(monitor->folder);
  if (plan && monitor_has_shadow_stack(monitor))
    plan_give_up(plan);
  if (!hand_over_plan(entry->connection, plan))
    workers_note_unserved(self, entry->connection);
  close(entry->connection);
  g_aligned_free(plan);
}

// Only the main thread learns the command's status, by waiting for it.
static bool is_commands_end(const struct workers *self, const struct entry *entry) {
  return entry->client.monitor.id == self->command && !MP_LOAD(entry->client.is_replaced);
}

// A command that has removed the folder may be about to make it, and would fail if we had.
static bool may_await_folder(const struct workers *self, const struct entry *entry) {
  for (; entry; entry = entry->later)
    if (entry->need == CLIENT_SNAPSHOT)
      return false;
  return !self->has_command_ended && self->entries.length <= POSTPONED_LIMIT;
}

static bool may_write(const struct workers *self, const struct entry *entry, gint64 now) {
  if (entry->earlier || self->writers == WORKER_COUNT - 1)
    return false;
  if (entry->need != CLIENT_LAST_FILE)
    return entry->need == CLIENT_SNAPSHOT;
  if (is_commands_end(self, entry))
    return self->is_closing ? entry->later || self->entries.length == 1 : self->has_command_ended;
  return now >= self->folder_missing_until || !may_await_folder(self, entry);
}

static enum job job_of(const struct workers *self, const struct entry *entry, gint64 now) {
  if (may_write(self, entry, now))
    return WRITING_JOB;
  if (entry->need == CLIENT_LAST_FILE)
    return NO_JOB;
  if (entry->is_new || entry->may_have_ended || client_is_asked(&entry->client))
    return ASKED_JOB;
  return now >= entry->client.due ? TIMED_JOB : NO_JOB;
}

struct choice {
  struct entry *entry;
  enum job job;
  bool has_more;
  gint64 due; // Of the next job, if there is none now.
};

// Timed jobs come in batches, and lie near the head of the queue. Searching all of it for a more
// urgent job before each of them would take quadratic time.
static struct choice choose(struct workers *self, gint64 now) {
  struct choice choice = {.due = now < self->folder_missing_until ? self->folder_missing_until
                                                                  : now + LONGEST_SLEEP};
  FOR_EACH_ENTRY(entry, self) {
    if (entry->is_taken)
      continue;
    const enum job job = job_of(self, entry, now);
    if (job == TIMED_JOB && !choice.job && now - self->last_full_search < TIMER_RESOLUTION)
      return (struct choice){entry, job, false, now};
    choice.has_more |= job && choice.job;
    choice.due = MIN(choice.due, entry->client.due);
    if (job > choice.job)
      choice.entry = entry, choice.job = job;
  }
  self->last_full_search = now;
  return choice;
}

// attend(), write_snapshot() and write_last_file() are called with the lock held, and release it
// during their step.

static void attend(struct workers *self, struct entry *entry) {
  const bool is_new = entry->is_new;
  const size_t client_count = self->entries.length;
  entry->is_new = entry->may_have_ended = false;
  g_mutex_unlock(&self->lock);
  if (is_new)
    finish_admission(self, entry);
  client_attend(&entry->client, client_count);
  g_mutex_lock(&self->lock);
}

static void write_snapshot(struct workers *self, struct entry *entry) {
  g_mutex_unlock(&self->lock);
  client_write_snapshot(&entry->client);
  g_mutex_lock(&self->lock);
}

static bool is_folder_missing(const struct workers *self) {
  g_auto(folder_descriptor) folder = folder_open(self->recording->folder, false);
  return folder < 0 && errno == ENOENT;
}

static void note_unseen_processes(struct workers *self) {
  if (MP_EXCHANGE(self->has_lost_track, false))
    registry_add_missing(self->registry, MP_UNKNOWN_PROCESSES);
}

// Returns false if it is postponed.
static bool write_last_file(struct workers *self, struct entry *entry) {
  struct client *client = &entry->client;
  const bool may_wait = may_await_folder(self, entry),
             is_last = self->is_closing && is_commands_end(self, entry) && !entry->later;
  if (is_commands_end(self, entry)) {
    client->status = self->status;
    client->last_peak_resident_size = self->admitted == 1 ? self->peak_resident_size : 0;
  }
  g_mutex_unlock(&self->lock);
  if (is_last)
    note_unseen_processes(self);
  const bool is_postponed = may_wait && is_folder_missing(self);
  const int error = is_postponed ? 0 : client_finish(client, is_last);
  g_mutex_lock(&self->lock);
  if (is_postponed)
    self->folder_missing_until = g_get_monotonic_time() + FOLDER_CHECK_SPACING;
  if (error)
    g_ptr_array_add(self->failures, client_error_message(client, error));
  return !is_postponed;
}

// Freeing a large ledger takes long, so the lock is released for that too.
static void remove_entry(struct workers *self, struct entry *entry) {
  void *const id = GINT_TO_POINTER(entry->client.monitor.id);
  if (entry->later)
    entry->later->earlier = NULL;
  else
    g_hash_table_remove(self->newest, id);
  g_queue_unlink(&self->entries, &entry->link);
  g_mutex_unlock(&self->lock);
  shared_ledger_close(&entry->client.ledger);
  monitor_close(&entry->client.monitor);
  g_free(entry);
  g_mutex_lock(&self->lock);
}

static void run_job(struct workers *self, struct entry *entry, enum job job) {
  bool is_finished = false;
  entry->is_taken = true;
  self->writers += job == WRITING_JOB;
  if (job != WRITING_JOB)
    attend(self, entry);
  else if (entry->need == CLIENT_SNAPSHOT)
    write_snapshot(self, entry);
  else
    is_finished = write_last_file(self, entry);
  self->writers -= job == WRITING_JOB;
  if (is_finished) {
    remove_entry(self, entry);
    return;
  }
  entry->is_taken = false;
  entry->need = entry->client.need;
  g_queue_unlink(&self->entries, &entry->link);
  g_queue_push_tail_link(&self->entries, &entry->link);
}

// A worker wakes another if it finds a second job. It also does so before writing, since the others
// may sleep past the next RSS poll. A worker that exits wakes the next, so that all exit.
static void *work(void *context) {
  struct workers *self = context;
  g_mutex_lock(&self->lock);
  while (!self->is_pausing && (!self->is_closing || self->entries.length)) {
    const uint32_t wake_count = liveness_page_wake_count(self->liveness_page);
    const gint64 now = g_get_monotonic_time();
    const struct choice choice = choose(self, now);
    if (choice.has_more || choice.job == WRITING_JOB)
      liveness_page_wake(self->liveness_page);
    if (choice.job) {
      run_job(self, choice.entry, choice.job);
    } else {
      g_mutex_unlock(&self->lock);
      liveness_page_wait(self->liveness_page, wake_count, MAX(choice.due - now, TIMER_RESOLUTION));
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
  FOR_EACH_ENTRY(entry, self) {
    if (!client_has_answered(&entry->client))
      return false;
  }
  return true;
}

void workers_ask_for_files(struct workers *self) {
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
  FOR_EACH_ENTRY(entry, self) { client_ask_for_file(&entry->client); }
}

GPtrArray *workers_refresh(struct workers *self) {
  const gint64 deadline = g_get_monotonic_time() + CLIENT_TIMEOUT;
  GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
  workers_ask_for_files(self);
  g_mutex_lock(&self->lock);
  while (!have_all_answered(self) && g_get_monotonic_time() < deadline) {
    g_mutex_unlock(&self->lock);
    g_usleep(1000);
    g_mutex_lock(&self->lock);
  }
  FOR_EACH_ENTRY(entry, self) { client_add_path(&entry->client, paths); }
  g_mutex_unlock(&self->lock);
  return paths;
}

// The children that an ended process has started go into the registry now, so that one that is
// still on its way to the collector is expected.
enum activity workers_activity(struct workers *self) {
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
  FOR_EACH_ENTRY(entry, self) {
    if (!monitor_await_end(&entry->client.monitor, 0))
      return SOME_RUN;
    registry_update_pending(self->registry, entry->client.ledger.header, true);
  }
  return registry_expects_more(self->registry, self->command) ? SOME_ARE_EXPECTED : ALL_HAVE_ENDED;
}

void workers_end_command(struct workers *self, int status, uint64_t peak_resident_size) {
  workers_note_end(self, self->command);
  g_mutex_lock(&self->lock);
  self->has_command_ended = true;
  self->status = status;
  self->peak_resident_size = peak_resident_size;
  while (g_hash_table_contains(self->newest, GINT_TO_POINTER(self->command))) {
    g_mutex_unlock(&self->lock);
    liveness_page_wake(self->liveness_page);
    g_usleep(1000);
    g_mutex_lock(&self->lock);
  }
  self->command = 0;
  g_mutex_unlock(&self->lock);
}

static void join_threads(struct workers *self) {
  liveness_page_wake(self->liveness_page);
  while (self->thread_count)
    pthread_join(self->threads[--self->thread_count], NULL);
}

void workers_pause(struct workers *self) {
  g_mutex_lock(&self->lock);
  self->is_pausing = true;
  g_mutex_unlock(&self->lock);
  join_threads(self);
  self->is_pausing = false;
}

GPtrArray *workers_finish(struct workers *self, int status, uint64_t peak_resident_size) {
  g_mutex_lock(&self->lock);
  self->is_closing = self->has_command_ended = true;
  self->status = status;
  self->peak_resident_size = peak_resident_size;
  FOR_EACH_ENTRY(entry, self) { MP_RELEASE(entry->client.is_released, true); }
  g_mutex_unlock(&self->lock);
  join_threads(self);
  note_unseen_processes(self);
  return self->failures;
}
