#include "views/report_verdict.h"

#include "analysis/highlights.h"
#include "analysis/remedies.h"
#include "analysis/sites/waste.h"
#include "base/compiler.h"
#include "profile/processes.h"
#include "support/text.h"
#include "views/growth.h"
#include "views/inspection.h"
#include "views/kept_inspection.h"
#include "views/resident.h"
#include "views/summary.h"
#include "views/types.h"
#include "views/wrapping.h"

// In columns. With names of this length, a sentence takes two lines at most.
enum { NAME_WIDTH = 70 };

// The state while a verdict is put into words.
struct wording {
  const struct analysis *analysis;
  const struct profile *profile;
  struct highlights found;
  GPtrArray *lines;
  GArray *concerns; // Of struct concern. They follow `lines`, the largest first.
};

// A sentence on memory that is lost, growing or wasted.
struct concern {
  uint64_t bytes;
  char *text;
};

#define ADD_CONCERN(self, bytes, ...)                                                              \
  g_array_append_vals((self)->concerns, (&(struct concern){bytes, g_strdup_printf(__VA_ARGS__)}), 1)

// A name that is cut to fit a sentence. The result is interned.
static const char *brief(const char *name) {
  g_autofree char *whole = printable(name), *text = shortened(whole, NAME_WIDTH);
  return g_intern_string(text);
}

// The site as "function (file:line)" or "function in module", or its label. The result is interned.
static const char *site_name(const struct analysis *analysis, const struct site *site) {
  const struct call *call = analysis_call(analysis, site->call);
  if (site_label(analysis, site))
    return brief(site_label(analysis, site));
  g_autofree char *text =
      call->file ? g_strdup_printf(call->line ? "%s (%s:%d)" : "%s (%s)", brief(call->name),
                                   brief(base_name(call->file)), call->line)
      : call->full_name && !call->is_label
          ? g_strdup_printf("%s in %s", brief(call->name), brief(call->module_name))
          : g_strdup(brief(call->name));
  return g_intern_string(text);
}

// An amount of a metric, marked if it is an estimate.
static struct words amount(const struct wording *self, enum metric metric, uint64_t value) {
  return words_of("%s%s", metric == METRIC_IDLE ? "~" : estimate_mark(self->profile, metric),
                  amount_in_words(metric, value).text);
}

// Whose memory the figures are, as the subject of a sentence.
static char *subject_of(const struct wording *self) {
  const struct profile *profile = self->profile;
  if (has_stack_filters(self->analysis->options))
    return g_strdup("The stacks that match the filters");
  if (self->analysis->options->scopes)
    return g_strdup("The chosen scopes");
  if (profile->pool_name)
    return g_strdup_printf("The pool %s", brief(profile->pool_name));
  if (profile->run.process_count > 1)
    return g_strdup_printf("%s processes", count_in_words(profile->run.process_count).text);
  const struct process *process = profile_process(profile, 0);
  return g_strdup(process->command ? brief(process->name) : "The program");
}

// Whether some of the program's blocks are missing from the heap's peak.
static bool is_partly_recorded(const struct profile *profile) {
  return profile->run.flags &
         (MEMPROF_RUN_ATTACHED | MEMPROF_RUN_PAUSED | MEMPROF_RUN_FOREIGN_ALLOCATOR);
}

// The size of the heap, as a predicate.
static char *heap_in_words(const struct wording *self) {
  const struct profile *profile = self->profile;
  const enum metric metric = self->found.heap_metric;
  const struct words size = amount(self, metric, self->found.heap);
  if (!metric_is_in(profile, metric))
    return g_strdup("held a heap of unknown size");
  if (metric == METRIC_BYTES)
    return g_strdup_printf("allocated %s in all", size.text);
  if (metric == METRIC_LEAKED)
    return g_strdup_printf("held %s%s of live heap",
                           doubt_about_inspection(profile, metric) ? "at least " : "", size.text);
  const char *when = has_stack_filters(self->analysis->options) && !self->analysis->options->scopes
                         ? "the whole heap's peak"
                     : profile->run.process_count > 1 ? "their peaks"
                                                      : "the peak";
  return g_strdup_printf("held %s%s at %s%s", size.text, profile->pool_name ? "" : " of heap", when,
                         profile->run.flags & MEMPROF_RUN_ATTACHED
                             ? " (only blocks from after attaching)"
                         : is_partly_recorded(profile) ? " (only the blocks that were recorded)"
                                                       : "");
}

