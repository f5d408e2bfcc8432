#include "recorder/pins.h"

#include "base/bytes.h"
#include "base/word_map.h"
#include "recorder/large_blocks.h"

// Slack is the allocator's resident free memory. Less is not worth a search.
#define LEAST_SLACK (4 * MP_MIB)
// Outside the memory that is known to be glibc's, a wider gap is more likely someone else's memory.
#define WIDEST_GAP MP_MIB
#define SLAB_SIZE (8 * MP_KIB) // A typical size, for allocators other than glibc's.
// A gap counts if it is LEAST_GAP_FACTOR times the block with its header. A search needs slack of a
// tenth of the highest RSS, and a quarter more than last time. Its result is kept if the gaps
// explain a quarter of the slack.
enum { LEAST_GAP_FACTOR = 3, BLOCK_OVERHEAD = 16, SLACK_DIVISOR = 4, TOTAL_DIVISOR = 10 };

extern void *__curbrk;
static uintptr_t first_break;
static size_t most_pinned = SIZE_MAX;

struct found {
  struct mp_pin pin;
  struct found *older;
};

struct search {
  struct mp_ledger *ledger;
  struct mp_range data_segment;
  const struct mp_range *arena_range, *arena_ranges_end; // Those that are not yet passed.
  uintptr_t last_end;                                    // 0 if it is unknown.
  uint64_t sum;
  struct found *newest;
  struct mp_arena arena;
  struct mp_word_map by_entry;
};

void mp_pins_start(bool is_glibc) {
  most_pinned = is_glibc ? SIZE_MAX : SLAB_SIZE;
  const long start = MP_SYSTEM(brk, 0);
  first_break = start > 0 ? (uintptr_t)start : 0;
}

static void add_gap(struct search *search, const struct mp_live_block *block, uint64_t gap) {
  uint64_t *place = mp_word_map_add(&search->by_entry, block->key, 0, &search->arena);
  struct found *found = place ? (struct found *)*place : NULL;
  if (!found && place && (found = mp_arena_take(&search->arena, sizeof *found, sizeof *place))) {
    *found =
        (struct found){{.entry = (mp_ref)(block->key - search->ledger->first_key)}, search->newest};
    *place = (uintptr_t)(search->newest = found);
  }
  if (!found)
    return;
  found->pin.figures.pinned += gap;
  found->pin.figures.pinning_blocks++;
  found->pin.figures.pinning_bytes += block->size;
  search->sum += gap;
}

// Returns where the data segment or arena region that holds `address` begins, or 0 if there is
// none. Successive calls must ask for rising addresses.
static uintptr_t start_of_heap(struct search *search, uintptr_t address) {
  if (mp_range_holds(search->data_segment, address))
    return search->data_segment.start;
  for (; search->arena_range < search->arena_ranges_end; search->arena_range++) {
    const struct mp_range range = *search->arena_range;
    if (address < mp_range_end(range))
      return address >= range.start ? range.start : 0;
  }
  return 0;
}

static void visit(void *context, uintptr_t address, const struct mp_live_block *block) {
  struct search *search = context;
  const uintptr_t heap = start_of_heap(search, address), floor = mp_max(heap, search->last_end);
  const uint64_t gap = floor ? mp_excess(address, floor) : 0;
  search->last_end = address + block->size;
  if (block->key > search->ledger->first_key &&
      gap >= LEAST_GAP_FACTOR * (block->size + BLOCK_OVERHEAD) &&
      (heap || (block->size < MP_LARGE_BLOCK && gap <= WIDEST_GAP)))
    add_gap(search, block, mp_min(gap, most_pinned));
}

static void rank(struct mp_pin largest[MP_PIN_CAPACITY], struct mp_pin pin) {
  for (size_t place = MP_PIN_CAPACITY;
       place-- && pin.figures.pinned > largest[place].figures.pinned;) {
    if (place + 1 < MP_PIN_CAPACITY)
      largest[place + 1] = largest[place];
    largest[place] = pin;
  }
}

void mp_pins_find(struct mp_ledger *ledger, const struct mp_store *store) {
  static struct search search;
  struct mp_resident *resident = &ledger->view.header->resident;
  const struct memprof_picture *last = &resident->last;
  const uint64_t slack = mp_excess(last->parts[MEMPROF_IN_ALLOCATOR], last->rounding);
  if (slack < LEAST_SLACK || slack < mp_rss_sample_total(&resident->highest) / TOTAL_DIVISOR ||
      slack <= resident->pinned_slack + resident->pinned_slack / SLACK_DIVISOR)
    return;
  // The search visits inherited blocks too. In a forked child that has added little to them, it
  // would be slow, and the slack is the parent's.
  if (resident->inherited_bytes / TOTAL_DIVISOR > ledger->view.header->malloc.peak_tracker.peak)
    return;
  mp_fill(&search, 0, sizeof search);
  search.ledger = ledger;
  search.data_segment = (struct mp_range){
      first_break, first_break ? mp_excess((uintptr_t)MP_LOAD(__curbrk), first_break) : 0};
  search.arena_range = resident->arena_ranges;
  search.arena_ranges_end = resident->arena_ranges +
                            mp_min(MP_LOAD(resident->arena_range_count), MP_ARENA_RANGE_CAPACITY);
  search.last_end = first_break;
  store->for_each_in_order(visit, &search);
  if (search.sum >= slack / SLACK_DIVISOR) {
    mp_fill(resident->pins, 0, sizeof resident->pins);
    for (struct found *found = search.newest; found; found = found->older) {
      uint64_t *pinned = &found->pin.figures.pinned;
      *pinned = (uint64_t)((double)*pinned * (double)slack / (double)mp_max(search.sum, slack));
      rank(resident->pins, found->pin);
    }
  }
  resident->pinned_slack = slack;
  mp_arena_drop(&search.arena);
}
