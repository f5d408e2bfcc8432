#include "unwind/remembered.h"

#include "base/bytes.h"
#include "unwind/cache_budget.h"

#define UNEARNED_ROOM_SIZE (2 * MP_MIB)
#define LARGEST_ROOM_SIZE (8 * MP_MIB) // For trees that have been quicker than walking.
#define ROOM_PER_BUCKET 128
#define LINES_PREFETCHED 6 // Of a branch, whose reads are rarely in the processor's cache.

// Credit is counted in reads that a walk would have made.
enum {
  FIRST_CREDIT = 1 << 12,
  // A tree that has used up its credit is skipped this many times, and then tried again.
  BACKOFF_SEARCHES = 1 << 12,
  CREDIT_AFTER_BACKOFF = 1 << 9,
};

void mp_remembered_init(struct mp_remembered *remembered) {
  remembered->buckets = remembered->no_buckets;
  remembered->bucket_shift = 63;
}

void mp_remembered_clear(struct mp_remembered *remembered) {
  if (!remembered->room)
    return;
  remembered->earned = 0;
  size_t bucket_count = remembered->room_size / ROOM_PER_BUCKET;
  remembered->room_used = bucket_count * sizeof *remembered->buckets;
  remembered->buckets = mp_fill(remembered->room, 0, remembered->room_used);
  remembered->bucket_shift = 64 - mp_log2(bucket_count);
}

void mp_remembered_hand_over(struct mp_remembered *remembered) {
  if (remembered->room_size > MP_SMALL_CACHE_SIZE) {
    mp_cache_unmap(remembered->room, remembered->room_size);
    *remembered = (struct mp_remembered){0};
    mp_remembered_init(remembered);
  }
  mp_remembered_clear(remembered);
}

// Empties the cache, and enlarges it if that is allowed.
static void start_over(struct mp_remembered *remembered) {
  size_t size = mp_max(4 * remembered->room_size, MP_SMALL_CACHE_SIZE);
  const size_t limit = remembered->earned > 0 ? LARGEST_ROOM_SIZE : UNEARNED_ROOM_SIZE;
  char *room = size <= limit ? mp_cache_map(size, "memprof remembered stacks") : NULL;
  if (room) {
    mp_cache_unmap(remembered->room, remembered->room_size);
    remembered->room = room;
    remembered->room_size = size;
  }
  mp_remembered_clear(remembered);
}

static void adjust_credit(struct mp_remembered *remembered, struct mp_branch *root,
                          int32_t change) {
  remembered->earned += change;
  int32_t credit = root->credit + change;
  root->credit = credit <= 0                ? -BACKOFF_SEARCHES
                 : credit < MP_CREDIT_LIMIT ? credit
                                            : MP_CREDIT_LIMIT;
}

static uint32_t reads_before(const struct mp_branch *branch, const struct mp_stack_read *read) {
  return branch->reads_before + (uint32_t)(read - branch->reads);
}

__attribute__((no_sanitize("address"))) void *
mp_remembered_search_on(struct mp_remembered *remembered, struct mp_dead_end *dead_end) {
  struct mp_branch *root = dead_end->root;
  if (root->credit <= 0) {
    root->credit = root->credit ? root->credit + 1 : CREDIT_AFTER_BACKOFF;
    dead_end->worth_adding = false;
    return NULL;
  }
  uintptr_t place = dead_end->place, value = dead_end->value;
  const struct mp_branch *branch = root;
  int32_t cost = MP_CREDIT_PER_BRANCH;
  for (const struct mp_branch *next; (next = mp_remembered_branch(remembered, place, value));) {
    branch = next;
    for (size_t line = 1; line <= LINES_PREFETCHED; line++)
      __builtin_prefetch((const char *)branch + line * MP_CACHE_LINE);
    const struct mp_stack_read *read = mp_first_difference(branch->reads, &value);
    if (read->address == &remembered->always_zero) {
      adjust_credit(remembered, root, (int32_t)reads_before(branch, read) - cost);
      return (void *)read->value;
    }
    place = (uintptr_t)read;
    cost += MP_CREDIT_PER_BRANCH;
  }
  adjust_credit(remembered, root, -cost);
  *dead_end = (struct mp_dead_end){root, branch, place, value, true};
  return NULL;
}

void mp_remembered_add(struct mp_remembered *remembered, const struct mp_dead_end *dead_end,
                       const struct mp_walker *walker, void *answer) {
  uint32_t shared = 0;
  if (dead_end->branch)
    shared = reads_before(dead_end->branch, (const struct mp_stack_read *)dead_end->place) + 1;
  // The walk must have passed through the dead end, unless another thread wrote to this stack.
  if (!walker->repeatable || shared > walker->read_count ||
      (shared && walker->reads[shared - 1].value != dead_end->value))
    return;

  size_t count = walker->read_count - shared;
  size_t size = sizeof(struct mp_branch) + (count + 1) * sizeof(struct mp_stack_read);
  if (size > remembered->room_size - remembered->room_used) {
    start_over(remembered);
    if (dead_end->branch || !remembered->room)
      return;
  }
  struct mp_branch *branch = (struct mp_branch *)(remembered->room + remembered->room_used);
  struct mp_branch **bucket = mp_remembered_bucket(remembered, dead_end->place, dead_end->value);
  remembered->room_used += size;
  *branch = (struct mp_branch){dead_end->place, dead_end->value, *bucket, shared, FIRST_CREDIT};
  mp_move(branch->reads, walker->reads + shared, count * sizeof *branch->reads);
  branch->reads[count] = (struct mp_stack_read){&remembered->always_zero, (uintptr_t)answer};
  *bucket = branch;
}
