#include "analysis/remedies.h"

#include "base/compiler.h"
#include "format/raw_writer.h"
#include "profile/labels.h"
#include "profile/resident.h"
#include "support/units.h"

// Whether one arena may need less memory than several. It must still hold the heap's peak, so it
// gains nothing if all threads had their blocks at once. An inspection does not know that peak.
static bool may_share_arena(const struct profile *profile, const struct memprof_free_memory *row) {
  const uint64_t *parts = profile->resident.highest.parts;
  uint64_t peak = 0;
  FOR_EACH_IN(profile->processes, process, process) { add_to(&peak, process->peak_bytes); }
  return is_inspected(profile) ||
         mp_excess(saturating_add(parts[MEMPROF_IN_HEAP], parts[MEMPROF_IN_ALLOCATOR]), peak) >=
             row->in_other_arenas / 2;
}

struct remedies find_remedies(const struct profile *profile,
                              const struct memprof_free_memory *row) {
  // Any allocator keeps a few MiB, and takes them again soon after giving them back.
  const uint64_t least =
      MAX(4 * MP_MIB, mp_rss_sample_total(&profile->resident.highest) / NOTABLE_SHARE_DIVISOR);
  const bool is_glibc = row->allocator == MEMPROF_GLIBC;
  const uint64_t gains[REMEDY_KINDS] = {
      // mi_collect() reaches only the memory of the thread that calls it.
      [REMEDY_TRIM] = row->allocator == MEMPROF_MIMALLOC ? 0 : row->returnable,
      [REMEDY_RETURN_AT_ONCE] = is_glibc ? row->in_tops : row->returnable,
      [REMEDY_BACKGROUND_THREAD] = row->allocator == MEMPROF_JEMALLOC ? row->returnable : 0,
      [REMEDY_ONE_ARENA] = is_glibc && may_share_arena(profile, row) ? row->in_other_arenas : 0};
  struct remedies found = {.count = 0};
  for (enum remedy_kind kind = 0; kind < REMEDY_KINDS; kind++)
    if (gains[kind] >= least)
      // glibc's setting also stops it from taking large blocks from arenas, which may gain more.
      found.list[found.count++] = (struct remedy){
          kind, kind == REMEDY_ONE_ARENA ? 0 : gains[kind],
          row->unwalked > gains[kind] / 10 ||
              (is_glibc && kind == REMEDY_RETURN_AT_ONCE && row->returnable >= least)};
  return found;
}
