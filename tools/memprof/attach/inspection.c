#include "attach/inspection.h"

#include "attach/module_files.h"
#include "collect/file_names.h"
#include "collect/shared_ledger.h"
#include "heap/allocators/free_memory.h"
#include "launch/arguments.h"
#include "profile/inputs.h"
#include "protocol/collector.h"
#include "protocol/run_record.h"
#include "support/low_memory.h"
#include "waste/recorded_waste.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

// No linker makes more program headers, or a larger segment of notes.
enum { HEADER_LIMIT = 64, NOTES_LIMIT = 4096 };

// Returns the address of the runtime's note in a segment of notes, or 0.
static uintptr_t find_note_in(const struct process_image *image, struct mp_range segment) {
  char notes[NOTES_LIMIT];
  const struct mp_scan_note wanted = {
      {sizeof wanted.name, 2 * sizeof(uint32_t), MP_SCAN_NOTE_TYPE}, MP_SCAN_NOTE_NAME, 0, 0};
  const size_t size = MIN(segment.size, sizeof notes);
  const char *found = image_read(image, segment.start, notes, size)
                          ? memmem(notes, size, &wanted, offsetof(struct mp_scan_note, version))
                          : NULL;
  return found ? segment.start + (size_t)(found - notes) : 0;
}

// Returns the address of the runtime's note in a module, or 0.
static uintptr_t find_note(const struct process_image *image, const struct image_module *module) {
  Elf64_Ehdr file;
  Elf64_Phdr headers[HEADER_LIMIT];
  if (!image_read(image, module->range.start, &file, sizeof file) ||
      memcmp(file.e_ident, ELFMAG, SELFMAG) != 0 || file.e_phnum > HEADER_LIMIT ||
      !image_read(image, module->range.start + file.e_phoff, headers,
                  file.e_phnum * sizeof *headers))
    return 0;
  uintptr_t bias = 0, note = 0;
  for (size_t index = file.e_phnum; index--;) // The first loaded segment decides.
    if (headers[index].p_type == PT_LOAD)
      bias = module->range.start - (headers[index].p_vaddr - headers[index].p_offset);
  for (const Elf64_Phdr *header = headers; !note && header < headers + file.e_phnum; header++)
    if (header->p_type == PT_NOTE)
      note = find_note_in(image, (struct mp_range){bias + header->p_vaddr, header->p_memsz});
  return note;
}

// Sets `facts` or `attached_facts`. A dormant runtime has no ledger, and an attached one does not
// describe libc. Neither has seen all of the process's blocks.
static bool find_runtime(struct inspected_process *self, GError **error) {
  const struct process_image *image = &self->live.image;
  bool has_other_build = false;
  FOR_EACH_MODULE(module, image) {
    const uintptr_t place = find_note(image, module);
    struct mp_scan_note note;
    if (!place || !image_read(image, place, &note, sizeof note))
      continue;
    const uintptr_t address =
        place + offsetof(struct mp_scan_note, distance) + (uintptr_t)(intptr_t)note.distance;
    struct mp_scan_facts facts;
    has_other_build |= note.version != MP_GREETING_VERSION;
    if (note.version == MP_GREETING_VERSION && image_read(image, address, &facts, sizeof facts) &&
        facts.ledger_view && facts.store.kind)
      *(facts.libc.size ? &self->facts : &self->attached_facts) = address;
  }
  return self->facts || !has_other_build ||
         FAILURE(error, "its runtime is from another build of memprof; use that build's tool");
}

