#include "inspect/model.h"

#include "base/command_line.h"
#include "detour/code.h"
#include "heap/allocators/free_memory.h"
#include "launch/arguments.h"
#include "ledger/reading.h"
#include "profile/inspected.h"
#include "resident/rss_sample.h"

#include <string.h>

// The core, or NULL for a running process.
static const struct core_image *core_of(const struct heap_inspection *self) {
  return self->stored == &self->core.stored ? &self->core : NULL;
}

// Returns an inspected_module for each executable segment.
static GArray *list_modules(const struct heap_inspection *self) {
  const struct process_image *image = &self->stored->image;
  GArray *list = g_array_new(FALSE, FALSE, sizeof(struct inspected_module));
  FOR_EACH_MODULE(module, image) {
    struct module_header header;
    uint64_t bias;
    const size_t number = (size_t)(module - (const struct image_module *)image->modules.items);
    const struct elf_file *binary = stored_image_binary(self->stored, module, &bias);
    const char *build_id =
        binary          ? binary->build_id
        : core_of(self) ? g_array_index(self->core.modules, struct core_module, number).build_id
                        : "";
    if (!module_header_read(&header, image, module->range.start))
      continue;
    for (const Elf64_Phdr *load = header.loads; load < header.loads + header.load_count; load++) {
      const struct inspected_module added = {.path = module->path,
                                             .build_id = build_id,
                                             .bias = header.bias,
                                             .code = {load->p_vaddr, load->p_memsz},
                                             .is_program = module == image->program};
      if (load->p_flags & PF_X)
        g_array_append_val(list, added);
    }
  }
  return list;
}

// Returns an inspected_blocks for each label. `stacks` receives the arrays of their frames.
static GArray *list_groups(const struct heap_inspection *self, GPtrArray *stacks) {
  GArray *list = g_array_new(FALSE, FALSE, sizeof(struct inspected_blocks));
  FOR_EACH_IN_ARRAY(struct block_label, label, self->walked.labels) {
    struct inspected_blocks group = {type_tally_result(&label->types),
                                     label->min_size,
                                     label->max_size,
                                     label->bytes,
                                     label->types.blocks,
                                     .depth = 0};
    if (label->key.entry) {
      const struct mp_stack_entry *entry = mp_ledger_check(
          self->records.ledger, (mp_ref)label->key.entry, offsetof(struct mp_stack_entry, tally));
      uint64_t *frames = g_new(uint64_t, (group.depth = MP_LOAD(entry->depth)) + 1);
      mp_stack_entry_frames(self->records.ledger, (mp_ref)label->key.entry, group.depth, frames);
      g_ptr_array_add(stacks, frames);
      group.frames = frames;
    }
    g_array_append_val(list, group);
  }
  return list;
}

// Returns an inspected_retainer for each row of the scan.
static GArray *list_retainers(const struct heap_scan *scan) {
  const struct mp_scan_row *rows = scan->rows.items;
  GArray *list = g_array_new(FALSE, FALSE, sizeof(struct inspected_retainer));
  for (const struct mp_scan_row *row = rows; rows && row < rows + scan->rows.count; row++) {
    struct inspected_retainer added = {row->retainer, *row->thread_name ? row->thread_name : NULL};
    added.row.subject -= row->retainer.kind < MEMPROF_HOLDER_GLOBAL;
    g_array_append_val(list, added);
  }
  return list;
}

// Returns a memprof_bin for each arena or size class.
static GArray *list_bins(const struct walked_heap *heap) {
  GArray *list = g_array_new(FALSE, FALSE, sizeof(struct memprof_bin));
  FOR_EACH_IN_ARRAY(struct allocator_bin, bin, heap->bins) {
    struct memprof_bin added = {
        .used = bin->usage.used, .free = bin->usage.free, .returnable = bin->usage.returnable};
    g_strlcpy(added.allocator, bin->allocator, sizeof added.allocator);
    g_strlcpy(added.name, bin->usage.name, sizeof added.name);
    g_array_append_val(list, added);
  }
  return list;
}

// Sums up what each allocator could give back.
static void sum_free_memory(const struct walked_heap *heap, struct memprof_free_memory *rows) {
  struct free_memory_sum sum = {.sizes = {0}};
  FOR_EACH_IN_ARRAY(struct allocator_bin, bin, heap->bins) {
    free_memory_add(&sum, bin->allocator, &bin->usage);
  }
  free_memory_finish(&sum, heap->unwalked_bytes, 0, rows);
}

