#include "profile/pools.h"

#include "support/text.h"
#include "support/units.h"

#include <signal.h>

enum { POOL_LIMIT = 1024, LONGEST_NAME = 63 };

static gboolean has_name(const void *pool, const void *name) {
  return g_str_equal(((const struct profile *)pool)->pool_name, name);
}

struct profile *profile_add_pool(struct profile *profile, const char *name, GError **error) {
  guint index;
  if (g_ptr_array_find_with_equal_func(profile->pools, name, has_name, &index))
    return profile->pools->pdata[index];
  if (profile->pools->len == POOL_LIMIT)
    return FAILURE_WITH(NULL, error, "the inputs have more than %d names of pools", POOL_LIMIT);
  struct profile *pool = profile_new();
  pool->pool_name = g_strdup(name);
  pool->options = profile->options;
  g_hash_table_unref(pool->symbol_table);
  pool->symbol_table = g_hash_table_ref(profile->symbol_table);
  g_ptr_array_add(profile->pools, pool);
  return pool;
}

static void say_which_there_are(const struct profile *profile, const char *name, GError **error) {
  g_autoptr(GString) names = g_string_new(NULL);
  for (size_t index = 0; index < profile->pools->len; index++)
    g_string_append_printf(
        names, "%s%s", index ? ", " : "; choose from ",
        printable_interned(((const struct profile *)profile->pools->pdata[index])->pool_name));
  SET_ERROR(error, "no pool is named '%s'%s", printable_interned(name),
            names->len ? names->str : "; the program reported none");
}

// A process that is missing or was cut short may have used the pool, even if it has no part in it.
void pool_inherit(struct profile *pool, const struct profile *profile) {
  g_ptr_array_unref(pool->folders);
  pool->folders = g_ptr_array_ref(profile->folders);
  g_array_append_vals(pool->missing, profile->missing->data, profile->missing->len);
  pool->run.flags |= profile->run.flags &
                     (MEMPROF_RUN_CHILDREN_LEFT_OUT | MEMPROF_RUN_UNFINISHED | MEMPROF_RUN_DAMAGED);
  pool->run.fatal_signal = profile->run.fatal_signal == SIGKILL ? SIGKILL : pool->run.fatal_signal;
  pool->run.completion = profile->run.completion;
  pool->run.run_count = profile->run.run_count;
  pool->run.repeated_runs = profile->run.repeated_runs;
  pool->run.end = profile->run.end == MEMPROF_END_UNKNOWN ? MEMPROF_END_UNKNOWN : pool->run.end;
}

struct profile *profile_turn_to_pool(struct profile *profile, const char *name, GError **error) {
  g_autofree char *cut = g_strndup(name, LONGEST_NAME);
  guint index;
  struct profile *pool = NULL;
  if (g_ptr_array_find_with_equal_func(profile->pools, cut, has_name, &index))
    pool_inherit(pool = g_ptr_array_steal_index(profile->pools, index), profile);
  else
    say_which_there_are(profile, name, error);
  profile_free(profile);
  return pool;
}

struct pool_totals pool_totals(const struct profile *pool) {
  struct pool_totals totals = {0, 0, 0};
  for (size_t number = 0; number < pool->stacks->len; number++) {
    add_to(&totals.peak, MEASURE(pool, number, figures.peak_bytes));
    add_to(&totals.allocations, MEASURE(pool, number, mib.alloc_count));
    add_to(&totals.live, MEASURE(pool, number, figures.live_bytes));
  }
  return totals;
}
