#include "ledger/snapshot_resident.h"

#include "base/bytes.h"
#include "ledger/reading.h"

typedef void visitor(void *context, mp_ref entry, struct memprof_resident_figures figures,
                     const struct mp_mapper *mapper);

static void for_each_stack(const struct mp_ledger_view *view, size_t ledger_size, visitor *visit,
                           void *context) {
  const struct mp_resident *resident = &view->header->resident;
  const struct mp_mapper *mapper;
  size_t steps = ledger_size / sizeof *mapper;
  for (mp_ref ref = MP_ACQUIRE(resident->newest_mapper);
       (mapper = mp_ledger_check(view, ref, sizeof *mapper)) && mp_take_step(&steps);
       ref = MP_LOAD(mapper->older))
    if (MP_LOAD(mapper->rss_sample_number) == MP_LOAD(resident->rss_sample_number) &&
        MP_LOAD(mapper->bytes))
      visit(context, MP_LOAD(mapper->entry),
            (struct memprof_resident_figures){.mapped = MP_LOAD(mapper->bytes)}, mapper);
  for (size_t index = 0; index < MP_PIN_CAPACITY && MP_LOAD(resident->pins[index].entry); index++)
    visit(context, MP_LOAD(resident->pins[index].entry), resident->pins[index].figures, NULL);
}

static void count_stack(void *count, mp_ref entry, struct memprof_resident_figures figures,
                        const struct mp_mapper *mapper) {
  (void)entry, (void)figures, (void)mapper;
  ++*(size_t *)count;
}

size_t mp_count_resident_stacks(const struct mp_ledger_view *view, size_t ledger_size) {
  size_t count = 0;
  for_each_stack(view, ledger_size, count_stack, &count);
  return count;
}

struct gathering {
  struct mp_snapshot *snapshot;
  struct memprof_resident_stack *stacks;
  size_t capacity;
};

static void add_stack(void *context, mp_ref ref, struct memprof_resident_figures figures,
                      const struct mp_mapper *mapper) {
  const struct gathering *gathering = context;
  struct mp_snapshot *snapshot = gathering->snapshot;
  const struct mp_stack_entry *entry =
      mp_ledger_check(snapshot->view, ref, offsetof(struct mp_stack_entry, tally));
  if (!entry || snapshot->source.resident_stack_count == gathering->capacity)
    return;
  const size_t index = snapshot->source.resident_stack_count++;
  struct memprof_resident_stack *stack = &gathering->stacks[index];
  *stack = (struct memprof_resident_stack){MP_LOAD(entry->depth), MP_LOAD(entry->flags),
                                           MP_LOAD(entry->thread_name), "", figures};
  if (mapper)
    mp_move(stack->name, mapper->name, sizeof stack->name - 1);
  snapshot->resident_entries[index] = ref;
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

  struct gathering gathering = {snapshot, workspace, plan->resident_stack_count};
  snapshot->resident_entries = (mp_ref *)(gathering.stacks + gathering.capacity);
  source->resident_stacks = gathering.stacks;
  source->resident_frames = frames_at;
  for_each_stack(snapshot->view, plan->ledger_size, add_stack, &gathering);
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
