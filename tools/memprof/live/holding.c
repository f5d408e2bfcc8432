#include "live/holding.h"

#include "common/process.h"
#include "launch/arguments.h"
#include "launch/child.h"
#include "support/compression.h"
#include "symbolize/namer.h"

#include <errno.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

// Readings are a hundredth of the run apart, within these milliseconds.
enum { LEAST_SPACING = 4, LONGEST_SPACING = 200, READINGS_PER_RUN = 100, REST_PER_DUMP = 3 };
enum { FIRST_PICTURE_MICROSECONDS = 400 }; // A guess.

static uint64_t time_of(const struct holding *self) {
  return (uint64_t)(g_get_monotonic_time() - self->began) / 1000;
}

static void announce(uint32_t *word, uint32_t value) {
  MP_RELEASE(*word, value);
  syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL);
}

void holding_ring(struct holding *self) {
  uint32_t *doorbell = &self->ledger.header->requests.doorbell;
  announce(doorbell, MP_LOAD(*doorbell) + 0x10000);
}

void holding_ask_for_file(struct holding *self) {
  MP_RELEASE(self->is_file_wanted, true);
  holding_ring(self);
}

bool holding_has_answered(const struct holding *self) {
  return MP_LOAD(self->is_over) || !MP_ACQUIRE(self->is_file_wanted);
}

void holding_add_path(const struct holding *self, GPtrArray *paths) {
  const char *name = MP_ACQUIRE(self->wanted_name);
  if (name && !MP_LOAD(self->is_over))
    g_ptr_array_add(paths, g_build_filename(self->recording->folder, name, NULL));
}

char *holding_complaint(const struct holding *self, int error) {
  return g_strdup_printf("%s: cannot write the profile of pid %d: %s", self->recording->folder,
                         self->outside.id, g_strerror(error));
}

static char *part_of_name(const char text[NAME_MAX + 1]) {
  return g_strdelimit(g_strndup(text, NAME_MAX), "/", '_');
}

