// Keeps a recent profile of a client on disk, in case the tool is killed together with the process.
// A checkpoint is an ordinary snapshot in the client's own file, so the next profile replaces it.
// It reads no DWARF, whose cost has no bound.
//
// One is due when the process has changed by enough, and the budget allows it. The budget is a
// token bucket for CPU time and bytes written, which all clients share.

#include "collect/client_steps.h"

#include "collect/cgroups.h"

#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

// A process is *near* its limit if doubling its size would exceed it.
static const struct pace {
  uint64_t least_spacing; // Milliseconds. It spares a short process any checkpoint.
  uint64_t drift_spacing; // After this long, even LEAST_CHANGE is enough.
  uint64_t rest_factor;   // Checkpoints take the inverse of this as their share of the time,
  uint64_t advance;       // and one that costs up to these microseconds need not wait for it.
} paces[] = {[false] = {1000, 30 * 1000, 50, 0}, [true] = {0, 5 * 1000, 10, 50 * 1000}};

#define LEAST_CHANGE (256 * MP_KIB) // Less is the noise of an idle process.
#define LEAST_STEP (4 * MP_MIB)
enum {
  // A checkpoint is due after a change by this fraction of the size, or of the room under the
  // limit.
  STEP_DIVISOR = 4,
  FINEST_DIVISOR = 128, // Of the limit. A smaller step would hardly change the profile.
  // Converts the size of a ledger to microseconds: about the CPU time to write it, as measured.
  LEDGER_BYTES_PER_MICROSECOND = 64,
  // Converts the size of a file to the same budget, which so allows 640 kB a second, or 3.2 MB near
  // the limit.
  FILE_BYTES_PER_MICROSECOND = 32,
  BUCKET_DEPTH = 3 * G_USEC_PER_SEC, // How far the budget may be spent ahead.
  IN_MEMORY_DIVISOR = 100,           // A file on tmpfs may take this fraction of the limit.
};

// For each pace, when the budget will have recovered, by g_get_monotonic_time(). Relaxed.
static gint64 paid_until[G_N_ELEMENTS(paces)];

static uint64_t distance(uint64_t one, uint64_t other) { return MAX(one, other) - MIN(one, other); }

// The heap's size, to within 64 KiB for each thread.
static uint64_t heap_size(const struct client *self) {
  return (uint64_t)MAX(MP_LOAD(self->ledger.header->malloc.peak_tracker.reserved), 0);
}

static bool is_near_limit(const struct client *self) {
  return self->rss >= MAX(mp_room_under(&self->limit.reading), LEAST_STEP);
}

// Whether the last profile no longer shows the process well. A dump that the process asked for has
// a leak scan, so it is not replaced in a hurry.
static bool has_changed(const struct client *self, uint64_t age) {
  const struct client_checkpoint *last = &self->checkpoint;
  const struct mp_memory_limit *limit = &self->limit.reading;
  const uint64_t change =
      MAX(distance(self->rss, last->rss), distance(heap_size(self), last->heap_size));
  if (age >= paces[is_near_limit(self)].drift_spacing)
    return change >= LEAST_CHANGE;
  if (is_near_limit(self))
    return change >= MAX(mp_room_under(limit) / STEP_DIVISOR,
                         MAX(limit->limit / FINEST_DIVISOR, LEAST_CHANGE));
  return !self->series.is_last_requested &&
         change >= MAX(last->heap_size / STEP_DIVISOR, LEAST_STEP);
}

// The RSS counts from the first poll, since a forked child starts with its parent's.
bool client_is_checkpoint_due(struct client *self) {
  struct client_checkpoint *last = &self->checkpoint;
  const struct pace *pace = &paces[is_near_limit(self)];
  const uint64_t age = client_time(self) - last->time;
  last->rss = last->rss ?: self->rss;
  if (last->is_wanted)
    return true;
  if (!MP_LOAD(self->ledger.header->allows_checkpoints) || age < pace->least_spacing ||
      !has_changed(self, age) ||
      MP_LOAD(paid_until[pace - paces]) > g_get_monotonic_time() + BUCKET_DEPTH)
    return false;
  const uint64_t cost = client_ledger_size(self) / LEDGER_BYTES_PER_MICROSECOND +
                        self->last_file.size / FILE_BYTES_PER_MICROSECOND;
  // A command that has removed the folder may be about to make it, and would fail if we had.
  return age * 1000 >= mp_excess(cost, pace->advance) * pace->rest_factor &&
         !access(self->recording->folder, F_OK);
}

void client_note_profile(struct client *self) {
  self->checkpoint =
      (struct client_checkpoint){client_time(self), self->rss, heap_size(self), false};
}

// A file on tmpfs is memory that the kernel cannot reclaim, and is charged to its writer's group.
static bool is_folder_affordable(const struct client *self, const struct mp_memory_limit *own) {
  struct statfs system;
  if (!own->limit || statfs(self->recording->folder, &system) ||
      (system.f_type != TMPFS_MAGIC && system.f_type != RAMFS_MAGIC))
    return true;
  return LEDGERS_FOR_FILE * client_ledger_size(self) <=
         MIN(MAX(own->limit / IN_MEMORY_DIVISOR, MP_MIB), mp_room_under(own) / 2);
}

// A checkpoint that fails or is left out counts as written, so that it is not tried again at once.
void client_write_checkpoint(struct client *self) {
  const struct pace *pace = &paces[is_near_limit(self)];
  const struct mp_memory_limit own = cgroups_own_limit(0);
  const gint64 began = own_cpu_time();
  self->is_checkpointing = true;
  if (is_folder_affordable(self, &own))
    client_write_now(self, NULL, false);
  self->is_checkpointing = false;
  client_note_profile(self);
  if (own.limit)
    client_release_memory(self);
  const gint64 cost =
      own_cpu_time() - began + (gint64)(self->last_file.size / FILE_BYTES_PER_MICROSECOND);
  gint64 *budget = &paid_until[pace - paces], paid = MP_LOAD(*budget);
  while (!MP_COMPARE_EXCHANGE(
      *budget, paid, MAX(paid, g_get_monotonic_time()) + cost * (gint64)pace->rest_factor)) {
  }
}
