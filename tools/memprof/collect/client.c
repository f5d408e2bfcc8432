#include "collect/client.h"

#include "collect/folder.h"
#include "launch/arguments.h"
#include "launch/child.h"
#include "os/process.h"
#include "support/compression.h"
#include "symbolize/namer.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

// Readings are a hundredth of the run apart, within these milliseconds.
enum { LEAST_SPACING = 4, LONGEST_SPACING = 200, READINGS_PER_RUN = 100, REST_PER_DUMP = 3 };
enum { READINGS_PER_MILLISECOND = 2 };        // At most, of all images together.
enum { FIRST_RSS_SAMPLE_MICROSECONDS = 400 }; // A guess.

static uint64_t time_of(const struct client *self) {
  return (uint64_t)(g_get_monotonic_time() - self->began) / 1000;
}

static void announce(uint32_t *word, uint32_t value) {
  MP_RELEASE(*word, value);
  syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL);
}

void client_ask_for_file(struct client *self) {
  MP_RELEASE(self->is_file_wanted, true);
  liveness_page_wake(self->liveness_page);
}

bool client_has_answered(const struct client *self) {
  return MP_LOAD(self->is_over) || !MP_ACQUIRE(self->is_file_wanted);
}

void client_add_path(const struct client *self, GPtrArray *paths) {
  const char *name = MP_ACQUIRE(self->wanted_name);
  if (name && !MP_LOAD(self->is_over))
    g_ptr_array_add(paths, g_build_filename(self->recording->folder, name, NULL));
}

char *client_complaint(const struct client *self, int error) {
  return g_strdup_printf("%s: cannot write the profile of pid %d: %s", self->recording->folder,
                         self->monitor.id, g_strerror(error));
}

// Of two profiles with one identity only one is read, so a process must not have another's.
static void vouch_for(struct client *self, struct memprof_run *run) {
  if (!self->identity)
    for (self->identity = run->identity;
         !self->identity || !registry_claim_identity(self->registry, self->identity);
         self->is_impostor = true)
      self->identity = mp_process_make_identity() + g_random_int();
  run->identity = self->identity;
  run->process_id = (uint64_t)self->own_id;
  run->flags |= self->is_impostor ? MEMPROF_RUN_DAMAGED : 0;
}

struct contents {
  struct named_profile named;
  bool is_compressed;
};

static int produce(int descriptor, void *context) {
  const struct contents *contents = context;
  const int copy = dup(descriptor);
  FILE *stream = copy < 0 ? NULL : fdopen(copy, "w");
  if (!stream)
    return errno;
  errno = 0;
  const bool is_written =
      (contents->is_compressed
           ? write_compressed(stream, &(struct compressed){write_with_names, &contents->named},
                              NULL)
           : write_with_names(stream, &contents->named, NULL)) &&
      !fflush(stream) && !ferror(stream);
  const int error = is_written ? 0 : errno ?: EIO;
  return fclose(stream) ? error ?: errno : error;
}

// A process writes a dump itself while the tool is stopped. Its word on which file that was is
// taken only for a file of its own user, which it could overwrite anyway.
static void adopt_own_dump(const struct client *self, struct mp_placement *placement) {
  const struct mp_file_stamp claimed = self->ledger.header->last_file;
  struct stat status;
  if (!self->is_attached && claimed.modified && mp_placement_name(placement) &&
      !fstatat(placement->folder, placement->path, &status, AT_SYMLINK_NOFOLLOW) &&
      status.st_ino == claimed.inode && status.st_uid == self->user)
    placement->last_file = claimed;
}

// Whether the process has gone on without the answer to its last request. Pairs with the store in
// mp_collector_ask().
static bool is_abandoned(const struct client *self) {
  const struct mp_requests *requests = &self->ledger.header->requests;
  const uint32_t abandoned = __atomic_load_n(&requests->abandoned, __ATOMIC_SEQ_CST);
  return abandoned && abandoned == MP_LOAD(requests->asked);
}

