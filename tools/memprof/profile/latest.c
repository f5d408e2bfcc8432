#include "profile/latest.h"

#include "support/index.h"

struct entry {
  uint64_t key;
  unsigned __int128 latest;
  bool is_taken;
};

GHashTable *latest_profiles_new(void) {
  return g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
}

// Older profiles have no identity, so their process id is used instead, within one file only.
static uint64_t key_of(const struct memprof_run *run, size_t file) {
  return run->identity ?: run->process_id ? hash_add(hash_add(1, file), run->process_id) : 0;
}

// An inspection leaves the process's sequence number as it is, so the time decides among equal
// ones.
static unsigned __int128 order_of(const struct memprof_run *run) {
  return run->identity ? (unsigned __int128)run->sequence << 64 | run->duration
                       : run->duration * 2 + !(run->flags & MEMPROF_RUN_UNFINISHED);
}

void latest_profiles_add(GHashTable *latest_profiles, const struct raw_parts *parts, size_t file) {
  const struct entry added = {key_of(&parts->run, file), order_of(&parts->run), false};
  const struct entry *known = g_hash_table_lookup(latest_profiles, &added.key);
  if (added.key && (!known || known->latest < added.latest))
    g_hash_table_add(latest_profiles, g_memdup2(&added, sizeof added));
}

bool latest_profiles_take(GHashTable *latest_profiles, const struct raw_parts *parts, size_t file) {
  const struct memprof_run *run = &parts->run;
  const uint64_t key = key_of(run, file);
  struct entry *entry = g_hash_table_lookup(latest_profiles, &key);
  if (!entry)
    return true;
  // Without identities, each finished profile is a different program image, and all of them count.
  bool takes = (!run->identity && !(run->flags & MEMPROF_RUN_UNFINISHED)) ||
               (!entry->is_taken && order_of(run) >= entry->latest);
  entry->is_taken |= takes;
  return takes;
}