// What the notes need to say how complete the figures are.
static struct memprof_inspection facts_of(const struct heap_inspection *self) {
  const struct walked_heap *heap = &self->walked.heap;
  struct memprof_inspection facts = {
      .flags = (core_of(self) ? MEMPROF_INSPECTED_CORE : MEMPROF_INSPECTED_PROCESS) |
               (self->core.is_truncated ? MEMPROF_INSPECTED_TRUNCATED : 0) |
               (heap->allocators->len ? 0 : MEMPROF_INSPECTED_UNKNOWN_HEAP) |
               (self->is_uncopied ? MEMPROF_INSPECTED_UNCOPIED : 0) |
               (self->walked.may_lack_mapping ? MEMPROF_INSPECTED_WITH_GAP : 0) |
               (heap->is_busy ? MEMPROF_INSPECTED_BUSY : 0),
      .stopped_time = (uint64_t)self->copy.pause.total,
      .unwalked = heap->unwalked_bytes,
      .threads_without_registers = self->stored->unknown_threads,
      .unreached_bytes = self->walked.unreached_bytes,
      .unreached_blocks = self->walked.unreached_blocks};
  FOR_EACH_IN_ARRAY(struct allocator_bin, bin, heap->bins) {
    facts.cached += MIN(bin->usage.cached, bin->usage.free);
  }
  for (size_t cause = 0; cause < MISSING_CAUSES; cause++)
    facts.unreadable += self->stored->missing_bytes[cause];
  if (heap->unknown_versions->len)
    g_strlcpy(facts.unknown_version, *heap->unknown_versions->pdata, sizeof facts.unknown_version);
  return facts;
}

// Tells one program image from another with the same process id. The kernel gives each new random
// addresses.
static uint64_t identity_of(const struct heap_inspection *self) {
  const struct process_image *image = &self->stored->image;
  uint64_t hash = hash_add(1, (uint64_t)self->id);
  if (image->program)
    hash = hash_add(hash_text(hash, image->program->path), image->program->range.start);
  FOR_EACH_REGION(region, image) {
    if (!strcmp(region->path, "[stack]"))
      hash = hash_add(hash, mp_range_end(region->range));
  }
  return hash ?: 1;
}

// Stores the command line in `header`, with its secrets masked.
static void store_command(const struct heap_inspection *self, struct mp_ledger_header *header) {
  if (!core_of(self)) {
    arguments_store(header, self->copy.pause.live->folder, true);
    return;
  }
  g_autofree char *words = g_strdelimit(g_strdup(self->core.command), " ", '\0');
  header->command_size =
      (uint32_t)mp_mask_arguments(header->command, PATH_MAX, words, strlen(self->core.command) + 1);
}

// Takes the RSS sample, and returns the number of entries in `named`, or -1 if there is no sample.
static ssize_t sample_rss(const struct heap_inspection *self, struct memprof_picture *rss_sample,
                          struct memprof_named named[2 * MP_NAMED_CAPACITY]) {
  const struct walked_scan *walked = &self->walked;
  const GArray *claimed = walked->heap.allocator_memory;
  const struct mp_walked_heap heap = {(const struct mp_range *)claimed->data, claimed->len,
                                      (const struct mp_range *)walked->large_blocks->data,
                                      walked->large_blocks->len, walked->live_bytes};
  if (core_of(self) ||
      !mp_rss_sample_unrecorded(self->copy.pause.live->folder,
                                walked->heap.allocators->len ? &heap : NULL, rss_sample, named))
    return -1;
  ssize_t count = 0;
  for (size_t index = 0; index < (size_t)2 * MP_NAMED_CAPACITY; index++)
    if (named[index].bytes)
      named[count++] = named[index];
  return count;
}

struct profile *model_of_inspection(const struct heap_inspection *self, struct profile *recording) {
  g_autoptr(GPtrArray) stacks = g_ptr_array_new_with_free_func(g_free);
  g_autoptr(GArray) modules = list_modules(self), groups = list_groups(self, stacks),
                    retainers = list_retainers(&self->walked.scan),
                    bins = list_bins(&self->walked.heap);
  struct memprof_picture rss_sample;
  struct memprof_named named[2 * MP_NAMED_CAPACITY];
  const ssize_t named_count = sample_rss(self, &rss_sample, named);
  struct mp_ledger_header *header =
      g_aligned_alloc0(1, sizeof *header, _Alignof(struct mp_ledger_header));
  store_command(self, header);
  struct profile *profile = profile_of_inspection(
      recording, &(struct inspected){.facts = facts_of(self),
                                     .allocator = main_allocator(&self->walked.heap),
                                     .marking = self->walked.scan.outcome,
                                     .retention = self->walked.scan.retention,
                                     .process_id = (uint64_t)self->id,
                                     .fatal_signal = (uint64_t)self->core.notes.signal,
                                     .identity = identity_of(self),
                                     .command = header->command,
                                     .command_size = header->command_size,
                                     .modules = (const struct inspected_module *)modules->data,
                                     .groups = (const struct inspected_blocks *)groups->data,
                                     .retainers = (struct inspected_retainer *)retainers->data,
                                     .fields = self->walked.fields,
                                     .bins = (const struct memprof_bin *)bins->data,
                                     .rss_sample = named_count < 0 ? NULL : &rss_sample,
                                     .named = named,
                                     .waste = self->walked.waste.rows,
                                     .module_count = modules->len,
                                     .group_count = groups->len,
                                     .retainer_count = retainers->len,
                                     .bin_count = bins->len,
                                     .named_count = (size_t)MAX(named_count, 0)});
  if (!recording)
    memcpy(profile->run.title, header->run.title, sizeof profile->run.title);
  if (named_count >= 0) // A core does not say which pages were resident.
    sum_free_memory(&self->walked.heap, profile->resident.free_memory);
  g_aligned_free(header);
  return profile;
}
