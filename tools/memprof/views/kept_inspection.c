#include "views/kept_inspection.h"

#include "base/compiler.h"
#include "views/json_parts.h"

// The budget of runtime/peak_inspection.c keeps an inspection above this percentage of the peak,
// except for differences of a few KiB.
enum { NEAR_PERCENT = 75, NEAR_BYTES = 4096 };

// The sum of the processes' peaks, whatever the filters. With several threads the recorded peak may
// be a little low, and the inspection is then the better figure.
static uint64_t peak_of(const struct profile *profile) {
  uint64_t peak = 0;
  FOR_EACH_IN(profile->processes, process, process) { add_to(&peak, process->peak_bytes); }
  return MAX(peak, profile->inspection.kept.heap_bytes);
}

// Rounded down, so that only the exact peak is 100.
static double percent_of_peak(const struct profile *profile) {
  const uint64_t size = profile->inspection.kept.heap_bytes, peak = peak_of(profile);
  return size == peak ? 100 : (double)(unsigned)(1000 * (double)size / (double)peak) / 10;
}

void summarize_kept_inspection(GPtrArray *rows, const struct analysis *analysis) {
  const struct profile *profile = analysis->profile;
  const struct memprof_kept_inspection *kept = &profile->inspection.kept;
  if (!has_kept_inspection(profile))
    return;
  const struct words when = profile->run.process_count > 1 ? words_of("summed over the processes")
                            : kept->cause == MEMPROF_INSPECTED_AT_RSS
                                ? words_of("at %s, as the RSS passed the threshold",
                                           time_in_words((double)kept->time).text)
                                : words_of("at %s", time_in_words((double)kept->time).text);
  ADD_TEXT(rows, "Inspected");
  ADD_TEXT(rows, "%s in %s%s, %s: %g%% of the peak", bytes_in_words(kept->heap_bytes).text,
           count_of(kept->heap_blocks, "block").text,
           has_filters(analysis->options) ? " before filtering" : "", when.text,
           percent_of_peak(profile));
}

void note_kept_inspection(GPtrArray *notes, const struct profile *profile) {
  const struct memprof_kept_inspection *kept = &profile->inspection.kept;
  const uint64_t others = mp_excess(profile->run.process_count, kept->process_count);
  if (kept->outcome && others)
    ADD_TEXT(notes, "%s not inspected: %s. Any retained bytes of %s are those at the end.",
             profile->run.process_count == 1
                 ? "The heap was"
                 : words_of("%lu of the processes %s", others, others == 1 ? "was" : "were").text,
             kept->outcome == MEMPROF_MARKING_DONE
                 ? "recorded without --inspect, or below --when-rss"
             : kept->outcome == MEMPROF_MARKING_NO_OCCASION
                 ? "a process ended before its heap had fallen or come to rest"
                 : why_scan_failed(kept->outcome),
             others == 1 ? "that process" : "those");
  else if (has_kept_inspection(profile) && kept->cause != MEMPROF_INSPECTED_AT_RSS &&
           percent_of_peak(profile) < NEAR_PERCENT &&
           peak_of(profile) - kept->heap_bytes > NEAR_BYTES)
    ADD_TEXT(notes,
             "The inspection saw only %g%% of the peak, so what is retained and wasted may differ "
             "at the peak. The process was killed while it grew, or could not be stopped then.",
             percent_of_peak(profile));
}

json_t *json_kept_inspection(const struct profile *profile) {
  const struct memprof_kept_inspection *kept = &profile->inspection.kept;
  if (!has_kept_inspection(profile))
    return json_null();
  return json_pack("{ss so so so so sf so so}", "cause",
                   kept->cause == MEMPROF_INSPECTED_AT_RSS ? "rss" : "peak", "processes",
                   json_amount(kept->process_count), "time_ms",
                   profile->run.process_count == 1 ? json_amount(kept->time) : json_null(), "heap",
                   json_amount(kept->heap_bytes), "blocks", json_amount(kept->heap_blocks),
                   "percent_of_peak", percent_of_peak(profile), "attempts",
                   json_amount(kept->attempts), "time_taken_ms", json_amount(kept->time_taken));
}
