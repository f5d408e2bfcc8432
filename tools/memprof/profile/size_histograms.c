#include "profile/size_histograms.h"

#include "support/units.h"

enum { COUNT_BITS = 56 };

struct first_bin {
  uint64_t bin : 64 - COUNT_BITS, count : COUNT_BITS;
};

void size_histograms_clear(struct size_histograms *self) {
  g_clear_pointer(&self->first_bins, g_array_unref);
  g_clear_pointer(&self->others, g_hash_table_unref);
}

void size_histograms_add(struct size_histograms *self, uint32_t stack, size_t bin, uint64_t count) {
  if (!self->first_bins) {
    self->first_bins = g_array_new(FALSE, TRUE, sizeof(struct first_bin));
    self->others = g_hash_table_new_full(NULL, NULL, NULL, g_free);
  }
  g_array_set_size(self->first_bins, MAX(self->first_bins->len, stack + 1));
  struct first_bin *first = &g_array_index(self->first_bins, struct first_bin, stack);
  const uint64_t sum = saturating_add(first->count, count);
  if ((!first->count || first->bin == bin) && !(sum >> COUNT_BITS)) {
    *first = (struct first_bin){bin, sum};
    return;
  }
  struct mp_size_counts *others = g_hash_table_lookup(self->others, GUINT_TO_POINTER(stack));
  if (!others)
    g_hash_table_insert(self->others, GUINT_TO_POINTER(stack),
                        others = g_new0(struct mp_size_counts, 1));
  add_to(&others->counts[bin], count);
}

void size_histograms_add_if_alike(struct size_histograms *self, uint32_t stack,
                                  const struct mp_mib *mib) {
  if (mib->alloc_count && !mp_sizes_span_bins(mib->min_size, mib->max_size))
    size_histograms_add(self, stack, mp_size_bin(mib->max_size), mib->alloc_count);
}

uint64_t size_histograms_sum(const struct size_histograms *self, uint32_t stack,
                             struct mp_size_counts *sum) {
  if (!self->first_bins || stack >= self->first_bins->len)
    return 0;
  const struct first_bin first = g_array_index(self->first_bins, struct first_bin, stack);
  const struct mp_size_counts *others = g_hash_table_lookup(self->others, GUINT_TO_POINTER(stack));
  uint64_t total = first.count;
  add_to(&sum->counts[first.bin], first.count);
  for (size_t bin = 0; others && bin < MEMPROF_SIZE_BINS; bin++) {
    add_to(&sum->counts[bin], others->counts[bin]);
    add_to(&total, others->counts[bin]);
  }
  return total;
}