static int write_file(struct client *self, struct taken_snapshot *taken, bool is_kept) {
  struct mp_ledger_header *header = self->ledger.header;
  struct mp_snapshot *snapshot = &taken->snapshot;
  snapshot->run.peak_resident_size = self->monitor.peak_resident_size;
  const bool is_peak_known = self->is_peak_current && !(snapshot->run.end && is_abandoned(self));
  snapshot->run.flags |= is_peak_known ? 0 : MEMPROF_RUN_RESIDENT_IN_DOUBT;
  if (MP_LOAD(self->recording->has_timed_out))
    snapshot->run.circumstances |= MEMPROF_PROCESS_TIMED_OUT;
  monitor_fill_in(&self->monitor, snapshot->moments, snapshot->source.moment_count);
  vouch_for(self, &snapshot->run);
  if (!mp_snapshot_conclude(snapshot))
    return 0;
  g_auto(folder_descriptor) folder = folder_open(self->recording->folder, true);
  if (folder < 0)
    return errno;
  registry_renew_marker(self->registry, folder);
  g_autofree char *prefix = file_names_prefix(&self->recording->names, header->file_infix);
  const char *suffix = self->recording->names.suffix ?: "";
  g_autofree struct mp_placement *placement = g_new(struct mp_placement, 1);
  *placement = (struct mp_placement){.folder = folder,
                                     .prefix = prefix,
                                     .suffix = suffix,
                                     .process_id = self->own_id,
                                     .last_file = self->last_file};
  adopt_own_dump(self, placement);
  struct contents contents = {
      {self->recording->namer, write_taken_snapshot, taken, self->monitor.program},
      names_compressed_file(suffix)};
  const int error = mp_placement_write(placement, produce, &contents);
  header->last_file = self->last_file = placement->last_file;
  self->has_file |= !error;
  if (!error && MP_LOAD(self->is_file_wanted))
    MP_RELEASE(self->wanted_name, g_intern_string(placement->path));
  if (!error && is_kept) {
    mp_placement_keep(placement, &self->series, produce, &contents);
    header->series = self->series;
  }
  if (!error && snapshot->run.end == MEMPROF_END_EXEC)
    mp_placement_set_aside(placement);
  if (!error && self->has_ended)
    registry_note_file(self->registry,
                       snapshot->run.end == MEMPROF_END_EXEC && *placement->aside_path
                           ? placement->aside_path
                           : placement->path,
                       (struct memprof_owed){self->identity, (uint64_t)self->own_id});
  return error;
}

// The more the size has changed, the larger a share of the run's time is it worth.
static bool is_time_for_rss_sample(const struct client *self, uint64_t guess) {
  const double least_change = 0.02, largest_share = 0.05, share_for_each_change = 0.125;
  const uint64_t last = mp_rss_sample_total(&self->ledger.header->resident.last);
  const uint64_t change = MAX(guess, last) - MIN(guess, last);
  const double part = (double)change / (double)MAX(last, 1);
  return change >= MP_MIB && part >= least_change &&
         (double)(self->rss_sample_time +
                  MAX(self->last_rss_sample_time, FIRST_RSS_SAMPLE_MICROSECONDS)) <=
             (double)(g_get_monotonic_time() - self->began) *
                 MIN(largest_share, part * share_for_each_change);
}

static gint64 own_cpu_time(void) {
  struct timespec time = {0, 0};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * G_USEC_PER_SEC + time.tv_nsec / 1000;
}

// After an exec that has not waited for us, the reading would be of the next image.
static uint64_t take_reading(struct client *self) {
  char status[MP_STATUS_CAPACITY];
  *status = '\0';
  self->is_peak_current = !(is_abandoned(self) && MP_ACQUIRE(self->ledger.header->run.end)) &&
                          monitor_poll_rss(&self->monitor, time_of(self), status);
  return mp_rss_sample_guess_total(&self->ledger.header->resident, status);
}

// After a sudden end the last reading stands. One from the first second may be from before the
// program has overwritten a password, so it has no arguments.
static void note_command(struct client *self, bool is_for_file) {
  if (MP_ACQUIRE(self->ledger.header->run.identity))
    arguments_store(self->ledger.header, self->monitor.folder,
                    is_for_file || self->is_attached || time_of(self) >= 1000);
}