bool inspection_open(struct inspected_process *self, pid_t id, GError **error) {
  char status[MP_STATUS_CAPACITY];
  self->thread_folder = -1;
  monitor_open(&self->monitor, id);
  const uint64_t group = monitor_status(&self->monitor, "Tgid");
  if (!group)
    return FAILURE(error, "no such process; `pgrep -a NAME` lists ids");
  if (group != (uint64_t)id)
    return FAILURE(error, "that is a thread; give the id of its process, %lu", group);
  if (!monitor_poll_rss(&self->monitor, 0, status))
    return FAILURE(error, "it has ended, or is part of the kernel");
  self->thread_folder =
      openat(self->monitor.folder, *self->monitor.thread ? self->monitor.thread : ".",
             O_DIRECTORY | O_CLOEXEC);
  if (!live_image_open(&self->live, self->thread_folder, O_RDONLY))
    return FAILURE(error, geteuid() ? "no permission to read it; run memprof with sudo, or as its "
                                      "user with the sysctl kernel.yama.ptrace_scope=0"
                                    : "no permission to read it, even as root; in a container, add "
                                      "the capability SYS_PTRACE, or inspect it from the host");
  live_image_open_threads(&self->live, id, self->monitor.folder, self->monitor.handle);
  return find_runtime(self, error);
}

void inspection_close(struct inspected_process *self) {
  live_image_close(&self->live);
  if (self->thread_folder >= 0)
    close(self->thread_folder);
  monitor_close(&self->monitor);
}

char *inspection_path(pid_t id, const char *folder) {
  struct stat status;
  for (unsigned number = 1;; number++) {
    char *path =
        g_strdup_printf("%s/" PROFILE_PREFIX ".%d" INSPECTION_MARK "%06u", folder, id, number);
    if (lstat(path, &status))
      return path;
    g_free(path);
  }
}

// Returns the milliseconds since the recording began. In another time namespace the process has
// another monotonic clock, so the date has to do.
static uint64_t time_in(const struct inspected_process *self, const struct memprof_run *run) {
  struct stat theirs, ours;
  const bool is_same_clock = fstatat(self->thread_folder, "ns/time", &theirs, 0) ||
                             stat("/proc/self/ns/time", &ours) || theirs.st_ino == ours.st_ino;
  const uint64_t clock = is_same_clock
                             ? (uint64_t)g_get_monotonic_time() / 1000
                             : mp_excess((uint64_t)g_get_real_time() / 1000, run->clock_date);
  return mp_excess(clock, run->clock_at_start);
}

// Takes an RSS sample, which replaces the highest one in our copy of the ledger. So the parts, the
// named files and `mapped` are all of this moment. If the sample fails, the highest one stays.
static void sample_rss(const struct inspected_process *self, const struct recorded_scan *recorded) {
  struct mp_ledger_header *header = recorded->ledger->header;
  struct mp_resident *resident = &header->resident;
  const struct memprof_picture highest = resident->highest;
  resident->highest = (struct memprof_picture){0};
  mp_rss_sample_take(&(struct mp_rss_sample_job){recorded->ledger, recorded->ledger_size,
                                                 self->thread_folder, "", header->run.duration,
                                                 MP_RSS_DUMP});
  if (mp_rss_sample_total(&resident->highest))
    resident->highest.flags |= MEMPROF_PICTURE_AT_INSPECTION;
  else
    resident->highest = highest;
}

// Completes our copy of the ledger as a dump would, but for the leak scan.
static void describe_moment(struct live_scan *scan) {
  struct inspected_process *self = scan->context;
  const struct recorded_scan *recorded = &scan->recorded;
  struct mp_ledger_header *header = recorded->ledger->header;
  mp_run_withdraw_dump(&header->run, MEMPROF_END_NONE);
  header->has_live_scan = header->retainer_count = header->missing_count = 0;
  header->run.duration = time_in(self, &header->run);
  sample_rss(self, recorded);
}

// Scans the process. If its threads cannot be stopped, the ledger is copied while they run. Returns
// false if there is no copy.
static bool scan_process(struct live_scan *scan, GString *chunks) {
  struct typer *typer = typer_new();
  scan_with_waste(typer, scan, chunks);
  typer_free(typer);
  if (scan->recorded.ledger)
    return true;
  if (recorded_copy_ledger(&scan->recorded) != MEMPROF_MARKING_DONE)
    return false;
  describe_moment(scan);
  return true;
}

