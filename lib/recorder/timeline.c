#include "recorder/timeline.h"

#include "common/bytes.h"
#include "common/lock.h"
#include "common/process.h"
#include "recorder/recorder.h"

enum {
  LEAST_SPACING = 4,          // Milliseconds.
  SITES_PER_MILLISECOND = 64, // Of spacing, which keeps the scans near 1% of the run.
  MOMENTS_PER_RUN = 100,      // The spacing is at least this fraction of the run so far.
  EXTRA_MOMENTS = 2,          // Between two regular ones.
  LARGE_CHANGE_DIVISOR = 8,   // Of the peak.
};
#define LEAST_LARGE_CHANGE (256 * MP_KIB)

static struct {
  struct mp_lock lock;
  uint64_t due;
  uint64_t last_size;
  size_t extras_taken;
  size_t count;
} timeline;
static struct memprof_moment kept[MP_TIMELINE_CAPACITY];

static void rank(struct memprof_moment *moment, struct memprof_share share) {
  for (size_t place = MEMPROF_MOMENT_STACKS;
       place-- && share.bytes > moment->largest[place].bytes;) {
    if (place + 1 < MEMPROF_MOMENT_STACKS)
      moment->largest[place + 1] = moment->largest[place];
    moment->largest[place] = share;
  }
}

// Returns the number of sites that it read.
static size_t measure(struct memprof_moment *moment, uint64_t now) {
  size_t sites = 0;
  *moment = (struct memprof_moment){.time = now, .resident_size = mp_process_resident_size()};
  for (const struct mp_stack *stack = MP_ACQUIRE(mp_depot.newest); stack; stack = stack->older) {
    int64_t bytes = 0;
    for (const struct mp_site *site = mp_first_site(stack); site; site = site->next, sites++)
      bytes += MP_LOAD(site->live_bytes);
    if (bytes > 0) {
      moment->heap_size += (uint64_t)bytes;
      rank(moment, (struct memprof_share){stack->id, (uint64_t)bytes});
    }
  }
  return sites;
}

static void thin_out(uint64_t now) {
  uint64_t stretch = now / (MP_TIMELINE_CAPACITY / 2) + 1;
  size_t count = 1;
  for (size_t index = 1; index < timeline.count; index++) {
    if (kept[index].time / stretch != kept[count - 1].time / stretch)
      kept[count++] = kept[index];
    else if (kept[index].heap_size > kept[count - 1].heap_size)
      kept[count - 1] = kept[index];
  }
  MP_STORE(timeline.count, count);
}

static void take_moment(uint64_t now, bool regular) {
  if (!mp_lock_try_acquire(&timeline.lock))
    return;
  if (timeline.count) // Another thread's clock may be a little ahead.
    now = mp_max(now, kept[timeline.count - 1].time);
  if (timeline.count == MP_TIMELINE_CAPACITY)
    thin_out(now);
  size_t sites = measure(&kept[timeline.count], now);
  MP_STORE(timeline.last_size, kept[timeline.count].heap_size);
  MP_RELEASE(timeline.count, timeline.count + 1);
  MP_STORE(timeline.extras_taken, regular ? 0 : timeline.extras_taken + 1);
  if (regular)
    MP_STORE(timeline.due, now + mp_max(mp_max(LEAST_SPACING, now / MOMENTS_PER_RUN),
                                        sites / SITES_PER_MILLISECOND));
  mp_lock_release(&timeline.lock);
}

void mp_timeline_tick(uint64_t now) {
  if (now >= MP_LOAD(timeline.due))
    take_moment(now, true);
}

void mp_timeline_note_size(uint64_t heap_size, uint64_t now) {
  uint64_t last = MP_LOAD(timeline.last_size);
  uint64_t change = mp_max(heap_size, last) - mp_min(heap_size, last);
  if (MP_LOAD(timeline.extras_taken) < EXTRA_MOMENTS && change >= LEAST_LARGE_CHANGE &&
      change >= (uint64_t)MP_LOAD(mp_level.peak) / LARGE_CHANGE_DIVISOR)
    take_moment(now, false);
}

void mp_timeline_clear(void) { mp_fill(&timeline, 0, sizeof timeline); }

size_t mp_timeline_copy(struct memprof_moment moments[MP_TIMELINE_CAPACITY + 1], uint64_t now) {
  size_t count = MP_ACQUIRE(timeline.count);
  mp_move(moments, kept, count * sizeof *kept);
  measure(&moments[count], now);
  return count + 1;
}
