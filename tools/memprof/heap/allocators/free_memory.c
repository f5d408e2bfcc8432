#include "heap/allocators/free_memory.h"

#include "image/resident_view.h"
#include "support/units.h"

void free_memory_add(struct free_memory_sum *sum, const char *allocator,
                     const struct bin_usage *bin) {
#define NAME(constant, name) #name,
  static const char *const names[] = {MEMPROF_ALLOCATORS(NAME)};
  for (size_t index = 0; index < G_N_ELEMENTS(names); index++) {
    if (!g_str_equal(allocator, names[index]))
      continue;
    struct memprof_free_memory *row = &sum->rows[index];
    add_to(&sum->sizes[index], saturating_add(bin->used, bin->free));
    add_to(&row->arenas, bin->arenas);
    add_to(&row->returnable, bin->returnable - bin->thread_bound);
    add_to(&row->in_tops, bin->in_top);
    if (bin->arenas)
      sum->most_in_arena[index] = MAX(sum->most_in_arena[index], bin->returnable + bin->in_top);
  }
}

// Beside another allocator, glibc's often has a few blocks. Under 1 MiB is not worth a row.
void free_memory_finish(const struct free_memory_sum *sum, uint64_t unwalked, uint64_t time,
                        struct memprof_free_memory rows[MEMPROF_ALLOCATOR_COUNT]) {
  for (size_t index = 0; index < MEMPROF_ALLOCATOR_COUNT; index++) {
    struct memprof_free_memory row = sum->rows[index];
    row.allocator = index;
    row.process_count = 1;
    row.time = time;
    row.unwalked = unwalked;
    if (index == MEMPROF_GLIBC)
      row.in_other_arenas = mp_excess(row.returnable + row.in_tops, sum->most_in_arena[index]);
    rows[index] = sum->sizes[index] >= MP_MIB ? row : (struct memprof_free_memory){0};
  }
}

struct measuring {
  struct free_memory_sum sum;
  const char *allocator;
  uint64_t unwalked;
};

static void skip_block(void *context, struct mp_range usable, uint64_t size) {
  (void)context, (void)usable, (void)size;
}

static void skip_memory(void *context, struct mp_range range) { (void)context, (void)range; }

static void add_unwalked(void *context, struct mp_range range) {
  add_to(&((struct measuring *)context)->unwalked, range.size);
}

static void add_usage(void *context, const struct bin_usage *usage) {
  struct measuring *measuring = context;
  free_memory_add(&measuring->sum, measuring->allocator, usage);
}

bool free_memory_measure(struct live_image *live, gint64 cpu_limit, uint64_t time,
                         struct memprof_free_memory rows[MEMPROF_ALLOCATOR_COUNT]) {
  struct resident_view view;
  struct measuring measuring = {.unwalked = 0};
  const struct walk_output output = {skip_block, skip_memory, add_unwalked, add_usage, &measuring};
  bool is_measured = resident_view_open(&view, live, cpu_limit);
  for (const struct allocator_walker *walker = allocator_walkers; is_measured && walker->name;
       walker++) {
    measuring.allocator = walker->name;
    walker->walk(&view.image, &output);
    is_measured = !view.has_expired;
  }
  resident_view_close(&view);
  // A read of address 0 fails, except that it gives no bytes once the process has ended.
  is_measured = is_measured && live->image.read(&live->image, 0, &(char){0}, 1);
  if (is_measured)
    free_memory_finish(&measuring.sum, measuring.unwalked, time, rows);
  return is_measured;
}