// Says how large the program was.
static void say_size(struct wording *self) {
  const struct memprof_picture *rss_sample = self->found.rss_sample;
  g_autofree char *subject = subject_of(self), *heap = heap_in_words(self);
  const bool is_sum = self->profile->run.process_count > 1;
  if (!rss_sample) {
    ADD_TEXT(self->lines, "%s %s%s.", subject, heap, is_sum ? ", added up" : "");
    return;
  }
  const struct process *largest = self->found.largest_process;
  const char *least = rss_sample->flags & MEMPROF_PICTURE_TOO_LOW ? "at least " : "";
  if (is_sum)
    ADD_TEXT(self->lines, "%s total about %s resident (%s), and %s.", subject,
             bytes_in_words(MAX(self->found.resident, largest ? largest->own_peak_rss : 0)).text,
             rss_sample->proportional ? "shared pages apportioned" : "shared pages in each", heap);
  else if (rss_sample->flags & MEMPROF_PICTURE_AT_INSPECTION)
    ADD_TEXT(self->lines, "%s had %s%s resident when it was inspected, and %s.", subject, least,
             bytes_in_words(self->found.resident).text, heap);
  else
    ADD_TEXT(self->lines, "%s reached %s%s resident, and %s.", subject, least,
             bytes_in_words(briefly_resident(rss_sample)).text, heap);
}

// Names the largest of several processes.
static void say_largest_process(struct wording *self) {
  const struct process *process = self->found.largest_process;
  if (!process || !self->found.rss_sample || !process->own_peak_rss || !process->run.process_id)
    return;
  ADD_TEXT(self->lines, "The largest is %s (pid %lu), with %s resident.", brief(process->name),
           process->run.process_id, bytes_in_words(process->own_peak_rss).text);
}

// A part of the RSS with its size. Where the sum may count some of its pages repeatedly, that size
// is an upper bound.
static char *part_in_words(const struct wording *self, enum memprof_resident_part part) {
  static const char *const nouns[MEMPROF_IN_PROFILER] = {
      [MEMPROF_IN_HEAP] = "the heap",
      [MEMPROF_IN_ALLOCATOR] = "the allocator's free memory and overhead",
      [MEMPROF_IN_MAPPINGS] = "mapped memory",
      [MEMPROF_IN_FILES] = "code and data from files",
      [MEMPROF_IN_STACKS] = "thread stacks",
      [MEMPROF_IN_STATIC] = "static data",
      [MEMPROF_IN_OTHER] = "memory of unknown origin"};
  const struct memprof_picture *rss_sample = self->found.rss_sample;
  const uint64_t size = rss_sample->parts[part];
  return g_strdup_printf(
      "%s (%s%s%s)",
      part == MEMPROF_IN_OTHER && !is_part_known(rss_sample, MEMPROF_IN_HEAP)
          ? "the heap and other anonymous memory"
      : part == MEMPROF_IN_ALLOCATOR && rss_sample->flags & MEMPROF_PICTURE_OUR_ALLOCATOR
          ? "the overhead of the linked runtime's allocator"
          : nouns[part],
      self->found.repeated[part] > size / NOTABLE_SHARE_DIVISOR ? "up to " : "",
      part <= MEMPROF_IN_ALLOCATOR && self->profile->run.sample_interval ? "~" : "",
      bytes_in_words(MIN(size, self->found.resident)).text);
}

