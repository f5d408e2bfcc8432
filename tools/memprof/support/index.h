// Finds entries of an array by their contents, in 8 bytes an entry. GLib's table would need each
// entry to have an address of its own.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// All zeros is empty.
struct index {
  struct index_place {
    uint32_t hash;
    uint32_t number; // The entry's, plus 1.
  } *places;
  size_t mask;
  size_t count;
};

typedef bool index_matcher(const void *wanted, uint32_t number);

// Returns the number of the entry that matches. If none does, it enters and returns the next
// number, `count`, and the caller appends that entry.
uint32_t index_find_or_add(struct index *index, uint64_t hash, index_matcher *matches,
                           const void *wanted);

void index_reserve(struct index *index, size_t count);
void index_clear(struct index *index);

static inline uint64_t hash_add(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
  return hash ^ hash >> 32;
}
