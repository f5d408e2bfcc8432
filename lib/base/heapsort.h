// Sorts structures by address, with heapsort: unlike qsort(), it neither allocates nor recurses.
//
// The functions are inline so that the compiler knows the size of the items that it swaps.
//
// Context:   safe inside malloc and signal handlers.
#pragma once

#include "base/compiler.h"

// Items are handled as arrays of words, whatever the types of their fields.
typedef uintptr_t __attribute__((may_alias)) mp_item_word;

MP_INLINE void mp_swap_items(mp_item_word *left, mp_item_word *right, size_t words) {
  for (size_t index = 0; index < words; index++) {
    const uintptr_t word = left[index];
    left[index] = right[index];
    right[index] = word;
  }
}

MP_INLINE void mp_sift_down(mp_item_word *heap, size_t count, size_t words, size_t at) {
  for (size_t child; (child = 2 * at + 1) < count; at = child) {
    child += child + 1 < count && heap[(child + 1) * words] > heap[child * words];
    if (heap[at * words] >= heap[child * words])
      return;
    mp_swap_items(heap + at * words, heap + child * words, words);
  }
}

// Sorts `count` items of `size` bytes in rising order of their first field, which is a uintptr_t.
MP_INLINE void mp_sort_by_address(void *items, size_t count, size_t size) {
  mp_item_word *heap = (mp_item_word *)items;
  const size_t words = size / sizeof *heap;
  for (size_t at = count / 2; at--;)
    mp_sift_down(heap, count, words, at);
  while (count-- > 1) {
    mp_swap_items(heap, heap + count * words, words);
    mp_sift_down(heap, count, words, 0);
  }
}
