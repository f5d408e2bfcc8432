#include "inspect/unrecorded.h"

#include "detour/code.h"
#include "inspect/model.h"
#include "inspect/thread_layout.h"
#include "profile/inputs.h"
#include "profile/writer.h"
#include "support/progress.h"
#include "symbolize/debug_files.h"

// A busy heap is copied again, up to this many times in all. No further copy is begun once the
// pauses add up to this many microseconds, since each is as long as the first.
enum { MOST_COPIES = 8, MOST_PAUSED = 200 * 1000 };
// Nor for a part of the heap that is too small to matter: less than 1/200 of the allocator's
// memory.
enum { NEGLIGIBLE_DIVISOR = 200 };

static void choose_folders(struct heap_inspection *self) {
  self->folders[0] = g_get_tmp_dir();
  self->folders[1] = "/var/tmp";
  self->folders[2] = self->folder;
}

// Whether a later copy is worth another pause.
static bool should_copy_again(const struct heap_inspection *self, unsigned copies) {
  const struct walked_heap *heap = &self->walked.heap;
  uint64_t whole = 0;
  for (size_t index = 0; index < heap->allocator_memory->len; index++)
    whole += g_array_index(heap->allocator_memory, struct mp_range, index).size;
  // If much is missing, even a long pause is repeated twice.
  return heap->is_busy && copies < MOST_COPIES &&
         (self->copy.pause.total < MOST_PAUSED ||
          (copies < 3 && heap->unwalked_bytes > whole / NEGLIGIBLE_DIVISOR));
}

// Copies the attached runtime's ledger, which has the stacks and lists the profiler's mappings.
static bool copy_records(struct heap_inspection *self, const struct live_image *live,
                         uint64_t facts) {
  struct recorded_scan *records = &self->records;
  *records = (struct recorded_scan){.image = &live->image, .folders = self->folders};
  return image_read(&self->stored->image, facts, &records->facts, sizeof records->facts) &&
         recorded_copy_ledger(records) == MEMPROF_MARKING_DONE;
}

bool heap_inspection_copy(struct heap_inspection *self, struct live_image *live,
                          uint64_t attached_facts, GError **error) {
  choose_folders(self);
  self->id = live->stopper.process;
  self->copy.pause =
      (struct pause){.live = live, .may_restart_timeouts = self->may_restart_timeouts};
  self->stored = &self->copy.stored;
  unsigned copies = 0;
  do {
    walked_scan_close(&self->walked);
    if (!process_copy_take(&self->copy, error))
      return false;
    if (!copies)
      module_files_open(&self->files, live);
    walked_scan_walk(&self->walked, self->stored, self->folders);
  } while (should_copy_again(self, ++copies));
  locate_waiting_threads(&self->copy.stored);
  return !attached_facts || copy_records(self, live, attached_facts) ||
         FAILURE(error, "what it has recorded cannot be read; it may have ended or called exec");
}

// The image gets the regions, which tell this program image from others, and no memory.
bool heap_inspection_skip_heap(struct heap_inspection *self, struct live_image *live) {
  struct stored_image *stored = &self->copy.stored;
  live_image_refresh(live);
  if (!live->image.program ||
      !image_read(&live->image, live->image.program->range.start, &(char){0}, 1))
    return false;
  walked_scan_close(&self->walked);
  process_copy_close(&self->copy);
  stored_image_open(stored, -1);
  walked_scan_walk(&self->walked, stored, self->folders); // While empty, so it finds no allocator.
  FOR_EACH_REGION(region, &live->image) { image_add_region(&stored->image, *region); }
  image_find_modules(&stored->image, live->image.program->range.start);
  self->is_uncopied = true;
  return true;
}

// A core lists no descriptors, so only a thread that waits for an epoll set shows that there is
// one.
static bool waits_for_epoll(const struct core_notes *notes) {
  FOR_EACH_IN_ARRAY(struct core_thread, thread, notes->threads) {
    for (size_t index = 0; index < G_N_ELEMENTS(notes->layout->epoll_waits); index++)
      if (thread->call == notes->layout->epoll_waits[index])
        return true;
  }
  return false;
}

bool heap_inspection_open_core(struct heap_inspection *self, const char *path, GError **error) {
  choose_folders(self);
  if (!core_image_open(&self->core, path, self->places, error))
    return false;
  self->id = MAX(self->core.notes.pid, 0);
  self->stored = &self->core.stored;
  find_blank_stacks(&self->core.stored);
  walked_scan_walk(&self->walked, self->stored, self->folders);
  self->walked.lacks_epoll_data = waits_for_epoll(&self->core.notes);
  self->walked.is_from_debugger = self->core.is_from_debugger;
  self->walked.loader = core_auxiliary_value(&self->core.notes, AT_BASE);
  return true;
}

// A module_opener for the inspection. The stored image has checked that its binary is the module's,
// but has closed its descriptors.
static struct located open_module_again(void *context, const struct image_module *module) {
  struct heap_inspection *self = context;
  struct module wanted = {.is_program = module == self->stored->image.program};
  const struct elf_file *binary = stored_image_binary(self->stored, module, &wanted.first_bias);
  if (!binary)
    return (struct located){NULL, NULL, NULL};
  wanted.path = binary->path;
  wanted.build_id = binary->build_id;
  if (self->stored != &self->core.stored)
    return find_module_files(&self->files, &wanted);
  struct search_places places = *self->places;
  places.is_hurried |= !wanted.is_program; // A search for each library would take long.
  g_autoptr(owned_locator) locator = *binary->build_id ? locator_new(&places, NULL, NULL) : NULL;
  if (locator)
    return locator_find(locator, &wanted);
  struct elf_file *again = elf_file_open(binary->path);
  return (struct located){again, again ? debug_file_of(again) : NULL, NULL};
}

bool heap_inspection_write(struct heap_inspection *self, const char *path, GError **error) {
  static const struct search_places hurried = {.is_hurried = true};
  const bool is_attached = self->records.ledger, is_core = self->stored == &self->core.stored;
  self->typer = typer_new();
  typer_load(self->typer, &self->stored->image, open_module_again, self);
  const bool is_analysed =
      walked_scan_analyse(&self->walked, is_attached ? &self->records : NULL, self->typer);
  progress_clear();
  if (!is_analysed)
    return FAILURE(error, self->walked.scan.space.has_failed
                              ? "no room to list its blocks, in memory or on a disk; set TMPDIR to "
                                "a folder with 80 bytes free for each block"
                              : "the records of its new blocks are damaged");
  struct profile *recording =
      is_attached ? profile_load((char *[]){(char *)path, NULL},
                                 (struct sum_options){.keeps_threads_apart = true}, error)
                  : NULL;
  if (is_attached && !recording)
    return false;
  g_autoptr(owned_profile) profile = model_of_inspection(self, recording);
  const struct named_profile named = {
      is_core ? namer_new(self->places, profile, NULL, NULL)
              : namer_new(&hurried, profile, find_module_files, &self->files),
      profile_write,
      profile,
      -1,
      NULL,
      false};
  return write_output_file(path, write_with_names, &named, error);
}

void heap_inspection_close(struct heap_inspection *self) {
  progress_clear();
  walked_scan_close(&self->walked);
  g_clear_pointer(&self->typer, typer_free);
  recorded_close(&self->records);
  process_copy_close(&self->copy);
  if (self->stored == &self->core.stored)
    core_image_close(&self->core);
}