// Takes the snapshot of the copied ledger, with the scan's result. Returns false without memory.
static bool take_snapshot(struct inspected_process *self, const struct recorded_scan *recorded,
                          const GString *chunks, struct taken_snapshot *taken) {
  struct mp_ledger_header *header = recorded->ledger->header;
  const struct spill_array *rows = &recorded->scan.rows;
  g_autofree struct memprof_holder *retainers =
      name_threads_in_rows(header, rows->items, rows->count);
  char status[MP_STATUS_CAPACITY];
  const uint64_t now = header->run.duration;
  const bool is_peak_known = monitor_poll_rss(&self->monitor, now, status);
  arguments_store(header, self->thread_folder, true);
  header->run.marking = mp_scan_obstacle(header) ?: recorded->scan.outcome;
  header->run.retention = mp_scan_obstacle(header) ?: recorded->scan.retention;
  header->run.peak_resident_size = self->monitor.peak_resident_size;
  if (!retainers ||
      !snapshot_of_memory(taken, (char *)header, recorded->ledger_size, recorded->ledger_size, true,
                          now) ||
      !taken_snapshot_set_retainers(taken, retainers, rows->count))
    return false;
  struct mp_snapshot *snapshot = &taken->snapshot;
  snapshot->run.flags |= is_peak_known ? 0 : MEMPROF_RUN_RESIDENT_IN_DOUBT;
  snapshot->moments[snapshot->source.moment_count - 1].resident_size =
      mp_status_number(status, "VmRSS") << 10;
  // With `--idle`, walking the heap would make its pages look used.
  if (!(snapshot->rss_samples->flags & MEMPROF_PICTURE_OUR_ALLOCATOR) && !header->idle.flush_area) {
    live_image_refresh(&self->live);
    if (free_memory_measure(&self->live, FREE_MEMORY_CPU_LIMIT, now, self->free_memory))
      snapshot->source.free_memory = self->free_memory;
  }
  mp_snapshot_conclude(snapshot);
  snapshot->source.more_chunks = chunks->str;
  snapshot->source.more_chunks_size = chunks->len;
  // A sample of this moment does not claim to be the peak, which its `ceiling` gives.
  if (snapshot->rss_samples->flags & MEMPROF_PICTURE_AT_INSPECTION)
    snapshot->rss_samples->flags &= ~(uint64_t)MEMPROF_PICTURE_TOO_LOW;
  return true;
}

bool inspection_write_recorded(struct inspected_process *self, const char *folder, const char *path,
                               GError **error) {
  static const struct search_places places = {.is_hurried = true};
  const char *const folders[] = {g_get_tmp_dir(), "/var/tmp", folder, NULL};
  struct module_files files;
  if (!prepare_for_low_memory(error))
    return false;
  module_files_open(&files, &self->live);
  struct live_scan scan = {{.folders = folders, .wants_retention = true},
                           &self->live,
                           self->facts,
                           .while_stopped = describe_moment,
                           .context = self};
  g_autoptr(GString) chunks = g_string_new(NULL);
  g_autofree struct taken_snapshot *taken = g_new0(struct taken_snapshot, 1);
  perf_map_open(&self->monitor.perf_map, self->monitor.folder, monitor_own_id(&self->monitor));
  const struct named_profile named = {namer_new(&places, NULL, find_module_files, &files),
                                      write_taken_snapshot,
                                      taken,
                                      self->monitor.program,
                                      &self->monitor.perf_map,
                                      false};
  const bool is_written =
      (scan_process(&scan, chunks) ||
       FAILURE(error, "what it has recorded cannot be read; it may have ended or called exec")) &&
      (take_snapshot(self, &scan.recorded, chunks, taken) || FAILURE(error, "out of memory")) &&
      write_output_file(path, write_with_names, &named, error);
  g_free(taken->workspace);
  g_free(taken->retainers);
  recorded_close(&scan.recorded);
  return is_written;
}
