#include "analysis/highlights.h"

#include "base/compiler.h"
#include "format/raw_writer.h"
#include "profile/resident.h"

enum {
  // A ranking of bytes needs a tenth of the whole, since less does not explain the program's size.
  RANKING_DIVISOR = 10,
  // A leak is a bug and may grow with the input, so a hundredth of the heap is enough, or a size
  // that no one-time setup loses.
  LEAK_DIVISOR = 100,
  LARGE_LEAK = 64 << 10,
  // A finding comes with its remedy, so it is worth reading for a fiftieth of the heap.
  FINDING_DIVISOR = 50,
  // At some tens of nanoseconds each, fewer allocations take no time that a user would notice.
  MANY_ALLOCATIONS = 100000
};

// Fills in `resident` and `repeated`. The kernel does not say which part a shared page is in, so
// the parts that are usually shared take as many as they can hold.
static void divide_shared_pages(struct highlights *self, const struct profile *profile) {
  static const enum memprof_resident_part usual_order[] = {
      MEMPROF_IN_FILES, MEMPROF_IN_MAPPINGS,  MEMPROF_IN_STATIC, MEMPROF_IN_OTHER,
      MEMPROF_IN_HEAP,  MEMPROF_IN_ALLOCATOR, MEMPROF_IN_STACKS};
  const struct memprof_picture *rss_sample = self->rss_sample;
  const uint64_t total = mp_rss_sample_total(rss_sample);
  self->resident = profile->run.process_count > 1 && rss_sample->proportional
                       ? MIN(rss_sample->proportional, total)
                       : total;
  // Processes outside the profile take shares too, but no sum is less than its largest term.
  if (self->largest_process)
    self->resident = MAX(self->resident, MIN(self->largest_process->own_peak_rss, total));
  uint64_t rest = total - self->resident;
  for (size_t index = 0; index < G_N_ELEMENTS(usual_order); index++)
    rest -= self->repeated[usual_order[index]] = MIN(rest, rss_sample->parts[usual_order[index]]);
}

// The size of a part of the RSS, without the pages that may be counted more than once.
static uint64_t own_size(const struct highlights *self, size_t part) {
  return self->rss_sample->parts[part] - self->repeated[part];
}

// The largest part of the RSS other than `excluded`.
static enum memprof_resident_part largest_part(const struct highlights *self, size_t excluded) {
  size_t largest = excluded ? 0 : 1;
  for (size_t part = 0; part < MEMPROF_IN_PROFILER; part++)
    if (part != excluded && own_size(self, part) > own_size(self, largest))
      largest = part;
  return largest;
}

// The process with the highest RSS, or the highest heap where the RSS is unknown.
static const struct process *largest_process(const struct profile *profile) {
  const struct process *largest = NULL;
  FOR_EACH_IN(profile->processes, process, process) {
    if (!largest || (COMPARE(process->own_peak_rss, largest->own_peak_rss)
                         ?: COMPARE(process->peak_bytes, largest->peak_bytes)) > 0)
      largest = process;
  }
  return largest;
}

// Finds the site, and the part of an RSS, that rise fastest.
static void find_fastest(struct highlights *self, const struct growth *growth) {
  FOR_EACH_IN(growth->sites, growing_site, site) {
    if (!self->fastest_site || site->trend.rate > self->fastest_site->trend.rate)
      self->fastest_site = site;
  }
  for (size_t number = 0; number < growth->series->len; number++) {
    const struct series *series = growth->series->pdata[number];
    for (size_t index = 0; series->rss && index < series->rss->count; index++) {
      const struct followed_part *part = &series->rss->parts[index];
      if (part->trend.kind && part->part <= FOLLOWED_MALLOC &&
          (!self->fastest_part || part->trend.rate > self->fastest_part->trend.rate))
        self->fastest_rss = series, self->fastest_part = part;
    }
  }
}

struct highlights find_highlights(const struct analysis *analysis) {
  const struct profile *profile = analysis->profile;
  const enum metric usual = usual_metric(profile);
  struct highlights self = {
      .rss_sample =
          has_filters(analysis->options) || profile->pool_name ? NULL : profile_rss_sample(profile),
      .heap_metric = usual,
      .lead_metric = usual,
      .heap = metric_is_in(profile, usual) ? analysis->totals.values[usual] : 0};
  if (profile->processes->len > 1 && profile->has_extension)
    self.largest_process = largest_process(profile);
  if (self.rss_sample) {
    divide_shared_pages(&self, profile);
    self.largest_part = largest_part(&self, MEMPROF_IN_PROFILER);
    self.second_part = largest_part(&self, self.largest_part);
  }
  if (metric_matters(analysis, &self, METRIC_MAPPED) &&
      (self.rss_sample ? own_size(&self, MEMPROF_IN_MAPPINGS) > own_size(&self, MEMPROF_IN_HEAP)
                       : analysis->totals.values[METRIC_MAPPED] > self.heap))
    self.lead_metric = METRIC_MAPPED;
  if (analysis->growth)
    find_fastest(&self, analysis->growth);
  return self;
}

bool metric_matters(const struct analysis *analysis, const struct highlights *self,
                    enum metric metric) {
  const uint64_t *totals = analysis->totals.values, total = totals[metric];
  if (!metric_is_in(analysis->profile, metric) || !total)
    return false;
  if (metric == METRIC_LOST)
    return total >= MIN(LARGE_LEAK, self->heap / LEAK_DIVISOR);
  if (!metrics[metric].is_bytes)
    return total >= MAX(MANY_ALLOCATIONS, totals[METRIC_ALLOCATIONS] / RANKING_DIVISOR);
  if (metric == METRIC_MAPPED || metric == self->heap_metric)
    return total >= MAX(self->resident, self->heap) / RANKING_DIVISOR;
  return total >= self->heap / RANKING_DIVISOR;
}

const struct site *top_site(const struct analysis *analysis, enum metric metric) {
  if (!metric_is_in(analysis->profile, metric))
    return NULL;
  g_autoptr(GPtrArray) ranking = rank_sites(analysis, metric, 1);
  return ranking->len ? ranking->pdata[0] : NULL;
}

uint64_t bytes_at_stake(const struct finding *finding) {
  return finding->kind == FINDING_FRAGMENTATION ? finding->pinned_bytes
         : finding->kind == FINDING_REGROWN     ? 0 // It costs time.
                                                : MAX(finding->bytes, finding->waste.bytes);
}

// Orders findings by the memory at stake, and then by the bytes that they concern.
static int more_at_stake_first(const void *left, const void *right) {
  const struct finding *first = left, *second = right;
  return COMPARE(bytes_at_stake(second), bytes_at_stake(first))
             ?: COMPARE(second->bytes, first->bytes);
}

GArray *important_findings(const struct analysis *analysis, const struct highlights *self) {
  enum { OF_EACH_KIND = 2 };
  GArray *findings = find_findings(analysis, USUAL_FINDINGS, OF_EACH_KIND);
  for (guint index = findings->len; index--;) {
    const struct finding *finding = &g_array_index(findings, struct finding, index);
    // Copying matters once it moves more than the whole heap.
    if (finding->kind == FINDING_REGROWN
            ? finding->bytes < MAX(self->heap, MP_MIB)
            : bytes_at_stake(finding) < MAX(self->heap, self->resident / 2) / FINDING_DIVISOR)
      g_array_remove_index(findings, index);
  }
  g_array_sort(findings, more_at_stake_first);
  return findings;
}
