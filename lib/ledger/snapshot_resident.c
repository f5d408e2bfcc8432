#include "ledger/snapshot_resident.h"

#include "base/bytes.h"
#include "ledger/reading.h"

// Appends a stack to the snapshot, unless all `capacity` are in use. `mapper` may be NULL.
static void add_stack(struct mp_snapshot *snapshot, size_t capacity, mp_ref ref,
                      struct memprof_resident_figures figures, const struct mp_mapper *mapper) {
  const struct mp_stack_entry *entry =
      mp_ledger_check(snapshot->view, ref, offsetof(struct mp_stack_entry, tally));
  if (!entry || snapshot->source.resident_stack_count == capacity)
    return;
  const size_t index = snapshot->source.resident_stack_count++;
  struct memprof_resident_stack *stack = &snapshot->resident_stacks[index];
  *stack = (struct memprof_resident_stack){MP_LOAD(entry->depth), MP_LOAD(entry->flags),
                                           MP_LOAD(entry->thread_name), "", figures};
  if (mapper)
    mp_move(stack->name, mapper->name, sizeof stack->name - 1);
  snapshot->resident_entries[index] = ref;
}

// Returns the number of stacks that have mapped or pinned resident pages. If `snapshot` is not
// NULL, it also adds up to `capacity` of them to that.
static size_t list_stacks(const struct mp_ledger_view *view, size_t ledger_size,
                          struct mp_snapshot *snapshot, size_t capacity) {
  const struct mp_resident *resident = &view->header->resident;
  const struct mp_mapper *mapper;
  size_t steps = ledger_size / sizeof *mapper, count = 0;
  for (mp_ref ref = MP_ACQUIRE(resident->newest_mapper);
       (mapper = mp_ledger_check(view, ref, sizeof *mapper)) && mp_take_step(&steps);
       ref = MP_LOAD(mapper->older)) {
    const uint64_t dump_number = MP_LOAD(mapper->dump_number);
    struct memprof_resident_figures figures = {0};
    if (MP_LOAD(mapper->rss_sample_number) == MP_LOAD(resident->rss_sample_number))
      figures.mapped = MP_LOAD(mapper->bytes);
    if (dump_number == MP_LOAD(resident->dump_number))
      figures.mapped_at_dump = MP_LOAD(mapper->bytes_at_dump);
    // A series takes its stacks from its last profile, so that lists those of earlier dumps too.
    const bool is_listed = figures.mapped || dump_number;
    count += is_listed;
    if (is_listed && snapshot)
      add_stack(snapshot, capacity, MP_LOAD(mapper->entry), figures, mapper);
  }
  for (const struct mp_pin *pin = resident->pins;
       pin < resident->pins + MP_PIN_CAPACITY && MP_LOAD(pin->entry); pin++, count++)
    if (snapshot)
      add_stack(snapshot, capacity, MP_LOAD(pin->entry), pin->figures, NULL);
  return count;
}

size_t mp_count_resident_stacks(const struct mp_ledger_view *view, size_t ledger_size) {
  return list_stacks(view, ledger_size, NULL, 0);
}

static const uint64_t *frames_at(void *context, size_t index, size_t depth) {
  struct mp_snapshot *snapshot = context;
  mp_stack_entry_frames(snapshot->view, snapshot->resident_entries[index], depth, snapshot->frames);
  return snapshot->frames;
}

void mp_gather_resident(struct mp_snapshot *snapshot, const struct mp_snapshot_plan *plan,
                        void *workspace) {
  const struct mp_resident *resident = &snapshot->view->header->resident;
  struct mp_profile_source *source = &snapshot->source;
  const size_t others = mp_min(MP_LOAD(resident->rss_sample_count), MP_RSS_SAMPLE_CAPACITY);
  snapshot->rss_samples[0] = resident->highest;
  mp_move(snapshot->rss_samples + 1, resident->rss_samples, others * sizeof *resident->rss_samples);
  source->rss_samples = snapshot->rss_samples;
  source->rss_sample_count = MP_LOAD(resident->rss_sample_number) ? 1 + others : 0;
  source->named = snapshot->named;
  for (size_t index = 0; index < MP_COUNT(resident->named); index++)
    if (MP_LOAD(resident->named[index].bytes))
      snapshot->named[source->named_count++] = resident->named[index];

  source->resident_stacks = snapshot->resident_stacks = workspace;
  snapshot->resident_entries = (mp_ref *)(snapshot->resident_stacks + plan->resident_stack_count);
  source->resident_frames = frames_at;
  list_stacks(snapshot->view, plan->ledger_size, snapshot, plan->resident_stack_count);
}

void mp_conclude_resident(struct mp_snapshot *snapshot) {
  const uint64_t total = mp_rss_sample_total(snapshot->rss_samples);
  const uint64_t peak = mp_excess(snapshot->run.peak_resident_size,
                                  MP_LOAD(snapshot->view->header->resident.most_profiler));
  snapshot->rss_samples->ceiling = mp_max(peak, total);
  if (snapshot->run.flags & MEMPROF_RUN_RESIDENT_IN_DOUBT || !snapshot->run.peak_resident_size ||
      mp_excess(peak, total) > total / 10 + 2 * MP_MIB)
    snapshot->rss_samples->flags |= MEMPROF_PICTURE_TOO_LOW;
}
