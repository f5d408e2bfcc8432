#include "analysis/sites/waste.h"

#include "base/compiler.h"
#include "profile/footprint.h"

// The thresholds keep findings to what is worth a change of code. Without an inspection nobody has
// asked about waste, so the overhead of small blocks must be larger to be mentioned.
enum {
  LEAST_BYTES = 1024,
  SHARE_DIVISOR = 200,
  LEAST_SMALL_BLOCKS = 1000,
  UNASKED_LEAST_BYTES = 256 * 1024,
  UNASKED_SHARE_DIVISOR = 20,
};

_Static_assert(FINDING_SMALL_BLOCKS - FINDING_DUPLICATES == MEMPROF_WASTE_SMALL_BLOCKS,
               "the kinds of waste have one order");

struct summing {
  const struct analysis *analysis;
  GArray *changes, *parts; // Of struct waste: by change, and by change, site and owner.
  struct index change_index, part_index;
};

// Adds a row to the sum in `sums` that has this key, and returns that sum's number.
static uint32_t add_under(struct index *index, GArray *sums, struct waste key,
                          const struct waste *row) {
  const uint32_t number = index_intern(index, sums, &key, offsetof(struct waste, bytes));
  waste_add(&g_array_index(sums, struct waste, number), row);
  return number;
}

// A struct is changed for all its owners. Otherwise the owning field is what a change is made to,
// and without one the site. The labels of one type, which differ in size, count as one site.
static void add_row(struct summing *self, const struct waste *row) {
  const struct analysis *analysis = self->analysis;
  const uint32_t site = analysis->stack_roles[row->id - 1].site;
  if (site == NONE)
    return;
  const bool is_of_struct =
                 row->kind == MEMPROF_WASTE_PADDING || row->kind == MEMPROF_WASTE_CONSTANT_FIELD,
             is_of_site =
                 !is_of_struct && !row->owner && !label_of_stack(analysis->profile, row->id - 1);
  const uint32_t change =
      add_under(&self->change_index, self->changes,
                (struct waste){row->type, is_of_struct ? NULL : row->owner, row->detail,
                               is_of_site ? site + 1 : 0, row->kind, .flags = row->flags},
                row);
  // A part's `detail` is no text here, but the number of its change.
  add_under(&self->part_index, self->parts,
            (struct waste){.owner = row->owner, .detail = GSIZE_TO_POINTER(change), .id = site},
            row);
}

// The size classes of all the processes, if they agree.
static enum size_classes common_classes(const struct profile *profile) {
  const bool is_linked = profile->run.flags & MEMPROF_RUN_COUNTED_ACCESSES;
  const enum size_classes classes = size_classes_of(profile->run.allocator, is_linked);
  FOR_EACH_IN(profile->processes, process, process) {
    if (size_classes_of(process->run.allocator, is_linked) != classes)
      return CLASSES_UNKNOWN;
  }
  return classes;
}

// Adds the small blocks of each stack at the peak. Where their sizes lie in several classes, each
// block is taken to have the least overhead that it can have.
static void add_small_blocks(struct summing *self) {
  const struct analysis *analysis = self->analysis;
  const struct profile *profile = analysis->profile;
  const enum size_classes classes = common_classes(profile);
  if (!classes || profile->run.sample_interval || profile->pool_name)
    return;
  FOR_EACH_STACK(stack, analysis) {
    const uint64_t blocks = MEASURE(profile, stack, figures.peak_blocks),
                   bytes = MEASURE(profile, stack, figures.peak_bytes),
                   largest = MEASURE(profile, stack, mib.max_size),
                   least = footprint(classes, MEASURE(profile, stack, mib.min_size));
    if (!blocks || blocks >> MP_ADDRESS_BITS || largest > LARGEST_SMALL_BLOCK ||
        least > footprint(classes, largest))
      continue;
    const uint64_t headers = classes == CLASSES_OF_GLIBC ? blocks * sizeof(uint64_t) : 0,
                   whole = MAX(blocks * least, saturating_add(bytes, headers));
    if (!has_high_overhead(bytes, whole))
      continue;
    const struct block_type *type = analysis->labels ? analysis->labels[stack].type : NULL;
    add_row(self,
            &(struct waste){type ? type->name : NULL, .id = stack + 1, MEMPROF_WASTE_SMALL_BLOCKS,
                            .bytes = whole - bytes, .count = blocks});
  }
}

static int more_bytes_first(const void *left, const void *right) {
  return COMPARE(((const struct finding *)right)->bytes, ((const struct finding *)left)->bytes);
}

// Returns a finding for each change, with the site and the owner of its largest part.
static GArray *list_changes(const struct summing *self) {
  GArray *all = g_array_sized_new(FALSE, FALSE, sizeof(struct finding), self->changes->len);
  FOR_EACH_IN(self->changes, waste, change) {
    const struct finding finding = {FINDING_DUPLICATES + change->kind, .bytes = change->bytes,
                                    .blocks = change->count, .waste = *change};
    g_array_append_val(all, finding);
  }
  FOR_EACH_IN(self->parts, waste, part) {
    struct finding *finding = &g_array_index(all, struct finding, GPOINTER_TO_SIZE(part->detail));
    if (part->bytes <= finding->site_bytes)
      continue;
    finding->site_bytes = part->bytes;
    finding->site = analysis_site(self->analysis, part->id);
    finding->waste.owner = part->owner;
  }
  g_array_sort(all, more_bytes_first);
  return all;
}

void find_waste(const struct analysis *analysis, size_t limit, GArray *findings) {
  const struct profile *profile = analysis->profile;
  const bool is_asked = profile->inspection.waste || profile->inspection.kept.process_count;
  g_autoptr(GArray) changes = g_array_new(FALSE, FALSE, sizeof(struct waste)),
                    parts = g_array_new(FALSE, FALSE, sizeof(struct waste));
  struct summing self = {analysis, changes, .parts = parts};
  if (profile->inspection.waste)
    FOR_EACH_IN(profile->inspection.waste, waste, row) { add_row(&self, row); }
  else if (!is_inspected(profile) && profile->has_extension)
    add_small_blocks(&self);
  g_autoptr(GArray) all = list_changes(&self);
  const uint64_t heap = analysis->totals.values[usual_metric(profile)],
                 least = is_asked ? MAX(LEAST_BYTES, heap / SHARE_DIVISOR)
                                  : MAX(UNASKED_LEAST_BYTES, heap / UNASKED_SHARE_DIVISOR);
  size_t shown[MEMPROF_WASTE_SMALL_BLOCKS + 1] = {0};
  FOR_EACH_IN(all, finding, finding) {
    if (finding->bytes >= least &&
        (finding->kind != FINDING_SMALL_BLOCKS || finding->blocks >= LEAST_SMALL_BLOCKS) &&
        shown[finding->waste.kind]++ < (limit ?: SIZE_MAX))
      g_array_append_val(findings, *finding);
  }
  index_clear(&self.change_index);
  index_clear(&self.part_index);
}