// Once it has said how it ends, its memory may be another image's.
static void look(struct client *self, enum mp_occasion occasion) {
  const struct mp_ledger_header *header = self->ledger.header;
  const uint64_t guess = take_reading(self);
  if (occasion != MP_BEFORE_RELEASE)
    note_command(self, false);
  if (self->is_attached || !self->is_peak_current || MP_ACQUIRE(header->run.end) ||
      !MP_ACQUIRE(header->run.identity) ||
      (occasion == MP_ON_TIME ? !is_time_for_rss_sample(self, guess)
                              : !mp_rss_sample_is_due(&header->resident, guess, occasion)))
    return;
  const gint64 began = own_cpu_time();
  shared_ledger_take_rss_sample(&self->ledger, self->monitor.folder, self->monitor.thread,
                                time_of(self), occasion);
  if (occasion == MP_ON_TIME)
    self->rss_sample_time += self->last_rss_sample_time = own_cpu_time() - began;
}

static void answer_poll(struct client *self) {
  struct mp_requests *requests = &self->ledger.header->requests;
  const uint32_t asked = __atomic_load_n(&requests->polls_asked, __ATOMIC_SEQ_CST);
  if (asked == self->polls_answered)
    return;
  const enum mp_occasion occasion =
      CLAMP(MP_LOAD(requests->occasion), MP_BEFORE_RELEASE, MP_AT_DUMP);
  if (occasion == MP_AT_DUMP)
    MP_STORE(requests->filters, (uint32_t)monitor_most_filters(&self->monitor) + 1);
  look(self, occasion);
  announce(&requests->polls_taken, self->polls_answered = asked);
}

// NULL when out of memory.
static struct taken_snapshot *gather(struct client *self, bool is_requested) {
  answer_poll(self);
  note_command(self, true);
  struct taken_snapshot *taken = shared_ledger_take(&self->ledger, true, time_of(self));
  if (taken && !is_requested && !taken->snapshot.run.end) // The process may be marking anew.
    mp_withdraw_marking(&taken->snapshot.run);
  return taken;
}

// Takes over `taken`. Without one, it gathers the figures first.
static int write_snapshot(struct client *self, struct taken_snapshot *taken, bool is_kept) {
  struct mp_requests *requests = &self->ledger.header->requests;
  __atomic_store_n(&requests->is_busy, true, __ATOMIC_SEQ_CST);
  taken = taken ?: gather(self, false);
  const int error = taken ? write_file(self, taken, is_kept) : ENOMEM;
  g_clear_pointer(&taken, taken_snapshot_free);
  MP_STORE(requests->is_busy, false);
  return error;
}

static void serve(struct client *self, int error) {
  struct mp_requests *requests = &self->ledger.header->requests;
  requests->error = error;
  announce(&requests->served, self->answered);
}

// The process's other threads wait until the figures are copied, so that is done at once.
static void answer(struct client *self, uint32_t request) {
  struct mp_requests *requests = &self->ledger.header->requests;
  const bool wants_file = MP_LOAD(requests->wants_file) && !is_abandoned(self);
  self->answered = request;
  g_clear_pointer(&self->requested, taken_snapshot_free);
  take_reading(self);
  if (wants_file && !(self->requested = gather(self, true)))
    serve(self, ENOMEM);
  announce(&requests->gathered, request);
}

