#include "resident/limit_schedule.h"

#include "resident/rss_sample.h"

// The margin is for growth that no check follows at once, such as that of mappings, and for writing
// a profile. It is a sixteenth of the limit, and at least this.
#define LEAST_MARGIN (6 * MP_MIB)
// The runtime keeps about 1 MiB in any case, so a share below this is not worth the exact figures.
// With less than this left under the limit, half of it is.
#define LEAST_SHARE (3 * MP_MIB)
enum {
  MARGIN_DIVISOR = 16,
  // Blocks of a few bytes take several times their size, with the allocator's header and our
  // record. So the heap may grow by only this fraction of the room between two checks.
  STEP_DIVISOR = 16,
  FINEST_DIVISOR = 512, // A change of less than this fraction of the limit is not worth a check.
  SHARE_DIVISOR = 8,    // A share below this fraction of the room will hardly decide a kill.
  // Without a check, growth is taken to use twice its size, and the runtime an eighth of it.
  GUESSED_USE_FACTOR = 2,
  GUESSED_SHARE_DIVISOR = 8,
};

// The runtime's resident bytes, as of the last RSS sample.
static uint64_t runtime_share(const struct mp_ledger_header *header) {
  return MP_LOAD(header->resident.last.parts[MEMPROF_IN_PROFILER]);
}

// A block that would not fit even without the profiler is either fatal anyway, or never touched.
bool mp_is_memory_short(const struct mp_ledger_header *header, const struct mp_memory_limit *limit,
                        uint64_t coming) {
  const uint64_t room = mp_room_under(limit),
                 margin = mp_max(limit->limit / MARGIN_DIVISOR, LEAST_MARGIN);
  const bool may_fit = mp_excess(coming, room) <= runtime_share(header) + margin;
  return limit->limit && mp_excess(room, may_fit ? coming : 0) < margin;
}

bool mp_is_share_stale(const struct mp_ledger_header *header, const struct mp_memory_limit *limit,
                       uint64_t rss) {
  const uint64_t last = mp_rss_sample_total(&header->resident.last);
  return mp_max(rss, last) - mp_min(rss, last) >= mp_max(limit->limit / FINEST_DIVISOR, MP_MIB);
}

uint64_t mp_room_at_last_check(const struct mp_ledger_header *header) {
  return MP_LOAD(header->run.memory_limit)
             ? mp_max(MP_LOAD(header->limit_notice.room), LEAST_MARGIN / 2)
             : UINT64_MAX;
}

// The order to give up is never withdrawn: a timed check knows nothing of a block that is coming.
static void decide(struct mp_ledger_header *header, const struct mp_memory_limit *limit,
                   uint64_t coming, uint64_t share) {
  const uint64_t left = mp_excess(mp_room_under(limit), coming);
  if (mp_is_memory_short(header, limit, coming) &&
      share >= mp_max(left / SHARE_DIVISOR, left < LEAST_SHARE ? LEAST_SHARE / 2 : LEAST_SHARE))
    MP_STORE(header->limit_notice.pressing_limit, limit->limit);
}

// Keeps the figures of the check that found the most in use under the present limit.
static void note_figures(struct mp_ledger_header *header, const struct mp_memory_limit *limit,
                         uint64_t tool_memory) {
  struct memprof_run *run = &header->run;
  if (limit->limit == run->memory_limit && limit->used <= run->memory_used)
    return;
  run->memory_limit = limit->limit;
  run->memory_used = limit->used;
  run->runtime_memory = limit->limit ? runtime_share(header) : 0;
  run->tool_memory = tool_memory;
  if (limit->is_throttle)
    __atomic_fetch_or(&run->memory_flags, MEMPROF_MEMORY_THROTTLE, __ATOMIC_RELAXED);
  else
    __atomic_fetch_and(&run->memory_flags, ~(uint64_t)MEMPROF_MEMORY_THROTTLE, __ATOMIC_RELAXED);
}

void mp_limit_check_conclude(struct mp_ledger_header *header, const struct mp_memory_limit *limit,
                             uint64_t coming, uint64_t tool_memory) {
  struct mp_limit_notice *notice = &header->limit_notice;
  const uint64_t room = mp_room_under(limit),
                 finest = mp_max(limit->limit / FINEST_DIVISOR, 256 * MP_KIB);
  note_figures(header, limit, tool_memory);
  MP_STORE(notice->step, limit->limit ? mp_max(room / STEP_DIVISOR, finest) : 0);
  MP_STORE(notice->room, room);
  decide(header, limit, coming, runtime_share(header));
}

void mp_limit_check_guess(struct mp_ledger_header *header, uint64_t growth, uint64_t coming) {
  struct mp_memory_limit limit = {.limit = MP_LOAD(header->run.memory_limit)};
  limit.used =
      mp_excess(limit.limit, MP_LOAD(header->limit_notice.room)) + GUESSED_USE_FACTOR * growth;
  decide(header, &limit, coming, runtime_share(header) + growth / GUESSED_SHARE_DIVISOR);
}