// Of two profiles with one identity only one is read, so a process must not have another's.
static void vouch_for(struct holding *self, struct memprof_run *run) {
  if (!self->identity)
    for (self->identity = run->identity;
         !self->identity || !roll_claim_identity(self->roll, self->identity);
         self->is_impostor = true)
      self->identity = mp_process_make_identity() + g_random_int();
  run->identity = self->identity;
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

static int write_file(struct holding *self, struct taken_snapshot *taken, bool is_kept) {
  struct mp_ledger_header *header = self->ledger.header;
  struct mp_snapshot *snapshot = &taken->snapshot;
  snapshot->run.peak_resident_size = self->outside.peak_resident_size;
  snapshot->run.flags |= self->is_peak_current ? 0 : MEMPROF_RUN_RESIDENT_IN_DOUBT;
  outside_fill_in(&self->outside, snapshot->moments, snapshot->source.moment_count);
  vouch_for(self, &snapshot->run);
  if (!mp_snapshot_conclude(snapshot))
    return 0;
  self->await_turn(self);
  g_autofree char *infix = part_of_name(header->file_infix),
                  *suffix = part_of_name(header->file_suffix);
  g_autofree char *prefix = g_strconcat(PROFILE_PREFIX, infix, NULL);
  g_autofree struct mp_placement *placement = g_new(struct mp_placement, 1);
  *placement = (struct mp_placement){.folder = self->folder,
                                     .prefix = prefix,
                                     .suffix = suffix,
                                     .process_id = (int)(snapshot->run.process_id & INT_MAX),
                                     .last_file = self->last_file};
  struct contents contents = {
      {self->recording->namer, write_taken_snapshot, taken, self->outside.program},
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
  return error;
}

// The more the size has changed, the larger a share of the run's time is it worth.
static bool is_time_for_picture(const struct holding *self, uint64_t guess) {
  const double least_change = 0.02, largest_share = 0.05, share_for_each_change = 0.125;
  const uint64_t last = mp_picture_total(&self->ledger.header->resident.last);
  const uint64_t change = MAX(guess, last) - MIN(guess, last);
  const double part = (double)change / (double)MAX(last, 1);
  return change >= MP_MIB && part >= least_change &&
         (double)(self->picture_time + MAX(self->last_picture_time, FIRST_PICTURE_MICROSECONDS)) <=
             (double)(g_get_monotonic_time() - self->began) *
                 MIN(largest_share, part * share_for_each_change);
}

static gint64 own_cpu_time(void) {
  struct timespec time = {0, 0};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * G_USEC_PER_SEC + time.tv_nsec / 1000;
}

static uint64_t take_reading(struct holding *self) {
  char status[OUTSIDE_FILE_LIMIT];
  self->is_peak_current = outside_look(&self->outside, time_of(self), status);
  return mp_picture_guess_total(&self->ledger.header->resident, status);
}

// After a sudden end the last reading stands. One from the first second may be from before the
// program has overwritten a password, so it has no arguments.
static void note_command(struct holding *self, bool is_for_file) {
  if (MP_ACQUIRE(self->ledger.header->run.identity))
    arguments_store(self->ledger.header, self->outside.folder,
                    is_for_file || self->is_attached || time_of(self) >= 1000);
}

// Once it has said how it ends, its memory may be another image's.
static void look(struct holding *self, enum mp_occasion occasion) {
  const struct mp_ledger_header *header = self->ledger.header;
  const uint64_t guess = take_reading(self);
  if (occasion != MP_BEFORE_RELEASE)
    note_command(self, false);
  if (self->is_attached || !self->is_peak_current || MP_ACQUIRE(header->run.end) ||
      !MP_ACQUIRE(header->run.identity) ||
      (occasion == MP_ON_TIME ? !is_time_for_picture(self, guess)
                              : !mp_picture_is_due(&header->resident, guess, occasion)))
    return;
  const gint64 began = own_cpu_time();
  held_ledger_take_picture(&self->ledger, self->outside.folder, self->outside.thread, time_of(self),
                           occasion);
  if (occasion == MP_ON_TIME)
    self->picture_time += self->last_picture_time = own_cpu_time() - began;
}

static void answer_look(struct holding *self) {
  struct mp_requests *requests = &self->ledger.header->requests;
  const uint32_t asked = __atomic_load_n(&requests->looks_asked, __ATOMIC_SEQ_CST);
  if (asked == self->looks_answered)
    return;
  const enum mp_occasion occasion =
      CLAMP(MP_LOAD(requests->occasion), MP_BEFORE_RELEASE, MP_AT_DUMP);
  if (occasion == MP_AT_DUMP)
    MP_STORE(requests->filters, (uint32_t)outside_most_filters(&self->outside) + 1);
  look(self, occasion);
  announce(&requests->looks_taken, self->looks_answered = asked);
}

// `request` is the one to answer once the figures are copied, or 0.
static int write_snapshot(struct holding *self, uint32_t request, bool is_kept) {
  struct mp_requests *requests = &self->ledger.header->requests;
  __atomic_store_n(&requests->is_busy, true, __ATOMIC_SEQ_CST);
  answer_look(self);
  note_command(self, true);
  struct taken_snapshot *taken = held_ledger_take(&self->ledger, true, time_of(self));
  if (taken && !request && !taken->snapshot.run.end) // The process may be marking anew.
    mp_withdraw_marking(&taken->snapshot.run);
  if (request)
    announce(&requests->gathered, request);
  const int error = taken ? write_file(self, taken, is_kept) : ENOMEM;
  if (taken)
    taken_snapshot_free(taken);
  MP_STORE(requests->is_busy, false);
  return error;
}

static void answer(struct holding *self, uint32_t request) {
  struct mp_requests *requests = &self->ledger.header->requests;
  self->answered = request;
  take_reading(self);
  if (!MP_LOAD(requests->wants_file)) {
    announce(&requests->gathered, request);
    return;
  }
  requests->error = write_snapshot(self, request, MP_LOAD(self->ledger.header->keeps_dumps));
  announce(&requests->served, request);
}

// What the kernel says outranks what the process has said, unless that was its exec.
static void settle_end(struct holding *self, struct memprof_run *run) {
  uint64_t peak = 0;
  if (run->end == MEMPROF_END_EXEC)
    return;
  const int status = MP_ACQUIRE(self->is_replaced) ? -1 : self->learn_end(self, &peak);
  const bool is_foretold = run->end == MEMPROF_END_EXIT ||
                           (run->end == MEMPROF_END_SIGNAL && !MP_LOAD(self->is_replaced) &&
                            (status < 0 || (uint64_t)WTERMSIG(status) == run->fatal_signal));
  // A raw exec into a program that we do not see looks the same as a raw exit.
  if (!is_foretold && status >= 0 && WIFEXITED(status) && !self->is_attached &&
      !MP_LOAD(self->ledger.header->is_exiting) &&
      !child_has_kept_image(self->outside.folder, self->ledger.header))
    roll_add_debt(self->roll, (struct memprof_owed){0, 0});
  if (!is_foretold) {
    self->ledger.header->is_surveyed = false;
    mp_withdraw_marking(run);
    self->is_peak_current = peak;
    self->outside.peak_resident_size = MAX(self->outside.peak_resident_size, peak);
    run->flags &= ~(uint64_t)MEMPROF_RUN_COUNTED_THREADS;
    run->duration = time_of(self);
    run->end = MP_LOAD(self->is_replaced) ? MEMPROF_END_EXEC : MEMPROF_END_UNKNOWN;
    run->fatal_signal = 0;
  }
  if (status >= 0) {
    run->end = WIFSIGNALED(status) ? MEMPROF_END_SIGNAL : MEMPROF_END_EXIT;
    run->fatal_signal = WIFSIGNALED(status) ? (uint64_t)WTERMSIG(status) : 0;
    run->exit_status = WIFSIGNALED(status) ? 0 : (uint64_t)WEXITSTATUS(status);
  }
}

// What goes on without a ledger of ours owes its own profile.
static int write_at_release(struct holding *self) {
  const struct memprof_run *run = &self->ledger.header->run;
  const uint64_t end = MP_ACQUIRE(run->end);
  if (end != MEMPROF_END_EXEC)
    look(self, MP_AT_DUMP);
  const int error = write_snapshot(self, 0, false);
  if (end == MEMPROF_END_EXEC || (!end && !self->has_file))
    roll_add_debt(self->roll, (struct memprof_owed){0, run->process_id});
  return error;
}

static int write_at_end(struct holding *self) {
  struct memprof_run *run = &self->ledger.header->run;
  settle_end(self, run);
  if (run->end == MEMPROF_END_EXEC && !MP_ACQUIRE(self->is_replaced))
    roll_add_debt(self->roll, (struct memprof_owed){0, run->process_id});
  const bool is_last = !MP_ACQUIRE(self->is_replaced) && self->comes_last(self);
  struct taken_snapshot *taken = held_ledger_take(&self->ledger, false, run->duration);
  if (!taken)
    return ENOMEM;
  if (is_last)
    roll_list_debts(self->roll, &taken->snapshot);
  const int error = write_file(self, taken, false);
  if (is_last && !error)
    roll_forget_debts(self->roll);
  taken_snapshot_free(taken);
  return error;
}

static int write_last(struct holding *self, bool has_ended) {
  struct mp_ledger_header *header = self->ledger.header;
  MP_STORE(self->is_over, true);
  roll_collect(self->roll, header, true);
  if (!MP_ACQUIRE(header->run.identity) || MP_LOAD(header->is_written))
    return 0;
  const int error = has_ended ? write_at_end(self) : write_at_release(self);
  if (error)
    roll_add_debt(self->roll, (struct memprof_owed){0, header->run.process_id});
  return error;
}

int holding_run(struct holding *self) {
  struct mp_ledger_header *header = self->ledger.header;
  uint64_t next_look = 0, last_dump = 0, rested = 0;
  self->began = g_get_monotonic_time();
  for (;;) {
    const uint32_t doorbell = MP_ACQUIRE(header->requests.doorbell),
                   asked = MP_ACQUIRE(header->requests.asked);
    const bool is_released = MP_ACQUIRE(self->is_released);
    if (MP_ACQUIRE(self->is_replaced) || outside_await_end(&self->outside, 0))
      return write_last(self, true);
    answer_look(self);
    if (asked != self->answered)
      answer(self, asked);
    if (is_released)
      return write_last(self, false);

    const uint64_t now = time_of(self), end = MP_ACQUIRE(header->run.end);
    const uint64_t period =
        self->recording->period ?: 1000 * (uint64_t)MP_LOAD(header->dump_interval);
    const uint64_t spacing = CLAMP(now / READINGS_PER_RUN, LEAST_SPACING, LONGEST_SPACING);
    if (!end && now >= next_look) {
      look(self, MP_ON_TIME);
      roll_collect(self->roll, header, false);
      next_look = now + spacing;
    }
    const bool can_write = !end && MP_ACQUIRE(header->run.identity) && !MP_LOAD(header->is_written);
    if (can_write && period && now >= MAX(last_dump + period, rested)) {
      look(self, MP_AT_DUMP);
      write_snapshot(self, 0, self->recording->period || MP_LOAD(header->keeps_dumps));
      last_dump = now - now % period;
      rested = now + (1 + REST_PER_DUMP) * (time_of(self) - now);
    }
    if (MP_ACQUIRE(self->is_file_wanted)) {
      if (can_write)
        write_snapshot(self, 0, false);
      MP_RELEASE(self->is_file_wanted, false);
    }
    const uint64_t due = can_write && period ? MAX(last_dump + period, rested) : UINT64_MAX;
    const uint64_t wait = MIN(spacing, mp_excess(due, time_of(self)));
    if (end == MEMPROF_END_EXIT || end == MEMPROF_END_SIGNAL)
      outside_await_end(&self->outside, LEAST_SPACING);
    else
      syscall(SYS_futex, &header->requests.doorbell, FUTEX_WAIT, doorbell,
              &(struct timespec){0, (long)wait * 1000 * 1000});
  }
}