// What the kernel says outranks what the process has said, unless that was its exec.
static void settle_end(struct client *self, struct memprof_run *run) {
  const uint64_t peak = self->last_peak_resident_size;
  if (run->end == MEMPROF_END_EXEC)
    return;
  // Once its parent has collected it, a newer kernel tells what the zombie did not.
  const int status = MP_ACQUIRE(self->is_replaced) ? -1
                     : self->status < 0            ? monitor_wait_status(&self->monitor)
                                                   : self->status;
  const bool is_foretold = run->end == MEMPROF_END_EXIT ||
                           (run->end == MEMPROF_END_SIGNAL && !MP_LOAD(self->is_replaced) &&
                            (status < 0 || (uint64_t)WTERMSIG(status) == run->fatal_signal));
  // A raw exec into a program that we do not see looks the same as a raw exit.
  if (!is_foretold && status >= 0 && WIFEXITED(status) && !self->is_attached &&
      !MP_LOAD(self->ledger.header->is_exiting) &&
      !child_has_kept_image(self->monitor.folder, self->ledger.header))
    registry_add_missing(self->registry, (struct memprof_owed){0, 0});
  if (!is_foretold) {
    self->ledger.header->has_live_scan = false;
    mp_withdraw_marking(run);
    self->is_peak_current = peak;
    self->monitor.peak_resident_size = MAX(self->monitor.peak_resident_size, peak);
    run->flags &= ~(uint64_t)MEMPROF_RUN_COUNTED_THREADS;
    run->duration = self->ended;
    run->end = MP_LOAD(self->is_replaced) ? MEMPROF_END_EXEC : MEMPROF_END_UNKNOWN;
    run->fatal_signal = 0;
  }
  if (status >= 0) {
    run->end = WIFSIGNALED(status) ? MEMPROF_END_SIGNAL : MEMPROF_END_EXIT;
    run->fatal_signal = WIFSIGNALED(status) ? (uint64_t)WTERMSIG(status) : 0;
    run->exit_status = WIFSIGNALED(status) ? 0 : (uint64_t)WEXITSTATUS(status);
  }
}

static void owe_profile(struct client *self) {
  registry_add_missing(self->registry, (struct memprof_owed){0, (uint64_t)self->own_id});
}

// What goes on without a ledger of ours owes its own profile.
static int write_at_release(struct client *self) {
  const uint64_t end = MP_ACQUIRE(self->ledger.header->run.end);
  if (end != MEMPROF_END_EXEC)
    look(self, MP_AT_DUMP);
  const int error = write_snapshot(self, NULL, false);
  if (end == MEMPROF_END_EXEC || (!end && !self->has_file))
    owe_profile(self);
  return error;
}

static int write_at_end(struct client *self, bool is_last) {
  struct memprof_run *run = &self->ledger.header->run;
  settle_end(self, run);
  if (run->end == MEMPROF_END_EXEC && !MP_ACQUIRE(self->is_replaced))
    owe_profile(self);
  struct taken_snapshot *taken = shared_ledger_take(&self->ledger, false, run->duration);
  if (!taken)
    return ENOMEM;
  if (is_last)
    registry_list_missing(self->registry, &taken->snapshot);
  const int error = write_file(self, taken, false);
  if (is_last && !error)
    registry_forget_missing(self->registry);
  taken_snapshot_free(taken);
  return error;
}

int client_finish(struct client *self, bool is_last_of_run) {
  struct mp_ledger_header *header = self->ledger.header;
  registry_collect(self->registry, header, true);
  if (!MP_ACQUIRE(header->run.identity)) {
    if (!self->has_ended) // It has its ledger, and is about to begin.
      owe_profile(self);
    return 0;
  }
  if (MP_LOAD(header->is_written))
    return 0;
  const int error = self->has_ended ? write_at_end(self, is_last_of_run) : write_at_release(self);
  if (error)
    owe_profile(self);
  return error;
}

static bool can_write_snapshot(const struct client *self) {
  const struct mp_ledger_header *header = self->ledger.header;
  return !MP_ACQUIRE(header->run.end) && MP_ACQUIRE(header->run.identity) &&
         !MP_LOAD(header->is_written);
}

static uint64_t period_of(const struct client *self) {
  return self->recording->period ?: 1000 * (uint64_t)MP_LOAD(self->ledger.header->dump_interval);
}

static uint64_t next_timed_snapshot(const struct client *self) {
  const uint64_t period = period_of(self);
  return period && can_write_snapshot(self) ? MAX(self->last_dump + period, self->rested)
                                            : UINT64_MAX;
}

