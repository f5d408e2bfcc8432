// An array of numbers, all stored in as few bytes as the largest needs. While all numbers are 0,
// nothing is allocated.
//
// Invariant: a whole word can be read at the place of any number below the capacity.
#pragma once

#include <glib.h>
#include <stdint.h>
#include <string.h>

// Zero-initialise it. The caller keeps the count and the capacity.
struct packed_array {
  uint8_t *bytes;
  size_t width;
  uint64_t largest; // The largest number that fits in `width` bytes.
};

// Makes room for `value` and `capacity` numbers. Those past the first `count` are zeros.
void packed_array_reshape(struct packed_array *array, uint64_t value, size_t count,
                          size_t capacity);

static inline uint64_t packed_array_get(const struct packed_array *array, size_t index) {
  uint64_t word = 0;
  if (array->width)
    memcpy(&word, array->bytes + index * array->width, sizeof word);
  return word & array->largest;
}

// Widens the array first if `value` does not fit.
static inline void packed_array_set(struct packed_array *array, size_t index, uint64_t value,
                                    size_t count, size_t capacity) {
  uint64_t word = 0;
  if (G_UNLIKELY(value > array->largest))
    packed_array_reshape(array, value, count, capacity);
  if (!array->width)
    return;
  if (index + 1 < count) // Only zeros follow the last.
    memcpy(&word, array->bytes + index * array->width, sizeof word);
  word = (word & ~array->largest) | value;
  memcpy(array->bytes + index * array->width, &word, sizeof word);
}