// Says which parts of the RSS are the largest.
static void say_parts(struct wording *self) {
  enum { SECOND_DIVISOR = 10 }; // A second part that is smaller explains nothing.
  const struct highlights *found = &self->found;
  const struct memprof_picture *rss_sample = found->rss_sample;
  if (!rss_sample || !found->resident)
    return;
  const uint64_t repeated = mp_rss_sample_total(rss_sample) - found->resident;
  const bool is_most =
                 mp_excess(rss_sample->parts[found->largest_part], repeated) > found->resident / 2,
             has_second =
                 rss_sample->parts[found->second_part] - found->repeated[found->second_part] >=
                 found->resident / SECOND_DIVISOR,
             missed_highest = self->profile->run.process_count == 1 &&
                              !(rss_sample->flags & MEMPROF_PICTURE_AT_INSPECTION) &&
                              briefly_resident(rss_sample) > found->resident;
  g_autofree char *first = part_in_words(self, found->largest_part),
                  *second = part_in_words(self, found->second_part),
                  *whole = missed_highest ? g_strdup_printf("the %s in the highest sample",
                                                            bytes_in_words(found->resident).text)
                                          : g_strdup("the resident memory");
  ADD_TEXT(self->lines, "%s of %s is %s%s%s.", is_most ? "Most" : "The largest part", whole, first,
           has_second ? "; next is " : "", has_second ? second : "");
}

// Names the root that kept most of the site's blocks reachable. Only an inspection tells, since the
// scan at the exit sees another heap.
static void say_owner(struct wording *self, const struct site *site) {
  const struct analysis *analysis = self->analysis;
  if (!metric_is_in(self->profile, METRIC_RETAINED) || has_labels(analysis->options) ||
      !(has_kept_inspection(self->profile) || is_inspected(self->profile)))
    return;
  g_autoptr(retention_paths) all = retention_paths_new(analysis);
  const uint32_t number = all->step_of_site[analysis->stack_roles[site->first_stack].site];
  if (number == NONE)
    return;
  const struct retention_step *steps = (const struct retention_step *)all->steps->data,
                              *own = &steps[number], *root = own;
  while (root->parent != NONE)
    root = &steps[root->parent];
  if (own->bytes <= site->values[self->found.heap_metric] / 2 ||
      own->shared_blocks > own->blocks / 2)
    return;
  g_autofree char *name = describe_root(analysis, root);
  ADD_TEXT(self->lines, "At the inspection, %s of %s was reachable from %s%s%s.",
           bytes_in_words(own->bytes).text,
           analysis_call(analysis, site->call)->is_label ? "that" : "that site's memory",
           brief(name), own->field ? ", through " : "", own->field ? brief(own->field) : "");
}

// Names the site that has most of a metric.
static void say_site(struct wording *self, enum metric metric) {
  const struct analysis *analysis = self->analysis;
  const struct site *site = top_site(analysis, metric);
  if (!site || analysis->options->grouping == BY_SCOPE) // Scopes overlap, so they have no shares.
    return;
  const uint64_t value = site->values[metric], total = analysis->totals.values[metric];
  const char *whole = metric == METRIC_MAPPED ? "the mapped memory"
                      : metric == METRIC_PEAK
                          ? (has_filters(analysis->options)      ? "that heap"
                             : is_partly_recorded(self->profile) ? "the recorded heap"
                                                                 : "the peak heap")
                      : metric == METRIC_LEAKED ? "the live heap"
                                                : "what was allocated";
  const bool is_place = !is_named_by_group(analysis, site);
  const bool repeats_pages = metric == METRIC_MAPPED && self->profile->run.process_count > 1;
  ADD_TEXT(self->lines, "%s of %s is %s %s: %s%s (%s).",
           value > total / 2 ? "Most" : "The largest share", whole, is_place ? "from" : "in",
           site_name(analysis, site), amount(self, metric, value).text,
           repeats_pages ? " summed over the processes" : "", share_in_words(value, total).text);
  if (metric != METRIC_MAPPED)
    say_owner(self, site);
}

// Says if a process was ended by a signal, or came near its memory limit.
static void say_end(struct wording *self) {
  enum { NEAR_TENTHS = 9 };
  const struct process *ended = NULL, *limited = NULL;
  FOR_EACH_IN(self->profile->processes, process, process) {
    const struct memprof_run *run = &process->run;
    if (run->fatal_signal && (!ended || run->memory_flags & MEMPROF_MEMORY_OOM_KILLED ||
                              (!(ended->run.memory_flags & MEMPROF_MEMORY_OOM_KILLED) &&
                               process == self->found.largest_process)))
      ended = process;
    if (run->memory_limit && run->memory_used >= run->memory_limit / 10 * NEAR_TENTHS)
      limited = process;
  }
  if (ended) {
    g_autofree char *end = describe_end(ended);
    ADD_TEXT(self->lines, "%s ended %s.",
             ended->run.process_id && self->profile->processes->len > 1
                 ? brief(process_label(ended))
             : self->profile->run.process_count > 1 ? "A process"
                                                    : "The process",
             end);
  }
  if (limited)
    ADD_TEXT(self->lines, "The cgroup used %s of its memory limit of %s, with the profiler.",
             bytes_in_words(limited->run.memory_used).text,
             bytes_in_words(limited->run.memory_limit).text);
}

