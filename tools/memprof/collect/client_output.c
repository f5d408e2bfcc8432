// Writes a snapshot of a client's ledger into its profile file.

#include "collect/client_steps.h"

#include "collect/client_idle.h"
#include "collect/folder.h"
#include "protocol/snapshot_series.h"
#include "support/compression.h"
#include "symbolize/namer.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

char *client_error_message(const struct client *self, int error) {
  return g_strdup_printf("%s: cannot write the profile of pid %d: %s", self->recording->folder,
                         self->monitor.id, g_strerror(error));
}

// Readers keep only one of two profiles with the same identity. So a client that claims another's
// identity gets a new one, and its profile is flagged as damaged.
static void set_identity(struct client *self, struct memprof_run *run) {
  if (!self->identity)
    for (self->identity = run->identity;
         !self->identity || !registry_claim_identity(self->registry, self->identity);
         self->has_bad_identity = true)
      self->identity = mp_process_make_identity() + g_random_int();
  run->identity = self->identity;
  run->process_id = (uint64_t)self->own_id;
  run->flags |= self->has_bad_identity ? MEMPROF_RUN_DAMAGED : 0;
}

struct contents {
  struct named_profile named;
  bool is_compressed;
  bool has_room_for_names, is_limited;
};

// A file_producer.
static bool write_contents(FILE *stream, const void *context, GError **error) {
  const struct contents *contents = context;
  return contents->has_room_for_names
             ? write_with_names(stream, &contents->named, error)
             : contents->named.produce(stream, contents->named.context, NULL, error);
}

// Dirty pages count against a memory limit until they are on the disk, so writing starts at once.
static int produce(int descriptor, void *context) {
  const struct contents *contents = context;
  const int copy = dup(descriptor);
  FILE *stream = copy < 0 ? NULL : fdopen(copy, "w");
  if (!stream)
    return errno;
  errno = 0;
  const bool is_written =
      (contents->is_compressed
           ? write_compressed(stream, &(struct compressed){write_contents, contents}, NULL)
           : write_contents(stream, contents, NULL)) &&
      !fflush(stream) && !ferror(stream);
  const int error = is_written ? 0 : errno ?: EIO;
  if (contents->is_limited)
    sync_file_range(descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
  return fclose(stream) ? error ?: errno : error;
}

// A process writes its own dump while the collector is stopped, and the next profile should replace
// that file. The ledger is untrusted, so its claim is accepted only for a file of the process's own
// user, which the process could overwrite anyway.
static void adopt_own_dump(const struct client *self, struct mp_placement *placement) {
  const struct mp_file_stamp claimed = self->ledger.header->last_file;
  struct stat status;
  if (!self->is_attached && claimed.modified && mp_placement_name(placement) &&
      !fstatat(placement->folder, placement->path, &status, AT_SYMLINK_NOFOLLOW) &&
      status.st_ino == claimed.inode && status.st_uid == self->user)
    placement->last_file = claimed;
}

int client_write_file(struct client *self, struct taken_snapshot *taken, bool is_kept,
                      bool is_requested) {
  struct mp_ledger_header *header = self->ledger.header;
  struct mp_snapshot *snapshot = &taken->snapshot;
  snapshot->run.peak_resident_size = self->monitor.peak_resident_size;
  const bool is_peak_known =
      self->is_peak_current && !(snapshot->run.end && client_is_abandoned(self));
  snapshot->run.flags |= is_peak_known ? 0 : MEMPROF_RUN_RESIDENT_IN_DOUBT;
  if (MP_LOAD(self->recording->has_timed_out))
    snapshot->run.circumstances |= MEMPROF_PROCESS_TIMED_OUT;
  monitor_fill_in(&self->monitor, snapshot->moments, snapshot->source.moment_count);
  snapshot->source.free_memory = self->free_memory.rows;
  set_identity(self, &snapshot->run);
  if (!mp_snapshot_conclude(snapshot) && !(self->monitor.id == self->recording->gated_process &&
                                           snapshot->run.end == MEMPROF_END_EXIT))
    return 0;
  g_autoptr(GString) chunks = client_add_inspection(self, taken);
  client_add_idle(self, taken, chunks);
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
  if (placement->last_file.modified != self->last_file.modified)
    self->series.is_last_requested = MP_LOAD(header->series.is_last_requested);
  // The profile after a sudden end has no leak scan, and so is no substitute either.
  if (!is_requested && (!snapshot->run.end || snapshot->run.marking == MEMPROF_MARKING_NO_OCCASION))
    mp_series_keep_requested(placement, &self->series);
  struct contents contents = {{self->recording->namer, write_taken_snapshot, taken,
                               self->monitor.program, &self->monitor.perf_map,
                               self->is_checkpointing || (self->recording->seeks_only_leaks &&
                                                          !snapshot->source.retainer_count)},
                              names_compressed_file(suffix),
                              client_has_room_for(self, LEDGERS_FOR_NAMES, 0),
                              self->limit.reading.limit && !self->has_ended};
  const int error = mp_placement_write(placement, produce, &contents);
  header->last_file = self->last_file = placement->last_file;
  self->has_file |= !error;
  if (!error && MP_LOAD(self->is_file_wanted))
    MP_RELEASE(self->wanted_name, g_intern_string(placement->path));
  const int series_error =
      !error && is_kept ? mp_series_add(placement, &self->series, produce, &contents) : 0;
  if (!error) {
    self->series.is_last_requested = is_requested;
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
  return error ?: series_error;
}
