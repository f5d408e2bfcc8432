#include "serve/watch.h"

// Growth is averaged over this long, since live bytes jump from one snapshot to the next.
enum { GROWTH_MILLISECONDS = 60 * 1000 };

struct reading {
  uint64_t key;
  uint64_t values[COLUMN_COUNT];
};

struct moment {
  uint64_t time;
  GHashTable *readings;
};

static void free_moment(void *moment) {
  g_hash_table_unref(((struct moment *)moment)->readings);
  g_free(moment);
}

// Names are interned, so their addresses are the same in the next analysis.
static uint64_t key_of(const struct analysis *analysis, const struct site *site,
                       const uint64_t *stack_keys) {
  const struct call *call = analysis_call(analysis, site->call);
  return analysis->options->grouping == BY_STACK ? stack_keys[site->first_stack]
         : has_labels(analysis->options)
             ? (uintptr_t)site_label(analysis, site)
             : hash_add(hash_add(hash_add(0, (uintptr_t)call->name),
                                 (uintptr_t)(call->file ?: call->module)),
                        (uint64_t)call->line);
}

// The change per second since `earlier`, or since attaching if that is NULL.
static double rate_since(const struct moment *earlier, uint64_t now, const struct reading *reading,
                         enum column column) {
  const struct reading *before = earlier ? g_hash_table_lookup(earlier->readings, reading) : NULL;
  return ((double)reading->values[column] - (double)(before ? before->values[column] : 0)) * 1000 /
         MAX((double)now - (double)(earlier ? earlier->time : 0), 1);
}

void watch_update(struct watch *self, struct analysis *analysis) {
  g_autofree uint64_t *stack_keys = profile_stack_keys(analysis->profile);
  struct moment *now = g_new(struct moment, 1);
  *now = (struct moment){analysis->duration,
                         g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL)};
  const size_t wrappers =
      analysis->known_wrappers ? g_hash_table_size(analysis->known_wrappers) : 0;
  if (wrappers != self->wrappers) // A new wrapper has renamed sites, so start over.
    g_queue_clear_full(&self->past, free_moment);
  while (self->past.length > 1 &&
         ((struct moment *)self->past.head->data)->time + GROWTH_MILLISECONDS < now->time)
    free_moment(g_queue_pop_head(&self->past));
  g_clear_pointer(&self->analysis, analysis_free);
  g_clear_pointer(&self->sites, g_array_unref);
  *self = (struct watch){
      analysis, g_array_new(FALSE, FALSE, sizeof(struct watched_site)), {0}, self->past, wrappers};
  FOR_EACH_IN(analysis->sites, site, site) {
    const uint64_t live = site->values[METRIC_LEAKED];
    const struct reading reading = {
        key_of(analysis, site, stack_keys),
        {live, live, site->values[METRIC_ALLOCATIONS], site->values[METRIC_BYTES]}};
    struct watched_site watched = {
        site,
        reading.key,
        {[COLUMN_LIVE] = (double)live, [COLUMN_IDLE] = (double)site->values[METRIC_IDLE]}};
    for (enum column column = COLUMN_GROWTH; column <= COLUMN_BYTES; column++)
      watched.figures[column] =
          rate_since((column == COLUMN_GROWTH ? g_queue_peek_head : g_queue_peek_tail)(&self->past),
                     now->time, &reading, column);
    for (enum column column = 0; column < COLUMN_COUNT; column++)
      self->totals[column] += watched.figures[column];
    g_array_append_val(self->sites, watched);
    g_hash_table_add(now->readings, g_memdup2(&reading, sizeof reading));
  }
  g_queue_push_tail(&self->past, now);
}

static int higher_first(const void *left, const void *right, void *column) {
  const struct watched_site *first = left, *second = right;
  const int by = GPOINTER_TO_INT(column);
  return COMPARE(second->figures[by], first->figures[by]) ?: COMPARE(first->key, second->key);
}

void watch_sort(struct watch *self, enum column column) {
  g_array_sort_with_data(self->sites, higher_first, GINT_TO_POINTER(column));
}

void watch_clear(struct watch *self) {
  g_clear_pointer(&self->analysis, analysis_free);
  g_clear_pointer(&self->sites, g_array_unref);
  g_queue_clear_full(&self->past, free_moment);
}