// Says what is lost. A leak that is too small to matter comes after all other concerns.
static void weigh_losses(struct wording *self) {
  const struct analysis *analysis = self->analysis;
  const struct losses *losses = &analysis->totals.losses;
  if (!metric_is_in(self->profile, METRIC_LOST))
    return;
  const bool is_partial = is_lower_bound(self->profile, METRIC_LOST);
  if (!losses->lost_blocks) {
    ADD_CONCERN(
        self, 0, "The leak scan found nothing lost%s%s%s.",
        has_filters(analysis->options) ? " among them" : "",
        is_partial ? " in the processes that it could scan" : "",
        losses->suppressed_blocks
            ? words_of(", besides %s suppressed", bytes_in_words(losses->suppressed).text).text
            : "");
    return;
  }
  const struct site *site =
      analysis->options->grouping == BY_SCOPE ? NULL : top_site(analysis, METRIC_LOST);
  const bool matters = metric_matters(analysis, &self->found, METRIC_LOST);
  const uint64_t own = site ? site->values[METRIC_LOST] : 0;
  g_autofree char *source =
      !site ? g_strdup("")
            : g_strdup_printf(
                  ", %s %s %s",
                  own == losses->lost                         ? "all"
                  : own > losses->lost / 2                    ? "mostly"
                  : site->dropped_with_all > losses->lost / 2 ? "mostly held by dropped blocks"
                  : site->dropped_with_all > own
                      ? words_of("%s of it due to dropped blocks",
                                 bytes_in_words(site->dropped_with_all).text)
                            .text
                      : words_of("%s of it", bytes_in_words(own).text).text,
                  is_named_by_group(analysis, site) ? "in" : "from", site_name(analysis, site));
  ADD_CONCERN(self, matters ? losses->lost : 0, "%s: %s%s in %s%s.",
              matters || is_partial ? "Lost" : "Lost, but little", is_partial ? "at least " : "",
              bytes_in_words(losses->lost).text, count_of(losses->lost_blocks, "block").text,
              source);
}

// The rate and the kind of a trend, and the length of the series that shows it.
static char *trend_in_words(struct trend trend, const struct series *series, const char *about) {
  return g_strdup_printf("by %s%s an hour (%s, over %s in %s)", about,
                         bytes_in_words(rate_of(trend)).text, trend_names[trend.kind],
                         count_of(series->times->len, "snapshot").text,
                         time_in_words((double)series_length(series)).text);
}

// Says what grows fastest. Growth has no end, so it comes before all other concerns.
static void weigh_growth(struct wording *self) {
  const struct growing_site *site = self->found.fastest_site;
  const struct followed_part *part = self->found.fastest_part;
  const char *about = estimate_mark(self->profile, METRIC_LEAKED);
  if (site) {
    g_autofree char *trend =
        trend_in_words(site->trend, site->series, site->is_mapped ? "" : about);
    ADD_CONCERN(self, UINT64_MAX, "Growing%s: %s, %s.",
                self->analysis->growth->sites->len > 1 ? " fastest" : "",
                site_name(self->analysis, site->site), trend);
  }
  // The RSS adds nothing if the site explains half of its rise.
  if (part && (!site || part->trend.rate > 2 * site->trend.rate)) {
    g_autofree char *trend = trend_in_words(part->trend, self->found.fastest_rss,
                                            part->part <= MEMPROF_IN_ALLOCATOR ? about : "");
    ADD_CONCERN(self, UINT64_MAX - 1, "Growing in the RSS: the part '%s', %s.",
                part->part == FOLLOWED_MALLOC ? "heap and allocator"
                                              : resident_part_names[part->part],
                trend);
  }
}