void client_write_snapshot(struct client *self) {
  const bool keeps_dumps = MP_LOAD(self->ledger.header->keeps_dumps);
  if (self->requested)
    serve(self, write_snapshot(self, g_steal_pointer(&self->requested), keeps_dumps));
  const uint64_t now = time_of(self);
  if (now >= next_timed_snapshot(self)) {
    look(self, MP_AT_DUMP);
    write_snapshot(self, NULL, self->recording->period || keeps_dumps);
    self->last_dump = now - now % (period_of(self) ?: 1);
    self->rested = now + (1 + REST_PER_DUMP) * (time_of(self) - now);
  }
  if (MP_ACQUIRE(self->is_file_wanted)) {
    if (can_write_snapshot(self))
      write_snapshot(self, NULL, false);
    MP_RELEASE(self->is_file_wanted, false);
  }
  self->need = CLIENT_NO_FILE;
  self->due = 0;
}

bool client_is_asked(const struct client *self) {
  const struct mp_requests *requests = &self->ledger.header->requests;
  return self->need != CLIENT_LAST_FILE &&
         (MP_LOAD(requests->asked) != self->answered ||
          MP_LOAD(requests->polls_asked) != self->polls_answered || MP_LOAD(self->is_replaced) ||
          MP_LOAD(self->is_released) ||
          (MP_LOAD(self->is_file_wanted) && self->need == CLIENT_NO_FILE));
}

static void conclude(struct client *self) {
  g_clear_pointer(&self->requested, taken_snapshot_free);
  self->status = self->has_ended ? monitor_wait_status(&self->monitor) : -1;
  self->ended = time_of(self);
  self->need = CLIENT_LAST_FILE;
  self->due = G_MAXINT64;
  MP_STORE(self->is_over, true);
}

void client_attend(struct client *self, size_t image_count) {
  struct mp_ledger_header *header = self->ledger.header;
  const uint32_t asked = MP_ACQUIRE(header->requests.asked);
  const bool is_released = MP_ACQUIRE(self->is_released);
  self->has_ended = MP_ACQUIRE(self->is_replaced) || monitor_await_end(&self->monitor, 0);
  if (!self->has_ended)
    answer_poll(self);
  if (!self->has_ended && asked != self->answered)
    answer(self, asked);
  if (self->has_ended || is_released) {
    conclude(self);
    return;
  }

  const uint64_t now = time_of(self), end = MP_ACQUIRE(header->run.end);
  const uint64_t spacing = MAX(CLAMP(now / READINGS_PER_RUN, LEAST_SPACING, LONGEST_SPACING),
                               image_count / READINGS_PER_MILLISECOND);
  if (now >= self->next_poll) {
    if (!end)
      look(self, MP_ON_TIME);
    registry_collect(self->registry, header, false);
    self->next_poll = now + spacing;
  }
  const uint64_t snapshot = next_timed_snapshot(self);
  const bool needs_file = self->requested || now >= snapshot || MP_ACQUIRE(self->is_file_wanted);
  uint64_t due = needs_file ? self->next_poll : MIN(self->next_poll, snapshot);
  // Without a pidfd, nothing wakes us when the process has ended.
  if (self->monitor.handle < 0 && (end == MEMPROF_END_EXIT || end == MEMPROF_END_SIGNAL))
    due = MIN(due, now + LEAST_SPACING);
  self->need = needs_file ? CLIENT_SNAPSHOT : CLIENT_NO_FILE;
  self->due = self->began + (gint64)due * 1000;
}

int client_run(struct client *self) {
  self->began = g_get_monotonic_time();
  for (;;) {
    const uint32_t rings = liveness_page_wake_count(self->liveness_page);
    liveness_page_heartbeat(self->liveness_page);
    client_attend(self, 1);
    const uint64_t end = MP_ACQUIRE(self->ledger.header->run.end);
    if (self->need == CLIENT_LAST_FILE)
      return client_finish(self, true);
    if (self->need == CLIENT_SNAPSHOT)
      client_write_snapshot(self);
    else if (end == MEMPROF_END_EXIT || end == MEMPROF_END_SIGNAL)
      monitor_await_end(&self->monitor, LEAST_SPACING);
    else
      liveness_page_wait(self->liveness_page, rings, self->due - g_get_monotonic_time());
  }
}
