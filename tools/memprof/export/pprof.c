// pprof's gzipped protocol buffer, with Go's four heap sample types and our other metrics.

#include "export/pprof.h"

#include "export/formats.h"
#include "views/notes.h"

// A column is one of our metrics, or else the live blocks or bytes, libc's own included.
enum { LIVE_BLOCKS = METRIC_COUNT + 1, LIVE_BYTES };

static const struct column {
  const char *name;
  bool is_bytes;
  int figure;
  enum metric stands_for;
} columns[] = {
    {"alloc_objects", false, METRIC_ALLOCATIONS, METRIC_ALLOCATIONS},
    {"alloc_space", true, METRIC_BYTES, METRIC_BYTES},
    {"inuse_objects", false, LIVE_BLOCKS, METRIC_LEAKED},
    {"inuse_space", true, LIVE_BYTES, METRIC_LEAKED},
    {"idle_space", true, METRIC_IDLE, METRIC_IDLE},
    {"peak_space", true, METRIC_PEAK, METRIC_PEAK},
    {"temporary_objects", false, METRIC_TEMPORARY, METRIC_TEMPORARY},
    {"accesses", false, METRIC_ACCESSES, METRIC_ACCESSES},
    {"cold_space", true, METRIC_COLD, METRIC_COLD},
    {"mapped_space", true, METRIC_MAPPED, METRIC_MAPPED},
    {"lost_space", true, METRIC_LOST, METRIC_LOST},
    {"reads", false, METRIC_READS, METRIC_READS},
    {"writes", false, METRIC_WRITES, METRIC_WRITES},
};

static int64_t value_in(const struct analysis *analysis, uint32_t stack,
                        const struct column *column) {
  const uint64_t value =
      column->figure == LIVE_BLOCKS  ? MEASURE(analysis->profile, stack, figures.live_blocks)
      : column->figure == LIVE_BYTES ? MEASURE(analysis->profile, stack, figures.live_bytes)
                                     : stack_value(analysis, stack, column->stands_for);
  return (int64_t)MIN(value, INT64_MAX);
}

void pprof_add_served_types(struct pprof_message *message, enum pprof_column shown_first,
                            bool has_idle) {
  for (enum pprof_column column = 0; column < (has_idle ? SERVED_COLUMNS : IDLE_SPACE); column++)
    pprof_add_type(message, columns[column].name, columns[column].is_bytes, column == shown_first);
}

int64_t pprof_go_value(const struct analysis *analysis, uint32_t stack, enum pprof_column column) {
  return value_in(analysis, stack, &columns[column]);
}

// Adds the sample types that the profile has, and a sample for each stack.
static void add_samples(struct pprof_message *message, struct pprof_frames *frames,
                        const struct analysis *analysis, enum metric shown_first) {
  const struct column *present[G_N_ELEMENTS(columns)], *default_column = NULL;
  size_t count = 0;
  for (const struct column *column = columns; column < columns + G_N_ELEMENTS(columns); column++)
    if (metric_is_in(analysis->profile, column->stands_for)) {
      present[count++] = column;
      default_column = column->stands_for == shown_first ? column : default_column;
    }
  for (size_t index = 0; index < count; index++)
    pprof_add_type(message, present[index]->name, present[index]->is_bytes,
                   present[index] == default_column);
  g_autoptr(GArray) locations = g_array_new(FALSE, FALSE, sizeof(uint32_t));
  FOR_EACH_STACK(stack, analysis) {
    int64_t values[G_N_ELEMENTS(columns)];
    for (size_t index = 0; index < count; index++)
      values[index] = value_in(analysis, stack, present[index]);
    pprof_append_stack(frames, stack, g_array_set_size(locations, 0));
    pprof_add_sample(message, (const uint32_t *)locations->data, locations->len, values);
  }
}

bool write_pprof(FILE *stream, const void *job, GError **error) {
  const struct analysis *analysis = ((const struct export_job *)job)->analyses[AFTER];
  const struct memprof_run *run = &analysis->profile->run;
  struct pprof_frames frames;
  pprof_frames_init(&frames);
  pprof_frames_use(&frames, analysis);
  g_autoptr(owned_pprof_message) message = pprof_message_new(&frames);
  add_samples(message, &frames, analysis, job_metric(job, usual_metric(analysis->profile)));
  g_autoptr(GPtrArray) notes = notes_of(analysis);
  for (size_t index = 0; index < notes->len; index++)
    pprof_add_comment(message, notes->pdata[index]);
  const bool is_written = pprof_write(stream, message, (struct pprof_times){0, run->duration},
                                      run->sample_interval, error);
  pprof_frames_clear(&frames);
  return is_written;
}