// Names the largest finding of waste, and an interpreter's pools.
static void weigh_findings(struct wording *self) {
  static const char *const nouns[FINDING_KINDS] = {[FINDING_DUPLICATES] = "duplicates",
                                                   [FINDING_UNUSED_CAPACITY] = "unused capacity",
                                                   [FINDING_PADDING] = "padding",
                                                   [FINDING_CONSTANT_FIELD] = "constant fields",
                                                   [FINDING_SMALL_BLOCKS] =
                                                       "the allocator's overhead on small blocks"};
  g_autoptr(GArray) findings = important_findings(self->analysis, &self->found);
  bool has_waste = false, has_pools = false;
  FOR_EACH_IN(findings, finding, finding) {
    const struct waste *waste = &finding->waste;
    if (finding->kind == FINDING_INTERPRETER_POOLS && !has_pools) {
      has_pools = true;
      ADD_CONCERN(self, finding->bytes, "%s keeps %s in pools of its own; %s shows their blocks.",
                  finding->interpreter->name, bytes_in_words(finding->bytes).text,
                  finding->interpreter->setting);
    } else if (is_waste(finding) && !has_waste) {
      has_waste = true;
      ADD_CONCERN(self, waste->bytes, "Wasted: about %s in %s%s%s%s%s.",
                  bytes_in_words(waste->bytes).text, nouns[finding->kind],
                  waste->type ? " of " : "", waste->type ? brief(waste->type) : "",
                  waste->owner ? " in " : "", waste->owner ? brief(waste->owner) : "");
    }
  }
}

// Says how much the allocator could return, if its free memory is a large part of the RSS.
static void weigh_free_memory(struct wording *self) {
  if (!self->found.rss_sample || !notable_slack(self->found.rss_sample))
    return;
  uint64_t most = 0;
  for (size_t index = 0; index < MEMPROF_ALLOCATOR_COUNT; index++) {
    const struct remedies remedies =
        find_remedies(self->profile, &self->profile->resident.free_memory[index]);
    for (size_t number = 0; number < remedies.count; number++)
      most = MAX(most, remedies.list[number].bytes);
  }
  if (most)
    ADD_CONCERN(self, most, "Free but resident: the allocator could give back about %s.",
                bytes_in_words(most).text);
}

// Says how much memory is idle.
static void weigh_idle(struct wording *self) {
  const struct analysis *analysis = self->analysis;
  const uint64_t idle = analysis->totals.values[METRIC_IDLE];
  if (!metric_matters(analysis, &self->found, METRIC_IDLE))
    return;
  const struct site *site = top_site(analysis, METRIC_IDLE);
  const bool has_source =
      site && !is_named_by_group(analysis, site) && site->values[METRIC_IDLE] > idle / 2;
  ADD_CONCERN(self, idle, "Idle: %s was not touched in %s%s%s.",
              amount(self, METRIC_IDLE, idle).text,
              time_in_words((double)self->profile->idle.facts.threshold).text,
              has_source ? ", mostly from " : "", has_source ? site_name(analysis, site) : "");
}

// Orders concerns by their bytes.
static int larger_first(const void *left, const void *right) {
  return COMPARE(((const struct concern *)right)->bytes, ((const struct concern *)left)->bytes);
}

GPtrArray *report_verdict(const struct analysis *analysis) {
  g_autoptr(GArray) concerns = g_array_new(FALSE, FALSE, sizeof(struct concern));
  struct wording self = {analysis, analysis->profile, find_highlights(analysis),
                         g_ptr_array_new_with_free_func(g_free), concerns};
  say_size(&self);
  say_largest_process(&self);
  say_parts(&self);
  say_site(&self, self.found.lead_metric);
  if (self.found.lead_metric == METRIC_MAPPED &&
      metric_matters(analysis, &self.found, self.found.heap_metric))
    say_site(&self, self.found.heap_metric);
  say_end(&self);
  weigh_growth(&self);
  weigh_findings(&self);
  weigh_free_memory(&self);
  weigh_idle(&self);
  weigh_losses(&self);
  g_array_sort(concerns, larger_first);
  FOR_EACH_IN(concerns, concern, concern) { g_ptr_array_add(self.lines, concern->text); }
  return self.lines;
}
